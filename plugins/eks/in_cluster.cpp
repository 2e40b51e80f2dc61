// What a plan writes into its own cluster: fields of objects, and entries of aws-auth. Others write
// to the same objects, so no object is deleted. All of them go with the cluster.

#include "plugins/aws/eks/objects.hpp"
#include "plugins/eks/debris/failure_timer.hpp"
#include "plugins/eks/kinds.hpp"

#include <bivy/yaml.hpp>
#include <bivy/yaml_writer.hpp>

namespace bivy::eks {
namespace {

using aws::Session;

const kube::Type kConfigMaps{"v1", "ConfigMap", "configmaps"};
const kube::Key kAwsAuth{kSystemNamespace, "aws-auth"};

/// Returns nothing if the cluster is gone, or is another's by now.
Result<std::optional<ClusterConnection>> connectToOwn(Session& session, const std::string& name,
                                                      const std::string& uid) {
  auto connection = BIVY_TRY(connectTo(session, name));
  if (!connection || !session.markIn(connection->cluster.tags, uid)) return std::nullopt;
  return connection;
}

/// An access entry that has just been made takes some seconds to let bivy in.
Error whileAccessSpreads(Error error, const Session& session, const PartRequest& request) {
  static FailureTimer denials(1min);
  const bool awaitsEntry = std::ranges::any_of(
      request.needs, [](const auto& need) { return need.first.starts_with("access."); });
  if (error.class_ != ErrorClass::Denied || !awaitsEntry ||
      denials.hasLastedTooLong(request.mark.uid, session.client.host().now())) {
    return error;
  }
  return {ErrorClass::Transient, error.message, error.refused};
}

Result<ClusterConnection> connectForWrite(Session& session, const PartRequest& request) {
  const auto& name = aws::idOf(request, kCluster);
  auto connection = BIVY_TRY(connectToOwn(session, name, request.mark.uid));
  if (!connection) return refuse(ErrorClass::Fatal, "the cluster {} is gone", name);
  if (const auto admitted = connection->probe(); !admitted) {
    return Failure(whileAccessSpreads(admitted.error(), session, request));
  }
  return *std::move(connection);
}

/// Returns nothing if the cluster goes too, and so takes the object along.
Result<std::optional<ClusterConnection>> connectForDestroy(Session& session,
                                                           const DestroyRequest& request) {
  if (request.containerGoing) return std::nullopt;
  return connectToOwn(session, aws::splitId(request.id).first, request.uid);
}

/// Its id is `<cluster>/<kind>/<namespace>/<name>`.
class AppliedObject final : public aws::Link<AppliedSpec> {
  KindInfo info() const override { return {.name = kAppliedObject, .takesToken = true}; }

  static kube::Type typeOf(const Json& object) {
    const auto kind = kube::textAt(object, "/kind");
    auto plural = kind + 's';
    std::ranges::transform(plural, plural.begin(),
                           [](unsigned char letter) { return std::tolower(letter); });
    return {kube::textAt(object, "/apiVersion"), kind, plural,
            !kube::metadataOf(object).namespace_.empty()};
  }

  static std::string idOf(const AppliedSpec& spec, const PartRequest& request) {
    const auto metadata = kube::metadataOf(spec.object);
    return fmt::format("{}/{}/{}/{}", aws::idOf(request, kCluster),
                       kube::textAt(spec.object, "/kind"), metadata.namespace_, metadata.name);
  }

  static Result<> apply(Session& session, const AppliedSpec& spec, const PartRequest& request) {
    const auto connection = BIVY_TRY(connectForWrite(session, request));
    auto object = spec.object;
    auto annotations = kube::metadataOf(object).annotations;
    annotations[aws::kUidTag] = request.mark.uid;
    if (spec.role) annotations["eks.amazonaws.com/role-arn"] = spec.role->arn(request);
    api::setMember(object, "metadata.annotations", toJson(annotations));
    return aws::withoutValue(connection.client.apply(typeOf(object), object, /*force=*/true));
  }

  Result<Observation> create(Session& session, const AppliedSpec& spec,
                             const CreateRequest& request) const override {
    BIVY_TRY(apply(session, spec, request));
    return seen(true, idOf(spec, request));
  }

  Result<Observation> status(Session& session, const AppliedSpec& spec,
                             const StatusRequest& request) const override {
    const auto connection =
        BIVY_TRY(connectToOwn(session, aws::idOf(request, kCluster), request.mark.uid));
    if (!connection) return Observation{Presence::Absent};
    const auto object =
        BIVY_TRY(connection->find(typeOf(spec.object), kube::metadataOf(spec.object).key()));
    return seen(object && kube::metadataOf(*object).annotation(aws::kUidTag) == request.mark.uid,
                idOf(spec, request));
  }

  bool canUpdate(const AppliedSpec& from, const AppliedSpec& to) const override {
    return toJson(from.role) == toJson(to.role);
  }

  Result<UpdateStep> update(Session& session, const sdk::SpecChange<AppliedSpec>& change,
                            const UpdateRequest& request) const override {
    BIVY_TRY(apply(session, change.to, request));
    return sdk::updated();
  }

  /// Applying no fields takes back those that were applied before.
  Result<Removal> destroy(Session& session, const DestroyRequest& request) const override {
    const auto connection = BIVY_TRY(connectForDestroy(session, request));
    if (!connection || !request.spec) return sdk::notFound();
    const Json planned = BIVY_TRY(fromJson<AppliedSpec>(*request.spec)).object;
    const auto type = typeOf(planned);
    const auto object = BIVY_TRY(connection->find(type, kube::metadataOf(planned).key()));
    if (!object) return sdk::notFound();
    const auto metadata = kube::metadataOf(*object);
    if (metadata.annotation(aws::kUidTag) != request.uid) return sdk::notFound();

    JsonObject bare;
    api::setMember(bare, "metadata.name", Json(metadata.name));
    if (type.namespaced) api::setMember(bare, "metadata.namespace", Json(metadata.namespace_));
    // A binding must keep its role.
    api::setMember(bare, "roleRef", kube::valueAt(planned, "/roleRef"));
    BIVY_TRY(connection->client.apply(type, bare, /*force=*/true));
    return sdk::removed();
  }
};

/// One of the three lists of aws-auth, each of which is YAML in a text.
class MappingList {
 public:
  /// `principal` is an ARN or an account.
  static Result<MappingList> read(const ClusterConnection& connection, std::string principal) {
    MappingList list;
    const bool isRole = principal.find(":role/") != std::string::npos;
    list.field_ = !principal.starts_with("arn:") ? "" : isRole ? "rolearn" : "userarn";
    list.name_ = list.field_.empty() ? "mapAccounts" : isRole ? "mapRoles" : "mapUsers";
    list.principal_ = std::move(principal);
    list.map_ = BIVY_TRY(connection.client.find(kConfigMaps, kAwsAuth));
    const auto documents =
        readYaml("aws-auth", kube::textAt(list.map_.value_or(Json()), "/data/" + list.name_));
    if (!documents)
      return refuse(ErrorClass::Fatal, "{} in aws-auth is not YAML; mend it", list.name_);
    if (!documents->empty()) list.entries_ = kube::itemsAt(documents->front().root, "");
    return list;
  }

  bool has() const {
    return std::ranges::any_of(entries_, std::bind_front(&MappingList::isIt, this));
  }

  void remove() {
    const auto rest = std::ranges::remove_if(entries_, std::bind_front(&MappingList::isIt, this));
    entries_.erase(rest.begin(), rest.end());
  }

  void add(const MappingSpec& spec) {
    JsonObject entry{{field_, principal_}};
    if (spec.username) entry["username"] = *spec.username;
    if (!spec.groups.empty()) entry["groups"] = toJson(spec.groups);
    entries_.push_back(field_.empty() ? Json(principal_) : Json(entry));
  }

  /// Fails as transient if EKS or another part has written aws-auth since it was read.
  Result<> write(const ClusterConnection& connection) const {
    auto map = map_ ? map_->as_object() : newObject(kConfigMaps, kAwsAuth.name);
    api::setMember(map, "data." + name_, Json(writeYaml(JsonArray(1, entries_))));
    auto written = map_ ? connection.client.update(kConfigMaps, map)
                        : connection.client.create(kConfigMaps, map);
    if (!written &&
        (written.error().code == kube::kConflict || written.error().code == kube::kAlreadyExists)) {
      written.error().class_ = ErrorClass::Transient;
    }
    return aws::withoutValue(written);
  }

 private:
  bool isIt(const Json& entry) const {
    if (!field_.empty()) return kube::textAt(entry, '/' + field_) == principal_;
    return entry == Json(principal_) || bivy::serialize(entry) == principal_;
  }

  std::string name_;
  /// The member that holds an entry's ARN. It is empty for accounts, which are plain texts.
  std::string field_;
  std::string principal_;
  std::optional<Json> map_;
  JsonArray entries_;
};

/// Its id is `<cluster>/<ARN or account>`.
class Mapping final : public aws::Link<MappingSpec> {
  KindInfo info() const override { return {.name = kMapping, .takesToken = true}; }

  /// aws-auth matches no role's ARN that has a path.
  static std::string principalOf(const Session& session, const MappingSpec& spec,
                                 const PartRequest& request) {
    const auto& identity = session.client.identity();
    if (spec.serviceRole) {
      return fmt::format("arn:{}:iam::{}:role/{}", identity.partition, identity.account,
                         *spec.serviceRole);
    }
    if (!spec.principal) return spec.account.value_or("");
    auto arn = spec.principal->arn(request);
    const auto type = aws::splitId(arn).first;
    return type.ends_with(":role") ? aws::joinId(type, aws::nameInArn(arn)) : arn;
  }

  Result<Observation> create(Session& session, const MappingSpec& spec,
                             const CreateRequest& request) const override {
    const auto connection = BIVY_TRY(connectForWrite(session, request));
    const auto principal = principalOf(session, spec, request);
    auto list = BIVY_TRY(MappingList::read(connection, principal));
    list.remove();
    list.add(spec);
    BIVY_TRY(list.write(connection));
    return seen(true, aws::joinId(connection.cluster.name, principal));
  }

  Result<Observation> status(Session& session, const MappingSpec& spec,
                             const StatusRequest& request) const override {
    const auto& cluster = aws::idOf(request, kCluster);
    const auto connection = BIVY_TRY(connectToOwn(session, cluster, request.mark.uid));
    const auto principal = principalOf(session, spec, request);
    return seen(connection && BIVY_TRY(MappingList::read(*connection, principal)).has(),
                aws::joinId(cluster, principal));
  }

  Result<Removal> destroy(Session& session, const DestroyRequest& request) const override {
    const auto connection = BIVY_TRY(connectForDestroy(session, request));
    if (!connection) return sdk::notFound();
    auto list = BIVY_TRY(MappingList::read(*connection, aws::splitId(request.id).second));
    if (!list.has()) return sdk::notFound();
    list.remove();
    BIVY_TRY(list.write(*connection));
    return sdk::removed();
  }
};

}  // namespace

aws::Kinds inClusterKinds() { return aws::makeKinds<AppliedObject, Mapping>(); }

}  // namespace bivy::eks
