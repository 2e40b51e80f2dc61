#pragma once

// Kubernetes objects in an EKS cluster, as parts. The mark is in their annotations, and its uid and
// provider are labels too, so that they can be selected.

#include "plugins/aws/eks/api.hpp"

#include <bivy/kube/client.hpp>

#include <set>

namespace bivy::eks {

inline constexpr const char* kObject = "kubernetes-object";
inline constexpr const char* kSystemNamespace = "kube-system";

inline const kube::Type kServiceAccounts{"v1", "ServiceAccount", "serviceaccounts"};
inline const kube::Type kClusterRoleBindings{"rbac.authorization.k8s.io/v1", "ClusterRoleBinding",
                                             "clusterrolebindings", false};

/// A client for a cluster's API, with the session's credentials. It must not outlive the session.
struct ClusterConnection {
  api::Cluster cluster;
  kube::Client client;

  /// Returns the cluster's name and creation time, which a later cluster of that name won't share.
  std::string incarnation() const;
  /// Checks that the API answers and lets us list `type`, within half the time of an intent.
  Result<> probe(const kube::Type& type = kube::kNodes) const;
  /// Returns an empty list if the cluster does not serve the type.
  Result<std::vector<Json>> list(const kube::Type& type, const kube::Query& query = {}) const;
  Result<std::optional<Json>> find(const kube::Type& type, const kube::Key& key) const;
};

/// Returns nothing unless the cluster is up. `cluster` is a name or an incarnation.
Result<std::optional<ClusterConnection>> connectTo(aws::Session& session,
                                                   const std::string& cluster);

/// Returns `<incarnation>/<kind>/<namespace>/<name>`, with an empty namespace for a kind that has
/// none.
std::string objectId(const ClusterConnection& connection, const kube::Type& type,
                     const kube::Key& key);

/// Adds the mark to an object's or a template's `metadata`.
void addMark(JsonObject& metadata, const Mark& mark);

struct ObjectSpec {
  /// The cluster's name.
  std::string cluster;
  /// The whole object, without the mark.
  JsonObject object;
};
BOOST_DESCRIBE_STRUCT(ObjectSpec, (), (cluster, object))

/// An object with no more than its type and name. It lies in kube-system if it lies anywhere.
JsonObject newObject(const kube::Type& type, const std::string& name);

/// Whether the cluster is being destroyed too: either it is the resource's own, or bivy made it and
/// is destroying what the resource stands on.
bool isGoing(const aws::Session& session, const api::Cluster& cluster,
             const DestroyRequest& request);

/// One destroy call, in a cluster that could be reached.
struct DestroyContext {
  aws::Session& session;
  const DestroyRequest& request;
  const ClusterConnection& connection;
  /// The cluster is being destroyed too.
  bool clusterGoing;
};

/// Deletes just that object, unless that is under way.
Result<Removal> deleteObject(const ClusterConnection& connection, const kube::Type& type,
                             const Json& object);

class ObjectKind : public sdk::Kind<aws::Session, ObjectSpec> {
 public:
  ObjectKind(KindInfo info, std::vector<kube::Type> types)
      : info_(std::move(info)), types_(std::move(types)) {}

  KindInfo info() const final { return info_; }

  /// Lists this kind's objects in one cluster.
  virtual Result<std::vector<Found>> listIn(aws::Session& session,
                                            const ClusterConnection& connection,
                                            const aws::UidFilter& uid) const;

 protected:
  /// Adds what the plan could not know.
  virtual void complete(JsonObject& /*object*/, const Mark& /*mark*/,
                        const api::Cluster& /*cluster*/) const {}

  /// The state, outputs and reason of an object of ours that is not being deleted.
  virtual Result<Observation> observe(const ClusterConnection& /*connection*/,
                                      const Json& /*object*/) const {
    return Observation{Presence::Ready};
  }

  /// Takes the next step of an update, once the object is as its spec says.
  virtual Result<UpdateStep> afterUpdate(aws::Session& /*session*/,
                                         const ClusterConnection& connection,
                                         const sdk::SpecChange<ObjectSpec>& /*change*/,
                                         const Json& object) const {
    return UpdateStep{BIVY_TRY(observe(connection, object))};
  }

  /// Returns JSON pointers to the fields that may be changed in place.
  virtual Names updatableFields() const { return {}; }

  /// `object` has no value if it is gone, or a stranger's.
  virtual Result<Removal> remove(const DestroyContext& context, const kube::Type& type,
                                 const std::optional<Json>& object) const;

  /// Returns the error of a destroy whose cluster is to stay, but cannot be reached.
  virtual Error whileUnreachable(aws::Session& /*session*/, const DestroyRequest& /*request*/,
                                 Error error) const {
    return error;
  }

  Result<std::vector<Found>> listOfType(aws::Session& session, const ClusterConnection& connection,
                                        const aws::UidFilter& uid, const kube::Type& type) const;

 private:
  Result<kube::Type> typeOf(const std::string& kind) const;
  Names differingFields(const ObjectSpec& spec, const Json& shown) const;

  Result<Observation> create(aws::Session& session, const ObjectSpec& spec,
                             const CreateRequest& request) const final;
  Result<Observation> status(aws::Session& session, const ObjectSpec& spec,
                             const StatusRequest& request) const final;
  bool canUpdate(const ObjectSpec& from, const ObjectSpec& to) const final;
  Result<UpdateStep> update(aws::Session& session, const sdk::SpecChange<ObjectSpec>& change,
                            const UpdateRequest& request) const final;
  /// Returns nothing, because `addObjects` connects to each cluster once for all kinds.
  Result<std::vector<Found>> list(aws::Session& /*session*/,
                                  const aws::UidFilter& /*uid*/) const final {
    return {};
  }
  Result<Removal> destroy(aws::Session& session, const DestroyRequest& request) const final;

  KindInfo info_;
  std::vector<kube::Type> types_;
};

using ObjectKinds = std::vector<std::unique_ptr<ObjectKind>>;

/// Returns the clusters that marked roles and profiles name in `kClusterNameTag`.
Result<std::set<std::string>> borrowedClusters(aws::Session& session, const aws::UidFilter& uid);

/// Adds the objects in borrowed clusters, or a notice for a cluster that cannot be reached.
void addObjects(Discovery& discovery, aws::Session& session, const aws::UidFilter& uid,
                const ObjectKinds& kinds);

/// Whether `shown` has all that `wanted` has. The server adds fields, and drops empty texts.
bool covers(const Json& shown, const Json& wanted);

}  // namespace bivy::eks
