#include "core/lifecycle/teardown.hpp"

#include "core/lifecycle/doubt.hpp"

#include <bivy/host.hpp>

namespace bivy {
namespace {

/// After this many tries, a teardown goes on without a listing, or takes "in use" as final.
constexpr int kMaxTries = 3;
constexpr Duration kShortestRelisting = 10s;

std::string adviceFor(const Error& error) {
  if (error.aboutCredentials()) {
    return "get valid credentials for where it lives";
  }
  if (error.code == kProgramsRefused) return "destroy it where its programs are allowed";
  if (error.class_ == ErrorClass::Denied) return "get that permission";
  if (!error.holders.empty()) return "remove what holds it";
  return error.retryable() ? "wait" : "clear what is in its way, or remove it by hand";
}

}  // namespace

Blocker toBlocker(const Unlisted& unlisted) {
  const auto& error = unlisted.error;
  return {unlisted.kind, "", "cannot be listed: " + error.summary(),
          error.class_ == ErrorClass::Denied ? adviceFor(error) : "wait"};
}

Teardown::State Teardown::advance() {
  const bool refused = anyPermanentError();
  const bool canList = std::ranges::all_of(unlisted_, &Error::retryable, &Unlisted::error);
  bool anyRemains = false;
  bool anyCanProceed = false;
  std::optional<Instant> nextListing;

  for (const auto& [key, part] : context_.journal.parts()) {
    if (!remains(part)) continue;
    anyRemains = true;
    if (!started_ || !canProceed(key)) continue;
    const auto kind = context_.kindOf(part);
    if (kind.madeByProgram && part.id.empty()) context_.journal.edit(key).id = key;
    if (kind.resumes && part.removals.inFlight) {
      // The program may be waiting for something that only a listing shows, such as debris.
      const auto due = completeListingAt_ + std::max(context_.settle, kShortestRelisting);
      nextListing = std::min(nextListing.value_or(due), due);
    }
    if (part.id.empty()) {
      // Only a listing can tell whether an unanswered create has landed.
      const auto end = doubtEnds(part, context_.settle);
      nextListing = std::min(nextListing.value_or(end), end);
      anyCanProceed |= canList;
      continue;
    }
    // After a refusal, what stays in use is most likely held by what we may not see or remove.
    anyCanProceed |= !refused || !staysInUse(key);
    // Rule 6: an earlier delete by name may still land, and a second could hit a stranger.
    if (part.plan.userNamed && !part.removals.inFlight &&
        !context_.agenda.reached(windowCloses(part.removals, context_.settle))) {
      continue;
    }
    if (part.plan.userNamed && awaitsListing(key)) {
      listingWanted_ = true;
    } else if (targets_[key].backoff.ready(context_)) {
      remove(key);
    }
  }

  if (started_ && !anyRemains && canList) {
    const auto end = allDoubtEnds();
    if (emptyListing_ && emptyListing_->replies == replies_ && emptyListing_->instant >= end) {
      return context_.agenda.idle() ? State::Done : State::Working;
    }
    if (end > context_.agenda.now.boot && notices_.insert("doubt").second) {
      context_.agenda.note(EventType::Waiting, "",
                           fmt::format("looking again in {}, in case a call lands late",
                                       formatDuration(std::chrono::ceil<std::chrono::seconds>(
                                           end - context_.agenda.now.boot))));
    }
    nextListing = end;
  } else if (started_ && !anyCanProceed) {
    return context_.agenda.idle() ? State::Stuck : State::Working;
  }

  const bool wanted =
      listingWanted_ || (nextListing && canList && context_.agenda.reached(*nextListing));
  if (wanted && listingBackoff_.ready(context_)) list();
  return State::Working;
}

const std::string* Teardown::firstPredecessor(const std::string& key) const {
  const auto target = targets_.find(key);
  if (target == targets_.end()) return nullptr;
  for (const auto& earlierKey : target->second.after) {
    const auto& earlier = context_.journal.at(earlierKey);
    if (!remains(earlier)) continue;
    // A part that seems absent does not hold up its container, whose removal ends the doubt.
    const auto other = targets_.find(earlierKey);
    const bool seemsAbsent = other != targets_.end() && other->second.seemsAbsent;
    if (!seemsAbsent || !contains(earlier.plan.goesWith, key)) return &earlierKey;
  }
  return nullptr;
}

bool Teardown::anyPermanentError() const {
  return !std::ranges::all_of(unlisted_, &Error::retryable, &Unlisted::error) ||
         std::ranges::any_of(targets_, [](const auto& entry) {
           return entry.second.error && !entry.second.error->retryable();
         });
}

bool Teardown::canProceed(const std::string& key) {
  const auto& error = targets_[key].error;
  return firstPredecessor(key) == nullptr && (!error || error->retryable());
}

/// Debris that bears a name of the user's is provably ours only while its maker exists, and more of
/// it may have come while the maker's predecessors were going.
bool Teardown::awaitsListing(const std::string& key) const {
  const auto& target = targets_.at(key);
  return !target.backoff.started() &&
         std::ranges::any_of(target.after, [this](const auto& earlier) {
           const auto entry = targets_.find(earlier);
           return entry != targets_.end() && entry->second.goneAt > listedAt_;
         });
}

bool Teardown::staysInUse(const std::string& key) const {
  const auto& target = targets_.at(key);
  return target.error && target.error->class_ == ErrorClass::InUse &&
         target.backoff.failures() >= kMaxTries;
}

Instant Teardown::allDoubtEnds() const {
  auto end = options_.blindUntil;
  for (const auto& [key, part] : context_.journal.parts()) {
    if (part.doomed) end = std::max(end, doubtEnds(part, context_.settle));
  }
  return end;
}

/// Returns the predecessor that went last, if any has gone. A network may have hundreds.
std::vector<std::string> Teardown::lastToGo(const Target& target) const {
  std::vector<std::string> last;
  int latest = 0;
  for (const auto& key : target.after) {
    const auto earlier = targets_.find(key);
    if (earlier == targets_.end() || earlier->second.goneAt <= latest) continue;
    latest = earlier->second.goneAt;
    last = {key};
  }
  return last;
}

void Teardown::remove(const std::string& key) {
  auto& part = context_.journal.edit(key);
  part.removals.inFlight = true;
  auto& target = targets_[key];
  if (!target.backoff.started()) {
    context_.agenda.noteStart(EventType::Destroying, key, part.id, lastToGo(target));
  }
  target.backoff.begin(context_);
  const bool containerGoing = std::ranges::any_of(part.plan.goesWith, [&](const std::string& each) {
    const auto* container = context_.journal.find(each);
    return container != nullptr && container->doomed;
  });
  context_.agenda.ask(
      DestroyRequest{context_.scope, part.mark.uid, part.plan.kind, part.id,
                     part.discovered ? std::nullopt : std::optional(part.plan.spec), options_.since,
                     options_.dependenciesGoing, part.saved.value_or(JsonObject{}),
                     context_.directory, context_.fieldsGoing, containerGoing},
      [this, key, began = context_.agenda.now.boot](const Result<Removal>& outcome) {
        onRemoval(key, began, outcome);
      },
      key);
}

void Teardown::onRemoval(const std::string& key, Instant began, const Result<Removal>& outcome) {
  auto& part = context_.journal.edit(key);
  auto& target = targets_[key];
  ++replies_;
  returned(part.removals, outcome, context_.agenda.now.boot);
  target.seemsAbsent = false;

  if (!outcome) {
    const auto& error = outcome.error();
    target.backoff.backOff(context_, error);
    // A call that was cut short says nothing, so the earlier error stands.
    if (context_.agenda.draining) return;
    target.error = error;
    if (context_.kindOf(part).madeByProgram && keepsFailing(target)) {
      target.error->class_ = ErrorClass::Fatal;
    }
    listingWanted_ |= error.class_ == ErrorClass::InUse;
    const bool transient = error.retryable() && error.holders.empty();
    report(key, transient ? EventType::Waiting : EventType::Blocked, error.summary());
    return;
  }

  target.error.reset();
  target.failingSince.reset();
  const auto provenFrom = doubtEnds(part, context_.settle);
  if (outcome->acknowledged) acknowledgeRemoval(context_.journal, key);
  if (outcome->kept) {
    part.kept = outcome->kept;
    target.backoff.poll(context_, {});
    markGone(key);
  } else if (outcome->state != Presence::Absent) {
    report(key, EventType::Waiting, outcome->reason);
    target.backoff.poll(context_, context_.kindOf(part).typicalTime);
  } else if (context_.kindOf(part).comesBack && began < target.recheckAt.value_or(Instant::max())) {
    if (!target.recheckAt) target.recheckAt = context_.agenda.now.boot + context_.settle;
    report(key, EventType::Waiting, "gone, but the cloud may make it again");
    target.backoff.resume(*target.recheckAt);
  } else if (const auto lateUntil = doubtEnds(part, context_.settle);
             context_.kindOf(part).madeByProgram && began < lateUntil) {
    // No listing need show what the program's last calls have made, so the destroy is repeated.
    report(key, EventType::Waiting, "the last calls of its create may still land");
    target.seemsAbsent = true;
    target.backoff.resume(lateUntil);
  } else if (part.removalAcknowledged || began >= provenFrom) {
    target.backoff.poll(context_, {});
    markGone(key);
  } else {
    target.seemsAbsent = true;
    target.backoff.poll(context_, {}, provenFrom);
  }
}

/// A program's failure does not say whether waiting helps, so it gets a few tries and one settle.
bool Teardown::keepsFailing(Target& target) const {
  const auto now = context_.agenda.now.boot;
  if (!target.failingSince) target.failingSince = now;
  return target.error && target.error->class_ == ErrorClass::Transient &&
         target.backoff.failures() >= kMaxTries && now >= *target.failingSince + context_.settle;
}

void Teardown::report(const std::string& key, EventType type, const std::string& message) {
  auto& lastMessage = targets_[key].lastMessage;
  if (!message.empty() && message != lastMessage) context_.agenda.note(type, key, message);
  lastMessage = message;
}

void Teardown::markGone(const std::string& key) {
  auto& part = context_.journal.edit(key);
  part.state = PartState::Gone;
  targets_[key].goneAt = replies_;
  if (part.kept) {
    context_.agenda.note(EventType::Released, key, "kept: " + part.kept->reason);
  } else {
    context_.agenda.note(EventType::Destroyed, key, part.id);
  }
}

void Teardown::list() {
  listingWanted_ = false;
  listingBackoff_.begin(context_);
  context_.agenda.ask(options_.request ? options_.request()
                                       : context_.listingOf(options_.uid.value(), options_.since),
                      [this, began = ListingStart{context_.agenda.now.boot, replies_}](
                          const Result<Discovery>& outcome) { onListing(began, outcome); });
}

void Teardown::onListing(ListingStart began, Result<Discovery> outcome) {
  if (context_.agenda.draining) return;
  auto listing = outcome ? std::move(*outcome) : Discovery{{}, {{kEverything, outcome.error()}}};
  // A provider's mistake must not cost another resource its parts.
  std::erase_if(listing.found, [this](const Found& found) {
    return found.id.empty() || (options_.uid && found.mark.uid != *options_.uid);
  });
  options_.select(listing);
  unlisted_ = std::move(listing.unlisted);
  for (const auto& each : unlisted_) {
    listing.notices.push_back(fmt::format("cannot list {}: {}", each.kind, each.error.summary()));
  }
  for (const auto& notice : listing.notices) {
    if (notices_.insert(notice).second) context_.agenda.note(EventType::Notice, "", notice);
  }

  addToJournal(listing.found, began);
  if (unlisted_.empty()) completeListingAt_ = began.instant;
  emptyListing_ = listing.found.empty() && unlisted_.empty() ? std::optional(began) : std::nullopt;

  const auto transient = std::ranges::find_if(unlisted_, &Error::retryable, &Unlisted::error);
  if (transient == unlisted_.end()) {
    listingBackoff_.poll(context_, 10min);
  } else {
    listingBackoff_.backOff(context_, transient->error);
    listingWanted_ = true;
  }
  // Some debris can be told for ours only while its maker exists, so removal waits for a listing.
  if (transient == unlisted_.end() || listingBackoff_.failures() >= kMaxTries) {
    started_ = true;
    listedAt_ = began.replies;
  }
}

void Teardown::addToJournal(const std::vector<Found>& listing, ListingStart began) {
  std::map<ObjectRef, std::string> keys;
  for (const auto& [key, part] : context_.journal.parts()) {
    if (!part.id.empty()) keys[{part.plan.kind, part.id}] = key;
  }
  for (const auto& found : listing) {
    const auto key = keys[{found.kind, found.id}] = keyFor(found, keys);
    const auto& part = context_.journal.at(key);
    if (part.state == PartState::Gone && targets_[key].goneAt <= began.replies) {
      context_.journal.edit(key).state = PartState::Pending;
    }
    if (found.userNamed && !part.plan.userNamed) context_.journal.edit(key).plan.userNamed = true;
  }
  orderTargets(listing, keys);

  for (const auto& [key, part] : context_.journal.parts()) {
    if (!remains(part) || !part.id.empty() || context_.kindOf(part).madeByProgram) continue;
    const bool listed = std::ranges::none_of(unlisted_, [&kind = part.plan.kind](const auto& each) {
      return each.kind == kind || each.kind == kEverything;
    });
    if (listed && began.instant >= doubtEnds(part, context_.settle)) {
      markGone(key);
    } else {
      report(key, EventType::Waiting, "its create has no answer, and may still land");
    }
  }
}

/// Returns the journal's key for a listed object, and adds an entry if there is none.
std::string Teardown::keyFor(const Found& found, const std::map<ObjectRef, std::string>& known) {
  if (const auto entry = known.find({found.kind, found.id}); entry != known.end()) {
    return entry->second;
  }
  const auto* planned = context_.journal.find(found.mark.part);
  if (planned != nullptr && remains(*planned) && planned->id.empty() &&
      planned->plan.kind == found.kind) {
    context_.journal.edit(found.mark.part).id = found.id;
    return found.mark.part;
  }
  auto key = fmt::format("{} {}", found.kind, found.id);
  context_.journal.edit(key) = {.plan = {.key = key, .kind = found.kind},
                                .mark = found.mark,
                                .state = PartState::Pending,
                                .id = found.id,
                                .doomed = true,
                                .discovered = true};
  return key;
}

/// Orders the targets by what the plan and the listing say.
void Teardown::orderTargets(const std::vector<Found>& listing,
                            const std::map<ObjectRef, std::string>& keys) {
  std::map<std::pair<std::string, std::string>, std::vector<std::string>> byOwnerAndKind;
  for (const auto& [key, part] : context_.journal.parts()) {
    if (!remains(part)) continue;
    byOwnerAndKind[{part.mark.uid, part.plan.kind}].push_back(key);
    for (const auto& need : part.plan.needs) targets_[need].after.insert(key);
  }
  for (const auto& found : listing) {
    const auto& self = keys.at({found.kind, found.id});
    const auto named = [&](const std::vector<ObjectRef>& refs) {
      std::set<std::string> all;
      for (const auto& ref : refs) {
        if (const auto key = keys.find(ref); key != keys.end()) all.insert(key->second);
        if (!ref.id.empty()) continue;
        const auto& ofKind = byOwnerAndKind[{found.mark.uid, ref.kind}];
        all.insert(ofKind.begin(), ofKind.end());
      }
      all.erase(self);
      return all;
    };
    targets_[self].after.merge(named(found.after));
    for (const auto& later : named(found.before)) targets_[later].after.insert(self);
  }
}

std::vector<Blocker> Teardown::blockers() const {
  std::vector<Blocker> blockers;
  for (const auto& [key, target] : targets_) {
    if (!target.error) continue;
    const auto& part = context_.journal.at(key);
    blockers.push_back(
        {part.plan.kind, part.id, target.error->summary(), adviceFor(*target.error)});
  }
  for (const auto& each : unlisted_) blockers.push_back(toBlocker(each));
  return blockers;
}

std::vector<Blocker> Teardown::leftovers() const {
  auto leftovers = blockers();
  for (const auto& [key, part] : context_.journal.parts()) {
    // A create that had no answer may make a twin of a part that has been removed.
    if (part.doomed && !part.id.empty() && part.creates.lostAt &&
        completeListingAt_ < doubtEnds(part, context_.settle)) {
      leftovers.push_back({part.plan.kind, key, "an earlier create may have landed too"});
    }
    const auto target = targets_.find(key);
    if (!remains(part) || (target != targets_.end() && target->second.error)) continue;
    const auto* earlier = firstPredecessor(key);
    leftovers.push_back({part.plan.kind, part.id.empty() ? key : part.id,
                         part.id.empty()      ? "its create has no answer, and may have landed"
                         : earlier != nullptr ? "goes after " + *earlier
                                              : "not gone yet"});
  }
  if (leftovers.empty()) {
    leftovers.push_back({kEverything, "", "seems gone, but no listing has confirmed it yet"});
  }
  return leftovers;
}

void Teardown::addKept(std::vector<KeptObject>& kept) const {
  for (const auto& [key, part] : context_.journal.parts()) {
    if (part.kept && std::ranges::count(kept, part.id, &KeptObject::id) == 0) {
      kept.push_back({*part.kept, part.plan.kind, part.id});
    }
  }
}

bool Teardown::heldByOthers() const {
  return std::ranges::any_of(targets_, [](const auto& entry) {
    return entry.second.error && !entry.second.error->holders.empty();
  });
}

}  // namespace bivy
