#pragma once

// The stored formats, and the migrations from those that were released.

#include "core/store/database.hpp"

namespace bivy {

inline constexpr std::int64_t kApplicationId = 0x62697679;  // "bivy"
inline constexpr std::int64_t kSqliteFormat = 5;
inline constexpr std::int64_t kOldestSqliteFormat = 2;

void createTables(Database& database);

/// Brings a database of an older format to the current one, inside the caller's transaction.
void upgradeTables(Database& database);

/// Reads requests that have flags for what is wanted, as SQLite format 2 and Kubernetes format 1
/// store them.
Result<Requests> upgradeRequests(const Json& stored);

}  // namespace bivy
