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

enum class RunState {
  None,  ///< It belongs to no run, or its run has ended.
  Alive,
  Dead,
  Unknown,  ///< This store does not share the run's lock file, as a copy does not.
};

RunState runStateOf(Store& store, const Record& record);

}  // namespace bivy
