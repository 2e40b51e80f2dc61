#pragma once

// An account's `maxLive`. Its own namespace, its runs, its claims and the unclaimed members of its
// pools share that limit. An operator has it anew in each other namespace.

#include "agents/server/writer.hpp"

namespace bivy::server {

/// Counts the live resources that share a limit with those in `space`.
std::int64_t countTowardsQuota(Writer& writer, const Account& account, const std::string& space);

/// Says what an account with a `maxLive` may have, and what it has.
std::string describeQuota(const Account& account, std::int64_t live);

/// Refuses a call that would add more resources to `space` than the account has room for.
void checkQuota(Writer& writer, const Account& account, const std::string& space,
                std::int64_t added);

}  // namespace bivy::server
