#include "core/engine/pools.hpp"

#include "core/engine/admission.hpp"
#include "core/engine/claims.hpp"
#include "core/engine/config.hpp"
#include "core/engine/drift.hpp"
#include "core/engine/pool_template.hpp"
#include "core/engine/requests.hpp"
#include "core/host/log.hpp"

#include <filesystem>

namespace bivy {
namespace {

using policy::Sighting;
using Condition = Sighting::Condition;
using Sightings = std::map<std::string, Sighting>;

/// A process gets this long for the write that follows its write to the pool, before another steps
/// in. No rule depends on the length.
constexpr Duration kTimeToFollowUp = 30s;

Sighting sight(Store& store, const Member& member, const CreatesHere& here) {
  auto records = recordsOf(store, member);
  if (std::ranges::none_of(records, &Status::live, &Record::status)) {
    // Whoever claimed the member may have created more in its namespace.
    std::ranges::move(store.listLive(member.name), std::back_inserter(records));
  }
  const bool busy = std::ranges::any_of(records, [&](const Record& each) {
    return each.createPending() && (store.heldByOther(each.uid) || (here && here(each)));
  });
  return policy::assess(records, busy);
}

Sightings sightAll(Store& store, const Pool& pool, const CreatesHere& here = {}) {
  Sightings sightings;
  store.snapshot([&] {
    for (const auto& member : pool.members) sightings[member.name] = sight(store, member, here);
  });
  return sightings;
}

void update(Pool& pool, const Sightings& sightings, Time now) {
  for (const auto& [name, sighting] : sightings) policy::observe(pool, name, sighting, now);
  policy::retire(pool, now);
}

Result<> refuseCopy(Store& store, const Pool& pool) {
  if (pool.lockId == store.lockId()) return {};
  return refuse(ErrorClass::Conflict,
                "the pool \"{}\" was applied to another copy of this store, which may hand out the "
                "same members; apply it again to start afresh, or share a bucket",
                pool.id.name);
}

/// An ended run in a member's namespace says that the member may no longer be admitted.
bool isClosed(Store& store, const std::string& member) {
  const auto run = store.group(runIdOf(member));
  return run && run->outcome;
}

/// Returns true once the member, which has no records, can never get any. The process that listed
/// it may only have stalled.
bool close(Store& store, const std::string& member) {
  bool closed = false;
  store.commit([&] {
    closed = !store.any({member});
    if (closed) store.saveGroup({.id = runIdOf(member), .outcome = GroupOutcome::OwnerDied}, {});
  });
  return closed;
}

class Tender {
 public:
  Tender(const Services& services, const TendOptions& options, Pool pool)
      : services_(services), store_(services.store), options_(options) {
    work_.pool = std::move(pool);
  }

  Result<PoolWork> run() {
    sightings_ = sightAll(store_, work_.pool, options_.createsHere);
    finishForDeadProcesses();
    const auto id = work_.pool.id;
    const auto outcome = togetherIfPossible(store_, [&]() -> Result<> {
      work_.creates.clear();
      work_.pool = BIVY_TRY(editPool(store_, id, [this](Pool& pool) { decide(pool); }));
      for (const auto& member : added_) BIVY_TRY(admitMember(member));
      return {};
    });
    if (!outcome && !store_.remote()) work_.creates.clear();
    if (!outcome && outcome.error().code == policy::kNoPool) return Failure(outcome.error());
    if (!outcome) work_.error = outcome.error();
    // After an error, this is not the pool that the transaction had in hand.
    if (const auto stored = outcome ? work_.pool : store_.pool(id)) deleteRetired(*stored);
    return std::move(work_);
  }

 private:
  void finishForDeadProcesses() {
    for (const auto& member : work_.pool.members) {
      auto& condition = sightings_[member.name].condition;
      const bool overdue =
          member.state == MemberState::Leaving || now_ >= member.startedAt + kTimeToFollowUp;
      if (condition == Condition::Missing && overdue && close(store_, member.name)) {
        condition = Condition::Gone;
      }
      if (!store_.remote() || !member.claim || now_ < member.claim->at + kTimeToFollowUp) continue;
      if (handOver(services_, member) == HandOver::Broken) revoked_.push_back(member.name);
    }
  }

  void decide(Pool& pool) {
    added_.clear();
    work_.error.reset();
    dropDeadWaiters(store_, pool);
    for (const auto& member : revoked_) policy::revoke(pool, member, std::nullopt);
    update(pool, sightings_, now_);
    const int count = std::min(policy::membersToStart(pool, options_.duty, now_), options_.mostNew);
    if (count <= 0) return;
    if (const auto fillable = checkFillable(services_, pool); !fillable) {
      work_.error = fillable.error();
      return;
    }
    while (std::ssize(added_) < count) {
      added_.push_back(policy::memberName(pool.id.name, services_.runtime.random()));
      policy::addMember(pool, added_.back(), now_);
    }
  }

  Result<> admitMember(const std::string& member) {
    const auto manifests = memberManifests(work_.pool, member);
    const auto uids = BIVY_TRY(store_.transact([&]() -> Result<Uids> {
      if (isClosed(store_, member)) return Uids();
      const auto admission =
          admit(services_, manifests, {.directory = work_.pool.template_.directory});
      if (!admission.problems.empty()) {
        return refuse(ErrorClass::Invalid, "{}", admission.problems.front().text());
      }
      if (options_.onAdmit) options_.onAdmit(member, uidsOf(admission.admitted));
      return uidsOf(admission.admitted);
    }));
    work_.creates.insert(work_.creates.end(), uids.begin(), uids.end());
    return {};
  }

  void deleteRetired(const Pool& pool) {
    for (const auto& member : pool.members) {
      if (member.state != MemberState::Leaving) continue;
      auto staying = recordsOf(store_, member);
      std::erase_if(staying,
                    [](const Record& each) { return each.leaving() || !each.status.live(); });
      if (staying.empty()) continue;
      std::ranges::move(requestDeletionWherePossible(store_, uidsOf(staying), now_),
                        std::back_inserter(work_.others));
    }
  }

  const Services& services_;
  Store& store_;
  const TendOptions& options_;
  Time now_ = poolTime(services_);
  Sightings sightings_;
  std::vector<std::string> revoked_;
  std::vector<std::string> added_;
  PoolWork work_;
};

/// Whether the provider makes the same plan wherever the manifest is, as those do that read a
/// relative path from the working directory.
bool ignoresManifestDirectory(Provider& provider, const Manifest& manifest, const Json& config) {
  const auto planIn = [&](const std::string& directory) {
    const PlanRequest request{.uid = std::string(32, '0'),
                              .name = manifest.resource.metadata.name,
                              .config = config.get_object(),
                              .directory = directory};
    return provider.call(request, {.offline = true}).map([](const Plan& plan) {
      return toJson(plan);
    });
  };
  const auto here = planIn(manifest.directory.value_or(""));
  return here && *here == planIn("/dev/null").value_or(Json());
}

/// A member may be made by another process, which has only the manifest's folder to start from.
void refuseRelativeFiles(const Services& services, const Manifest& manifest, Problems& problems) {
  auto& provider = *services.providers.find(manifest.resource.spec.provider).value();
  const auto config = resolveOffline(manifest.resource, manifest.vars, provider);
  forEachValue(config.value, provider.configSchema(), kConfigPath,
               [&](const Json& value, const Schema& schema, const std::string& field) {
                 const std::filesystem::path path = plainText(value);
                 std::error_code ignored;
                 if (!schema.readsFile || path.is_absolute() || !exists(path, ignored)) return;
                 if (manifest.directory && exists(*manifest.directory / path, ignored) &&
                     !ignoresManifestDirectory(provider, manifest, config.value))
                   return;
                 problems.push_back(manifest.problem(
                     {field, "a pool is filled from other folders too; give the absolute path"}));
               });
}

bool hasDrifted(const Services& services, const Record& record) {
  const auto observed = observeParts(services, record);
  if (!observed) {
    log(LogLevel::Warning, fmt::format("{} could not be checked: {}", record.qualifiedName(),
                                       observed.error().text()));
    return false;
  }
  return asObserved(record, services.store.journal(record.uid), *observed).phase() == Phase::Failed;
}

}  // namespace

void applyPool(const Services& services, const DeclaredPool& declared, const std::string& directory,
               Problems& problems) {
  auto& store = services.store;
  preview(services, declared.manifests, problems);
  if (!problems.empty()) return;
  for (const auto& manifest : declared.manifests) refuseRelativeFiles(services, manifest, problems);
  if (!problems.empty()) return;
  auto made = makeTemplate(declared, services.providers, problems);
  made.directory = directory;
  if (services.settle) made.backoff = std::max(*services.settle, PoolTemplate().backoff);
  store.commit([&] {
    auto pool = store.pool(declared.head->id).value_or(Pool{declared.head->id});
    // The original may hand out the members that a copy lists, so the copy leaves them alone.
    if (std::exchange(pool.lockId, store.lockId()) != store.lockId()) pool.members.clear();
    policy::apply(pool, declared.head->spec, made, poolTime(services));
    store.savePool(pool);
  });
}

Result<Uids> deletePool(const Services& services, const PoolId& id) {
  const auto removed = BIVY_TRY(editPool(services.store, id, policy::remove));
  if (removed.ended()) return Uids();
  const auto work = BIVY_TRY(tendPool(services, id, {}));
  Uids going;
  for (const auto& member : work.pool.members) {
    if (member.state != MemberState::Leaving) continue;
    std::ranges::move(uidsOf(services.store.listLive(member.name)), std::back_inserter(going));
  }
  return going;
}

Time poolTime(const Services& services) {
  const auto now = services.runtime.now().wall;
  return now + clockOffset(services.store.remoteTime().value_or(now), now);
}

Result<Pool> requirePool(Store& store, const PoolId& id) {
  auto pool = store.pool(id);
  if (!pool) {
    return Failure(Error{ErrorClass::Conflict,
                         fmt::format("no pool \"{}\" in the namespace {}", id.name, id.namespace_),
                         true, policy::kNoPool});
  }
  BIVY_TRY(refuseCopy(store, *pool));
  return *std::move(pool);
}

Result<Pool> editPool(Store& store, const PoolId& id, const std::function<void(Pool&)>& change) {
  return store.transact([&]() -> Result<Pool> {
    auto pool = BIVY_TRY(requirePool(store, id));
    const auto before = toJson(pool);
    change(pool);
    if (toJson(pool) != before) store.savePool(pool);
    return pool;
  });
}

Result<> togetherIfPossible(Store& store, const std::function<Result<>()>& work) {
  return store.remote() ? work() : store.atomically(work);
}

std::vector<Record> recordsOf(Store& store, const Member& member) {
  std::vector<Record> records;
  for (const auto& name : member.resources) {
    if (auto record = store.latest(member.name, name)) records.push_back(*std::move(record));
  }
  return records;
}

PoolSummary inspectPool(Store& store, Pool pool, Time now) {
  if (const auto usable = refuseCopy(store, pool); !usable) {
    PoolSummary summary{pool.id, pool.deleted ? PoolState::Deleted : PoolState::Stopped,
                        pool.spec.size, pool.spec.mostMembers()};
    summary.failure = usable.error().message;
    return summary;
  }
  dropDeadWaiters(store, pool);
  update(pool, sightAll(store, pool), now);
  return policy::summarize(pool, now);
}

Result<PoolWork> tendPool(const Services& services, const PoolId& id, const TendOptions& options) {
  return Tender(services, options, BIVY_TRY(requirePool(services.store, id))).run();
}

std::vector<std::string> findDrift(const Services& services, const Pool& pool) {
  std::vector<std::string> drifted;
  for (const auto& member : pool.members) {
    if (!policy::isClaimable(pool, member, poolTime(services))) continue;
    const auto records = recordsOf(services.store, member);
    if (std::ranges::any_of(records, std::bind_front(hasDrifted, std::cref(services)))) {
      drifted.push_back(member.name);
    }
  }
  return drifted;
}

void retireMembers(Store& store, const PoolId& id, const std::vector<std::string>& members) {
  std::ignore = editPool(store, id, [&](Pool& pool) {
    for (const auto& member : members) policy::retireMember(pool, member);
  });
}

}  // namespace bivy
