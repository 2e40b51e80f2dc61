// The objects that bivy applies itself.

#include "plugins/kubernetes/kinds.hpp"
#include "plugins/kubernetes/marks.hpp"
#include "plugins/kubernetes/removal.hpp"

#include <set>

namespace bivy::kubernetes {
namespace {

/// Ends the id of a part whose object someone else made between the plan and the create.
constexpr std::string_view kBorrowed = " (borrowed)";

/// Only a group with a definition can still come to serve the type.
Failure notServed(Connection& connection, const Json& object) {
  const auto id = ObjectId::of(object);
  const auto defined = connection.list(kDefinitions);
  if (!defined) return Failure(defined.error());
  const bool coming = std::ranges::any_of(*defined, [&](const Object& each) {
    const auto& name = each.metadata.name;
    return name.substr(name.find('.') + 1) == id.group &&
           each.metadata.creationTimestamp > connection.client.host().now() - 1min;
  });
  return refuse(coming ? ErrorClass::Transient : ErrorClass::Invalid,
                "the cluster has no kind {} in {}; correct it, or add its definition", id.kind,
                kube::textAt(object, "/apiVersion"));
}

Error explained(Error error, const ObjectId& id) {
  // The API server answers a field that its schema lacks, or one of a wrong type, with a 500.
  if (error.message.find("failed to create typed patch object") != std::string::npos) {
    error.class_ = ErrorClass::Invalid;
    error.refused = true;
  }
  if (id.is(kube::kSecrets) && error.class_ == ErrorClass::Invalid) {
    error.message = fmt::format(
        "the API server refuses {}, in words that may quote it; check that each value is text, "
        "and is base64 under `data`",
        id.text());
  }
  return error;
}

JsonObject completed(const ObjectSpec& spec, const ObjectId& id, const CreateRequest& request) {
  auto object = spec.object;
  auto& metadata = mappingIn(object, "metadata");
  metadata.erase("namespace");
  if (!id.key.namespace_.empty()) metadata["namespace"] = id.key.namespace_;
  auto& annotations = mappingIn(metadata, "annotations");
  annotations[kIdKey] = id.text();
  annotations[kKindKey] = request.kind;
  for (const auto& [key, value] : annotationsOf(request.mark)) {
    annotations.erase(key);
    if (!value.is_null()) annotations[key] = value;
  }
  return object;
}

Observation observe(const Object& object, const ObjectSpec& spec, std::string id) {
  const bool waits = spec.wait || object.id().is(kDefinitions);
  auto seen = waits ? readinessOf(object.json) : Observation{Presence::Ready};
  if (object.metadata.deletionTimestamp) seen = {Presence::Deleting};
  seen.id = std::move(id);
  return seen;
}

class ObjectKind final : public ClusterKind<ObjectSpec> {
 public:
  explicit ObjectKind(std::string name) : name_(std::move(name)) {}

  KindInfo info() const override {
    return {.name = name_, .takesToken = true, .retaggable = name_ == kTerms, .typicalTime = 5s};
  }

  Result<Observation> create(Session& session, const ObjectSpec& spec,
                             const CreateRequest& request) const override {
    auto connection = BIVY_TRY(session.connect());
    BIVY_TRY(connection.confirm());
    auto id = ObjectId::of(spec.object, spec.namespace_);
    const auto type = BIVY_TRY(connection.typeOf(id, kube::textAt(spec.object, "/apiVersion")));
    if (!type) return notServed(connection, spec.object);
    if (!type->namespaced) id.key.namespace_.clear();

    auto made = createMarked(connection.client, *type, completed(spec, id, request), request.mark);
    if (made) return observe({*type, *std::move(made)}, spec, id.text());
    if (made.error().code == kube::kNotServed)
      session.memory.catalogs.erase(connection.login.digest);
    if (!isNameClash(made.error())) return Failure(explained(made.error(), id));

    const auto holder = BIVY_TRY(connection.find(id));
    if (!holder || holder->metadata.deletionTimestamp) {
      return refuse(ErrorClass::Transient, "an earlier {} is still being deleted", id.text());
    }
    auto seen = judge(*holder, spec, {request});
    if (seen.state != Presence::Foreign) return seen;
    return refuse(ErrorClass::Conflict, "{}; delete it, or use another name", seen.reason);
  }

  Result<Observation> status(Session& session, const ObjectSpec& spec,
                             const StatusRequest& request) const override {
    auto connection = BIVY_TRY(session.connect());
    const auto object = BIVY_TRY(connection.find(ObjectId::of(spec.object, spec.namespace_)));
    auto seen = object ? judge(*object, spec, request) : Observation{Presence::Absent};
    if (seen.state == Presence::Absent || seen.state == Presence::Foreign) {
      BIVY_TRY(connection.confirm());
    }
    return seen;
  }

  Result<Retagged> retag(Session& session, const RetagRequest& request) const override {
    auto connection = BIVY_TRY(session.connect());
    BIVY_TRY(connection.confirm());
    const auto object = BIVY_TRY(findOurs(connection, request.id, request.mark.uid));
    if (!object) return Retagged{.absent = true};
    // The uid cannot change, so naming it keeps the patch from a later object of that name.
    const JsonObject metadata{{"uid", object->metadata.uid},
                              {"annotations", annotationsOf(request.mark)}};
    BIVY_TRY(connection.client.patch(object->type, object->metadata.key(),
                                     JsonObject{{"metadata", metadata}}));
    return Retagged{};
  }

 private:
  static Observation judge(const Object& object, const ObjectSpec& spec,
                           const StatusRequest& request) {
    const auto id = object.id().text();
    const auto mark = markOf(object);
    const bool ours = mark && mark->uid == request.mark.uid;
    if (ours && (request.id == id || mark->attempt == request.mark.attempt)) {
      return observe(object, spec, id);
    }
    if (spec.mayBorrow && request.id != id) {
      return object.metadata.deletionTimestamp ? Observation{Presence::Absent}
                                               : observe(object, spec, id + std::string(kBorrowed));
    }
    return {.state = Presence::Foreign,
            .reason = fmt::format("{} {}", id,
                                  ours ? "was kept from an earlier create" : "is someone else's")};
  }

  static Result<std::optional<Object>> findOurs(Connection& connection, const std::string& id,
                                                const std::string& uid) {
    auto object = BIVY_TRY(connection.find(ObjectId::parse(id)));
    if (object && markOf(*object).value_or(Mark{}).uid != uid) object.reset();
    return object;
  }

  Result<Removal> remove(Session& session, Connection& connection, const DestroyRequest& request,
                         bool /*clusterGoing*/) const override {
    if (request.id.ends_with(kBorrowed)) return sdk::removed();
    const auto object = BIVY_TRY(findOurs(connection, request.id, request.uid));
    return object ? removeObject(session, connection, *object) : sdk::notFound();
  }

  std::string name_;
};

}  // namespace

std::string kindFor(const ObjectId& id) {
  static const std::set<std::string> kSettings{"ConfigMap",
                                               "LimitRange",
                                               "ResourceQuota",
                                               "Secret",
                                               "ServiceAccount",
                                               "PriorityClass.scheduling.k8s.io",
                                               "RuntimeClass.node.k8s.io",
                                               "StorageClass.storage.k8s.io"};
  if (id.is(kube::kNamespaces)) return kNamespace;
  if (id.is(kDefinitions)) return kDefinition;
  if (id.group == "rbac.authorization.k8s.io" || kSettings.contains(id.typeName())) return kSetting;
  // A definition's group needs a dot, and those of Kubernetes itself have at most one more word.
  const auto dots = std::ranges::count(id.group, '.');
  const bool builtIn = dots == 0 || (dots == 2 && id.group.ends_with(".k8s.io"));
  return builtIn ? kObject : kCustomObject;
}

std::unique_ptr<sdk::Removable<Session>> objectKind(const char* name) {
  return std::make_unique<ObjectKind>(name);
}

}  // namespace bivy::kubernetes
