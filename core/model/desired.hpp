#pragma once

#include <bivy/json.hpp>

#include <optional>

namespace bivy {

/// What is wanted of a resource.
enum class Goal {
  Running,    ///< It exists until its expiry.
  Held,       ///< It is protected: it does not expire, and a destroy is refused.
  Released,   ///< bivy puts a hold on its marks, and then forgets it.
  Abandoned,  ///< bivy forgets it with no cloud call.
  Destroyed,
};
BOOST_DESCRIBE_ENUM(Goal, Running, Held, Released, Abandoned, Destroyed)

enum class DeletionCause { Requested, Rollback, Expiry, RunDied };
BOOST_DESCRIBE_ENUM(DeletionCause, Requested, Rollback, Expiry, RunDied)

struct Deletion {
  DeletionCause cause = DeletionCause::Requested;
  Time time;
  /// For `Expiry`: the expiry that has passed, which may be that of a dependency.
  std::optional<Time> expiry;

  bool operator==(const Deletion&) const = default;
};
BOOST_DESCRIBE_STRUCT(Deletion, (), (cause, time, expiry))

/// A goal with its details. Each transition replaces the whole value, so they cannot disagree.
struct Desired {
  Goal goal = Goal::Running;
  /// `Running` or `Held`: the goal that returns if a release or a deletion is withdrawn.
  Goal fallback = Goal::Running;
  /// Set exactly when the goal is `Destroyed`.
  std::optional<Deletion> deletion;

  bool operator==(const Desired&) const = default;

  /// The resource will stop being live without a further request.
  bool leaving() const { return goal != fallback; }
  /// Protection lasts through a release or a deletion that may still be withdrawn.
  bool isProtected() const { return fallback == Goal::Held; }

  Desired withProtection(bool on) const {
    const auto staying = on ? Goal::Held : Goal::Running;
    return {leaving() ? goal : staying, staying, deletion};
  }
  Desired released() const { return {Goal::Released, fallback}; }
  Desired abandoned() const { return {Goal::Abandoned, fallback}; }
  Desired destroyed(const Deletion& why) const { return {Goal::Destroyed, fallback, why}; }
  Desired withdrawn() const { return {fallback, fallback}; }
};
BOOST_DESCRIBE_STRUCT(Desired, (), (goal, fallback, deletion))

}  // namespace bivy
