#pragma once

// These functions check what an account may ask for.

#include "agents/server/refusal.hpp"
#include "agents/server/settings.hpp"
#include "core/host/provider.hpp"
#include "core/manifest/manifest.hpp"

namespace bivy::server {

Result<> checkProvider(const Account& account, Providers& providers, const std::string& name);
Result<> checkTtl(const Account& account, Ttl ttl);
Result<> checkMemberTtl(const Account& account, const PoolSpec& spec);
Result<> checkHold(const Account& account);
Result<> checkRelease(const Account& account);

/// Refuses a sweep with a cloud name or role that the account may not use.
void checkAccessAllowed(const Account& account, const Description& provider,
                        const StringMap& access);

/// Refuses manifests that the account may not have. Call it before any provider sees their configs,
/// since even a plan may read a file.
void checkAllowed(const Account& account, Providers& providers,
                  const std::vector<Manifest>& manifests);

/// Returns `ttl`, or the account's longest if that is shorter.
Ttl cutTtl(const Account& account, Ttl ttl);

}  // namespace bivy::server
