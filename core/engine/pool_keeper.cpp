#include "core/engine/pool_keeper.hpp"

#include "core/policy/claims.hpp"

namespace bivy {
namespace {

/// In a bucket, each turn costs a request for each member.
constexpr Duration kLocalInterval = 500ms;
constexpr Duration kRemoteInterval = 2s;

}  // namespace

void PoolKeeper::step(int ahead) {
  const bool ended = noteOutcomes();
  const auto now = services_.runtime.now().boot;
  const auto interval = (services_.store.remote() ? kRemoteInterval : kLocalInterval) * (ahead + 1);
  if (halted_ || (!ended && tendedAt_ && now < *tendedAt_ + interval)) return;
  tendedAt_ = now;
  try {
    tend();
  } catch (const UnreadableNamespace& unreadable) {
    // The command's other work must go on.
    error_ = {.message = unreadable.what()};
  }
}

void PoolKeeper::tend() {
  const auto work = tendPool(
      services_, id_,
      {.duty = mayFill() ? duty_ : policy::Duty::None,
       .mostNew = allowance(),
       .createsHere = [this](const Record& each) { return engine_.beingCreated(each.uid); }});
  if (!work) {
    if (work.error().code != policy::kNoPool) error_ = work.error();
    return;
  }
  if (work->error) error_ = work->error;
  countMembers(work->pool);
  start(work->creates, true);
  start(work->others, false);
  othersFill_ = false;
  for (const auto& member : work->pool.members) takeUp(member);
}

void PoolKeeper::countMembers(const Pool& pool) {
  if (duty_ != policy::Duty::Full) return;
  if (!quota_) quota_ = pool.spec.size + static_cast<int>(pool.waiters.size());
  std::erase_if(counted_, [&](const auto& entry) {
    const auto* member = pool.member(entry.first);
    return member == nullptr ? !entry.second : member->state == MemberState::Leaving;
  });
  for (const auto& member : pool.members) {
    const bool filling = member.state == MemberState::Filling;
    if (filling || counted_.contains(member.name) ||
        policy::isClaimable(pool, member, poolTime(services_))) {
      counted_[member.name] = !filling;
    }
  }
}

int PoolKeeper::allowance() const {
  return quota_ ? *quota_ - static_cast<int>(counted_.size()) : TendOptions().mostNew;
}

bool PoolKeeper::mayStart() const {
  // A member that was filling at the latest turn may have failed since, which frees its place.
  const bool filling = std::ranges::any_of(counted_, [](const auto& each) { return !each.second; });
  return !error_ && !halted_ && (filling || allowance() > 0);
}

bool PoolKeeper::noteOutcomes() {
  const auto hasEnded = [this](const auto& entry) {
    const auto& [member, task] = entry;
    if (std::ranges::any_of(task.uids, std::bind_front(&Engine::atWorkOn, &engine_))) return false;
    for (const auto& uid : task.uids) {
      if (!engine_.outcomes().contains(uid)) continue;
      auto [ending, error] = engine_.outcomes().at(uid);
      // The outcome of a rollback has replaced that of the create.
      if (!error && task.creates) error = services_.store.get(uid).value().status.failure;
      if (ending == Ending::Halted) givenUp_.insert(member);
      const bool denied =
          error && (error->aboutCredentials() ||
                    (ending == Ending::Halted && error->class_ == ErrorClass::Denied));
      if (task.creates && denied && !halted_) error_ = error;
    }
    return true;
  };
  return std::erase_if(tasks_, hasEnded) > 0;
}

bool PoolKeeper::mayFill() const {
  const bool filling =
      std::ranges::any_of(tasks_, [](const auto& each) { return each.second.creates; });
  return !error_ && (duty_ == policy::Duty::Full || (duty_ == policy::Duty::Waiters && !filling));
}

void PoolKeeper::takeUp(const Member& member) {
  auto& store = services_.store;
  if (givenUp_.contains(member.name)) return;
  // A run looks after its own member.
  if (member.claim && member.claim->run && store.alive(member.claim->run->owner.worker)) return;
  Backlog backlog;
  store.commit([&] {
    backlog = findBacklog(store, member.name, services_.runtime.now().wall);
    if (member.state != MemberState::Filling || !mayFill()) backlog.creates.clear();
    for (auto* uids : {&backlog.creates, &backlog.others}) {
      // The lease is taken at once, so that other processes choose other members.
      std::erase_if(*uids, [&](const std::string& uid) {
        return engine_.atWorkOn(uid) || !store.acquire(uid);
      });
    }
  });
  othersFill_ |= member.state == MemberState::Filling && !backlog.busy.empty();
  start(backlog.creates, true);
  start(backlog.others, false);
}

void PoolKeeper::start(const Uids& uids, bool creates) {
  creates ? engine_.create(uids) : engine_.attend(uids);
  for (const auto& uid : uids) {
    const auto member = services_.store.get(uid).value().namespaceName();
    touched_.insert(member);
    auto& task = tasks_[member];
    task.creates |= creates;
    if (!contains(task.uids, uid)) task.uids = uidsOf(services_.store.listLive(member));
  }
}

void PoolKeeper::halt() {
  halted_ = true;
  for (const auto& uid : working()) {
    engine_.halt(uid, {ErrorClass::Transient, "left for the next command that uses the pool"});
  }
}

Uids PoolKeeper::working() const {
  Uids uids;
  for (const auto& [member, task] : tasks_)
    uids.insert(uids.end(), task.uids.begin(), task.uids.end());
  std::erase_if(uids, [this](const std::string& uid) { return !engine_.atWorkOn(uid); });
  return uids;
}

}  // namespace bivy
