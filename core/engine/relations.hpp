#pragma once

// How stored resources bear on each other.

#include "core/lifecycle/lifecycle.hpp"
#include "core/store/store.hpp"

#include <vector>

namespace bivy {

std::vector<Record> liveDependents(Store& store, const Record& record);

/// Those that it names in `conflictsWith`, and those that name it.
std::vector<Record> liveConflicts(Store& store, const Record& record);

Peers peersOf(Store& store, const Record& record, Time now);

/// Expiries are whole seconds, which read better in a tag.
inline Time expiryAfter(Time start, Duration ttl) {
  return std::chrono::ceil<std::chrono::seconds>(start + ttl);
}

}  // namespace bivy
