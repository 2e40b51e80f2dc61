#pragma once

// One life of a resource, as a store keeps it. The JSON form is the stored format.

#include "core/model/clock.hpp"
#include "core/model/desired.hpp"
#include "core/model/group.hpp"
#include "core/model/resource.hpp"

#include <bivy/messages.hpp>

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

namespace bivy {

enum class Phase { Pending, Creating, Ready, Failed, Destroying, Destroyed, Released };
BOOST_DESCRIBE_ENUM(Phase, Pending, Creating, Ready, Failed, Destroying, Destroyed, Released)

/// Returns no value for a ttl that is absent or `never`.
inline std::optional<Time> expiryAfter(Time start, const std::optional<Ttl>& ttl) {
  return ttl && ttl->length ? std::optional(expiryAfter(start, *ttl->length)) : std::nullopt;
}

/// What is asked of a resource. Anyone may commit a change; the holder of the lease acts on it.
struct Requests {
  Desired desired;
  /// This number rises each time that a create or a resume is accepted.
  int generation = 0;

  Resource document;
  /// Values from the command line. They may be secret, so they stay out of the document.
  JsonObject vars;
  /// The command line's ttl and labels, which the document already includes.
  Flags flags;
  /// Paths in the document that are not to be shown.
  std::vector<std::string> secretFields;
  /// The working directory of its hooks.
  std::string directory;
  /// The folder of its manifest, where relative paths start, if it came from a file.
  std::optional<std::string> manifestDirectory;
  /// The create may replace parts that are ready.
  bool replace = false;
  std::vector<std::string> finalizers;

  /// The id of the group that the latest create or resume admitted it in.
  std::string batch;
  /// A rollback of that batch destroys it.
  bool rollsBack = false;
  /// Its own failure rolls nothing back.
  bool keepOnFailure = false;
  /// The id of the group of the `bivy run` that it must not outlive, if there is one.
  std::string run;
  /// The id of the claim that has taken it from its pool, if one has.
  std::string claim;
  /// Who first created it, or has claimed it since. `Status::startedAt` has the time.
  std::optional<Origin> origin;

  /// Its own expiry, set with the marker. The heartbeat's and its dependencies' may cut it short.
  std::optional<Time> expires;
  /// This number rises whenever a user changes `expires`.
  int expiryGeneration = 0;
  std::optional<Time> heartbeatExpires;
  /// Expiries of its dependencies that its own marks have shown to be out of date.
  std::vector<Time> outdatedLimits;

  void changeExpiry(std::optional<Time> time) {
    expires = time;
    ++expiryGeneration;
  }

  /// Its marks should carry a hold.
  bool wantsHold() const {
    return desired.isProtected() || desired.goal == Goal::Released ||
           document.spec.destructionPolicy == DestructionPolicy::Never;
  }
};
BOOST_DESCRIBE_STRUCT(Requests, (),
                      (desired, generation, document, vars, flags, secretFields, directory, replace,
                       finalizers, batch, rollsBack, keepOnFailure, run, claim, expires,
                       expiryGeneration, heartbeatExpires, outdatedLimits, manifestDirectory,
                       origin))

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
  /// The latest `Requests::generation` whose create has succeeded or failed.
  int observedGeneration = 0;
  /// The scope is committed before any intent. Without it, nothing was called.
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
  /// The expiry, hold and labels that are in force: the cloud knows them.
  Terms terms;
  /// The `Requests::expiryGeneration` that `terms` answer to.
  int observedExpiryGeneration = 0;
  std::optional<Error> failure;
  std::vector<Blocker> blockers;
  /// The names of the `preDestroy` and the `postCreate` hooks that need not run again.
  std::vector<std::string> hooksDone;
  std::vector<std::string> postCreateDone;
  std::vector<KeptObject> kept;
  /// A tombstone has the highest attempt of its parts here, or 0 if that is not known.
  int lastAttempt = 0;

  bool operator==(const Status&) const = default;

  bool live() const { return phase != Phase::Destroyed && phase != Phase::Released; }
  /// Converts this machine's `now` to the cloud's calendar.
  Time cloudTime(Time now) const {
    return now + std::chrono::seconds(clockOffsetSeconds.value_or(0));
  }
  std::optional<Time> expiry() const { return terms.hold ? std::nullopt : terms.expires; }
  bool expiredAt(Time cloudNow) const { return expiry() && *expiry() <= cloudNow; }
  bool overdue(Time now) const { return expiredAt(cloudTime(now)); }
};
BOOST_DESCRIBE_STRUCT(Status, (),
                      (phase, startedAt, endedAt, wasReady, observedGeneration, scope, lockId,
                       bootId, clockOffsetSeconds, revision, outputTemplate, outputs, secretOutputs,
                       terms, observedExpiryGeneration, failure, blockers, hooksDone, kept,
                       lastAttempt, postCreateDone))

struct Record {
  std::string uid;
  Requests requests;
  Status status;

  const std::string& name() const { return requests.document.metadata.name; }
  const std::string& namespaceName() const { return requests.document.metadata.namespace_; }
  std::string qualifiedName() const { return namespaceName() + '/' + name(); }
  const Spec& spec() const { return requests.document.spec; }
  bool hasLabels(const StringMap& wanted) const {
    return std::ranges::includes(requests.document.metadata.labels, wanted);
  }

  Goal goal() const { return requests.desired.goal; }
  const std::optional<Deletion>& deletion() const { return requests.desired.deletion; }
  bool leaving() const { return requests.desired.leaving(); }
  bool deletedFor(DeletionCause cause) const { return deletion() && deletion()->cause == cause; }

  /// Returns `Destroying` from the moment that it is asked for, whether or not anyone is at work.
  Phase phase() const { return status.live() && deletion() ? Phase::Destroying : status.phase; }

  /// Nobody asked for its deletion, and its marks have yet to confirm that nobody wants it.
  bool deletionProvisional() const {
    return deletion() && !deletedFor(DeletionCause::Requested) && status.live() &&
           status.phase != Phase::Destroying;
  }

  /// A create or a resume has been accepted, and has neither succeeded nor failed yet.
  bool createPending() const {
    return !leaving() && requests.generation > status.observedGeneration;
  }
};

inline Uids uidsOf(const std::vector<Record>& records) {
  Uids uids;
  std::ranges::transform(records, std::back_inserter(uids), &Record::uid);
  return uids;
}

}  // namespace bivy
