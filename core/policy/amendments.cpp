#include "core/policy/amendments.hpp"

#include "core/model/text.hpp"
#include "core/policy/terms.hpp"

namespace bivy::policy {
namespace {

struct Amender {
  Record& record;
  const Neighbours& neighbours;
  Time now;
  Desired& desired = record.requests.desired;

  Objection refuse(std::string_view what, std::string advice = "") const {
    return {Reason::Refused, fmt::format("\"{}\" {}", record.name(), what), std::move(advice)};
  }

  Verdict checkNotDeleted() const {
    if (!record.deletion()) return std::nullopt;
    return refuse("is being destroyed, and that never goes back");
  }

  Verdict checkInTime() const {
    if (record.deletion() || !record.status.expiredAt(now)) return checkNotDeleted();
    return refuse(fmt::format("expired at {}, and a sweep may be removing it",
                              formatTime(*record.status.terms.expires)),
                  "destroy it and create it anew");
  }

  Verdict operator()(const Extend& extend) const {
    if (!record.status.startedAt) return refuse("has not started, so its ttl is not running yet");
    if (record.spec().destructionPolicy == DestructionPolicy::Never) {
      return refuse("has destructionPolicy never, which takes no ttl");
    }
    record.requests.changeExpiry(expiryAfter(now, extend.ttl));
    return std::nullopt;
  }

  Verdict operator()(Protect /*unused*/) const {
    desired = desired.withProtection(true);
    return checkHold(record, neighbours);
  }

  Verdict operator()(Unprotect /*unused*/) const {
    desired = desired.withProtection(false);
    return record.requests.wantsHold() ? std::nullopt : checkHold(record, neighbours);
  }

  Verdict operator()(Release /*unused*/) const {
    if (record.phase() == Phase::Creating) {
      return refuse("is half made", "finish its create, or pass --force");
    }
    if (desired.goal != Goal::Abandoned) desired = desired.released();
    return checkHold(record, neighbours);
  }

  Verdict operator()(Abandon /*unused*/) const {
    desired = desired.abandoned();
    return std::nullopt;
  }

  Verdict operator()(const AddFinalizer& finalizer) const {
    if (contains(record.requests.finalizers, finalizer.name)) return std::nullopt;
    record.requests.finalizers.push_back(finalizer.name);
    return checkNotDeleted();
  }

  Verdict operator()(const RemoveFinalizer& finalizer) const {
    std::erase(record.requests.finalizers, finalizer.name);
    return std::nullopt;
  }
};

}  // namespace

bool promisesToKeep(const Amendment& amendment) {
  return holds_alternative<Extend>(amendment) || holds_alternative<Protect>(amendment) ||
         holds_alternative<Release>(amendment);
}

Verdict amend(Record& record, const Amendment& amendment, const Neighbours& neighbours, Time now) {
  const Amender amender{record, neighbours, now};
  if (!record.status.live()) return amender.refuse("is gone");
  auto late = promisesToKeep(amendment) ? amender.checkInTime() : std::nullopt;
  return late ? late : std::visit(amender, amendment);
}

bool stands(const Amendment& amendment, const Requests& requests, const Requests& asked) {
  if (holds_alternative<Extend>(amendment)) return requests.expires == asked.expires;
  if (holds_alternative<Release>(amendment)) return requests.desired.leaving();
  return holds_alternative<Abandon>(amendment) ||
         requests.desired.isProtected() == asked.desired.isProtected();
}

void withdraw(Requests& requests, const Requests& before, const Requests& asked) {
  if (requests.expires == asked.expires && requests.expiryGeneration == asked.expiryGeneration) {
    requests.expires = before.expires;
    requests.expiryGeneration = before.expiryGeneration;
  }
  auto& desired = requests.desired;
  const bool released = asked.desired.goal == Goal::Released && !before.desired.leaving();
  if (released && desired.goal == Goal::Released) desired = desired.withdrawn();
  if (desired.isProtected() == asked.desired.isProtected()) {
    desired = desired.withProtection(before.desired.isProtected());
  }
}

}  // namespace bivy::policy
