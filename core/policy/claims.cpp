#include "core/policy/claims.hpp"

#include "core/model/origin.hpp"

namespace bivy::policy {
namespace {

constexpr std::size_t kLongestLabelValue = 63;

Failure refuseClaim(const char* code, std::string message) {
  return Failure(Error{ErrorClass::Conflict, std::move(message), true, code});
}

Result<> checkLabels(const Pool& pool, const StringMap& labels) {
  if (std::ssize(labels) > pool.template_.labelRoom) {
    return refuse(ErrorClass::Invalid, "the marks of \"{}\" have room for {} more labels, not {}",
                  pool.id.name, pool.template_.labelRoom, labels.size());
  }
  for (const auto& [key, value] : labels) {
    if (key == kPoolLabel || key == kOwnerLabel) {
      return refuse(ErrorClass::Invalid, "bivy sets the label {} itself; choose another", key);
    }
    if (std::ssize(key) <= pool.template_.longestLabelKey) continue;
    return refuse(ErrorClass::Invalid, "the marks of \"{}\" have room for keys of {} characters",
                  pool.id.name, pool.template_.longestLabelKey);
  }
  return {};
}

std::optional<Time> wantedExpiry(const Record& record) {
  return earliest(record.requests.expires, record.requests.heartbeatExpires);
}

/// An absent `end` is never.
bool isMarkedBefore(const Record& record, std::optional<Time> end) {
  return earliest(record.status.expiry(), end) != end;
}

}  // namespace

Result<Turn> claim(Pool& pool, const Claim& claim, std::optional<WorkerId> waiter, Time now) {
  for (const auto& member : pool.members) {
    if (member.claim && member.claim->id == claim.id) return Turn{member.name};
  }
  if (pool.deleted) {
    return refuseClaim(kNoPool, fmt::format("the pool \"{}\" has been destroyed", pool.id.name));
  }
  BIVY_TRY(checkLabels(pool, claim.labels));

  const auto place = std::ranges::find(pool.waiters, claim.id, &Waiter::id);
  const bool queued = place != pool.waiters.end();
  const int ahead = static_cast<int>(place - pool.waiters.begin());
  if (!queued) pool.usedAt = now;
  const auto summary = summarize(pool, now);
  if (ahead < summary.ready) {
    auto& member = *std::ranges::find_if(
        pool.members, [&](const Member& each) { return isClaimable(pool, each, now); });
    member.state = MemberState::Claimed;
    member.claim = claim;
    member.claim->at = pool.usedAt = now;
    if (!claim.ttl) member.claim->ttl = Ttl{pool.spec.claimTtl};
    leaveQueue(pool, claim.id);
    return Turn{member.name};
  }
  if (summary.state == PoolState::Stopped && ahead >= summary.ready + summary.filling) {
    leaveQueue(pool, claim.id);
    return refuseClaim(kPoolStopped,
                       fmt::format("the pool \"{}\" has stopped after {} failed fills, until it is "
                                   "applied again; the last: {}",
                                   pool.id.name, pool.failures, pool.failure));
  }
  if (waiter && !queued) pool.waiters.push_back({claim.id, *waiter});
  return Turn{.ahead = ahead};
}

void leaveQueue(Pool& pool, const std::string& claimId) {
  std::erase_if(pool.waiters, [&](const Waiter& each) { return each.id == claimId; });
}

void revoke(Pool& pool, const std::string& member, std::optional<WorkerId> waiter) {
  for (auto& each : pool.members) {
    if (each.name != member || !each.claim) continue;
    if (waiter && !pool.deleted)
      pool.waiters.insert(pool.waiters.begin(), {each.claim->id, *waiter});
    each.state = MemberState::Leaving;
    each.claim.reset();
  }
}

StringMap labelsOf(const Claim& claim) {
  auto owner = claim.owner.substr(0, kLongestLabelValue);
  const auto isPlain = [](unsigned char each) { return each < 128 && std::isalnum(each) != 0; };
  std::ranges::replace_if(
      owner, [&](char each) { return !isPlain(each) && each != '.' && each != '_'; }, '-');
  owner.erase(owner.find_last_not_of("-._") + 1);
  owner.erase(0, owner.find_first_not_of("-._"));
  auto labels = claim.labels;
  labels[kOwnerLabel] = owner;
  return labels;
}

void handOver(Record& record, const Claim& claim, Duration cloudOffset) {
  auto& requests = record.requests;
  const auto at = claim.at + cloudOffset;
  requests.claim = claim.id;
  requests.origin = makeOrigin(claim.owner, claim.job);
  for (const auto& [key, value] : labelsOf(claim)) {
    requests.document.metadata.labels[key] = requests.flags.labels[key] = value;
  }
  requests.document.spec.ttl = requests.flags.ttl = claim.ttl;
  requests.changeExpiry(expiryAfter(at, claim.ttl));
  requests.rollsBack = false;
  if (!claim.run) return;
  requests.run = runIdOf(record.namespaceName());
  if (claim.run->heartbeat) requests.heartbeatExpires = expiryAfter(at, *claim.run->heartbeat);
}

bool outlastsMarks(const Record& record) { return isMarkedBefore(record, wantedExpiry(record)); }

const Record* findUnfit(const std::vector<Record>& member) {
  std::optional<Time> end;
  for (const auto& record : member) end = earliest(end, wantedExpiry(record));
  const auto unfit = std::ranges::find_if(
      member, [&](const Record& each) { return each.leaving() || isMarkedBefore(each, end); });
  return unfit == member.end() ? nullptr : &*unfit;
}

bool hasEnded(const Record& record, Time cloudNow) {
  const auto expiry = record.requests.wantsHold() ? std::nullopt : wantedExpiry(record);
  return record.leaving() || !record.status.live() || (expiry && *expiry <= cloudNow);
}

}  // namespace bivy::policy
