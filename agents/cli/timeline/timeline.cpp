#include "agents/cli/timeline/timeline.hpp"

#include "core/model/text.hpp"

namespace bivy::timeline {
namespace {

/// Returns the span that ended last among those before `limit` that `counts`, or null.
template <class Counts>
Span* lastToEnd(std::vector<Span>& spans, const Span* limit, const Counts& counts) {
  Span* last = nullptr;
  for (auto& span : spans) {
    if (&span == limit) break;
    if (counts(span) && (last == nullptr || span.end >= last->end)) last = &span;
  }
  return last;
}

/// Goes back from the span that failed or ended last, each time to what it has waited for longest.
void markCriticalPath(Stage& stage) {
  auto& spans = stage.spans;
  const auto failed = std::ranges::find(spans, Ending::Failed, &Span::ending);
  Span* span = stage.ending == Ending::Failed && failed != spans.end()
                   ? &*failed
                   : lastToEnd(spans, nullptr, [](const Span&) { return true; });
  while (span != nullptr) {
    span->critical = true;
    span = lastToEnd(spans, span, [later = span](const Span& each) {
      // Hooks run by themselves, before or after all parts.
      const bool waitedFor = later->work == Work::Hook || each.work == Work::Hook ||
                             contains(later->after, each.name) || each.name == later->name;
      return waitedFor && each.end <= later->start;
    });
  }
}

class Reader {
 public:
  explicit Reader(std::string uid) : uid_(std::move(uid)) {}

  void read(const Event& event) {
    // The clocks of two workers may differ, but the order of the events is right.
    const auto time = std::max(event.time, latest_);
    if (!event.part.empty()) {
      readPart(event, time);
    } else if (event.type == EventType::Notice) {
      readHook(event, time);
    } else {
      readResource(event, time);
    }
    // A request or a claim may come long after the work was killed.
    if (event.type != EventType::Requested &&
        (!event.part.empty() || event.type != EventType::Notice)) {
      extendTo(time);
    }
    latest_ = time;
  }

  std::vector<Stage> finish() {
    for (auto& stage : stages_) markCriticalPath(stage);
    return std::move(stages_);
  }

 private:
  static Work workOf(const Event& event) {
    if (event.type == EventType::Updating) return Work::Update;
    return event.type == EventType::Creating ? Work::Create : Work::Destroy;
  }

  static std::optional<Ending> endingOf(const Event& event) {
    using enum EventType;
    if (event.type == Ready || event.type == Destroyed || event.type == Released)
      return Ending::Done;
    if (event.type == Failed || (event.type == Blocked && event.part.empty()))
      return Ending::Failed;
    return std::nullopt;
  }

  static void close(Interval& interval, Time time, Ending ending, const std::string& message) {
    interval.end = time;
    interval.ending = ending;
    interval.message = ending == Ending::Failed ? message : "";
  }

  void extendTo(Time time) {
    if (!open_) return;
    stages_.back().end = time;
    for (auto& span : stages_.back().spans) {
      if (span.ending == Ending::Unfinished) span.end = time;
    }
  }

  void openStage(const Event& event, Work work, Time time) {
    stages_.push_back({{work, time, time}, event.resource, uid_});
    open_ = true;
  }

  void readResource(const Event& event, Time time) {
    if (startsWork(event.type)) return openStage(event, workOf(event), time);
    const auto ending = endingOf(event);
    if (!ending || !open_) return;
    extendTo(time);
    close(stages_.back(), time, *ending, event.message);
    open_ = false;
  }

  Span* openSpan(const std::string& name) {
    if (!open_) return nullptr;
    auto& spans = stages_.back().spans;
    const auto span = std::ranges::find_if(spans.rbegin(), spans.rend(), [&](const Span& each) {
      return each.name == name && each.ending == Ending::Unfinished;
    });
    return span == spans.rend() ? nullptr : &*span;
  }

  void startSpan(const Event& event, Work work, Time time, std::string name) {
    // A ready resource whose config has changed goes straight to its parts.
    if (!open_) openStage(event, Work::Create, time);
    if (const auto* same = openSpan(name); same != nullptr && same->work == work) return;
    stages_.back().spans.push_back({{work, time, time},
                                    std::move(name),
                                    false,
                                    event.after.value_or(std::vector<std::string>())});
    extendTo(time);
  }

  void readPart(const Event& event, Time time) {
    if (startsWork(event.type)) return startSpan(event, workOf(event), time, event.part);
    const auto ending = endingOf(event);
    // A resume only waits for a part that an earlier process has asked for.
    if (ending && open_ && openSpan(event.part) == nullptr && stages_.back().work == Work::Create &&
        event.type != EventType::Destroyed) {
      stages_.back().spans.insert(stages_.back().spans.begin(),
                                  {{Work::Create, stages_.back().start, time}, event.part});
    }
    auto* span = openSpan(event.part);
    if (span == nullptr) return;
    if (ending) close(*span, time, *ending, event.message);
    if (event.type == EventType::Blocked) span->message = event.message;
  }

  void readHook(const Event& event, Time time) {
    const auto& message = event.message;
    if (message.starts_with(kHookStarts)) {
      hook_ = message.substr(kHookStarts.size());
      return startSpan(event, Work::Hook, time, hook_);
    }
    const auto start = hookEnds(hook_, "");
    auto* span = message.starts_with(start) ? openSpan(hook_) : nullptr;
    if (span == nullptr) return;
    const auto how = message.substr(start.size());
    extendTo(time);
    close(*span, time, how == kHookDone ? Ending::Done : Ending::Failed, how);
  }

  std::string uid_;
  std::vector<Stage> stages_;
  bool open_ = false;
  std::string hook_;
  Time latest_;
};

}  // namespace

std::vector<Stage> stagesOf(const std::string& uid, const std::vector<Event>& events) {
  Reader reader(uid);
  for (const auto& event : events) reader.read(event);
  return reader.finish();
}

std::string titleOf(const Stage& stage) {
  return fmt::format("{}: {}", stage.resource, enumName(stage.work));
}

std::string labelOf(const Span& span, const Stage& stage) {
  return span.work == stage.work ? span.name : fmt::format("{} {}", enumName(span.work), span.name);
}

}  // namespace bivy::timeline
