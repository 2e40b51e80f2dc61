#include "agents/server/pool_access.hpp"

#include "agents/server/pattern.hpp"

namespace bivy::server {
namespace {

constexpr const char* kPoolNamespace = "poolNamespace";
constexpr const char* kClaimer = "claimer";

std::string groupOf(const std::string& member) { return "member/" + member; }

}  // namespace

Result<const Account*> accountOf(const Settings& settings, const Pool& pool) {
  if (settings.anonymous) return &*settings.anonymous;
  const auto& accounts = settings.accounts;
  const auto name = valueOf(pool.annotations, kAppliedBy);
  const auto applier = std::ranges::find(accounts, name, &Account::name);
  const bool known = applier != accounts.end();
  // Several accounts may have one namespace.
  if (known && applier->namespace_ == pool.id.namespace_) return &*applier;
  const auto owner = std::ranges::find(accounts, pool.id.namespace_, &Account::namespace_);
  if (owner != accounts.end()) return &*owner;
  if (known && applier->operator_) return &*applier;
  if (name.empty()) return nullptr;
  return refuse(ErrorClass::Invalid, "the account \"{}\" no longer has the namespace {}", name,
                pool.id.namespace_);
}

bool mayClaim(const Account& account, const PoolId& id) {
  return account.operator_ || id.namespace_ == account.namespace_ ||
         fitsAny(id.text(), account.claimPools);
}

bool mayClaimIn(const Account& account, const std::string& namespaceName) {
  return std::ranges::any_of(account.claimPools, [&](const std::string& pattern) {
    return fits(namespaceName, pattern.substr(0, pattern.find('/')));
  });
}

Membership membershipOf(Store& store, const std::string& namespaceName) {
  const auto group = store.group(groupOf(namespaceName));
  if (!group) return {};
  return {valueOf(group->annotations, kPoolNamespace), valueOf(group->annotations, kClaimer)};
}

void saveMembership(Store& store, const std::string& namespaceName, const Membership& membership,
                    const Uids& uids) {
  store.saveGroup(
      {.id = groupOf(namespaceName),
       .annotations = {{kPoolNamespace, membership.poolNamespace}, {kClaimer, membership.claimer}}},
      uids);
}

}  // namespace bivy::server
