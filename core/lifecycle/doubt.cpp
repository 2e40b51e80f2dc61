#include "core/lifecycle/doubt.hpp"

#include "core/model/text.hpp"

namespace bivy {
namespace {

void openWindow(Calls& calls, Instant at) {
  calls.lostAt = std::max(calls.lostAt.value_or(at), at);
}

}  // namespace

void returned(Calls& calls, const Error* error, Instant now) {
  calls.inFlight = false;
  if (error != nullptr && !error->refused) openWindow(calls, now);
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
    const bool inFlight =
        stored.creates.inFlight || stored.retags.inFlight || stored.removals.inFlight;
    if (!inFlight && !takeover.otherBoot) continue;

    auto& part = journal.edit(key);
    if (takeover.otherBoot && part.answeredAt) part.answeredAt = now;
    for (auto* calls : {&part.creates, &part.retags, &part.removals}) {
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
