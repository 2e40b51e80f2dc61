#pragma once

// API objects travel as JSON. Callers decode the members that they need with `fromJson`.

#include <bivy/encoding.hpp>
#include <bivy/json.hpp>

#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace bivy::kube {

/// A kind, and where the API serves it.
struct Type {
  std::string apiVersion;
  std::string kind;
  std::string plural;
  bool namespaced = true;
};

inline const Type kConfigMaps{"v1", "ConfigMap", "configmaps"};
inline const Type kEvents{"v1", "Event", "events"};
inline const Type kJobs{"batch/v1", "Job", "jobs"};
inline const Type kLeases{"coordination.k8s.io/v1", "Lease", "leases"};
inline const Type kNamespaces{"v1", "Namespace", "namespaces", false};
inline const Type kNodes{"v1", "Node", "nodes", false};
inline const Type kPods{"v1", "Pod", "pods"};
inline const Type kSecrets{"v1", "Secret", "secrets"};

/// The namespace is ignored for a kind that has none.
struct Key {
  std::string namespace_;
  std::string name;

  auto operator<=>(const Key&) const = default;
  std::string text() const { return namespace_.empty() ? name : namespace_ + '/' + name; }
};

struct OwnerReference {
  std::string apiVersion;
  std::string kind;
  std::string name;
  std::string uid;
  std::optional<bool> controller;
  std::optional<bool> blockOwnerDeletion;

  bool operator==(const OwnerReference&) const = default;
};
BOOST_DESCRIBE_STRUCT(OwnerReference, (),
                      (apiVersion, kind, name, uid, controller, blockOwnerDeletion))

/// The API server takes an empty member as an absent one, so this also serves to make an object.
struct Metadata {
  std::string namespace_;
  std::string name;
  std::string uid;
  std::string resourceVersion;
  std::int64_t generation = 0;
  StringMap labels;
  StringMap annotations;
  std::vector<std::string> finalizers;
  std::vector<OwnerReference> ownerReferences;
  std::optional<Time> creationTimestamp;
  std::optional<Time> deletionTimestamp;

  bool operator==(const Metadata&) const = default;

  Key key() const { return {namespace_, name}; }
  /// Empty if there is none.
  std::string label(const std::string& key) const;
  std::string annotation(const std::string& key) const;
  bool hasFinalizer(std::string_view finalizer) const;
};
BOOST_DESCRIBE_STRUCT(Metadata, (),
                      (namespace_, name, uid, resourceVersion, generation, labels, annotations,
                       finalizers, ownerReferences, creationTimestamp, deletionTimestamp))

struct Condition {
  std::string type;
  /// `True`, `False` or `Unknown`.
  std::string status;
  std::string reason;
  std::string message;
  std::optional<Time> lastTransitionTime;
  std::optional<std::int64_t> observedGeneration;

  bool operator==(const Condition&) const = default;
};
BOOST_DESCRIBE_STRUCT(Condition, (),
                      (type, status, reason, message, lastTransitionTime, observedGeneration))
using Conditions = std::vector<Condition>;

/// The value at a JSON pointer such as `/status/phase`; null if there is none.
const Json& valueAt(const Json& object, std::string_view pointer);
/// Empty if there is no such value, or it has another type.
std::string textAt(const Json& object, std::string_view pointer);
const JsonArray& itemsAt(const Json& object, std::string_view pointer);

Metadata metadataOf(const Json& object);
/// Those in `status.conditions`.
Conditions conditionsOf(const Json& object);

const Condition* findCondition(const Conditions& conditions, std::string_view type);
bool isTrue(const Conditions& conditions, std::string_view type);
/// Adds or replaces it, and says whether that changed anything. The time of transition moves only
/// with the status.
bool setCondition(Conditions& conditions, Condition condition, Time now);

/// For the `data` of a Secret, and the certificates of a cluster.
using bivy::decodeBase64;
using bivy::encodeBase64;

}  // namespace bivy::kube
