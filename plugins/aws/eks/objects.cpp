#include "plugins/aws/eks/objects.hpp"

#include "plugins/kubernetes/common/objects.hpp"

#include <bivy/sdk/provider.hpp>

namespace bivy::eks {
namespace {

using aws::Session;

struct ObjectId {
  std::string incarnation;
  std::string kind;
  kube::Key key;

  explicit ObjectId(std::string id) {
    for (auto* word : {&incarnation, &kind, &key.namespace_})
      std::tie(*word, id) = aws::splitId(id);
    key.name = std::move(id);
  }
};

std::optional<Mark> markOn(const Session& session, const Json& object, const aws::UidFilter& uid) {
  auto mark = session.markIn(kube::metadataOf(object).annotations, uid);
  return mark ? std::optional(withoutTerms(*mark)) : std::nullopt;
}

/// A listing that goes without the cluster may lose track of what is in it, so one failure is not
/// enough.
Result<> probeWithRetries(const ClusterConnection& connection) {
  auto admitted = connection.probe();
  for (const Duration wait : {100ms, 400ms}) {
    if (admitted || !admitted.error().retryable()) break;
    connection.client.host().pause(wait);
    admitted = connection.probe();
  }
  return admitted;
}

void erase(Json& object, const std::string& pointer) {
  const auto slash = pointer.rfind('/');
  boost::json::error_code missing;
  auto* parent = object.find_pointer(pointer.substr(0, slash), missing);
  if (parent != nullptr && parent->is_object())
    parent->get_object().erase(pointer.substr(slash + 1));
}

}  // namespace

bool covers(const Json& shown, const Json& wanted) {
  if (const auto* members = wanted.if_object()) {
    return std::ranges::all_of(*members, [&](const auto& member) {
      const auto* value =
          shown.is_object() ? shown.get_object().if_contains(member.key()) : nullptr;
      return covers(value == nullptr ? Json() : *value, member.value());
    });
  }
  if (!wanted.is_array()) return wanted.is_null() || shown == wanted;
  return std::ranges::equal(shown.is_array() ? shown.get_array() : JsonArray(), wanted.get_array(),
                            covers);
}

std::string ClusterConnection::incarnation() const {
  const auto born = std::chrono::floor<std::chrono::seconds>(cluster.created().value_or(Time{}));
  return fmt::format("{}@{}", cluster.name, born.time_since_epoch().count());
}

Result<> ClusterConnection::probe(const kube::Type& type) const {
  const auto& endpoint = client.cluster().endpoint();
  const auto credential = BIVY_TRY(client.cluster().credential(client.host()));
  const auto reply =
      client.host().send({.url = endpoint.server + kube::pathOf(type, {}) + "?limit=1",
                          .headers = {{"Authorization", "Bearer " + credential.token}},
                          .mutating = false,
                          .operation = "list " + type.plural,
                          .timeout = 5s,
                          .caPem = endpoint.caPem});
  if (reply && reply->status == 200) return {};
  if (reply && (reply->status == 401 || reply->status == 403)) {
    return refuse(ErrorClass::Denied,
                  "the cluster {} does not let these credentials in (HTTP status {}); they need an "
                  "access entry with AmazonEKSClusterAdminPolicy",
                  cluster.name, reply->status);
  }
  return refuse(ErrorClass::Transient, "the API of the cluster {} cannot be reached: {}",
                cluster.name,
                reply ? fmt::format("HTTP status {}", reply->status) : reply.error().message);
}

Result<std::vector<Json>> ClusterConnection::list(const kube::Type& type,
                                                  const kube::Query& query) const {
  return kubernetes::listIfServed(client, type, query);
}

Result<std::optional<Json>> ClusterConnection::find(const kube::Type& type,
                                                    const kube::Key& key) const {
  return kubernetes::findIfServed(client, type, key);
}

Result<std::optional<ClusterConnection>> connectTo(Session& session, const std::string& cluster) {
  const auto name = cluster.substr(0, cluster.find('@'));
  auto found = BIVY_TRY(api::describeCluster(session, name));
  if (!found || found->endpoint.empty() || found->status == "DELETING") return std::nullopt;
  const auto logIn = [&session, name](Host& /*host*/) -> Result<kube::Credential> {
    auto [token, expires] = BIVY_TRY(session.client.eksToken(name));
    return kube::Credential{std::move(token), expires};
  };
  kube::Cluster server(
      {found->endpoint, decodeBase64(found->certificateAuthority.data).value_or("")}, logIn);
  ClusterConnection connection{*std::move(found), {session.client.host(), std::move(server)}};
  if (cluster != name && cluster != connection.incarnation()) return std::nullopt;
  return connection;
}

std::string objectId(const ClusterConnection& connection, const kube::Type& type,
                     const kube::Key& key) {
  return fmt::format("{}/{}/{}/{}", connection.incarnation(), type.kind,
                     type.namespaced ? key.namespace_ : "", key.name);
}

void addMark(JsonObject& metadata, const Mark& mark) { kubernetes::addMark(metadata, mark); }

JsonObject newObject(const kube::Type& type, const std::string& name) {
  JsonObject metadata{{"name", name}};
  if (type.namespaced) metadata["namespace"] = kSystemNamespace;
  return {{"apiVersion", type.apiVersion}, {"kind", type.kind}, {"metadata", metadata}};
}

bool isGoing(const Session& session, const api::Cluster& cluster, const DestroyRequest& request) {
  if (session.markIn(cluster.tags, request.uid)) return true;
  return request.dependenciesGoing && aws::valueOf(cluster.tags, aws::kProviderTag) == kProvider;
}

Result<Removal> deleteObject(const ClusterConnection& connection, const kube::Type& type,
                             const Json& object) {
  return kubernetes::deleteObject(connection.client, type, object);
}

Result<kube::Type> ObjectKind::typeOf(const std::string& kind) const {
  const auto type = std::ranges::find(types_, kind, &kube::Type::kind);
  if (type != types_.end()) return *type;
  return refuse(ErrorClass::Fatal, "a {} cannot be a {}", info_.name, kind);
}

Result<Observation> ObjectKind::create(Session& session, const ObjectSpec& spec,
                                       const CreateRequest& request) const {
  const auto type = BIVY_TRY(typeOf(kube::textAt(spec.object, "/kind")));
  const auto connection = BIVY_TRY(connectTo(session, spec.cluster));
  if (!connection) return refuse(ErrorClass::Fatal, "the cluster {} is gone", spec.cluster);
  auto object = spec.object;
  complete(object, request.mark, connection->cluster);
  const auto made =
      kubernetes::createMarked(connection->client, type, std::move(object), request.mark);
  if (made) {
    return Observation{.id = objectId(*connection, type, kube::metadataOf(*made).key())};
  }
  if (!kubernetes::isNameClash(made.error())) return Failure(made.error());
  return aws::resolveNameClash(
      made.error(), status(session, spec, {request}),
      "delete it or, if another resource is installing it, add that to dependsOn");
}

Result<Observation> ObjectKind::status(Session& session, const ObjectSpec& spec,
                                       const StatusRequest& request) const {
  const auto type = BIVY_TRY(typeOf(kube::textAt(spec.object, "/kind")));
  const auto connection = BIVY_TRY(
      connectTo(session, request.id.empty() ? spec.cluster : ObjectId(request.id).incarnation));
  if (!connection) return Observation{Presence::Absent};
  const auto object = BIVY_TRY(connection->find(type, kube::metadataOf(spec.object).key()));
  if (!object) return Observation{Presence::Absent};

  const auto metadata = kube::metadataOf(*object);
  const auto id = objectId(*connection, type, metadata.key());
  auto seen = aws::judgeByMark(session, metadata.annotations, request, {Presence::Deleting, id});
  if (seen.state != Presence::Deleting || metadata.deletionTimestamp) return seen;
  seen = BIVY_TRY(observe(*connection, *object));
  seen.id = id;
  for (const auto& field : differingFields(spec, *object)) seen.drift.push_back(field + " differs");
  return seen;
}

Names ObjectKind::differingFields(const ObjectSpec& spec, const Json& shown) const {
  const Json wanted = spec.object;
  auto fields = updatableFields();
  std::erase_if(fields, [&](const std::string& field) {
    return covers(kube::valueAt(shown, field), kube::valueAt(wanted, field));
  });
  return fields;
}

bool ObjectKind::canUpdate(const ObjectSpec& from, const ObjectSpec& to) const {
  Json earlier = from.object;
  Json later = to.object;
  for (const auto& field : updatableFields()) {
    erase(earlier, field);
    erase(later, field);
  }
  return from.cluster == to.cluster && earlier == later;
}

Result<UpdateStep> ObjectKind::update(Session& session, const sdk::SpecChange<ObjectSpec>& change,
                                      const UpdateRequest& request) const {
  const ObjectId id(request.id);
  const auto type = BIVY_TRY(typeOf(id.kind));
  const auto connection = BIVY_TRY(connectTo(session, id.incarnation));
  const auto shown = connection ? BIVY_TRY(connection->find(type, id.key)) : std::nullopt;
  if (!shown || !markOn(session, *shown, request.mark.uid)) return aws::absent();
  // A field that the config has not changed stays as others may have set it.
  Json wanted = change.to.object;
  for (const auto& field : differingFields(change.to, *shown)) {
    const auto valueIn = [&](const ObjectSpec& spec) -> Json {
      return kube::valueAt(spec.object, field);
    };
    if (!change.touches(valueIn)) wanted.at_pointer(field) = kube::valueAt(*shown, field);
  }
  const ObjectSpec merged{change.to.cluster, wanted.get_object()};
  if (!request.operation.empty() && differingFields(merged, *shown).empty()) {
    auto step = BIVY_TRY(afterUpdate(session, *connection, change, *shown));
    step.operation = request.operation;
    return step;
  }
  auto object = merged.object;
  complete(object, request.mark, connection->cluster);
  auto& metadata = object.at("metadata").as_object();
  addMark(metadata, request.mark);
  // The server refuses the uid if the object is gone by now, and so never makes it anew.
  metadata["uid"] = kube::metadataOf(*shown).uid;
  const auto applied = BIVY_TRY(connection->client.apply(type, std::move(object), /*force=*/true));
  return sdk::updating("", kube::metadataOf(applied).resourceVersion);
}

Result<Removal> ObjectKind::destroy(Session& session, const DestroyRequest& request) const {
  const ObjectId id(request.id);
  const auto type = BIVY_TRY(typeOf(id.kind));
  const auto connection = BIVY_TRY(connectTo(session, id.incarnation));
  if (!connection) return sdk::notFound();
  const bool going = isGoing(session, connection->cluster, request);
  if (const auto admitted = connection->probe(); !admitted) {
    if (!going) return Failure(whileUnreachable(session, request, admitted.error()));
    // The cluster's own destroy waits for this one, and ends only when the cluster is gone.
    return sdk::notFound();
  }
  auto object = BIVY_TRY(connection->find(type, id.key));
  if (object && !markOn(session, *object, request.uid)) object.reset();
  return remove({session, request, *connection, going}, type, object);
}

Result<Removal> ObjectKind::remove(const DestroyContext& context, const kube::Type& type,
                                   const std::optional<Json>& object) const {
  return object ? deleteObject(context.connection, type, *object) : sdk::notFound();
}

Result<std::vector<Found>> ObjectKind::listOfType(Session& session,
                                                  const ClusterConnection& connection,
                                                  const aws::UidFilter& uid,
                                                  const kube::Type& type) const {
  const kube::Query query{.labels = fmt::format("{}={}", aws::kProviderTag, session.provider),
                          .metadataOnly = true};
  std::vector<Found> found;
  for (const auto& object : BIVY_TRY(connection.list(type, query))) {
    const auto mark = markOn(session, object, uid);
    if (!mark) continue;
    found.push_back({.kind = info_.name,
                     .id = objectId(connection, type, kube::metadataOf(object).key()),
                     .mark = *mark});
  }
  return found;
}

Result<std::vector<Found>> ObjectKind::listIn(Session& session, const ClusterConnection& connection,
                                              const aws::UidFilter& uid) const {
  std::vector<Found> found;
  for (const auto& type : types_) {
    std::ranges::move(BIVY_TRY(listOfType(session, connection, uid, type)),
                      std::back_inserter(found));
  }
  return found;
}

Result<std::set<std::string>> borrowedClusters(Session& session, const aws::UidFilter& uid) {
  std::set<std::string> names;
  for (const auto marked : {aws::markedRoles, aws::markedProfiles}) {
    for (const auto& each : BIVY_TRY(marked(session, uid))) {
      names.insert(aws::valueOf(aws::iamTags(each.object), kClusterNameTag));
    }
  }
  names.erase("");
  return names;
}

void addObjects(Discovery& discovery, Session& session, const aws::UidFilter& uid,
                const ObjectKinds& kinds) {
  const auto addAll = [&]() -> Result<> {
    for (const auto& name : BIVY_TRY(borrowedClusters(session, uid))) {
      const auto connection = BIVY_TRY(connectTo(session, name));
      if (!connection) continue;
      if (const auto admitted = probeWithRetries(*connection); !admitted) {
        discovery.notices.push_back(fmt::format(
            "Kubernetes objects with the label {}={} are not looked for, and stay until their "
            "cluster goes: {}",
            uid ? aws::kUidTag : aws::kProviderTag, uid.value_or(session.provider),
            admitted.error().message));
        continue;
      }
      for (const auto& kind : kinds) {
        sdk::addListing(discovery, kind->info().name, kind->listIn(session, *connection, uid));
      }
    }
    return {};
  };
  const auto added = addAll();
  if (added) return;
  for (const auto& kind : kinds) discovery.unlisted.push_back({kind->info().name, added.error()});
}

}  // namespace bivy::eks
