#pragma once

// These functions check what an account may ask for.

#include "agents/server/refusal.hpp"
#include "agents/server/settings.hpp"
#include "core/engine/services.hpp"
#include "core/manifest/manifest.hpp"

namespace bivy::server {

/// Checks only the account's list of providers, which is enough for a call that runs no program.
Result<> checkProviderListed(const Account& account, const std::string& name);
Result<> checkProvider(const Account& account, Providers& providers, const std::string& name);
/// Refuses the hooks of an account that may not have any.
Result<> checkHooks(const Account& account);
Result<> checkTtl(const Account& account, Ttl ttl);
Result<> checkMemberTtl(const Account& account, const PoolSpec& spec);
Result<> checkHold(const Account& account);
Result<> checkRelease(const Account& account);

/// Returns the provider for a sweep or an inventory. Refuses a provider, a cloud name or a role
/// that the account may not use.
Provider& requireListable(const Account& account, Providers& providers, const std::string& name,
                          const StringMap& access);

/// Refuses manifests that the account may not have. Call it before any provider sees their configs,
/// since even a plan may read a file.
void checkAllowed(const Account& account, Providers& providers,
                  const std::vector<Manifest>& manifests);

/// The annotation of a batch that names the account that asked for it.
inline constexpr const char* kAskedBy = "askedBy";

/// Refuses what a stored record would run, unless its account may still run it.
Result<> checkStillAllowed(const Settings& settings, Store& store, const Record& record,
                           Programs programs);

/// Returns `ttl`, or the account's longest if that is shorter.
Ttl cutTtl(const Account& account, Ttl ttl);

}  // namespace bivy::server
