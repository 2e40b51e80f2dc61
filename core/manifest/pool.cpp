#include "core/manifest/pool.hpp"

#include "core/manifest/names.hpp"
#include "core/manifest/schema.hpp"

namespace bivy {
namespace {

const Schema& poolSchema() {
  static constexpr std::string_view kText =
#include "schemas/pool.schema.json.inc"
      ;
  static const auto schema = parseJson(kText).and_then(Schema::parse).value();
  return schema;
}

struct PoolDocument {
  Metadata metadata;
  PoolSpec spec;
};
BOOST_DESCRIBE_STRUCT(PoolDocument, (), (metadata, spec))

Findings checkSpec(const PoolSpec& spec) {
  Findings findings;
  if (spec.mostMembers() < spec.size) {
    findings.push_back({"spec.max", fmt::format("must be at least the size, {}", spec.size)});
  }
  for (const auto& [field, length] : {std::pair{"spec.maxAge", spec.maxAge},
                                      {"spec.claimTtl", spec.claimTtl},
                                      {"spec.idleAfter", spec.idleAfter},
                                      {"spec.checkEvery", spec.checkEvery}}) {
    if (length < 1s) findings.push_back({field, "must be at least 1s"});
  }
  return findings;
}

}  // namespace

std::optional<PoolManifest> readPool(const Source& source, const Overrides& overrides,
                                     Problems& problems) {
  auto json = *source.source;
  SchemaCheck check;
  check.conform(json, poolSchema(), "");
  auto& findings = check.findings;
  auto document = fromJson<PoolDocument>(json);
  if (findings.empty() && !document)
    findings = {{document.error().field, document.error().message}};
  if (findings.empty()) {
    findings = checkSpec(document->spec);
    placeInNamespace(document->metadata, overrides, findings);
    if (const auto valid = checkName(document->metadata.name); !valid) {
      findings.push_back({"metadata.name", valid.error().message});
    }
    if (overrides.flags.ttl) {
      findings.push_back({"spec.claimTtl", "a pool takes no --ttl; set maxAge and claimTtl"});
    }
  }
  for (const auto& finding : findings) problems.push_back(source.problem(finding));
  if (!findings.empty()) return std::nullopt;
  const auto& [metadata, spec] = *document;
  return PoolManifest{source, {metadata.namespace_, metadata.name}, spec, metadata.labels};
}

Findings checkPoolResource(const Resource& resource) {
  const auto& [apiVersion, kind, metadata, spec] = resource;
  Findings findings;
  const auto refuseIf = [&](bool present, const char* field, const char* why) {
    if (present) findings.push_back({field, fmt::format("{}; remove it", why)});
  };
  constexpr const char* kMustEnd = "a pool must be able to destroy its members";
  refuseIf(spec.ttl.has_value(), "spec.ttl", "a pool's maxAge and claimTtl take its place");
  refuseIf(spec.protected_, "spec.protected", kMustEnd);
  refuseIf(spec.destructionPolicy == DestructionPolicy::Never, "spec.destructionPolicy", kMustEnd);
  refuseIf(!metadata.finalizers.empty(), "metadata.finalizers", kMustEnd);
  refuseIf(spec.onFailure == OnFailure::Keep, "spec.onFailure", "a pool keeps no failed member");
  refuseIf(metadata.labels.contains(kOwnerLabel), "metadata.labels", "a claim sets the owner");
  return findings;
}

std::vector<DeclaredPool> poolsIn(const std::vector<Manifest>& manifests) {
  std::vector<DeclaredPool> pools;
  for (const auto& manifest : manifests) {
    if (!manifest.pool) continue;
    if (pools.empty() || pools.back().head != manifest.pool) pools.push_back({manifest.pool});
    pools.back().manifests.push_back(manifest);
  }
  return pools;
}

std::vector<Manifest> memberManifests(const Pool& pool, const std::string& member) {
  const Source source{.file = "the pool " + pool.id.name,
                      .document = std::make_shared<Document>(),
                      .directory = pool.template_.manifestDirectory};
  std::vector<Manifest> manifests;
  for (const auto& [document, vars] : pool.template_.resources) {
    auto& manifest = manifests.emplace_back(Manifest{source, document, vars});
    manifest.resource.metadata.namespace_ = member;
    manifest.flags = {pool.spec.memberTtl(), {{kPoolLabel, pool.id.name}}};
    applyFlags(manifest.resource, manifest.flags);
    manifest.readable = true;
  }
  return manifests;
}

}  // namespace bivy
