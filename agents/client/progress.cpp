#include "agents/client/progress.hpp"

namespace bivy::client {

void Progress::beforeRequest() {
  revisionBeforeRequest_ = connection_.latestRevision();
  records_.forget();
}

void Progress::follow(const Uids& uids, bool creates) {
  if (uids.empty()) return;
  const auto now = app_.runtime->now().boot;
  if (idle()) since_ = now;
  // An answer that is on its way may be from before the new work.
  attempt_.reset();
  for (const auto& uid : uids) {
    const auto [entry, isNew] = followed_.try_emplace(uid, creates);
    if (!isNew) continue;
    if (creates) entry->second.startBy = now + records_.get(uid).value().spec().timeout;
    revisions_[uid] = std::max(revisions_[uid], revisionBeforeRequest_);
  }
}

Uids Progress::creates() const {
  Uids uids;
  for (const auto& [uid, followed] : followed_) {
    if (followed.creates) uids.push_back(uid);
  }
  return uids;
}

std::string Progress::shownName(const std::string& namespaceName, const std::string& name) const {
  return members.contains(namespaceName) ? fmt::format("{}/{}", namespaceName, name) : name;
}

void Progress::print(const api::WaitResponse& response) {
  for (const auto& each : response.events()) {
    app_.console.event(toEvent(each.event(), shownName(each.namespace_(), each.name())));
  }
  for (const auto& [uid, revision] : response.revisions()) revisions_[uid] = revision;
  records_.forget();
}

void Progress::catchUp(const std::string& uid) {
  api::WaitRequest request;
  (*request.mutable_revisions())[uid] = revisionBeforeRequest_;
  request.set_at_once(true);
  print(connection_.ask(&Stub::AsyncWait, request));
  app_.console.finish();
}

void Progress::step() {
  const auto now = app_.runtime->now().boot;
  if (idle() || now < repeatAt_) return app_.runtime->wait(now + Engine::kTick);
  if (outOfTime()) {
    const auto timeout = formatDuration(app_.args.timeout.value_or(kDefaultTimeout));
    return giveUp({ErrorClass::Transient, "timed out after " + timeout});
  }
  for (auto& [uid, followed] : followed_) {
    if (now < followed.startBy) continue;
    followed.startBy = Instant::max();
    failIfStillWaiting(uid);
  }
  if (!attempt_) {
    api::WaitRequest request;
    for (const auto& [uid, followed] : followed_) {
      (*request.mutable_revisions())[uid] = revisions_[uid];
    }
    response_.Clear();
    attempt_ = connection_.start(&Stub::AsyncWait, request, response_);
  }
  const auto answer = attempt_->await(Engine::kTick);
  if (!answer) return;
  attempt_.reset();
  if (const auto again = connection_.whenToRepeat(*answer)) {
    repeatAt_ = *again;
    return;
  }
  Connection::require(*answer);
  print(response_);
  for (const auto& [uid, halt] : response_.halts()) {
    followed_.at(uid).halt = Error{.class_ = toCore<ErrorClass>(halt.error_class()),
                                   .message = halt.message(),
                                   .requestId = halt.request_id()};
  }
  if (response_.done()) finish();
}

void Progress::finish() {
  for (const auto& [uid, followed] : std::exchange(followed_, {})) {
    auto& outcome = outcomes_[uid] = {};
    if (!followed.halt && !followed.creates) continue;
    const auto record = records_.get(uid).value();
    // A retry forgets why a create could not start. Any other halt that is gone has been overcome.
    if (response_.halts().contains(uid) ||
        (followed.halt && record.status.live() && !record.status.startedAt)) {
      outcome = {Ending::Halted, followed.halt};
    } else if (followed.creates && record.status.failure && !record.deletion()) {
      outcome = {Ending::Failed, record.status.failure};
    }
  }
}

/// The server itself ends a create at its timeout. A rollback gets more time than that, unless a
/// finalizer holds it up.
bool Progress::outOfTime() {
  if (app_.runtime->now().boot < since_ + app_.args.timeout.value_or(kDefaultTimeout)) return false;
  if (fullTimeoutFor != FullTimeoutFor::All && creates().empty()) return true;
  return std::ranges::any_of(followed_, [this](const auto& entry) {
    const auto blockers = records_.get(entry.first).value().status.blockers;
    return std::ranges::count(blockers, "finalizer", &Blocker::kind) > 0;
  });
}

/// The server waits for any create of its own, as a process on one machine waits for its batch.
void Progress::failIfStillWaiting(const std::string& uid) {
  const auto record = records_.get(uid).value();
  if (!record.status.live() || record.status.startedAt) return;
  for (const auto& name : record.spec().dependsOn) {
    const auto other = records_.latest(record.namespaceName(), name);
    if (!other || followed_.contains(other->uid) || !other->createPending()) continue;
    api::CancelRequest request;
    request.add_uids(uid);
    request.set_reason(fmt::format("timed out, waiting for \"{}\"", name));
    connection_.ask(&Stub::AsyncCancel, request);
    return;
  }
}

void Progress::giveUp(const Error& error) {
  attempt_.reset();
  records_.forget();
  for (const auto& [uid, followed] : std::exchange(followed_, {})) {
    const auto record = records_.get(uid).value();
    const bool unfinished = record.status.live() && (record.leaving() || record.createPending());
    outcomes_[uid] =
        unfinished ? Outcome{Ending::Halted, followed.halt.value_or(error)} : Outcome{};
    if (!unfinished || followed.halt) continue;
    const auto name = shownName(record.namespaceName(), record.name());
    app_.console.event({app_.now(), EventType::Blocked, name, "", error.text()});
  }
}

}  // namespace bivy::client
