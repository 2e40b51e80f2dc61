#pragma once

// A Resource object, as the controller reads it. packaging/helm/bivy/crds/resources.yaml describes
// each field.

#include "agents/kube/api.hpp"
#include "core/model/pool.hpp"
#include "core/model/record.hpp"

#include <bivy/problems.hpp>

#include <optional>
#include <string>
#include <vector>

namespace bivy::pods {

/// This finalizer is on a Resource from before its record is written until it is destroyed.
inline constexpr const char* kFinalizer = "bivy.dev/cleanup-required";
inline constexpr const char* kAbandonAnnotation = "bivy.dev/abandon";
/// Any new value of this annotation resumes a failed create.
inline constexpr const char* kRetryAnnotation = "bivy.dev/retry";

// A pool puts these annotations on the Resources of its members.
inline constexpr const char* kMemberAnnotation = "bivy.dev/member";
/// This annotation has the `Claim`, as JSON. On a Secret with outputs, it has the Claim's name.
inline constexpr const char* kClaimAnnotation = "bivy.dev/claim";
inline constexpr const char* kCheckAnnotation = "bivy.dev/check-every";
/// A Resource has this condition once a check has found parts that are missing or dead.
inline constexpr const char* kDrifted = "Drifted";

// These keys are on the objects that the controller makes for a Resource.
inline constexpr const char* kManagedByLabel = "app.kubernetes.io/managed-by";
inline constexpr const char* kUidLabel = "bivy.dev/uid";
/// This key's label has the Resource's name, and its annotation `namespace/name`.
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

/// A Resource's `status`, which only the controller writes. It holds no secret.
struct ResourceStatus {
  Phase phase = Phase::Pending;
  std::int64_t observedGeneration = 0;
  /// The record's name. No Job starts before it is here, so it tells a lost record from none.
  std::optional<std::string> record;
  std::optional<Time> startedAt;
  std::optional<Time> expires;
  std::optional<Time> endedAt;
  std::optional<Scope> scope;
  /// The accepted dependencies, which a refused edit does not change.
  std::vector<std::string> dependsOn;
  std::optional<std::string> job;
  std::vector<Blocker> blockers;
  /// How many of the record's events have become Events.
  std::int64_t eventCount = 0;
  /// The Resource has been seen deleted without the annotation that abandons it.
  bool mayBeAbandoned = false;
  kube::Conditions conditions;

  bool operator==(const ResourceStatus&) const = default;
};
BOOST_DESCRIBE_STRUCT(ResourceStatus, (),
                      (phase, observedGeneration, record, startedAt, expires, endedAt, scope,
                       dependsOn, job, blockers, eventCount, mayBeAbandoned, conditions))

struct ResourceObject {
  kube::Metadata metadata;
  /// The object's uid without its dashes, a form that fits into every mark.
  std::string uid;
  /// The manifest, or an error with all of its problems.
  Result<Resource> document;
  AgentSpec agent;
  /// These two fields count even in an invalid document.
  bool protected_ = false;
  bool neverDestroyed = false;
  /// The claim that has taken it from its pool. Its ttl takes the place of the document's.
  std::optional<Claim> claim;
  /// How often an agent compares it with the cloud, for as long as it is unclaimed.
  std::optional<Duration> checkEvery;
  ResourceStatus status;

  explicit ResourceObject(const Json& object);

  kube::Key key() const { return metadata.key(); }
  bool deleted() const { return metadata.deletionTimestamp.has_value(); }
  bool asksToBeAbandoned() const { return metadata.annotation(kAbandonAnnotation) == "true"; }
  /// The annotation counts only if set after the deletion, so that a forgotten one causes no leak.
  bool abandoned() const { return status.mayBeAbandoned && asksToBeAbandoned(); }
  /// Returns the finalizers that a destroy waits for.
  std::vector<std::string> foreignFinalizers() const;
  /// Returns the metadata of an object that the controller makes for this Resource.
  kube::Metadata childMetadata(kube::Key key) const;
};

inline std::string outputsNameOf(const std::string& resource) { return resource + "-outputs"; }

/// Gives `record` the expiry and labels of `claim`, unless it has them already.
void takeClaim(Record& record, const Claim& claim);

/// Returns the problems of a document as one error, for a condition's message.
Failure refuseProblems(const Problems& problems);

}  // namespace bivy::pods
