#pragma once

// core/policy has the rules between resources, for every agent. Like core/lifecycle it does no I/O
// and reads no clock. Its answers depend on what is stored now, and not on how that came about, so
// a process may die between any two commits.

#include "core/model/record.hpp"

#include <optional>
#include <string>
#include <vector>

namespace bivy::policy {

struct Dependency : Record {
  /// Some process is creating or resuming it, or is about to.
  bool beingCreated = false;
};

enum class Liveness {
  Alive,
  Dead,
  Unknown,  ///< This store does not share the owner's lock file, as a copy does not.
};

/// The live resources and the groups that bear on one record.
struct Neighbours {
  std::vector<Dependency> dependencies;
  std::vector<Record> dependents;
  /// The resources that it names in `conflictsWith`, and those that name it.
  std::vector<Record> conflicts;
  std::optional<Group> batch;
  std::optional<Group> run;
  Liveness runOwner = Liveness::Alive;
};

/// Why a request is refused. The names are those of a Kubernetes condition's reasons.
enum class Reason {
  Refused,  ///< No agent treats it specially.
  Protected,
  HasDependents,
  DependencyNotHeld,
  DependentHeld,
  WaitingForDependency,
  DependencyGone,
  DependencyFailed,
  Conflict,
};
BOOST_DESCRIBE_ENUM(Reason, Refused, Protected, HasDependents, DependencyNotHeld, DependentHeld,
                    WaitingForDependency, DependencyGone, DependencyFailed, Conflict)

struct Objection {
  Reason reason = Reason::Refused;
  /// What is wrong, in words that suit every agent.
  std::string message;
  /// What to do about it on the command line.
  std::string advice;
  /// The field of the document that it is about, if there is one.
  std::string field;
  /// The name of the neighbour that it is about, if there is one.
  std::string neighbour;

  std::string text() const { return advice.empty() ? message : message + "; " + advice; }
  /// The two refusals of a deletion have their reason as the code, since callers go by it.
  Error error() const {
    const bool coded = reason == Reason::Protected || reason == Reason::HasDependents;
    return {ErrorClass::Conflict, text(), true, coded ? enumName(reason) : ""};
  }
};

/// No value means that the request is allowed.
using Verdict = std::optional<Objection>;

}  // namespace bivy::policy
