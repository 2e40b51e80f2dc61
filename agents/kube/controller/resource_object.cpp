#include "agents/kube/controller/resource_object.hpp"

#include "core/manifest/manifest.hpp"
#include "core/model/text.hpp"

namespace bivy::pods {
namespace {

/// By the reader that the command line uses, so that one document means the same everywhere.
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
  std::vector<std::string> faults;
  for (const auto& each : problems) faults.push_back(each.field + ": " + each.message);
  return refuse(ErrorClass::Invalid, "{}", join(faults, "; "));
}

}  // namespace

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
      agent(fromJson<AgentSpec>(kube::valueAt(object, "/spec/agent")).value_or(AgentSpec{})),
      protected_(kube::valueAt(object, "/spec/protected") == Json(true)),
      keptForEver(document ? document->spec.destructionPolicy == DestructionPolicy::Never
                           : kube::textAt(object, "/spec/destructionPolicy") == "never"),
      status(
          fromJson<ResourceStatus>(kube::valueAt(object, "/status")).value_or(ResourceStatus{})) {
  std::erase(uid, '-');
  // The status may have been restored with the object, from an earlier life.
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

kube::Metadata ResourceObject::stamp(kube::Key key) const {
  return {.namespace_ = std::move(key.namespace_),
          .name = std::move(key.name),
          .labels = {{kManagedByLabel, "bivy"}, {kUidLabel, uid}, {kResourceKey, metadata.name}},
          .annotations = {{kResourceKey, metadata.key().text()}}};
}

bool isUid(std::string_view text) {
  return text.size() == 32 && text.find_first_not_of("0123456789abcdef") == std::string_view::npos;
}

}  // namespace bivy::pods
