#include "core/engine/pool_template.hpp"

#include "core/engine/preview.hpp"
#include "core/engine/trust.hpp"
#include "core/policy/pool.hpp"

namespace bivy {
namespace {

/// The pool's label and the owner's.
constexpr int kOwnLabels = 2;

/// Sorts the members of every object, so that their order in a file does not change the revision.
Json canonical(Json value) {
  if (auto* items = value.if_array()) {
    for (auto& item : *items) item = canonical(std::move(item));
  } else if (const auto* members = value.if_object()) {
    std::map<std::string, Json> sorted;
    for (const auto& [key, member] : *members) sorted[key] = canonical(member);
    return JsonObject(sorted.begin(), sorted.end());
  }
  return value;
}

/// Returns the fields that must be unique, and would be the same in every member.
std::vector<std::string> fixedNames(const Manifest& manifest, const Provider& provider) {
  std::set<std::pair<std::string, std::string>> seen;
  std::vector<std::string> fields;
  auto document = manifest.resource;
  for (const std::uint64_t random : {std::uint64_t{0}, ~std::uint64_t{0}}) {
    document.metadata.namespace_ = policy::memberName(manifest.pool->id.name, random);
    const auto config = resolveOffline(document, manifest.vars, provider);
    forEachValue(config.value, provider.configSchema(), kConfigPath,
                 [&](const Json& value, const Schema& schema, const std::string& path) {
                   if (!schema.unique || config.expansion.symbolic.contains(path)) return;
                   if (!seen.emplace(path, plainText(value)).second) fields.push_back(path);
                 });
  }
  return fields;
}

}  // namespace

PoolTemplate makeTemplate(const DeclaredPool& pool, Providers& providers, Problems& problems) {
  constexpr int kNoLimit = std::numeric_limits<int>::max();
  PoolTemplate made{.manifestDirectory = pool.head->directory,
                    .labelRoom = kNoLimit,
                    .longestLabelKey = kNoLimit};
  for (const auto& manifest : pool.manifests) {
    auto& [document, vars] = made.resources.emplace_back(manifest.resource, manifest.vars);
    document.metadata.namespace_.clear();
    document.metadata.labels.erase(kPoolLabel);
    // In Kubernetes, a provider may be only in the agents' image.
    const auto* provider = providers.find(document.spec.provider).value_or(nullptr);
    const auto description = provider != nullptr ? provider->description() : Description();
    const int room =
        description.maxLabels - kOwnLabels - static_cast<int>(document.metadata.labels.size());
    if (room < 0) {
      problems.push_back(manifest.problem(
          {"metadata.labels",
           fmt::format("a mark of {} has room for {} labels beside the pool's and the owner's",
                       document.spec.provider, description.maxLabels - kOwnLabels)}));
    }
    made.labelRoom = std::min(made.labelRoom, room);
    made.longestLabelKey = std::min(made.longestLabelKey, description.maxLabelKeyLength);
    made.backoff = std::max(made.backoff, description.settle);
    if (provider == nullptr) continue;
    for (const auto& field : fixedNames(manifest, *provider)) {
      problems.push_back(manifest.problem(
          {field,
           "the members of a pool cannot share this name; leave it out, or end it in "
           "-${self.shortUid}"}));
    }
  }
  made.revision = sha256Hex(serialize(canonical(toJson(made.resources)))).substr(0, 16);
  return made;
}

Result<> checkFillable(const Services& services, const Pool& pool) {
  const bool ours = services.store.wroteTemplate(pool);
  for (const auto& [document, vars] : pool.template_.resources) {
    const auto& provider = *BIVY_TRY(services.providers.find(document.spec.provider));
    if (ours) continue;
    BIVY_TRY(checkForeignDocument(services.allowed, document,
                                  resolveOffline(document, vars, provider), provider));
  }
  Problems problems;
  preview(services, memberManifests(pool, policy::memberName(pool.id.name, 0)), problems);
  if (problems.empty()) return {};
  return refuse(ErrorClass::Invalid, "{}", problems.front().text());
}

}  // namespace bivy
