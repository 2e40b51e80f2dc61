#pragma once

#include <bivy/json.hpp>

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

namespace bivy {

using Uids = std::vector<std::string>;

/// Names a process that has a store open.
using WorkerId = std::int64_t;

/// The process that started a group.
struct Owner {
  WorkerId worker = 0;
  /// Its `Store::lockId`. Only a store with the same one can tell that the process has died.
  std::string lockId;
};
BOOST_DESCRIBE_STRUCT(Owner, (), (worker, lockId))

enum class GroupOutcome { CreateFailed, CommandNotStarted, TestPassed, TestFailed, OwnerDied };
BOOST_DESCRIBE_ENUM(GroupOutcome, CreateFailed, CommandNotStarted, TestPassed, TestFailed,
                    OwnerDied)

/// A heartbeat moves the expiry this many times in its own length.
inline constexpr int kBeatsPerHeartbeat = 3;

/// The resources of one create (a batch) or of one `bivy run`. A store keeps it for as long as it
/// has a member's record or tombstone. The JSON form is the stored format.
struct Group {
  std::string id;
  Owner owner;
  /// For a run: its members expire this long after its latest sign of life.
  std::optional<Duration> heartbeat;
  /// Absent while a run goes on, and for a batch that is not to be rolled back.
  std::optional<GroupOutcome> outcome;
  /// The agent's own notes, which the core does not read.
  StringMap annotations;
};
BOOST_DESCRIBE_STRUCT(Group, (), (id, owner, heartbeat, outcome, annotations))

/// A run has a namespace of its own, and whatever is created there joins it.
inline std::string runIdOf(const std::string& namespaceName) { return "run/" + namespaceName; }

}  // namespace bivy
