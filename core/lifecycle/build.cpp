#include "core/lifecycle/build.hpp"

#include "core/lifecycle/doubt.hpp"

namespace bivy {
namespace {

bool isDone(const Part& part) { return part.ready() && !part.update; }

}  // namespace

bool Build::advance(const Terms& terms) {
  const auto isReady = [this](const std::string& key) { return isDone(context_.journal.at(key)); };
  bool allReady = true;
  for (const auto& [key, part] : context_.journal.parts()) {
    if (isDone(part) || part.discovered) continue;
    allReady = false;
    if (failure_ || interrupted_ || !context_.agenda.hasRoom()) break;
    if (!std::ranges::all_of(part.plan.needs, isReady)) continue;

    const auto& progress = progress_[key];
    if (!progress.backoff.ready(context_)) continue;
    if (part.ready()) {
      update(key);
    } else if (part.state == PartState::Planned ||
               (part.state == PartState::Sent && progress.mayRepeat)) {
      create(key, terms);
    } else {
      observe(key);
    }
  }
  return allReady;
}

std::string Build::waitingFor() const {
  std::vector<std::string> parts;
  for (const auto& [key, progress] : progress_) {
    if (isDone(context_.journal.at(key))) continue;
    parts.push_back(
        progress.lastMessage.empty() ? key : fmt::format("{} ({})", key, progress.lastMessage));
  }
  return join(parts);
}

void Build::create(const std::string& key, const Terms& terms) {
  auto& part = context_.journal.edit(key);
  if (!part.mark.terms) {
    part.mark.terms = part.terms = terms;
    part.mark.origin = context_.origin;
  }
  part.repeated = part.state == PartState::Sent;
  part.state = PartState::Sent;
  part.creates.inFlight = true;

  auto& backoff = progress_[key].backoff;
  if (backoff.failures() == 0)
    context_.agenda.noteStart(EventType::Creating, key, "", part.plan.needs);
  backoff.begin(context_);
  context_.agenda.ask(
      CreateRequest{context_.requestFor(part)},
      [this, key](const Result<Observation>& outcome) { onCreate(key, outcome); }, key);
}

void Build::onCreate(const std::string& key, const Result<Observation>& outcome) {
  auto& part = context_.journal.edit(key);
  auto& progress = progress_[key];
  Error error = outcome ? Error{ErrorClass::Fatal, "the provider answered a create with no id"}
                        : outcome.error();
  if (outcome && !outcome->id.empty()) {
    returned(part.creates, nullptr, context_.agenda.now.boot);
    onObserved(key, *outcome);
    return;
  }
  if (context_.kindOf(part).madeByProgram && !error.refused) {
    onProgramFailure(key, error);
    return;
  }
  if (error.class_ == ErrorClass::Conflict && part.repeated && !progress.conflicted) {
    // What is in the way may be our own earlier create, which reads do not show yet.
    progress.conflicted = true;
    error.class_ = ErrorClass::Transient;
    error.refused = false;
  }
  returned(part.creates, &error, context_.agenda.now.boot);
  if (!error.refused) progress.mayRepeat = false;
  if (error.refused && !part.repeated) part.state = PartState::Planned;
  onError(key, error);
}

/// A program that has made some of a part cannot simply be run again.
void Build::onProgramFailure(const std::string& key, const Error& error) {
  auto& part = context_.journal.edit(key);
  returned(part.creates, &error, context_.agenda.now.boot);
  // What is in the way may be an earlier run's link, which has no mark and is not in `saved`.
  const bool inOwnWay = error.class_ == ErrorClass::Conflict && part.repeated;
  if (!error.retryable() && !inOwnWay) return failPart(key, error);
  part.doomed |= inOwnWay;
  interrupted_ = true;
  if (context_.agenda.draining) return;
  report(key, fmt::format("{}; starting {}", error.summary(), inOwnWay ? "afresh" : "again"));
}

void Build::observe(const std::string& key) {
  const auto& part = context_.journal.at(key);
  progress_[key].backoff.begin(context_);
  context_.agenda.ask(
      StatusRequest{context_.requestFor(part), part.id},
      [this, key, began = context_.agenda.now.boot](const Result<Observation>& seen) {
        if (!seen) {
          onError(key, seen.error());
        } else if (seen->state == Presence::Absent) {
          onAbsent(key, began, seen->reason);
        } else {
          onObserved(key, *seen);
        }
      },
      key);
}

void Build::onAbsent(const std::string& key, Instant readBegan, const std::string& reason) {
  const auto& part = context_.journal.at(key);
  auto& progress = progress_[key];
  const auto kind = context_.kindOf(part);
  const auto provenFrom = doubtEnds(part, context_.settle);
  const bool proven = readBegan >= provenFrom;

  if (part.id.empty() && (proven || (kind.takesToken && !progress.conflicted))) {
    progress.mayRepeat = true;
    progress.backoff.resume();
  } else if (proven) {
    onObserved(key, {.state = Presence::Failed,
                     .reason = "it was made, but is gone" + (reason.empty() ? "" : ": " + reason)});
  } else {
    if (part.id.empty()) report(key, "an earlier create has no answer, and may still land");
    progress.backoff.poll(context_, kind.typicalTime, provenFrom);
  }
}

void Build::onObserved(const std::string& key, const Observation& seen) {
  auto& backoff = progress_[key].backoff;
  const auto& known = context_.journal.at(key);
  if (seen.state == Presence::Foreign) {
    if (!known.id.empty()) context_.journal.edit(key).state = PartState::Failed;
    failPart(key, {ErrorClass::Conflict, "its name is taken by something that is not ours" +
                                             (seen.reason.empty() ? "" : ": " + seen.reason)});
    return;
  }
  if (known.id.empty() && !seen.id.empty()) {
    auto& part = context_.journal.edit(key);
    part.id = seen.id;
    part.answeredAt = context_.agenda.now.boot;
    part.state = PartState::Pending;
  }
  takeOutputs(key, seen);

  if (seen.state == Presence::Failed || seen.state == Presence::Deleting) {
    context_.journal.edit(key).state = PartState::Failed;
    const auto* fallback = seen.state == Presence::Failed ? "it failed" : "it is being deleted";
    failPart(key, {ErrorClass::Fatal, seen.reason.empty() ? fallback : seen.reason});
  } else if (seen.state == Presence::Ready && !known.id.empty()) {
    context_.journal.edit(key).state = PartState::Ready;
    context_.agenda.note(EventType::Ready, key, known.id);
  } else {
    report(key, seen.reason);
    backoff.poll(context_, context_.kindOf(known).typicalTime);
  }
}

void Build::update(const std::string& key) {
  auto& part = context_.journal.edit(key);
  auto& wanted = part.update.value();
  if (wanted.token.empty()) wanted.token = randomHex(context_.random, 32);
  part.updates = part.updates.value_or(Calls{});
  part.updates->inFlight = true;

  UpdateRequest request{context_.requestFor(part), part.id, {part.plan.spec}, wanted.operation};
  request.token = wanted.token;
  std::ranges::copy(wanted.abandoned, std::back_inserter(request.previous));
  auto& backoff = progress_[key].backoff;
  if (!backoff.started()) context_.agenda.noteStart(EventType::Updating, key, "", part.plan.needs);
  backoff.begin(context_);
  context_.agenda.ask(std::move(request),
                      [this, key, began = context_.agenda.now.boot](const auto& outcome) {
                        onUpdate(key, began, outcome);
                      });
}

void Build::onUpdate(const std::string& key, Instant began, const Result<UpdateStep>& outcome) {
  auto& part = context_.journal.edit(key);
  auto& wanted = part.update.value();
  updateReturned(part.updates.value(), outcome, context_.agenda.now.boot);
  if (!outcome && outcome.error().retryable()) return onError(key, outcome.error());
  if (!outcome) return failUpdate(key, outcome.error());

  auto& backoff = progress_[key].backoff;
  const auto typicalTime = context_.kindOf(part).typicalTime;
  const auto& operation = outcome->operation;
  if (std::exchange(wanted.operation, operation) != operation && !operation.empty()) {
    latestStep_ = context_.agenda.now.boot;
  }
  if (outcome->state == Presence::Pending) {
    report(key, outcome->reason);
    return backoff.poll(context_, typicalTime);
  }
  if (outcome->state == Presence::Absent && began < doubtEnds(part, context_.settle)) {
    return backoff.poll(context_, typicalTime, doubtEnds(part, context_.settle));
  }
  if (outcome->state != Presence::Ready) {
    const auto fallback = "it is " + enumName(outcome->state);
    return failUpdate(key, {.message = outcome->reason.empty() ? fallback : outcome->reason});
  }
  // Rule 7.
  if (const auto provenFrom = windowCloses(wanted.earlier, context_.settle); began < provenFrom) {
    report(key, "an earlier update may not show yet");
    return backoff.poll(context_, typicalTime, provenFrom);
  }
  part.plan.spec = std::move(wanted.spec);
  part.update.reset();
  takeOutputs(key, *outcome);
  context_.agenda.note(EventType::Ready, key, part.id);
}

/// The part stays as the cloud has left it. The next create tries again, with a new token.
void Build::failUpdate(const std::string& key, Error error) {
  auto& wanted = context_.journal.edit(key).update.value();
  wanted.token.clear();
  wanted.operation.clear();
  error.message = "the update failed: " + error.message;
  failPart(key, std::move(error));
}

void Build::takeOutputs(const std::string& key, const Observation& seen) {
  for (const auto& [name, value] : seen.outputs) {
    const auto* stored = context_.journal.at(key).outputs.if_contains(name);
    if (stored == nullptr || *stored != value) context_.journal.edit(key).outputs[name] = value;
  }
  if (!seen.secretOutputs.empty()) context_.journal.edit(key).secretOutputs = seen.secretOutputs;
}

void Build::onError(const std::string& key, const Error& error) {
  if (!error.retryable()) {
    failPart(key, error);
    return;
  }
  if (!context_.agenda.draining) report(key, error.summary());
  progress_[key].backoff.backOff(context_, error);
}

void Build::report(const std::string& key, const std::string& message) {
  auto& lastMessage = progress_[key].lastMessage;
  if (!message.empty() && message != lastMessage) {
    context_.agenda.note(EventType::Waiting, key, message);
  }
  lastMessage = message;
}

void Build::failPart(const std::string& key, Error error) {
  context_.agenda.note(EventType::Failed, key, error.text());
  error.message = fmt::format("{}: {}", key, error.message);
  if (!failure_) failure_ = std::move(error);
}

}  // namespace bivy
