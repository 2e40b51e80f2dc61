#pragma once

// The rules of stores whose workers are on several machines, and share no kernel lock.

#include "core/model/group.hpp"
#include "core/model/journal.hpp"

namespace bivy {

/// A holder that has been silent for this long may be fenced and succeeded.
inline constexpr Duration kDefaultLease = 20s;
inline constexpr int kRenewalsPerLease = 4;

/// The lease that lets one worker write the status and the journal.
struct LeaseState {
  std::int64_t epoch = 0;
  /// The holder is 0 while the lease is free.
  WorkerId holder = 0;
  /// An earlier holder never gave the lease up, and nobody has yet taken over its calls in flight.
  bool fenced = false;

  bool operator==(const LeaseState&) const = default;

  /// Starts a new epoch, so that the writes of the last holder are refused.
  void fence() { *this = {epoch + 1, 0, fenced || holder != 0}; }
};
BOOST_DESCRIBE_STRUCT(LeaseState, (), (epoch, holder, fenced))

/// Makes the edits of `journal` in `parts`.
inline void applyEdits(const Journal& journal, std::map<std::string, Part>& parts) {
  for (const auto& key : journal.edited()) {
    parts.erase(key);
    if (const auto* part = journal.find(key)) parts.emplace(key, *part);
  }
}

}  // namespace bivy
