#include "agents/verify/suite.hpp"

#include "agents/verify/junit.hpp"
#include "core/host/log.hpp"
#include "core/store/sqlite_store.hpp"

#include <random>

namespace bivy::verify {
namespace {

constexpr Duration kVerifyTtl = 6h;

std::vector<PartChange> partsOf(const Preview& preview) {
  return preview.changes.value_or(std::vector<PartChange>{});
}

/// Takes one check from each family in turn, so that a small sample is a varied one.
std::vector<FaultCheck> sampleOf(const std::vector<FaultCheck>& checks, std::size_t size,
                                 std::uint64_t seed) {
  std::mt19937_64 random(seed);
  std::map<std::string, std::vector<std::size_t>> members;
  for (std::size_t index = 0; index < checks.size(); ++index) {
    members[checks[index].family].push_back(index);
  }
  auto families = keysOf(members);
  std::ranges::shuffle(families, random);
  for (auto& [family, indices] : members) std::ranges::shuffle(indices, random);

  std::set<std::size_t> chosen;
  for (std::size_t turn = 0; chosen.size() < std::min(size, checks.size()); ++turn) {
    const auto& indices = members[families[turn % families.size()]];
    if (const auto round = turn / families.size(); round < indices.size()) {
      chosen.insert(indices[round]);
    }
  }
  std::vector<FaultCheck> sample;
  sample.reserve(chosen.size());
  for (const auto index : chosen) sample.push_back(checks[index]);
  return sample;
}

}  // namespace

std::string CheckResult::detail() const {
  if (!violation) return remark;
  const auto& [rule, part, message] = *violation;
  return fmt::format("rule {}{}: {}", enumName(rule), part.empty() ? "" : ", part " + part,
                     message);
}

std::string Estimate::text() const {
  if (!creates) {
    return fmt::format("{} ({}): its creates are counted once what it depends on exists", resource,
                       provider);
  }
  const auto what = fmt::format(
      "{} ({}): {}", resource, provider,
      kept ? "made once, and kept for the checks" : fmt::format("{} checks", checks.size()));
  std::vector<std::string> kinds;
  kinds.reserve(createsByKind.size());
  for (const auto& [kind, count] : createsByKind) {
    kinds.push_back(fmt::format("{} {}", count, kind));
  }
  return fmt::format("{}; at most {} real creates: {}", what, *creates, join(kinds));
}

int Report::count(CheckStatus status) const {
  return static_cast<int>(std::ranges::count(checks, status, &CheckResult::result));
}

std::string Report::junit() const {
  using junit::Outcome;
  std::vector<junit::Case> cases;
  for (const auto& each : checks) {
    const auto outcome = each.result == CheckStatus::Passed   ? Outcome::Passed
                         : each.result == CheckStatus::Failed ? Outcome::Failed
                                                              : Outcome::Skipped;
    cases.push_back({each.provider + '.' + each.resource, each.check, each.time, outcome,
                     each.result == CheckStatus::NotRun ? "not run" : each.detail(),
                     each.violation ? enumName(each.violation->rule) : ""});
  }
  for (const auto& left : leftovers) {
    cases.push_back({"clean-up", fmt::format("{} {}", left.kind, left.id), 0s, Outcome::Failed,
                     "may still exist: " + left.reason});
  }
  if (interrupted) cases.push_back({"clean-up", "run", 0s, Outcome::Failed, "interrupted"});
  return junit::toXml("bivy verify", cases);
}

Suite::Suite(Context context, const std::vector<SourceFile>& files, Overrides overrides,
             CheckFilter filter, Problems& problems)
    : context_(std::move(context)),
      filter_(std::move(filter)),
      namespace_(fmt::format("verify-{:08x}", context_.runtime.random() >> 32)) {
  overrides.namespaceName = namespace_;
  overrides.replaceNamespace = true;
  const auto ttl = std::exchange(overrides.flags.ttl, std::nullopt);
  auto manifests = readManifests(files, overrides, problems);
  if (!problems.empty()) return;
  for (auto& manifest : manifests) makeDisposable(manifest, ttl);
  readChanged(overrides, ttl, problems);
  for (const auto& changed : changed_) {
    const auto& name = changed.resource.metadata.name;
    const auto isIt = [&](const Manifest& each) { return each.resource.metadata.name == name; };
    if (std::ranges::any_of(manifests, isIt)) continue;
    problems.push_back(
        changed.problem({"metadata.name", "no file of -f has a resource of that name"}));
  }

  FaultInjectors injectors(context_);
  const auto store = openMemoryStore();
  const Services services{*store, injectors, context_.runtime};
  // A mistake in the file is reported at once, with no wait for a cloud.
  preview(services, manifests, problems);
  if (!problems.empty()) return;
  for (auto& each : preview(services, manifests, problems, Depth::AskTheCloud)) {
    manifests_.push_back(*each.manifest);
    // Until its dependencies exist, the cloud is asked about their names unresolved.
    if (!each.document.spec.dependsOn.empty()) each.warnings.clear();
    report_.estimates.push_back(estimate(each));
  }
  rejectUnknownChecks(problems);
}

/// Removes all that could keep the resource alive, or that is not the provider's work.
void Suite::makeDisposable(Manifest& manifest, std::optional<Ttl> ttl) {
  auto& [apiVersion, kind, metadata, spec] = manifest.resource;
  spec.ttl = Ttl{ttl.value_or(spec.ttl.value_or(Ttl{})).length.value_or(kVerifyTtl)};
  spec.destructionPolicy = DestructionPolicy::OnDeletion;
  spec.protected_ = false;
  spec.hooks = {};
  spec.conflictsWith.clear();
  metadata.finalizers.clear();
  dependedOn_.insert(spec.dependsOn.begin(), spec.dependsOn.end());

  const auto provider = context_.providers.find(spec.provider);
  if (!provider) return;
  const auto& description = (*provider)->description();
  if (std::ssize(metadata.labels) < description.maxLabels &&
      std::ssize(std::string_view(kRunLabel)) <= description.maxLabelKeyLength) {
    metadata.labels[kRunLabel] = namespace_;
  }
}

void Suite::readChanged(const Overrides& overrides, std::optional<Ttl> ttl, Problems& problems) {
  if (filter_.changedFiles.empty()) return;
  changed_ = readManifests(filter_.changedFiles, overrides, problems);
  for (auto& manifest : changed_) makeDisposable(manifest, ttl);
}

const Manifest* Suite::changedFor(const std::string& name) const {
  const auto changed = std::ranges::find_if(
      changed_, [&](const Manifest& each) { return each.resource.metadata.name == name; });
  return changed == changed_.end() ? nullptr : &*changed;
}

void Suite::rejectUnknownChecks(Problems& problems) const {
  std::vector<std::string> known;
  for (const auto& check : faultChecksFor({"PART"})) known.push_back(check.family);
  const auto families = join(known);
  for (const auto& each : report_.estimates) {
    if (!each.kept && !each.creates) return;
    std::ranges::copy(each.checks, std::back_inserter(known));
  }
  for (const auto& name : filter_.only) {
    // With a sample, a name that is right may be missing from the checks.
    const auto wanted = filter_.sample ? name.substr(0, name.find(':')) : name;
    if (contains(known, wanted)) continue;
    problems.push_back({.file = "--only",
                        .message = fmt::format("there is no check \"{}\"; choose from {}, the last "
                                               "three with :PART or without",
                                               name, families)});
  }
}

std::vector<FaultCheck> Suite::selectChecks(const Preview& preview) const {
  std::vector<std::string> keys;
  for (const auto& part : partsOf(preview)) keys.push_back(part.key);
  auto checks = faultChecksFor(keys);
  const auto* provider = context_.providers.find(preview.document.spec.provider).value();
  std::erase_if(checks, [&](const FaultCheck& check) {
    if (check.losesState && !writesMarks(provider->description())) return true;
    const auto& only = filter_.only;
    return !only.empty() && !contains(only, check.name()) && !contains(only, check.family);
  });
  return filter_.sample ? sampleOf(checks, *filter_.sample, filter_.seed) : checks;
}

Estimate Suite::estimate(const Preview& preview) const {
  const auto& name = preview.document.metadata.name;
  Estimate estimate{.resource = name,
                    .provider = preview.document.spec.provider,
                    .kept = dependedOn_.contains(name),
                    .warnings = preview.warnings};
  const auto parts = partsOf(preview);
  if (preview.changes) estimate.creates = 0;
  const auto countCreates = [&](const std::string& upTo) {
    const auto needed = withNeeds(upTo, parts);
    for (const auto& part : parts) {
      if (!upTo.empty() && !needed.contains(part.key)) continue;
      ++*estimate.creates;
      ++estimate.createsByKind[part.kind];
    }
  };

  countCreates("");
  if (estimate.kept) return estimate;
  countCreates("");  // The neighbour is a second whole resource.
  for (const auto& check : basicChecks(changedFor(name) != nullptr))
    estimate.checks.emplace_back(check.name);
  for (const auto& check : selectChecks(preview)) {
    estimate.checks.push_back(check.name());
    countCreates(check.faults.part);
  }
  return estimate;
}

Report Suite::run(const Progress& progress) {
  progress_ = progress;
  bool goOn = true;
  for (std::size_t index = 0; goOn && index < manifests_.size(); ++index) {
    if (report_.estimates[index].kept) goOn = createDependency(manifests_[index]);
  }
  for (std::size_t index = 0; goOn && index < manifests_.size(); ++index) {
    auto& announced = report_.estimates[index];
    if (!announced.kept) goOn = checkDocument(manifests_[index], announced);
  }
  for (; !dependencies_.empty(); dependencies_.pop_back()) cleanUp(dependencies_.back());

  for (const auto& each : report_.estimates) {
    for (const auto& name : each.checks) {
      const auto isIt = [&](const CheckResult& result) {
        return result.resource == each.resource && result.check == name;
      };
      if (std::ranges::none_of(report_.checks, isIt)) {
        report_.checks.push_back({each.resource, each.provider, name});
      }
    }
  }
  return report_;
}

bool Suite::createDependency(const Manifest& manifest) {
  return runCheck(manifest, "create", [&] {
    renewDependencies();
    auto& dependency = dependencies_.emplace_back(context_, manifest, dependencies_);
    dependency.start();
    dependency.create();
    return CheckNote{"kept for the checks"};
  });
}

bool Suite::checkDocument(const Manifest& manifest, Estimate& announced) {
  std::vector<FaultCheck> checks;
  const auto prepare = [&](TestResource& resource) {
    renewDependencies();
    const auto preview = resource.plan();
    checks = selectChecks(preview);
    const auto before = std::exchange(announced, estimate(preview));
    if (announced != before) progress_.onNewEstimate(announced);
  };

  TestResource first(context_, manifest, dependencies_);
  first.changed = changedFor(manifest.resource.metadata.name);
  const auto basics = basicChecks(first.changed != nullptr);
  bool goOn = std::ranges::all_of(basics, [&](const BasicCheck& check) {
    return runCheck(manifest, check.name, [&] {
      if (&check == &basics.front()) prepare(first);
      return check.run(first);
    });
  });
  if (first.neighbour) cleanUp(*first.neighbour);
  cleanUp(first);

  for (auto check = checks.begin(); goOn && check != checks.end(); ++check) {
    TestResource resource(context_, manifest, dependencies_);
    resource.changed = first.changed;
    goOn = runCheck(manifest, check->name(), [&] {
      renewDependencies();
      check->run(resource);
      return CheckNote{};
    });
    cleanUp(resource);
  }
  return goOn;
}

bool Suite::runCheck(const Manifest& manifest, const std::string& name,
                     const std::function<CheckNote()>& check) {
  CheckResult result{manifest.resource.metadata.name, manifest.resource.spec.provider, name};
  const auto began = context_.runtime.now().boot;
  try {
    if (context_.interrupted()) throw Interrupted{};
    progress_.onStart(result);
    const auto note = check();
    result.result = note.incomplete ? CheckStatus::Skipped : CheckStatus::Passed;
    result.remark = redact(note.text);
  } catch (const Interrupted&) {
    report_.interrupted = true;
    return false;
  } catch (const Violation& violation) {
    result.violation = violation;
  } catch (const std::exception& exception) {
    result.violation = Violation(Rule::Works, "", "the check broke off: {}", exception.what());
  }
  if (result.violation) {
    result.result = CheckStatus::Failed;
    result.violation->message = redact(std::move(result.violation->message));
  }
  result.time = context_.runtime.now().boot - began;
  progress_.onResult(report_.checks.emplace_back(result));
  return !result.violation;
}

void Suite::renewDependencies() {
  for (auto& dependency : dependencies_) dependency.renew();
}

void Suite::cleanUp(TestResource& resource) {
  const auto claimsOthers = [&](const CheckResult& result) {
    return result.violation && result.violation->rule == Rule::OnlyOurs &&
           result.provider == resource.injector().description().name;
  };
  for (auto& left : resource.cleanUp(std::ranges::none_of(report_.checks, claimsOthers))) {
    left.reason = redact(std::move(left.reason));
    report_.leftovers.push_back(std::move(left));
  }
}

}  // namespace bivy::verify
