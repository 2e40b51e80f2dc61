#include "agents/kube/pools/declaration.hpp"

#include "agents/kube/controller/resource_object.hpp"
#include "core/engine/pool_template.hpp"
#include "core/model/text.hpp"
#include "core/policy/pool.hpp"

namespace bivy::pods {
namespace {

constexpr std::size_t kLongestName = 63;
constexpr std::size_t kLongestStem = 20;

/// Refuses what would keep a member's Resources from being made, or have them wait for ever.
void checkNames(const std::vector<Manifest>& manifests, Problems& problems) {
  std::vector<std::string> names;
  names.reserve(manifests.size());
  for (const auto& each : manifests) names.push_back(each.resource.metadata.name);
  const auto room =
      kLongestName - objectNameOf(newMemberName(manifests.at(0).pool->id.name, 0), "").size();
  for (const auto& each : manifests) {
    const auto& [apiVersion, kind, metadata, spec] = each.resource;
    const auto reject = [&](const char* field, std::string message) {
      problems.push_back(each.problem({field, std::move(message)}));
    };
    if (metadata.name.size() > room) {
      reject("metadata.name",
             fmt::format("\"{}\" is too long; the member's name leaves room for {} characters",
                         metadata.name, room));
    }
    for (const auto& name : spec.dependsOn) {
      if (contains(names, name)) continue;
      reject("spec.dependsOn", fmt::format("the pool has no resource \"{}\"", name));
    }
    for (const auto& name : spec.conflictsWith) {
      if (!contains(names, name)) continue;
      reject("spec.conflictsWith", fmt::format("\"{}\" is in the same member", name));
    }
  }
}

/// Puts `prefix` before the source of each reference to one of `resources`.
std::string withPrefixedSources(std::string text, const std::vector<std::string>& resources,
                                const std::string& prefix) {
  for (auto at = text.find("${"); at != std::string::npos; at = text.find("${", at)) {
    const bool escaped = at > 0 && text[at - 1] == '$';
    at = std::min(text.find_first_not_of(' ', at + 2), text.size());
    const auto isSource = [&](const std::string& name) {
      return std::string_view(text).substr(at).starts_with(name + '.');
    };
    if (!escaped && std::ranges::any_of(resources, isSource)) text.insert(at, prefix);
  }
  return text;
}

/// `${self.namespace}` becomes the member's name, as on the command line. The check for fixed names
/// counts on its being unique.
void rewriteReferences(Json& value, const std::vector<std::string>& resources,
                       const std::string& member) {
  Expansion expansion{[&](const Reference& reference) -> Result<std::optional<Json>> {
    const bool isNamespace = reference.source == "self" && reference.name == "namespace";
    return isNamespace ? std::optional(Json(member)) : std::optional<Json>();
  }};
  expansion.expand(value, "");
  expansion.escapeLiterals(value, "");
  forEachText(value, "", [&](Json& text, const std::string& /*path*/) {
    text = Json(withPrefixedSources(plainText(text), resources, objectNameOf(member, "")));
  });
}

}  // namespace

Result<Declaration> readDeclaration(const PoolContext& context, const Json& object) {
  const auto metadata = kube::metadataOf(object);
  const JsonObject document{{"apiVersion", kApiVersion},
                            {"kind", kPoolKind},
                            {"metadata", JsonObject{{"name", metadata.name},
                                                    {"namespace", metadata.namespace_},
                                                    {"labels", toJson(metadata.labels)}}},
                            {"spec", kube::valueAt(object, "/spec")}};
  Problems problems;
  const auto manifests = readManifests("spec", document, {.takesPools = true}, problems);
  if (!problems.empty()) return refuseProblems(problems);
  checkNames(manifests, problems);
  const auto declared = poolsIn(manifests).at(0);
  Declaration declaration{declared.head->spec, makeTemplate(declared, context.providers, problems)};
  if (!problems.empty()) return refuseProblems(problems);

  for (const auto& each : manifests) {
    declaration.agents.push_back(kube::valueAt(*each.source, "/spec/agent"));
  }
  auto& template_ = declaration.template_;
  template_.revision += '-' + digestOf(declaration.agents);
  if (const auto& settle = context.settings.settle) {
    template_.backoff = std::max(*settle, PoolTemplate().backoff);
  }
  return declaration;
}

std::string newMemberName(const std::string& pool, std::uint64_t random) {
  return policy::memberName(pool.substr(0, kLongestStem), random);
}

std::vector<NewResource> resourcesFor(const PoolId& id, const Declaration& declaration,
                                      const std::string& member) {
  std::vector<NewResource> resources;
  for (auto& manifest : memberManifests({id, declaration.spec, declaration.template_}, member)) {
    auto& [apiVersion, kind, given, spec] = manifest.resource;
    kube::Metadata metadata{.namespace_ = id.namespace_,
                            .name = objectNameOf(member, given.name),
                            .labels = given.labels,
                            .annotations = given.annotations};
    metadata.annotations.erase(kClaimAnnotation);
    metadata.annotations[kMemberAnnotation] = member;
    metadata.annotations[kCheckAnnotation] = formatDuration(declaration.spec.checkEvery);

    auto sources = spec.dependsOn;
    sources.push_back(given.name);
    for (auto* names : {&spec.dependsOn, &spec.conflictsWith}) {
      for (auto& name : *names) name = objectNameOf(member, name);
    }
    auto json = toJson(spec);
    for (const char* field : {"config", "hooks"})
      rewriteReferences(json.at(field), sources, member);
    if (const auto& agent = declaration.agents.at(resources.size()); !agent.is_null()) {
      json.as_object()["agent"] = agent;
    }
    resources.push_back({std::move(metadata), std::move(json)});
  }
  return resources;
}

}  // namespace bivy::pods
