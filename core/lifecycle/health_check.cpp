#include "core/lifecycle/health_check.hpp"

#include "core/lifecycle/doubt.hpp"

namespace bivy {
namespace {

void markMissing(Journal& journal, const std::string& key) {
  auto& part = journal.edit(key);
  part.state = PartState::Gone;
  part.missing = true;
  for (const auto& [otherKey, other] : journal.parts()) {
    if (other.ready() && contains(other.plan.goesWith, key)) markMissing(journal, otherKey);
  }
}

}  // namespace

bool HealthCheck::advance() {
  bool finished = true;
  for (const auto& [key, part] : context_.journal.parts()) {
    const bool made = part.state == PartState::Ready || part.state == PartState::Pending;
    if (!made || part.doomed) continue;
    auto& progress = progress_[key];
    if (progress.seen) continue;
    finished = false;
    if (!progress.backoff.ready(context_)) continue;
    progress.backoff.begin(context_);
    context_.agenda.ask(
        StatusRequest{context_.requestFor(part), part.id},
        [this, key = key, began = context_.agenda.now.boot](const auto& outcome) {
          onStatus(key, began, outcome);
        },
        key);
  }
  return finished;
}

void HealthCheck::onStatus(const std::string& key, Instant began,
                           const Result<Observation>& outcome) {
  auto& progress = progress_[key];
  const auto provenFrom = doubtEnds(context_.journal.at(key), context_.settle);
  if (!outcome && outcome.error().retryable()) {
    progress.backoff.backOff(context_, outcome.error());
  } else if (!outcome) {
    failure_ = outcome.error();
    failure_->message = fmt::format("{}: {}", key, failure_->message);
  } else if (outcome->state == Presence::Absent && began < provenFrom) {
    // Rule 3: the read may only be lagging.
    progress.backoff.poll(context_, {}, provenFrom);
  } else {
    progress.seen = *outcome;
  }
}

StringMap HealthCheck::losses() const {
  StringMap losses;
  for (const auto& [key, progress] : progress_) {
    const auto& seen = progress.seen;
    if (!seen || !isLost(seen->state)) continue;
    losses[key] = isGone(seen->state)    ? "it is gone from the cloud"
                  : seen->reason.empty() ? "it is " + enumName(seen->state)
                                         : seen->reason;
  }
  return losses;
}

void HealthCheck::applyTo(Journal& journal) const {
  for (const auto& [key, reason] : losses()) {
    if (isGone(progress_.at(key).seen->state)) {
      markMissing(journal, key);
    } else if (!journal.at(key).missing) {
      journal.edit(key).state = PartState::Failed;
    }
  }
}

}  // namespace bivy
