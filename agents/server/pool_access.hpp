#pragma once

// Whose a pool is, who may claim from it, and whose each of its members is.

#include "agents/server/settings.hpp"
#include "core/store/store.hpp"

namespace bivy::server {

/// The annotation of a pool that names the account that applied it last.
inline constexpr const char* kAppliedBy = "appliedBy";

/// Returns the account whose limits a pool keeps to: that of its namespace, or else the operator
/// that applied it. Returns null for a pool that a `bivy` command has put into nobody's namespace.
Result<const Account*> accountOf(const Settings& settings, const Pool& pool);

bool mayClaim(const Account& account, const PoolId& id);

/// Whether the account may claim from some pool that the namespace could have.
bool mayClaimIn(const Account& account, const std::string& namespaceName);

/// What the store notes about a member's namespace, for as long as that has records or tombstones.
struct Membership {
  /// Empty if the namespace is no member's.
  std::string poolNamespace;
  /// The name of the account that has claimed the member, if one has.
  std::string claimer;
};

Membership membershipOf(Store& store, const std::string& namespaceName);

/// `uids` are resources in the namespace, which keep the store from dropping the note.
void saveMembership(Store& store, const std::string& namespaceName, const Membership& membership,
                    const Uids& uids);

}  // namespace bivy::server
