#pragma once

#include <bivy/json.hpp>

#include <string>

namespace bivy {

/// What became of a resource or, if the event names one, of a part.
enum class EventType {
  Creating,
  Ready,
  Failed,
  Destroying,
  Blocked,
  Destroyed,
  Released,
  Waiting,
  Notice,
  Requested,  ///< Who asked a server for what.
  Updating,   ///< A ready part is being changed in place.
};
BOOST_DESCRIBE_ENUM(EventType, Creating, Ready, Failed, Destroying, Blocked, Destroyed, Released,
                    Waiting, Notice, Requested, Updating)

inline bool startsWork(EventType type) {
  return type == EventType::Creating || type == EventType::Updating ||
         type == EventType::Destroying;
}

struct Event {
  Time time;
  EventType type = EventType::Notice;
  std::string resource;
  std::string part;
  std::string message;
  /// Only an event on its way to `Services::onEvent` has this, since a store keeps it by uid.
  std::string namespaceName;
  /// When the work on a part starts: parts that it has waited for, with the last.
  std::optional<std::vector<std::string>> after;
};
BOOST_DESCRIBE_STRUCT(Event, (), (time, type, resource, part, message, after))

// The notices about hooks, from which a timeline reads their times.

inline constexpr std::string_view kHookStarts = "running hook ";

inline std::string hookEnds(std::string_view hook, std::string_view how) {
  return fmt::format("hook {} {}", hook, how);
}
inline constexpr std::string_view kHookDone = "is done";

}  // namespace bivy
