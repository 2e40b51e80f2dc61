#pragma once

#include "core/engine/services.hpp"

#include <map>
#include <string>

namespace bivy {

/// Asks the cloud about each part that may exist, and returns the answers by key. The call changes
/// nothing and needs no lease. It fails if any part cannot be read.
Result<std::map<std::string, Observation>> observeParts(const Services& services,
                                                        const Record& record);

/// Whether a part is recorded as ready, and the cloud shows it otherwise or with other fields.
inline bool showsDrift(const Part& part, const Observation& seen) {
  return part.ready() && (seen.state != Presence::Ready || !seen.drift.empty());
}

/// Returns `record` as a refresh shows it: `Failed`, if ready parts are missing or dead.
Record asObserved(Record record, const Journal& journal,
                  const std::map<std::string, Observation>& observed);

/// Returns the time where `record` lives, with no call. What this process has heard from the cloud
/// comes first, since the record's own offset is wrong once this machine's clock has been set.
Time cloudNow(const Services& services, const Record& record);

/// Fails with `kGone` if the cloud has none of the ready parts. Otherwise it returns the cloud's
/// time. The call changes nothing and needs no lease.
Result<Time> confirmPresent(const Services& services, const Record& record);

/// Returns the uids that their policy would release, although the cloud has nothing of them.
Uids goneAndKeptForEver(const Services& services, Uids uids);

}  // namespace bivy
