#pragma once

// A Resource object, as the controller reads it. packaging/helm/bivy/crds/resources.yaml describes
// each field.

#include "agents/kube/api.hpp"
#include "core/model/record.hpp"

#include <bivy/kube/object.hpp>

#include <optional>
#include <string>
#include <vector>

namespace bivy::pods {

/// The marker.
inline constexpr const char* kFinalizer = "bivy.dev/cleanup-required";
inline constexpr const char* kAbandonAnnotation = "bivy.dev/abandon";
/// Any new value resumes a failed create.
inline constexpr const char* kRetryAnnotation = "bivy.dev/retry";

// On what the controller makes for a resource.
inline constexpr const char* kManagedByLabel = "app.kubernetes.io/managed-by";
inline constexpr const char* kUidLabel = "bivy.dev/uid";
/// As a label it has the name, and as an annotation `namespace/name`.
inline constexpr const char* kResourceKey = "bivy.dev/resource";

struct NameRef {
  std::string name;
};
BOOST_DESCRIBE_STRUCT(NameRef, (), (name))

struct Variable {
  std::string name;
  std::string value;
};
BOOST_DESCRIBE_STRUCT(Variable, (), (name, value))

struct VariableSource {
  NameRef secretRef;
};
BOOST_DESCRIBE_STRUCT(VariableSource, (), (secretRef))

struct FileSource {
  std::string secretName;
  std::string mountPath;
};
BOOST_DESCRIBE_STRUCT(FileSource, (), (secretName, mountPath))

struct AgentSpec {
  std::string image;
  std::vector<NameRef> imagePullSecrets;
  std::string serviceAccountName;
  std::vector<Variable> env;
  std::vector<VariableSource> envFrom;
  std::vector<FileSource> files;
  StringMap labels;
  StringMap annotations;

  std::vector<std::string> credentialSecrets() const;
};
BOOST_DESCRIBE_STRUCT(AgentSpec, (),
                      (image, imagePullSecrets, serviceAccountName, env, envFrom, files, labels,
                       annotations))

/// `status`, which only the controller writes. It holds no secret.
struct ResourceStatus {
  Phase phase = Phase::Pending;
  std::int64_t observedGeneration = 0;
  /// The record's name. No Job starts before it is here, so it tells a lost record from none.
  std::optional<std::string> record;
  std::optional<Time> startedAt;
  std::optional<Time> expires;
  std::optional<Time> endedAt;
  std::optional<Scope> scope;
  /// What its parts stand on, which a refused edit does not change.
  std::vector<std::string> dependsOn;
  std::optional<std::string> job;
  std::vector<Blocker> blockers;
  /// How many of the record's events have become Events.
  std::int64_t eventCount = 0;
  /// It has been seen deleted without the annotation that abandons it.
  bool mayBeAbandoned = false;
  kube::Conditions conditions;

  bool operator==(const ResourceStatus&) const = default;
};
BOOST_DESCRIBE_STRUCT(ResourceStatus, (),
                      (phase, observedGeneration, record, startedAt, expires, endedAt, scope,
                       dependsOn, job, blockers, eventCount, mayBeAbandoned, conditions))

struct ResourceObject {
  kube::Metadata metadata;
  /// That of the object without its dashes, which is the form that every mark has room for.
  std::string uid;
  /// Or all that is wrong with it.
  Result<Resource> document;
  AgentSpec agent;
  /// These two count even in a document that is invalid.
  bool protected_ = false;
  bool keptForEver = false;
  ResourceStatus status;

  explicit ResourceObject(const Json& object);

  kube::Key key() const { return metadata.key(); }
  bool deleted() const { return metadata.deletionTimestamp.has_value(); }
  bool asksToBeAbandoned() const { return metadata.annotation(kAbandonAnnotation) == "true"; }
  /// Only if the annotation came after the deletion, so that a forgotten one causes no leak.
  bool abandoned() const { return status.mayBeAbandoned && asksToBeAbandoned(); }
  /// Those that a destroy waits for.
  std::vector<std::string> foreignFinalizers() const;
  /// For something that the controller makes on its behalf.
  kube::Metadata stamp(kube::Key key) const;
};

inline std::string outputsNameOf(const std::string& resource) { return resource + "-outputs"; }

/// It is well formed, and so may go into a name.
bool isUid(std::string_view text);

}  // namespace bivy::pods
