#include "core/lifecycle/marks.hpp"

#include "core/lifecycle/doubt.hpp"

namespace bivy {
namespace {

constexpr int kTries = 6;

bool upToDate(const Part& part, const Terms& wanted) {
  return !part.unconfirmedTerms && part.terms == wanted;
}

}  // namespace

bool Marks::foundGone(const std::string& key, const Part& part) const {
  const auto progress = progress_.find(key);
  return progress != progress_.end() && progress->second.absent == part.token;
}

bool Marks::carriesTerms(const std::string& key, const Part& part) const {
  return part.mayExist() && !part.doomed && context_.kindOf(part).retaggable &&
         !foundGone(key, part);
}

bool Marks::allGone() const {
  bool anyGone = false;
  for (const auto& [key, part] : context_.journal.parts()) {
    if (carriesTerms(key, part)) return false;
    anyGone |= part.mayExist() && foundGone(key, part);
  }
  return anyGone;
}

bool Marks::advance(const Terms& wanted) {
  bool finished = true;
  for (const auto& [key, part] : context_.journal.parts()) {
    if (upToDate(part, wanted) || part.id.empty() || !carriesTerms(key, part)) continue;
    const auto& progress = progress_[key];
    if (progress.gaveUpOn == wanted) continue;
    finished = false;
    if (!progress.backoff.ready(context_)) continue;
    // An unanswered rewrite could land after this one and undo it.
    const bool sameAgain = part.unconfirmedTerms == wanted;
    if (sameAgain || context_.agenda.reached(windowCloses(part.retags, context_.settle))) {
      rewrite(key, wanted);
    }
  }
  return finished;
}

bool Marks::anyStale(const Terms& wanted) const {
  return std::ranges::any_of(context_.journal.parts(), [&](const auto& entry) {
    return !upToDate(entry.second, wanted) && carriesTerms(entry.first, entry.second);
  });
}

bool Marks::inForce(const Terms& wanted, const Terms& current) const {
  if (current.hold && !wanted.hold) return !anyStale(wanted);
  if (!anyStale(wanted)) return !allGone();
  return std::ranges::any_of(context_.journal.parts(), [&](const auto& entry) {
    const auto& [key, part] = entry;
    return part.ready() && upToDate(part, wanted) && carriesTerms(key, part);
  });
}

std::vector<std::string> Marks::exposedWithout(const std::set<std::string>& going,
                                               const Terms& wanted, const Terms& current) const {
  bool currentMarkGoes = false;
  std::vector<std::string> stale;
  for (const auto& [key, part] : context_.journal.parts()) {
    if (!carriesTerms(key, part)) continue;
    if (going.contains(key)) {
      currentMarkGoes |= upToDate(part, current);
    } else if (!upToDate(part, current) && !upToDate(part, wanted)) {
      stale.push_back(key);
    } else if (part.ready()) {
      return {};
    }
  }
  if (!currentMarkGoes) return {};
  return stale;
}

void Marks::rewrite(const std::string& key, const Terms& wanted) {
  auto& part = context_.journal.edit(key);
  if (part.unconfirmedTerms) {
    part.terms.hold |= part.unconfirmedTerms->hold;
    part.terms.labels.merge(part.unconfirmedTerms->labels);
  }
  part.unconfirmedTerms = wanted;
  part.retags.inFlight = true;

  RetagRequest request{context_.scope, part.plan.kind, part.id, part.mark, part.terms};
  request.mark.terms = wanted;
  request.mark.origin = context_.origin;
  progress_[key].backoff.begin(context_);
  context_.agenda.ask(std::move(request), [this, key, wanted](const Result<Retagged>& outcome) {
    onRewrite(key, wanted, outcome);
  });
}

void Marks::onRewrite(const std::string& key, const Terms& sent, const Result<Retagged>& outcome) {
  auto& part = context_.journal.edit(key);
  auto& progress = progress_[key];
  const auto now = context_.agenda.now.boot;
  returned(part.retags, outcome, now);

  if (outcome && !outcome->absent) {
    part.terms = sent;
    part.unconfirmedTerms.reset();
    part.termsAdopted = false;
    progress = {};
    return;
  }
  if (outcome && now >= doubtEnds(part, context_.settle)) {
    progress = {.absent = part.token};
    return;
  }
  error_ = outcome ? Error{ErrorClass::Transient, "not visible yet"} : outcome.error();
  error_->message = fmt::format("{}: {}", key, error_->message);
  progress.backoff.backOff(context_, *error_);
  if (!error_->retryable() || progress.backoff.failures() >= kTries) {
    progress = {.gaveUpOn = sent};
    context_.agenda.note(EventType::Notice, "", "cannot rewrite the mark of " + error_->text());
  }
}

}  // namespace bivy
