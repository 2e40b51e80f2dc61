#include "core/lifecycle/mark_check.hpp"

#include "core/lifecycle/garbage.hpp"

namespace bivy {
namespace {

constexpr int kMaxTries = 3;

}  // namespace

MarkCheck::Verdict MarkCheck::advance() {
  auto& agenda = context_.agenda;
  if (verdict_ != Verdict::Working || !backoff_.ready(context_)) return verdict_;

  if (!settledAt_) {
    settledAt_ = agenda.now.boot + context_.settle;
    since_ = agenda.now.wall;
  }
  backoff_.begin(context_);
  agenda.ask(context_.listingOf(record_.uid, since_),
             [this, began = agenda.now.boot](const auto& outcome) { onListing(began, outcome); });
  return verdict_;
}

void MarkCheck::onListing(Instant began, const Result<Discovery>& outcome) {
  if (context_.agenda.draining) return;
  const auto listing = outcome ? *outcome : Discovery{{}, {{kEverything, outcome.error()}}};
  const auto gap =
      std::ranges::find_if(listing.unlisted, [this](const auto& each) { return hidesMarks(each); });
  unlisted_ = gap == listing.unlisted.end() ? std::nullopt : std::optional(*gap);

  if (const auto foreign = foreignTerms(listing.found)) {
    marked_ = *foreign;
    if (began >= *settledAt_ || marked_ == record_.status.terms) {
      verdict_ = Verdict::Changed;
      return;
    }
    context_.agenda.note(EventType::Waiting, "", "its marks differ from its record; reading again");
    backoff_.resume(*settledAt_);
  } else if (!unlisted_) {
    verdict_ = Verdict::Unchanged;
  } else if (unlisted_->error.retryable() && (persistent_ || backoff_.failures() + 1 < kMaxTries)) {
    backoff_.backOff(context_, unlisted_->error);
  } else {
    verdict_ = Verdict::Unreadable;
  }
}

/// One mark is enough for a hold, so every kind that may carry the resource's terms counts.
bool MarkCheck::hidesMarks(const Unlisted& unlisted) const {
  const auto kind = std::ranges::find(context_.kinds, unlisted.kind, &KindInfo::name);
  if (kind == context_.kinds.end()) return true;
  return kind->retaggable && std::ranges::any_of(context_.journal.parts(), [&](const auto& entry) {
           return entry.second.mayExist() && entry.second.plan.kind == kind->name;
         });
}

/// Returns the terms that this record may have left on a listed object.
std::vector<Terms> MarkCheck::writtenOn(const Found& found) const {
  const auto* part = context_.journal.find(found.mark.part);
  if (part == nullptr || part->mark.attempt != found.mark.attempt || !part->mark.terms) {
    return {record_.status.terms};
  }
  if (part->termsAdopted) return {};
  // The mark of a duplicate has never been rewritten.
  if (part->id != found.id) return {*part->mark.terms};
  return {part->terms, part->unconfirmedTerms.value_or(part->terms)};
}

/// Returns the record's terms with what others have put on the marks, if that saves the resource.
std::optional<Terms> MarkCheck::foreignTerms(const std::vector<Found>& listing) const {
  auto terms = record_.status.terms;
  bool held = false;
  MarkGroup extended;
  for (const auto& found : listing) {
    const auto& seen = found.mark.terms;
    const auto kind = std::ranges::find(context_.kinds, found.kind, &KindInfo::name);
    if (found.mark.uid != record_.uid || !seen || found.unmarked) continue;
    if (kind == context_.kinds.end() || !kind->retaggable) continue;
    const auto written = writtenOn(found);
    held |= seen->hold &&
            (record_.requests.desired.isProtected() || std::ranges::none_of(written, &Terms::hold));
    if (std::ranges::count(written, seen->expires, &Terms::expires) == 0) addTerms(extended, *seen);
  }
  if (extended.terms) terms.expires = extended.terms->expires;
  held = held && !terms.hold;
  terms.hold |= held;
  const bool inTime = !terms.expires || *terms.expires > context_.agenda.cloudNow();
  return held || (extended.terms && inTime) ? std::optional(terms) : std::nullopt;
}

std::string MarkCheck::adoptMarks() {
  auto& requests = record_.requests;
  const auto& known = record_.status.terms;
  if (marked_.hold && !known.hold && !requests.wantsHold()) {
    requests.desired = requests.desired.withProtection(true);
  }
  if (marked_.expires != known.expires) {
    requests.expires = marked_.expires;
    if (requests.heartbeatExpires) requests.heartbeatExpires = marked_.expires;
  }
  record_.status.terms = marked_;
  // Any mark may have these terms, so a later rewrite must take them off every one.
  for (const auto& [key, part] : context_.journal.parts()) {
    if (!part.mayExist() || part.id.empty()) continue;
    auto& edited = context_.journal.edit(key);
    edited.terms.expires = marked_.expires;
    edited.terms.hold |= marked_.hold;
    edited.termsAdopted = true;
  }
  if (marked_.hold) return "its marks say that it is protected or released";
  return marked_.expires ? "its marks say that it expires at " + formatTime(*marked_.expires)
                         : "its marks say that it never expires";
}

}  // namespace bivy
