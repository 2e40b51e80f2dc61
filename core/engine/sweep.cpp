#include "core/engine/sweep.hpp"

namespace bivy {
namespace {

constexpr int kSurveyTries = 5;

/// Whether `terms` run past the expiry for which a group was judged garbage.
bool outlives(const Terms& terms, const JudgedGroup& judged) {
  return judged.verdict == Verdict::Expired &&
         (!terms.expires || terms.expires > judged.group.terms->expires);
}

/// A later attempt than the tombstone's is no late arrival: a copy of the record has made it.
bool isTombstoneOf(const Record& record, const MarkGroup& group) {
  const auto& status = record.status;
  return status.phase == Phase::Destroyed &&
         (status.lastAttempt == 0 || group.lastAttempt <= status.lastAttempt);
}

}  // namespace

Sweep::Sweep(const Services& services, Engine& engine, Provider& provider, SweepOptions options)
    : services_(services),
      engine_(engine),
      providerName_(provider.description().name),
      options_(std::move(options)),
      context_(services.contextFor(provider)),
      dispatcher_(services.runtime, provider, context_, {}),
      since_(context_.agenda.now.boot),
      began_(context_.agenda.now.wall),
      scopeCheck_(context_) {}

void Sweep::step() {
  auto& agenda = context_.agenda;
  agenda.now = services_.runtime.now();
  agenda.wakeAt.reset();
  if (!stopping_) advance();
  if (stopping_) agenda.drained();
  dispatcher_.dispatch(agenda.now.boot);
  for (auto& event : std::exchange(agenda.events, {})) {
    event.resource = providerName_;
    services_.onEvent(event);
  }
}

void Sweep::advance() {
  if (context_.agenda.reached(since_ + services_.limits.timeout.value_or(kDefaultTimeout))) {
    halt();
  } else if (!scopeCheck_.advance(std::nullopt, options_.access)) {
    if (const auto& error = scopeCheck_.failure()) {
      stop({{kEverything, "", "cannot be listed: " + error->text()}});
    }
  } else if (!teardown_) {
    survey();
  } else if (const auto state = teardown_->advance(); state != Teardown::State::Working) {
    stop(state == Teardown::State::Stuck ? teardown_->leftovers() : std::vector<Blocker>());
  }
}

void Sweep::halt() {
  if (stopping_) return;
  stop(teardown_ ? teardown_->leftovers()
                 : std::vector<Blocker>{{kEverything, "", "has not been listed"}});
}

void Sweep::stop(std::vector<Blocker> blockers) {
  // A blocker with no id is a listing that failed or never came.
  confirmed_ = teardown_ && std::ranges::count(blockers, "", &Blocker::id) == 0;
  std::ranges::move(blockers, std::back_inserter(blockers_));
  for (const auto& gap : unrelatedGaps_) blockers_.push_back(toBlocker(gap));
  stopping_ = true;
}

DiscoverRequest Sweep::listingRequest() const {
  return {.scope = context_.scope,
          .uid = options_.selection.uid,
          .since = began_,
          .ignore = {staying_.begin(), staying_.end()}};
}

void Sweep::survey() {
  if (!surveyBackoff_.ready(context_)) return;
  surveyBackoff_.begin(context_);
  const Evidence evidence{
      .began = context_.agenda.cloudNow(), .complete = true, .settle = context_.settle};
  context_.agenda.ask(listingRequest(), [this, evidence](const Result<Discovery>& outcome) {
    onSurvey(evidence, outcome);
  });
}

void Sweep::onSurvey(const Evidence& evidence, const Result<Discovery>& outcome) {
  if (stopping_) return;
  const auto listing = outcome ? *outcome : Discovery{{}, {{kEverything, outcome.error()}}};
  const auto passing = std::ranges::find_if(listing.unlisted, &Error::retryable, &Unlisted::error);
  if (passing != listing.unlisted.end() && surveyBackoff_.failures() + 1 < kSurveyTries) {
    surveyBackoff_.backOff(context_, passing->error);
    return;
  }
  judgeAll(listing, evidence);

  // What is named may have been made a moment ago, so even an empty listing is repeated.
  const auto& selection = options_.selection;
  const bool namesMore = !selection.empty() && !(selection.uid && groups_.contains(*selection.uid));
  if (options_.remove && (!garbage_.empty() || namesMore)) {
    teardown_.emplace(context_,
                      Teardown::Options{.uid = selection.uid,
                                        .request = [this] { return listingRequest(); },
                                        .select = [this](Discovery& later) { keepGarbage(later); },
                                        .since = evidence.began - context_.agenda.cloudOffset(),
                                        .blindUntil = since_ + context_.settle});
    return;
  }
  for (const auto& notice : listing.notices) context_.agenda.note(EventType::Notice, "", notice);
  for (const auto& each : listing.unlisted) {
    blockers_.push_back({each.kind, "", "cannot be listed: " + each.error.text()});
  }
  stopping_ = true;
}

void Sweep::judgeAll(const Discovery& listing, const Evidence& evidence) {
  Uids liveGarbage;
  for (auto& group : groupByUid(listing.found)) {
    const auto uid = group.uid;
    const auto record = services_.store.get(uid);
    const bool live = record && record->status.live();
    // The record or the marks may be out of date, so any hold and the later expiry count.
    if (live) {
      auto stored = record->status.terms;
      stored.hold |= record->requests.wantsHold();
      addTerms(group, stored);
      if (record->deletion() && !record->deletionProvisional()) group.terms->hold = false;
    }
    auto own = evidence;
    own.complete &= std::ranges::none_of(listing.unlisted,
                                         [&](const Unlisted& each) { return affects(each, uid); });
    const auto verdict =
        judge(group, options_.selection, own, record && isTombstoneOf(*record, group));
    // A group that was seen only in part may yet turn out to be garbage in a later listing.
    if (!isGarbage(verdict) && group.terms && own.complete) staying_.insert(uid);
    if (verdict == Verdict::NotNamed) continue;
    const auto terms = group.terms;
    const auto [first, isNew] = groups_.try_emplace(uid, std::move(group), verdict);
    if (verdict == Verdict::Held || (terms && outlives(*terms, first->second))) {
      // A hold or a later expiry that shows late still saves what is left.
      first->second.verdict = verdict;
      spare(uid);
    }
    if (!isNew || !isGarbage(verdict)) continue;
    if (live) liveGarbage.push_back(uid);
    if (!live) garbage_.insert(uid);
  }
  if (options_.remove && !liveGarbage.empty()) delegate(liveGarbage);
}

void Sweep::spare(const std::string& uid) {
  if (garbage_.erase(uid) == 0) return;
  for (const auto& [key, part] : context_.journal.parts()) {
    if (part.mark.uid == uid) context_.journal.edit(key).doomed = false;
  }
}

/// Returns `live`, and their dependents that have the labels too, in any provider or scope.
Uids Sweep::withNamedDependents(Uids live) const {
  const auto& labels = options_.selection.labels;
  std::set<std::string> seen(live.begin(), live.end());
  for (std::size_t next = 0; next < live.size() && !labels.empty(); ++next) {
    for (const auto& dependent :
         neighboursOf(services_.store, *services_.store.get(live[next])).dependents) {
      const bool named = dependent.hasLabels(labels) && !dependent.requests.wantsHold();
      if (named && seen.insert(dependent.uid).second) live.push_back(dependent.uid);
    }
  }
  return live;
}

void Sweep::delegate(const Uids& live) {
  auto& store = services_.store;
  const auto now = context_.agenda.now.wall;
  const auto& selection = options_.selection;
  Uids going;
  if (selection.empty()) {
    going = applyPolicy(store, live, now, context_.agenda.cloudNow());
  } else if (selection.uid) {
    going = requestDeletion(store, live, {.force = selection.force}, now).value_or(Uids{});
  } else {
    going = requestDeletionWherePossible(store, withNamedDependents(live), now);
  }
  for (const auto& uid : live) {
    if (contains(going, uid)) continue;
    blockers_.push_back({"resource", store.get(uid)->qualifiedName(),
                         "something that is not garbage depends on it",
                         "use `bivy destroy --cascade` to take that too"});
  }
  engine_.attend(going);
  std::ranges::move(going, std::back_inserter(delegated_));
}

void Sweep::keepGarbage(Discovery& listing) {
  // Expiry was judged on the survey, so this evidence is not offered as complete.
  judgeAll(listing, {.began = context_.agenda.cloudNow(), .settle = context_.settle});
  std::erase_if(listing.found,
                [this](const Found& found) { return !garbage_.contains(found.mark.uid); });
  const auto holdsUp = [this](const Unlisted& gap) {
    return gap.unaffected.empty() ||
           std::ranges::any_of(garbage_, [&](const auto& uid) { return affects(gap, uid); });
  };
  const auto unrelated = std::ranges::stable_partition(listing.unlisted, holdsUp);
  unrelatedGaps_.assign(unrelated.begin(), unrelated.end());
  listing.unlisted.erase(unrelated.begin(), unrelated.end());
}

std::string Sweep::region() const {
  return valueOf(context_.scope.identity.empty() ? options_.access : context_.scope.access,
                 "region");
}

std::vector<KeptObject> Sweep::kept() const {
  std::vector<KeptObject> kept;
  if (teardown_) teardown_->addKept(kept);
  return kept;
}

bool Sweep::isRemoved(const std::string& uid) const {
  if (contains(delegated_, uid)) return services_.store.get(uid)->phase() == Phase::Destroyed;
  if (!confirmed_ || !garbage_.contains(uid)) return false;
  return std::ranges::none_of(context_.journal.parts(), [&](const auto& entry) {
    return entry.second.mark.uid == uid && entry.second.mayExist();
  });
}

std::vector<JudgedGroup> Sweep::groups() const {
  std::vector<JudgedGroup> groups;
  groups.reserve(groups_.size());
  for (const auto& [uid, judged] : groups_) {
    groups.push_back({judged.group, judged.verdict, isGarbage(judged.verdict) && isRemoved(uid)});
  }
  return groups;
}

}  // namespace bivy
