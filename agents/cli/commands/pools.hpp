#pragma once

// What other commands do with pools.

#include "agents/cli/app.hpp"

namespace bivy::cli {

/// Stores the pools, and waits until they are full. Returns the exit status.
int createPools(App& app, const std::vector<DeclaredPool>& pools);

/// Says how each pool stands after this command has worked on it. Returns the exit status.
int reportPools(App& app, const std::vector<PoolId>& ids);

/// For a pool that does not exist: throws a Refusal if another namespace has one of that name.
void refuseIfPoolIsElsewhere(App& app, const PoolId& id);

/// Claims a member of the pool that the command names. Prints why, if none was to be had.
std::optional<std::vector<Record>> claimMember(App& app, std::optional<Group> run);

}  // namespace bivy::cli
