#include "plugins/kubernetes/removal.hpp"

#include "plugins/kubernetes/marks.hpp"

#include <bivy/sdk/kind.hpp>

#include <set>

namespace bivy::kubernetes {
namespace {

constexpr std::size_t kMostNamed = 5;

/// Returns true for what every namespace has, and for what remains of Services, of elections and
/// of StatefulSets.
bool isKubernetesOwn(const Object& object) {
  const auto id = object.id();
  const auto type = id.typeName();
  if (type == "Endpoints" || id.is(kube::kLeases)) return true;
  if (type == "ServiceAccount") return id.key.name == "default";
  if (type == "ConfigMap") return id.key.name == "kube-root-ca.crt";
  const auto& writers = kube::itemsAt(object.json, "/metadata/managedFields");
  return !writers.empty() && std::ranges::all_of(writers, [](const Json& writer) {
    const auto manager = kube::textAt(writer, "/manager");
    return manager == "kube-controller-manager" || manager == "kube-scheduler" ||
           manager == "k3s" || kube::textAt(writer, "/subresource") == "status";
  });
}

Result<Objects> inNamespace(Connection& connection, const Object& space) {
  const auto* catalog = BIVY_TRY(connection.freshCatalog());
  if (!catalog->unavailable.empty()) return Failure(unavailableGroup(catalog->unavailable.front()));
  Objects all;
  std::set<std::string> uids;
  for (const auto& type : catalog->types()) {
    if (!type.namespaced) continue;
    for (auto& object : BIVY_TRY(connection.list(type, {space.metadata.name}))) {
      uids.insert(object.metadata.uid);
      all.push_back(std::move(object));
    }
  }
  const bool wipe = space.metadata.annotation(kWipeKey) == "true";
  std::erase_if(all, [&](const Object& object) {
    if (!keepRequestOn(object.metadata).empty()) return false;
    const auto isHere = [&](const kube::OwnerReference& owner) { return uids.contains(owner.uid); };
    return wipe || isKubernetesOwn(object) ||
           std::ranges::any_of(object.metadata.ownerReferences, isHere);
  });
  return all;
}

Removal kept(const kube::Metadata& metadata) {
  const auto why = metadata.annotation(kKeepKey);
  return {.state = Presence::Absent,
          .acknowledged = true,
          .kept = Kept{why.starts_with("it holds ") ? why : "it has " + keepRequestOn(metadata),
                       "remove it by hand"}};
}

/// The annotation takes the container out of later listings, so that the resource can end.
Result<Removal> keepFor(const Objects& contents, Connection& connection, const Object& container) {
  const auto why = fmt::format("it holds what is to be kept: {}", listed(contents));
  const JsonObject metadata{{"uid", container.metadata.uid},
                            {"annotations", JsonObject{{kKeepKey, why}}}};
  const auto patched = BIVY_TRY(connection.client.patch(container.type, container.metadata.key(),
                                                        JsonObject{{"metadata", metadata}}));
  return kept(kube::metadataOf(patched));
}

Failure heldBy(const Objects& contents, const Object& container) {
  const bool isNamespace = container.id().is(kube::kNamespaces);
  Error error{
      .class_ = ErrorClass::InUse,
      .message = fmt::format(
          "{} holds {} that bivy did not make. Annotate it with {} to leave it{}",
          container.id().text(),
          contents.size() == 1 ? "an object" : fmt::format("{} objects", contents.size()), kKeepKey,
          isNamespace ? fmt::format(", or with {}=true to remove all", kWipeKey) : ""),
      .refused = true};
  for (const auto& object : contents) {
    if (error.holders.size() == kMostNamed) break;
    error.holders.push_back({object.id().typeName(), object.metadata.key().text()});
  }
  return Failure(std::move(error));
}

/// A namespace says in its conditions what holds it up.
std::string whyTerminating(const Json& space) {
  for (const auto& condition : kube::conditionsOf(space)) {
    if (condition.status == "True") return condition.message;
  }
  return "";
}

}  // namespace

Result<Objects> contentsOf(Connection& connection, const Object& object) {
  Objects contents;
  if (object.id().is(kube::kNamespaces)) {
    contents = BIVY_TRY(inNamespace(connection, object));
  } else if (object.id().is(kDefinitions)) {
    const auto whole = BIVY_TRY(connection.client.find(kDefinitions, object.metadata.key()));
    if (whole) contents = BIVY_TRY(connection.list(definedBy(*whole)));
  }
  std::erase_if(contents, [](const Object& each) { return each.metadata.deletionTimestamp; });
  return contents;
}

Result<Removal> removeObject(Session& session, Connection& connection, const Object& object) {
  const auto& metadata = object.metadata;
  if (!keepRequestOn(metadata).empty()) return kept(metadata);
  const auto id = object.id();
  if (!metadata.deletionTimestamp && !session.memory.emptyNamespaces.find(metadata.uid)) {
    auto contents = BIVY_TRY(contentsOf(connection, object));
    auto staying = contents;
    std::erase_if(staying, [](const Object& each) { return keepRequestOn(each.metadata).empty(); });
    if (!staying.empty()) return keepFor(staying, connection, object);
    if (!contents.empty()) return heldBy(contents, object);
    // With hundreds of types, the listing outlasts the time in which a delete may be sent.
    if (id.is(kube::kNamespaces) && session.host.cancelled()) {
      session.memory.emptyNamespaces.put(metadata.uid, true);
      return Removal{};
    }
  }
  // A workload is gone only when its pods are.
  const bool hasPods = id.group == "apps" || id.group == "batch";
  auto removal = BIVY_TRY(
      deleteObject(connection.client, object.type, object.json,
                   hasPods ? kube::Propagation::Foreground : kube::Propagation::Background));
  if (id.is(kube::kNamespaces)) removal.reason = whyTerminating(object.json);
  return removal;
}

std::string listed(const Objects& objects) {
  std::vector<std::string> ids;
  for (const auto& object : objects) {
    if (ids.size() < kMostNamed) ids.push_back(object.id().text());
  }
  const auto more = objects.size() - ids.size();
  return fmt::format("{}{}", fmt::join(ids, ", "),
                     more > 0 ? fmt::format(" and {} more", more) : "");
}

}  // namespace bivy::kubernetes
