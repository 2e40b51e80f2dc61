#pragma once

// What an account may ask for.

#include "agents/server/refusal.hpp"
#include "agents/server/settings.hpp"
#include "core/host/provider.hpp"
#include "core/manifest/manifest.hpp"

#include <optional>
#include <string>
#include <vector>

namespace bivy::server {

// Each returns why not, if the account may not.
std::optional<std::string> checkProvider(const Account& account, Providers& providers,
                                         const std::string& name);
std::optional<std::string> checkTtl(const Account& account, Ttl ttl);
std::optional<std::string> checkHold(const Account& account);
std::optional<std::string> checkRelease(const Account& account);

/// Refuses a sweep with a cloud name or role that the account may not use.
void checkAccessAllowed(const Account& account, const Description& provider,
                        const StringMap& access);

/// Refuses manifests that the account may not have. It must come before any provider sees their
/// configs, since even a plan may read a file.
void checkAllowed(const Account& account, Providers& providers,
                  const std::vector<Manifest>& manifests);

/// For a new resource that names no ttl.
Ttl defaultTtlOf(const Account& account);

}  // namespace bivy::server
