#include "core/lifecycle/doubt.hpp"

#include "core/model/text.hpp"

namespace bivy {
namespace {

void openWindow(Calls& calls, Instant at) {
  calls.lostAt = std::max(calls.lostAt.value_or(at), at);
}

/// Returns the calls of each verb. `SomePart` is a `Part`, const or not.
template <class SomePart>
auto callsOf(SomePart& part) {
  std::vector calls{&part.creates, &part.retags, &part.removals};
  if (part.updates) calls.push_back(&*part.updates);
  if (part.update) calls.push_back(&part.update->earlier);
  return calls;
}

}  // namespace

void returned(Calls& calls, const Error* error, Instant now) {
  calls.inFlight = false;
  if (error != nullptr && !error->refused) openWindow(calls, now);
}

void updateReturned(Calls& calls, const Result<UpdateStep>& outcome, Instant now) {
  returned(calls, outcome, now);
  if (outcome) openWindow(calls, now);
}

Instant windowCloses(const Calls& calls, Duration settle) {
  if (calls.inFlight) return Instant::max();
  return calls.lostAt ? *calls.lostAt + settle : Instant::min();
}

Instant doubtEnds(const Part& part, Duration settle) {
  return std::max(windowCloses(part.creates, settle),
                  part.answeredAt ? *part.answeredAt + settle : Instant::min());
}

void acknowledgeRemoval(Journal& journal, const std::string& key) {
  if (journal.at(key).removalAcknowledged) return;
  auto& part = journal.edit(key);
  part.removalAcknowledged = true;
  part.answeredAt.reset();
  for (const auto& [otherKey, other] : journal.parts()) {
    if (contains(other.plan.goesWith, key)) acknowledgeRemoval(journal, otherKey);
  }
}

void inherit(Journal& journal, Takeover takeover, Instant now) {
  const auto lastSend = takeover.fenced ? now + kSendWindow : now;
  for (const auto& [key, stored] : journal.parts()) {
    if (std::ranges::none_of(callsOf(stored), &Calls::inFlight) && !takeover.otherBoot) continue;

    auto& part = journal.edit(key);
    if (takeover.otherBoot && part.answeredAt) part.answeredAt = now;
    for (auto* calls : callsOf(part)) {
      if (takeover.otherBoot && calls->lostAt) {
        calls->lostAt = calls->senderFenced ? now + kSendWindow : lastSend;
      }
      if (!std::exchange(calls->inFlight, false)) continue;
      calls->senderFenced |= takeover.fenced;
      openWindow(*calls, lastSend);
    }
  }
}

}  // namespace bivy
