#pragma once

// One life of a resource, as a store keeps it. The JSON form is the stored format.

#include "core/model/clock.hpp"
#include "core/model/resource.hpp"

#include <bivy/messages.hpp>

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

namespace bivy {

/// Names a process that has a store open.
using WorkerId = std::int64_t;

enum class Phase { Pending, Creating, Ready, Failed, Destroying, Destroyed, Released };
BOOST_DESCRIBE_ENUM(Phase, Pending, Creating, Ready, Failed, Destroying, Destroyed, Released)

enum class DeletionCause { Requested, Rollback, Expiry, RunDied };
BOOST_DESCRIBE_ENUM(DeletionCause, Requested, Rollback, Expiry, RunDied)

struct Deletion {
  DeletionCause cause = DeletionCause::Requested;
  Time time;
  /// For `Expiry`: the one that has passed, which may be that of a dependency.
  std::optional<Time> expiry;
};
BOOST_DESCRIBE_STRUCT(Deletion, (), (cause, time, expiry))

/// Absent: never.
inline std::optional<Time> expiryAfter(Time start, const std::optional<Ttl>& ttl) {
  return ttl && ttl->length ? std::optional(expiryAfter(start, *ttl->length)) : std::nullopt;
}

/// A heartbeat rolls the expiry this many times in its own length.
inline constexpr int kBeatsPerHeartbeat = 3;

/// What is asked of a resource. Anyone may commit a change; the holder of the lease acts on it.
struct Requests {
  Resource document;
  /// Values from the command line. They may be secret, so they stay out of the document.
  JsonObject vars;
  /// Already applied to the document.
  Flags flags;
  /// Paths in the document that are not to be shown.
  std::vector<std::string> secretFields;
  /// Where hooks run.
  std::string directory;

  /// Shared by the resources of the latest command that started or resumed this one.
  std::string batch;
  /// A failure in the batch destroys it.
  bool rollsBack = false;
  bool keepOnFailure = false;
  /// Ready parts may be replaced.
  bool replace = false;

  /// The `bivy run` that it must not outlive.
  std::optional<WorkerId> run;
  /// The `Store::lockId` of that run. Only a store with the same one can tell that it has died.
  std::string runLockId;
  std::optional<Duration> heartbeat;
  /// Its own expiry, set with the marker. The heartbeat's and its dependencies' may cut it short.
  std::optional<Time> expires;
  /// Rises whenever a user changes `expires`.
  int expiryGeneration = 0;
  std::optional<Time> heartbeatExpires;
  /// Expiries of its dependencies that its own marks have shown to be out of date.
  std::vector<Time> outdatedLimits;

  std::vector<std::string> finalizers;
  bool protect = false;
  /// Put a hold on its marks, then forget it.
  bool release = false;
  /// Forget it without a cloud call.
  bool abandon = false;
  /// Withdrawn only while it is provisional.
  std::optional<Deletion> deletion;

  void changeExpiry(std::optional<Time> time) {
    expires = time;
    ++expiryGeneration;
  }

  bool wantsHold() const {
    return protect || release || document.spec.destructionPolicy == DestructionPolicy::Never;
  }
};
BOOST_DESCRIBE_STRUCT(Requests, (),
                      (document, vars, flags, secretFields, directory, batch, rollsBack,
                       keepOnFailure, replace, run, runLockId, heartbeat, expires, expiryGeneration,
                       heartbeatExpires, outdatedLimits, finalizers, protect, release, abandon,
                       deletion))

/// Something that may still exist, or that stands in the way.
struct Blocker {
  std::string kind;
  std::string id;
  std::string reason;
  std::string advice;

  bool operator==(const Blocker&) const = default;
};
BOOST_DESCRIBE_STRUCT(Blocker, (), (kind, id, reason, advice))

/// An object that a destroy left in the cloud because it holds data.
struct KeptObject : Kept {
  std::string kind;
  std::string id;

  bool operator==(const KeptObject&) const = default;
};
BOOST_DESCRIBE_STRUCT(KeptObject, (Kept), (kind, id))

inline Blocker toBlocker(const KeptObject& kept) {
  return {kept.kind, kept.id, kept.reason, kept.advice};
}

/// How far the work has come. Only the holder of the lease writes it.
struct Status {
  Phase phase = Phase::Pending;
  /// The marker: from here on a destroy is owed.
  std::optional<Time> startedAt;
  std::optional<Time> endedAt;
  bool wasReady = false;
  /// Committed before any intent. Without it, nothing was called.
  std::optional<Scope> scope;
  /// The `Store::lockId` of the store that first worked on it.
  std::string lockId;
  /// The boot that the journal's instants belong to.
  std::string bootId;
  /// How far the cloud's calendar was ahead of the latest worker's. Absent if it tells no time.
  /// `startedAt` and all expiries are on the cloud's calendar.
  std::optional<std::int64_t> clockOffsetSeconds;
  /// How many plans have changed the journal.
  int revision = 0;
  JsonObject outputTemplate;
  JsonObject outputs;
  std::vector<std::string> secretOutputs;
  /// In force, as opposed to asked for: the cloud knows them.
  Terms terms;
  /// The `Requests::expiryGeneration` that `terms` answer to.
  int observedExpiryGeneration = 0;
  std::optional<Error> failure;
  std::vector<Blocker> blockers;
  std::vector<std::string> hooksDone;
  std::vector<KeptObject> kept;
  /// In a tombstone: the highest attempt of its parts, or 0 if that is not known.
  int lastAttempt = 0;

  bool operator==(const Status&) const = default;

  bool live() const { return phase != Phase::Destroyed && phase != Phase::Released; }
  /// This machine's `now` on the cloud's calendar.
  Time cloudTime(Time now) const {
    return now + std::chrono::seconds(clockOffsetSeconds.value_or(0));
  }
  bool expiredAt(Time cloudNow) const {
    return !terms.hold && terms.expires && *terms.expires <= cloudNow;
  }
  bool overdue(Time now) const { return expiredAt(cloudTime(now)); }
};
BOOST_DESCRIBE_STRUCT(Status, (),
                      (phase, startedAt, endedAt, wasReady, scope, lockId, bootId,
                       clockOffsetSeconds, revision, outputTemplate, outputs, secretOutputs, terms,
                       observedExpiryGeneration, failure, blockers, hooksDone, kept, lastAttempt))

struct Record {
  std::string uid;
  Requests requests;
  Status status;

  const std::string& name() const { return requests.document.metadata.name; }
  const std::string& namespaceName() const { return requests.document.metadata.namespace_; }
  std::string qualifiedName() const { return namespaceName() + '/' + name(); }
  const Spec& spec() const { return requests.document.spec; }

  /// `Destroying` from the moment that it is asked for, whether or not anyone is at work.
  Phase phase() const {
    return status.live() && requests.deletion ? Phase::Destroying : status.phase;
  }

  /// Nobody asked for its deletion, and its marks have yet to confirm that nobody wants it.
  bool deletionProvisional() const {
    return requests.deletion && requests.deletion->cause != DeletionCause::Requested &&
           status.live() && status.phase != Phase::Destroying;
  }

  /// It will stop being live without a further request.
  bool leaving() const { return requests.deletion || requests.release || requests.abandon; }
};

}  // namespace bivy
