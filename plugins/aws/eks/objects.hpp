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

/// A cluster's API, entered with the session's credentials. It must not outlive the session.
struct Entrance {
  api::Cluster cluster;
  kube::Client client;

  /// The cluster's name, and the second of its birth, which tells it from the next of that name.
  std::string life() const;
  /// Whether the API answers and lets us list `type`. It takes at most half the time that an intent
  /// lasts.
  Result<> knock(const kube::Type& type = kube::kNodes) const;
  /// Empty if the cluster does not serve the type.
  Result<std::vector<Json>> list(const kube::Type& type, const kube::Query& query = {}) const;
  Result<std::optional<Json>> find(const kube::Type& type, const kube::Key& key) const;
};

/// No value if the cluster is gone, or on its way out or in. `cluster` is a name or a life.
Result<std::optional<Entrance>> enter(aws::Session& session, const std::string& cluster);

/// `<life>/<kind>/<namespace>/<name>`, with an empty namespace for a kind that has none.
std::string objectId(const Entrance& entrance, const kube::Type& type, const kube::Key& key);

/// Adds the mark to an object's or a template's `metadata`.
void addMark(JsonObject& metadata, const Mark& mark);

struct ObjectSpec {
  /// Its name.
  std::string cluster;
  /// Whole, but for the mark.
  JsonObject object;
};
BOOST_DESCRIBE_STRUCT(ObjectSpec, (), (cluster, object))

/// An object with no more than its type and name. It lies in kube-system if it lies anywhere.
JsonObject newObject(const kube::Type& type, const std::string& name);

/// Whether the cluster is being destroyed too: either it is the resource's own, or bivy made it and
/// is destroying what the resource stands on.
bool isGoing(const aws::Session& session, const api::Cluster& cluster,
             const DestroyRequest& request);

/// One destroy call, in a cluster that could be entered.
struct Departure {
  aws::Session& session;
  const DestroyRequest& request;
  const Entrance& entrance;
  /// The cluster is being destroyed too.
  bool clusterGoing;
};

/// Deletes just that object, unless that is under way.
Result<Removal> deleteObject(const Entrance& entrance, const kube::Type& type, const Json& object);

class ObjectKind : public sdk::Kind<aws::Session, ObjectSpec> {
 public:
  ObjectKind(KindInfo info, std::vector<kube::Type> types)
      : info_(std::move(info)), types_(std::move(types)) {}

  KindInfo info() const final { return info_; }

  /// What `list` would give for one cluster, had it entered that.
  virtual Result<std::vector<Found>> listIn(aws::Session& session, const Entrance& entrance,
                                            const aws::UidFilter& uid) const;

 protected:
  /// Adds what the plan could not know.
  virtual void complete(JsonObject& /*object*/, const Mark& /*mark*/,
                        const api::Cluster& /*cluster*/) const {}

  /// The state, outputs and reason of an object of ours that is not being deleted.
  virtual Result<Observation> observe(const Entrance& /*entrance*/, const Json& /*object*/) const {
    return Observation{Presence::Ready};
  }

  /// `object` has no value if it is gone, or a stranger's.
  virtual Result<Removal> remove(const Departure& departure, const kube::Type& type,
                                 const std::optional<Json>& object) const;

  /// What to do and say when a cluster that is to stay cannot be entered.
  virtual Error whileShutOut(aws::Session& /*session*/, const DestroyRequest& /*request*/,
                             Error error) const {
    return error;
  }

  Result<std::vector<Found>> listOfType(aws::Session& session, const Entrance& entrance,
                                        const aws::UidFilter& uid, const kube::Type& type) const;

 private:
  Result<kube::Type> typeOf(const std::string& kind) const;

  Result<Observation> create(aws::Session& session, const ObjectSpec& spec,
                             const CreateRequest& request) const final;
  Result<Observation> status(aws::Session& session, const ObjectSpec& spec,
                             const StatusRequest& request) const final;
  /// Empty: `addObjects` enters each cluster once for all kinds.
  Result<std::vector<Found>> list(aws::Session& /*session*/,
                                  const aws::UidFilter& /*uid*/) const final {
    return {};
  }
  Result<Removal> destroy(aws::Session& session, const DestroyRequest& request) const final;

  KindInfo info_;
  std::vector<kube::Type> types_;
};

using ObjectKinds = std::vector<std::unique_ptr<ObjectKind>>;

/// Those that marked roles and profiles name in `kClusterNameTag`.
Result<std::set<std::string>> borrowedClusters(aws::Session& session, const aws::UidFilter& uid);

/// Adds the objects in borrowed clusters, or a notice for a cluster that cannot be entered.
void addObjects(Discovery& discovery, aws::Session& session, const aws::UidFilter& uid,
                const ObjectKinds& kinds);

}  // namespace bivy::eks
