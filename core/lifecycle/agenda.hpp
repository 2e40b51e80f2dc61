#pragma once

#include "core/model/clock.hpp"
#include "core/model/event.hpp"
#include "core/model/resource.hpp"

#include <bivy/messages.hpp>

#include <functional>
#include <optional>
#include <variant>
#include <vector>

namespace bivy {

struct HookRequest {
  struct Reply {};
  Hook hook;
};

/// A call to make, and what to do with its outcome.
template <class Request>
struct Ask {
  Request request;
  std::function<void(const Result<typename Request::Reply>&)> then;
  /// The key of the part that the call is about, if it may run a program for one.
  std::string part;
};

using Action = std::variant<Ask<ScopeRequest>, Ask<PlanRequest>, Ask<CreateRequest>,
                            Ask<StatusRequest>, Ask<DestroyRequest>, Ask<DiscoverRequest>,
                            Ask<RetagRequest>, Ask<UpdateRequest>, Ask<HookRequest>>;

/// All that passes between the lifecycle, which does no I/O, and whoever runs it.
///
/// The runner sets `now` before each entry. Afterwards it commits the journal, and only then starts
/// the `actions`: that order makes each edit of a part an intent.
struct Agenda {
  /// This limit bounds what a crash leaves in doubt, and keeps intents from going stale in a queue.
  static constexpr int kMaxOutstanding = 16;

  Moment now;
  /// The cloud's time at instant 0. The runner sets it with the scope, if the cloud tells the time.
  std::optional<Time> cloudTimeAtBoot;
  std::vector<Action> actions;
  std::vector<Event> events;
  std::optional<Instant> wakeAt;
  /// The number of calls that were asked for and have not returned yet.
  int outstanding = 0;
  /// The lifecycle is waiting for those calls to return, so they should start nothing new.
  bool draining = false;

  /// Returns how far the cloud's calendar is ahead of `now.wall`.
  std::chrono::seconds cloudOffset() const {
    if (!cloudTimeAtBoot) return 0s;
    return clockOffset(*cloudTimeAtBoot + now.boot.time_since_epoch(), now.wall);
  }
  Time cloudNow() const { return now.wall + cloudOffset(); }

  bool idle() const { return outstanding == 0; }
  bool hasRoom() const { return outstanding < kMaxOutstanding; }

  template <class Request, class Then>
  void ask(Request request, Then then, std::string part = {}) {
    ++outstanding;
    const auto counted = [this, then = std::move(then)](const auto& outcome) {
      --outstanding;
      then(outcome);
    };
    actions.emplace_back(Ask<Request>{std::move(request), counted, std::move(part)});
  }

  /// Returns true if `instant` has come; otherwise schedules a wake-up for then.
  bool reached(Instant instant) {
    if (instant <= now.boot) return true;
    wakeAt = std::min(wakeAt.value_or(instant), instant);
    return false;
  }

  /// Does the same for a time on the cloud's calendar.
  bool reached(Time time) { return reached(now.boot + (time - cloudNow())); }

  /// Returns true if all calls have returned; otherwise cancels them.
  bool drained() {
    draining = !idle();
    return idle();
  }

  void note(EventType type, std::string part = {}, std::string message = {}) {
    events.push_back({now.wall, type, {}, std::move(part), std::move(message)});
  }

  /// Notes that the work on a part starts, and which parts it has waited for.
  void noteStart(EventType type, std::string part, std::string message,
                 std::vector<std::string> after) {
    note(type, std::move(part), std::move(message));
    if (!after.empty()) events.back().after = std::move(after);
  }
};

}  // namespace bivy
