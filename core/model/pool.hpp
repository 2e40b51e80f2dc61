#pragma once

// A pool, as a store keeps it. The JSON form is the stored format.

#include "core/model/group.hpp"
#include "core/model/resource.hpp"

#include <bivy/error.hpp>

namespace bivy {

/// Every resource of a member has this label, with the pool's name.
inline constexpr const char* kPoolLabel = "bivy.dev/pool";
/// A claim adds this label, with the name of whoever made it.
inline constexpr const char* kOwnerLabel = "bivy.dev/owner";

struct PoolId {
  std::string namespace_;
  std::string name;

  auto operator<=>(const PoolId&) const = default;
  std::string text() const { return namespace_ + '/' + name; }
};
BOOST_DESCRIBE_STRUCT(PoolId, (), (namespace_, name))

/// schemas/pool.schema.json describes each field.
struct PoolSpec {
  int size = 0;
  std::optional<int> max;
  Duration maxAge = 12h;
  Duration claimTtl = 2h;
  Duration idleAfter = 24h;
  Duration checkEvery = 5min;

  int mostMembers() const { return max.value_or(std::max(2 * size, 1)); }
  /// An ordinary claim of the oldest member still ends before its marks expire.
  Ttl memberTtl() const { return {maxAge + claimTtl}; }
};
BOOST_DESCRIBE_STRUCT(PoolSpec, (), (size, max, maxAge, claimTtl, idleAfter, checkEvery))

struct PoolResource {
  /// The document has the pool's labels, and neither a namespace nor a ttl.
  Resource document;
  /// Values from the command line, which may be secret.
  JsonObject vars;
};
BOOST_DESCRIBE_STRUCT(PoolResource, (), (document, vars))

/// What each member is a copy of.
struct PoolTemplate {
  std::vector<PoolResource> resources;
  /// A digest of `resources`.
  std::string revision;
  /// The working directory of the hooks.
  std::string directory;
  /// The folder of the pool's manifest, if it came from a file.
  std::optional<std::string> manifestDirectory;

  // These follow from the providers, so that a claim need not load them.

  /// The pause after a first failed fill.
  Duration backoff = 1s;
  /// How many labels a claim may add beside its owner, and how long their keys may be.
  int labelRoom = 0;
  int longestLabelKey = 0;
};
BOOST_DESCRIBE_STRUCT(PoolTemplate, (),
                      (resources, revision, directory, backoff, labelRoom, longestLabelKey,
                       manifestDirectory))

struct Claim {
  /// A claim that is repeated with this id gets the same member.
  std::string id;
  std::string owner;
  StringMap labels;
  /// Without a ttl, the claim gets the pool's `claimTtl` when it is served.
  std::optional<Ttl> ttl;
  /// The run that the member joins. Its id follows from the member's namespace.
  std::optional<Group> run;
  /// When the claim was served. Its ttl counts from then.
  Time at;
  /// The address of the CI job that claims, if one does.
  std::string job;
};
BOOST_DESCRIBE_STRUCT(Claim, (), (id, owner, labels, ttl, run, at, job))

/// A member only moves forward, and `Claimed` is followed by `Leaving` only if it was never handed
/// over.
enum class MemberState { Filling, Ready, Claimed, Leaving };
BOOST_DESCRIBE_ENUM(MemberState, Filling, Ready, Claimed, Leaving)

/// One copy of the template. It is listed from before its first record until after its last.
struct Member {
  /// The name is that of the member's namespace.
  std::string name;
  MemberState state = MemberState::Filling;
  std::string revision;
  /// The names of its resources.
  std::vector<std::string> resources;
  /// Their uids, once it has been ready. Whoever claims it may use the names again.
  Uids uids;
  Time startedAt;
  /// The pool's `maxAge` at its start, which its marks were written for.
  Duration maxAge{};
  /// Set exactly when the state is `Claimed`.
  std::optional<Claim> claim;
};
BOOST_DESCRIBE_STRUCT(Member, (),
                      (name, state, revision, resources, uids, startedAt, maxAge, claim))

/// A claim that has no member yet.
struct Waiter {
  std::string id;
  /// The waiter loses its place when this process dies.
  WorkerId worker = 0;
};
BOOST_DESCRIBE_STRUCT(Waiter, (), (id, worker))

/// One conditional write of this decides every claim and every new member, in any store.
struct Pool {
  PoolId id;
  PoolSpec spec;
  PoolTemplate template_;
  /// This number rises each time that the pool is applied.
  int generation = 0;
  /// The pool takes no claim, and is stored only until its last member is gone.
  bool deleted = false;
  /// The `Store::lockId` of the store that it was applied to. A copy of that store has another.
  std::string lockId;
  /// The agent's own notes, which the core does not read.
  StringMap annotations;

  /// Both lists have the oldest first.
  std::vector<Member> members;
  std::vector<Waiter> waiters;
  /// When the pool was last applied or asked for a member.
  Time usedAt;
  /// How many fills have failed in a row, when the latest did, and why.
  int failures = 0;
  Time failedAt;
  std::string failure;

  bool ended() const { return deleted && members.empty(); }
  const Member* member(const std::string& name) const {
    const auto found = std::ranges::find(members, name, &Member::name);
    return found == members.end() ? nullptr : &*found;
  }
  bool waits(WorkerId worker) const {
    return std::ranges::count(waiters, worker, &Waiter::worker) > 0;
  }
};
BOOST_DESCRIBE_STRUCT(Pool, (),
                      (id, spec, template_, generation, deleted, lockId, annotations, members,
                       waiters, usedAt, failures, failedAt, failure))

enum class PoolState {
  Full,
  Filling,
  AtMax,       ///< It is short of members, and `max` allows no more.
  BackingOff,  ///< It waits after a failed fill.
  Stopped,     ///< Too many fills have failed in a row, or its store is a copy.
  Idle,
  Deleted,
};
BOOST_DESCRIBE_ENUM(PoolState, Full, Filling, AtMax, BackingOff, Stopped, Idle, Deleted)

/// What users are shown of a pool.
struct PoolSummary : PoolId {
  PoolState state = PoolState::Full;
  int size = 0;
  int max = 0;

  // Each member counts in exactly one of these four.
  int ready = 0;
  int filling = 0;
  int claimed = 0;
  /// This includes the members that are too old or of an earlier template.
  int leaving = 0;

  int waiting = 0;
  int failures = 0;
  std::string failure;

  bool operator==(const PoolSummary&) const = default;
};
BOOST_DESCRIBE_STRUCT(PoolSummary, (PoolId),
                      (state, size, max, ready, filling, claimed, leaving, waiting, failures,
                       failure))

}  // namespace bivy
