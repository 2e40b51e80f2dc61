#include "agents/kube/controller/resource_object.hpp"

#include "core/manifest/manifest.hpp"
#include "core/model/text.hpp"
#include "core/policy/claims.hpp"

namespace bivy::pods {
namespace {

/// Uses the command line's reader, so that a document means the same everywhere.
Result<Resource> readDocument(const kube::Metadata& metadata, const Json& spec) {
  const JsonObject document{{"apiVersion", kApiVersion},
                            {"kind", "Resource"},
                            {"metadata", JsonObject{{"name", metadata.name},
                                                    {"namespace", metadata.namespace_},
                                                    {"labels", toJson(metadata.labels)}}},
                            {"spec", spec}};
  Problems problems;
  auto manifest = readManifest("spec", document, {}, problems);
  if (problems.empty()) return std::move(manifest.resource);
  return refuseProblems(problems);
}

}  // namespace

Failure refuseProblems(const Problems& problems) {
  std::vector<std::string> texts;
  for (const auto& each : problems) texts.push_back(each.field + ": " + each.message);
  return refuse(ErrorClass::Invalid, "{}", join(texts, "; "));
}

void takeClaim(Record& record, const Claim& claim) {
  if (record.requests.claim == claim.id && record.spec().ttl == claim.ttl &&
      record.hasLabels(policy::labelsOf(claim))) {
    return;
  }
  policy::handOver(record, claim, record.status.cloudTime(claim.at) - claim.at);
}

std::vector<std::string> AgentSpec::credentialSecrets() const {
  std::vector<std::string> names;
  names.reserve(envFrom.size() + files.size());
  for (const auto& source : envFrom) names.push_back(source.secretRef.name);
  for (const auto& source : files) names.push_back(source.secretName);
  return names;
}

// The definition's schema has checked the types of the agent and the status.
ResourceObject::ResourceObject(const Json& object)
    : metadata(kube::metadataOf(object)),
      uid(metadata.uid),
      document(readDocument(metadata, kube::valueAt(object, "/spec"))),
      agent(readAt<AgentSpec>(object, "/spec/agent")),
      protected_(kube::valueAt(object, "/spec/protected") == Json(true)),
      neverDestroyed(document ? document->spec.destructionPolicy == DestructionPolicy::Never
                              : kube::textAt(object, "/spec/destructionPolicy") == "never"),
      status(readAt<ResourceStatus>(object, "/status")) {
  std::erase(uid, '-');
  if (auto given = fromJsonText<Claim>(metadata.annotation(kClaimAnnotation))) {
    claim = *std::move(given);
    claim->run.reset();
  } else if (const auto interval = parseDuration(metadata.annotation(kCheckAnnotation))) {
    checkEvery = std::max<Duration>(*interval, 1s);
  }
  // A backup may have restored the object with the status of an earlier uid.
  if (status.record && !status.record->ends_with(uid)) status = {};
}

std::vector<std::string> ResourceObject::foreignFinalizers() const {
  auto names = metadata.finalizers;
  std::erase_if(names, [](const std::string& name) {
    return name == kFinalizer || name.starts_with(kInUsePrefix) || name == "foregroundDeletion" ||
           name == "orphan";
  });
  return names;
}

kube::Metadata ResourceObject::childMetadata(kube::Key key) const {
  return {.namespace_ = std::move(key.namespace_),
          .name = std::move(key.name),
          .labels = {{kManagedByLabel, "bivy"}, {kUidLabel, uid}, {kResourceKey, metadata.name}},
          .annotations = {{kResourceKey, metadata.key().text()}}};
}

}  // namespace bivy::pods
