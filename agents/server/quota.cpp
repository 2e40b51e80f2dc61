#include "agents/server/quota.hpp"

#include "core/engine/pools.hpp"

namespace bivy::server {

std::int64_t countTowardsQuota(Writer& writer, const Account& account, const std::string& space) {
  auto& store = *writer.context().store;
  const bool own = space == account.namespace_ || ownerOf(store, space) == account.name;
  std::int64_t live = 0;
  for (const auto& each : own ? writer.runs().namespacesOf(account) : Words{space}) {
    for (const auto& [phase, count] : store.countLive(each)) live += count;
  }
  for (const auto& pool : store.pools(own ? account.namespace_ : space)) {
    for (const auto& member : pool.members) {
      if (member.claim) continue;
      live += std::ranges::count_if(recordsOf(store, member), &Status::live, &Record::status);
    }
  }
  return live;
}

std::string describeQuota(const Account& account, std::int64_t live) {
  return fmt::format("the account \"{}\" may have {} live resources, and has {}", account.name,
                     account.maxLive.value(), live);
}

void checkQuota(Writer& writer, const Account& account, const std::string& space,
                std::int64_t added) {
  if (!account.maxLive) return;
  const auto live = countTowardsQuota(writer, account, space);
  if (live + added <= *account.maxLive) return;
  throw Refusal{Code::RESOURCE_EXHAUSTED,
                fmt::format("{}; this request would add {}", describeQuota(account, live), added),
                api::REASON_TOO_MANY_RESOURCES};
}

}  // namespace bivy::server
