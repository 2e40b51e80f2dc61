#include "core/engine/preview.hpp"

#include "core/engine/config.hpp"
#include "core/engine/pool_template.hpp"
#include "core/host/log.hpp"
#include "core/manifest/secrets.hpp"
#include "core/model/graph.hpp"

namespace bivy {
namespace {

/// The placeholder for the uid of a resource that does not exist yet.
constexpr const char* kFutureUid = "00000000000000000000000000000000";

std::string qualified(const Resource& resource, const std::string& name) {
  return resource.metadata.namespace_ + '/' + name;
}

Result<Plan> planWithScope(Provider& provider, PlanRequest request, const StringMap& access) {
  request.scope = BIVY_TRY(provider.call(ScopeRequest{access}, {}));
  request.check = true;
  return provider.call(request, {});
}

std::string fieldOf(const Error& error) {
  return error.field.empty() ? kConfigPath : memberPath(kConfigPath, error.field);
}

/// With no network, a provider gives just the key of a known part that only the cloud can plan.
void assumeUnchanged(Plan& plan, const Journal& journal) {
  const auto isDropped = [&](const std::string& key) {
    return std::ranges::count(plan.parts, key, &PlannedPart::key) == 0;
  };
  for (auto& part : plan.parts) {
    const auto* known = journal.find(part.key);
    if (!part.kind.empty() || known == nullptr) continue;
    part = known->plan;
    std::erase_if(part.needs, isDropped);
    std::erase_if(part.goesWith, isDropped);
  }
}

/// Refuses a subpath that the planned output will not have. Only the names in mappings are checked,
/// since the length of a list may depend on the cloud.
Result<> checkSubpath(const Json& planned, Reference reference) {
  const auto steps = std::exchange(reference.subpath, {});
  const auto* form = &planned;
  for (const auto& step : steps) {
    const auto* members = form->if_object();
    if (members == nullptr || isPartOutput(*form)) break;
    const auto isSymbolic = [](const auto& each) {
      return each.key().find("${") != std::string_view::npos;
    };
    if (std::ranges::any_of(*members, isSymbolic)) break;
    reference.subpath.push_back(step);
    form = members->if_contains(step);
    if (form == nullptr) return Failure(followSubpath(planned, reference).error());
  }
  return {};
}

/// Other tools read these words as a boolean. Where no schema says what a value is, they stay text,
/// and a chart takes any text for true.
void warnOfTextForFalse(const Json& config, const Schema& schema,
                        std::vector<std::string>& warnings) {
  const auto warn = [&](const Json& text, const std::string& path) {
    const auto word = plainText(text);
    if (!contains({"False", "FALSE", "no", "No", "NO", "off", "Off", "OFF"}, word)) return;
    warnings.push_back(fmt::format("{}: {} is text here; for a boolean, write false", path, word));
  };
  forEachValue(config, schema, kConfigPath,
               [&](const Json& value, const Schema& own, const std::string& path) {
                 const bool freeForm = (own.type == Schema::Type::Any || value.is_structured()) &&
                                       own.properties.empty() && !own.elements;
                 if (!freeForm) return;
                 auto copy = value;
                 forEachText(copy, path, warn);
               });
}

class Previewer {
 public:
  Previewer(const Services& services, const std::vector<Manifest>& manifests, Problems& problems,
            Depth depth)
      : services_(services), manifests_(manifests), problems_(problems), depth_(depth) {
    for (const auto& manifest : manifests) {
      given_[qualified(manifest.resource, manifest.resource.metadata.name)] = &manifest;
    }
  }

  std::vector<Preview> run() {
    std::vector<Preview> previews;
    for (const auto* manifest : inDependencyOrder()) previews.push_back(previewOne(*manifest));
    return previews;
  }

 private:
  struct PlannedOutputs {
    JsonObject outputs;
    /// A part will add outputs whose names are not known yet.
    bool hasMore = false;
  };

  void reject(const Manifest& manifest, std::string field, std::string message) {
    problems_.push_back(manifest.problem({std::move(field), std::move(message)}));
  }

  /// Stored resources are followed too, since a changed document can close a cycle through them.
  std::vector<const Manifest*> inDependencyOrder() {
    std::vector<Resource> resources;
    std::set<std::string> seen;
    std::ranges::transform(manifests_, std::back_inserter(resources), &Manifest::resource);
    std::vector<GraphNode> nodes;
    for (std::size_t i = 0; i < resources.size(); ++i) {
      const auto resource = std::move(resources[i]);
      auto& node = nodes.emplace_back(qualified(resource, resource.metadata.name));
      for (const auto& name : resource.spec.dependsOn) {
        const auto& need = node.needs.emplace_back(qualified(resource, name));
        if (given_.contains(need) || !seen.insert(need).second) continue;
        if (auto stored = services_.store.findLive(resource.metadata.namespace_, name)) {
          resources.push_back(std::move(stored->requests.document));
        }
      }
    }

    auto order = dependencyOrder(nodes);
    std::vector<const Manifest*> sorted;
    if (!order) {
      auto& cycle = order.error();
      const auto given =
          std::ranges::find_if(cycle, [&](auto& name) { return given_.contains(name); });
      const auto& manifest = given == cycle.end() ? manifests_.front() : *given_[*given];
      for (auto& name : cycle) name.erase(0, name.find('/') + 1);
      reject(manifest, "spec.dependsOn",
             fmt::format("dependency cycle: {}; remove one of these links", join(cycle, " -> ")));
      return sorted;
    }
    for (const auto index : *order) {
      if (index < manifests_.size()) sorted.push_back(&manifests_[index]);
    }
    return sorted;
  }

  bool exists(const Resource& from, const std::string& name) const {
    return given_.contains(qualified(from, name)) ||
           services_.store.findLive(from.metadata.namespace_, name);
  }

  std::string unknown(const std::string& name) const {
    std::vector<std::string> names{"var", "self"};
    for (const auto& manifest : manifests_) names.push_back(manifest.resource.metadata.name);
    const auto hint = didYouMean(name, names);
    return fmt::format("unknown resource \"{}\": it is neither in these files nor alive{}", name,
                       hint.empty() ? "; add its file, or create it first" : hint);
  }

  /// Checks a reference, and answers it if `useStored` and its resource is ready.
  Result<std::optional<Json>> lookUp(const Resource& from, const Reference& reference,
                                     bool useStored) {
    const auto& source = reference.source;
    if (!exists(from, source)) {
      reportedUnknown_.insert(source);
      return refuse(ErrorClass::Invalid, "{}", unknown(source));
    }
    BIVY_TRY(checkPlanned(qualified(from, source), reference));
    const auto stored = services_.store.findLive(from.metadata.namespace_, source);
    if (!stored || stored->phase() != Phase::Ready) return std::optional<Json>();
    auto value = outputOf(*stored, reference.name);
    const auto inner =
        value.and_then([&](const auto& root) { return followSubpath(*root, reference); });
    if (inner) return useStored ? *std::move(value) : std::nullopt;
    // The document that is given may be about to add it.
    if (given_.contains(qualified(from, source))) return std::optional<Json>();
    return Failure(inner.error());
  }

  Result<> checkPlanned(const std::string& resource, const Reference& reference) const {
    const auto planned = plannedOutputs_.find(resource);
    if (planned == plannedOutputs_.end()) return {};
    const auto& [outputs, hasMore] = planned->second;
    if (const auto* form = outputs.if_contains(reference.name))
      return checkSubpath(*form, reference);
    if (hasMore) return {};
    const auto names = keysOf(outputs);
    const auto hint = didYouMean(reference.name, names);
    return refuse(ErrorClass::Invalid, "\"{}\" has no output \"{}\"{}", reference.source,
                  reference.name, hint.empty() ? "; it has " + join(names) : hint);
  }

  Lookup lookupFrom(const Resource& resource, bool useStored) {
    return [&, useStored](const Reference& each) { return lookUp(resource, each, useStored); };
  }

  void checkLabels(const Manifest& manifest, const StringMap& labels,
                   const Description& description) {
    if (std::ssize(labels) > description.maxLabels) {
      reject(manifest, "metadata.labels",
             fmt::format("a mark of {} has room for {} labels, not {}", description.name,
                         description.maxLabels, labels.size()));
    }
    for (const auto& [key, value] : labels) {
      if (std::ssize(key) <= description.maxLabelKeyLength) continue;
      reject(manifest, memberPath("metadata.labels", key),
             fmt::format("a mark of {} has room for keys of {} characters", description.name,
                         description.maxLabelKeyLength));
    }
  }

  void checkHooksAndDependencies(const Manifest& manifest, const Record& record) {
    const auto& resource = manifest.resource;
    Expansion expansion{
        lookupFor(resource, manifest.vars, record.uid, lookupFrom(resource, false))};
    auto hooks = toJson(resource.spec.hooks);
    expansion.expand(hooks, "spec.hooks");
    for (const auto& [field, message] : expansion.findings) reject(manifest, field, message);
    for (const auto& name : resource.spec.dependsOn) {
      if (exists(resource, name) || reportedUnknown_.contains(name)) continue;
      reject(manifest, "spec.dependsOn", unknown(name));
    }
  }

  /// Returns a resource that the create would first make or destroy, which may change the answer.
  std::optional<std::string> awaitedBy(const Preview& preview) const {
    const auto& resource = preview.manifest->resource;
    if (preview.existing && preview.existing->leaving()) return "its earlier life is gone";
    for (const auto& name : resource.spec.dependsOn) {
      const auto stored = services_.store.findLive(resource.metadata.namespace_, name);
      if (!stored || stored->phase() != Phase::Ready) return name + " is ready";
    }
    return std::nullopt;
  }

  /// Returns the plan that the provider makes with the cloud's help. If it makes none, that is a
  /// problem where a create would fail too, and otherwise a warning.
  std::optional<Plan> askTheCloud(Preview& preview, Provider& provider, PlanRequest request) {
    auto plan = planWithScope(provider, std::move(request), preview.access);
    if (plan) return *std::move(plan);
    auto error = plan.error();
    if (const auto awaited = awaitedBy(preview)) {
      preview.warnings.push_back(fmt::format(
          "fails its check for now, and is checked again when {}: {}", *awaited, error.text()));
    } else if (error.retryable()) {
      preview.warnings.push_back("could not be checked: " + error.text());
    } else {
      const auto field = fieldOf(error);
      error.field.clear();
      reject(*preview.manifest, field, error.text());
    }
    return std::nullopt;
  }

  void plan(Preview& preview, const Record& record, Provider& provider) {
    const auto& manifest = *preview.manifest;
    const auto config = resolveConfig(record, provider, lookupFrom(manifest.resource, true));
    for (const auto& [field, message] : config.findings) reject(manifest, field, message);
    if (!config.findings.empty()) return;

    preview.secretFields = config.secretFields;
    warnOfTextForFalse(config.value, provider.configSchema(), preview.warnings);
    const auto& symbolic = config.expansion.symbolic;
    preview.access = accessOf(config.value.get_object(), provider.description());
    const bool scopeIsKnown = std::erase_if(preview.access, [&](const auto& entry) {
                                return symbolic.contains(memberPath(kConfigPath, entry.first));
                              }) == 0;

    const auto journal = services_.store.journal(record.uid);
    PlanRequest request{.uid = record.uid.empty() ? kFutureUid : record.uid,
                        .name = record.name(),
                        .config = config.value.get_object(),
                        .knownParts = keysOf(journal.parts()),
                        .directory = manifest.directory.value_or(services_.directory),
                        .knownSpecs = journal.specs()};
    auto plan = provider.call(request, {.offline = true});
    if (plan) assumeUnchanged(*plan, journal);
    if (depth_ == Depth::AskTheCloud) {
      if (plan && scopeIsKnown) {
        if (auto checked = askTheCloud(preview, provider, std::move(request))) plan = *checked;
      } else if (!symbolic.empty()) {
        preview.warnings.emplace_back("is checked only when the outputs that it uses are known");
      }
    }
    if (plan) plan = checkPlan(std::move(*plan), provider.description().kinds);
    if (plan) {
      plannedOutputs_[record.qualifiedName()] = {plan->outputs, plan->outputsOf.has_value()};
      preview.changes = compare(journal, *plan);
      std::ranges::move(plan->warnings, std::back_inserter(preview.warnings));
      return;
    }
    const auto& error = plan.error();
    const auto field = fieldOf(error);
    const bool dueToSymbol = std::ranges::any_of(symbolic, [&](const std::string& path) {
      return path.starts_with(field) || field.starts_with(path);
    });
    if (dueToSymbol) return;
    if (error.class_ == ErrorClass::Invalid) {
      reject(manifest, field, error.message);
    } else {
      reject(manifest, "spec.provider",
             fmt::format("the plugin {} cannot plan: {}", record.spec().provider, error.text()));
    }
  }

  Preview previewOne(const Manifest& manifest) {
    const auto& resource = manifest.resource;
    Preview preview{&manifest,
                    services_.store.findLive(resource.metadata.namespace_, resource.metadata.name),
                    resource, manifest.flags};
    if (preview.existing) {
      // A resume that leaves out --ttl or --label must not cost the resource its way of being
      // found.
      auto earlier = preview.existing->requests.flags;
      if (!preview.flags.ttl) preview.flags.ttl = earlier.ttl;
      preview.flags.labels.merge(earlier.labels);
      applyFlags(preview.document, preview.flags);
    }
    preview.normalised = preview.document;
    if (!manifest.readable) return preview;
    const auto provider = services_.providers.find(resource.spec.provider);
    if (!provider) {
      reject(manifest, "spec.provider", provider.error().text());
      return preview;
    }
    auto record = preview.existing && !preview.existing->leaving() ? *preview.existing : Record{};
    record.requests = {.document = resource, .vars = manifest.vars};

    reportedUnknown_.clear();
    checkLabels(manifest, preview.document.metadata.labels, (*provider)->description());
    plan(preview, record, **provider);
    checkHooksAndDependencies(manifest, record);

    record.uid.clear();
    auto shown = resolveConfig(record, **provider, lookupFrom(resource, false));
    shown.expansion.escapeLiterals(shown.value, kConfigPath);
    preview.normalised.spec.config = shown.value.get_object();
    return preview;
  }

  const Services& services_;
  const std::vector<Manifest>& manifests_;
  Problems& problems_;
  Depth depth_;
  std::map<std::string, const Manifest*> given_;
  std::map<std::string, PlannedOutputs> plannedOutputs_;
  std::set<std::string> reportedUnknown_;
};

}  // namespace

Resource maskedDocument(const Preview& preview) {
  auto document = maskFields(preview.normalised, preview.secretFields);
  // A secret variable may also have gone into a field that is not secret itself.
  Json config = std::move(document.spec.config);
  forEachText(config, "", [](Json& text, const std::string&) { text = redact(plainText(text)); });
  document.spec.config = std::move(config.get_object());
  return document;
}

std::vector<Preview> preview(const Services& services, const std::vector<Manifest>& manifests,
                             Problems& problems, Depth depth) {
  for (const auto& pool : poolsIn(manifests)) makeTemplate(pool, services.providers, problems);
  return Previewer(services, manifests, problems, depth).run();
}

}  // namespace bivy
