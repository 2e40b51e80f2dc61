#pragma once

#include "core/store/store.hpp"

namespace bivy {

/// Refuses if a process is at work in `source`, or if `destination` has one of its names alive.
Result<> checkCopy(Store& source, Store& destination);

/// Copies all records and tombstones, one namespace at a time. It leaves alone what an earlier call
/// has copied. Returns the records of `source` that are live.
std::vector<Record> copyRecords(Store& source, Store& destination);

}  // namespace bivy
