#include "agents/kube/api.hpp"

#include <bivy/kube/reflector.hpp>

namespace bivy {

void follow(const kube::Client& client, const kube::Type& type, const kube::Query& query,
            const std::function<void(const kube::Key&, const Json*)>& changed,
            const std::function<void()>& synced) {
  reflect(client, type, query,
          {.changed = [&](const Json& object) { changed(kube::metadataOf(object).key(), &object); },
           .deleted = [&](const kube::Key& key) { changed(key, nullptr); },
           .synced = synced,
           .failed = [&](const Error& why) { client.host().log(LogLevel::Warning, why.text()); }});
}

Result<std::optional<Json>> findIfServed(const kube::Client& client, const kube::Type& type,
                                         const kube::Key& key) {
  auto object = client.find(type, key);
  if (!object && object.error().code == kube::kNotServed &&
      !BIVY_TRY(client.discover(type.apiVersion, type.kind))) {
    return std::optional<Json>();
  }
  return object;
}

Result<std::optional<Error>> createOrRefusal(const kube::Client& client, const kube::Type& type,
                                             const kube::Metadata& metadata, Json spec) {
  const auto made =
      client.send({.method = "POST",
                   .path = pathOf(type, {metadata.namespace_}) + "?fieldValidation=Strict",
                   .body = JsonObject{{"apiVersion", type.apiVersion},
                                      {"kind", type.kind},
                                      {"metadata", toJson(metadata)},
                                      {"spec", std::move(spec)}},
                   .action = fmt::format("create {} {}", type.kind, metadata.key().text())});
  if (made) return std::optional<Error>();
  const auto& error = made.error();
  const bool lasting = error.class_ == ErrorClass::Invalid || error.class_ == ErrorClass::Quota ||
                       error.code == "Forbidden" || error.code == kube::kNamespaceTerminating;
  if (!lasting) return Failure(error);
  return std::optional(error);
}

std::vector<std::string> usersOf(const kube::Metadata& resource) {
  std::vector<std::string> names;
  for (const auto& finalizer : resource.finalizers) {
    if (finalizer.starts_with(kInUsePrefix)) names.push_back(finalizer.substr(kInUsePrefix.size()));
  }
  return names;
}

Result<Json> patchAsRead(const kube::Client& client, const kube::Type& type,
                         const kube::Metadata& read, Json changes, kube::Section section) {
  auto& metadata = changes.as_object().emplace("metadata", JsonObject()).first->value();
  metadata.as_object()["resourceVersion"] = read.resourceVersion;
  return client.patch(type, read.key(), std::move(changes), section);
}

Result<std::optional<Json>> setFinalizer(const kube::Client& client, const kube::Type& type,
                                         kube::Metadata read, const std::string& finalizer,
                                         bool present) {
  if ((std::erase(read.finalizers, finalizer) > 0) == present) return std::nullopt;
  if (present) read.finalizers.push_back(finalizer);
  return BIVY_TRY(
      patchAsRead(client, type, read, {{"metadata", {{"finalizers", toJson(read.finalizers)}}}}));
}

Result<Json> postEvent(const kube::Client& client, const kube::Type& type,
                       const kube::Metadata& about, const KubeEvent& event) {
  const auto when = formatTime(std::chrono::floor<std::chrono::seconds>(event.time));
  const JsonObject involved{{"apiVersion", type.apiVersion},
                            {"kind", type.kind},
                            {"namespace", about.namespace_},
                            {"name", about.name},
                            {"uid", about.uid}};
  return save(client, kube::kEvents, {about.namespace_, event.name},
              {{"involvedObject", involved},
               {"type", event.warning ? "Warning" : "Normal"},
               {"reason", event.reason},
               {"message", event.message},
               {"source", JsonObject{{"component", "bivy"}}},
               {"firstTimestamp", when},
               {"lastTimestamp", when},
               {"count", 1}});
}

}  // namespace bivy
