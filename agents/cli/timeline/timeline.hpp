#pragma once

// Where the time of a create or a destroy went, as the events of a resource tell it.

#include "core/model/event.hpp"

#include <string>
#include <vector>

namespace bivy::timeline {

enum class Ending { Done, Failed, Unfinished };
BOOST_DESCRIBE_ENUM(Ending, Done, Failed, Unfinished)

enum class Work { Create, Update, Destroy, Hook };
BOOST_DESCRIBE_ENUM(Work, Create, Update, Destroy, Hook)

struct Interval {
  Work work = Work::Create;
  Time start;
  /// For what is unfinished, this is the time of the last event before the work stopped.
  Time end;
  Ending ending = Ending::Unfinished;
  /// Why it failed.
  std::string message;

  Duration length() const { return end - start; }
};
BOOST_DESCRIBE_STRUCT(Interval, (), (work, start, end, ending, message))

/// The work on one part, or one hook.
struct Span : Interval {
  std::string name;
  /// It is in the chain of waits that ends with the stage's last span.
  bool critical = false;
  /// The parts that it has waited for.
  std::vector<std::string> after;
};
BOOST_DESCRIBE_STRUCT(Span, (Interval), (name, critical))

/// One create or destroy of a resource. Each resume is a stage of its own.
struct Stage : Interval {
  std::string resource;
  std::string uid;
  /// In the order in which they started.
  std::vector<Span> spans;
};
BOOST_DESCRIBE_STRUCT(Stage, (Interval), (resource, uid, spans))

std::vector<Stage> stagesOf(const std::string& uid, const std::vector<Event>& events);

/// Returns such as `cluster: create`.
std::string titleOf(const Stage& stage);
/// Returns the part's key, and what is done with it where the stage does not tell.
std::string labelOf(const Span& span, const Stage& stage);

}  // namespace bivy::timeline

template <>
inline constexpr bool bivy::kLowerCamelCase<bivy::timeline::Ending> = true;
template <>
inline constexpr bool bivy::kLowerCamelCase<bivy::timeline::Work> = true;
