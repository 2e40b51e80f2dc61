#pragma once

// A call may land after its sender has died, and reads may lag. These are the windows within which
// silence proves nothing. docs/protocol.md numbers the rules.

#include "core/model/journal.hpp"

namespace bivy {

/// Rule 1: a mutating call is not sent later than this after its intent was committed.
inline constexpr Duration kSendWindow = 10s;

/// Records that a call returned, with `error` unless it succeeded.
void returned(Calls& calls, const Error* error, Instant now);

template <class T>
void returned(Calls& calls, const Result<T>& outcome, Instant now) {
  returned(calls, outcome ? nullptr : &outcome.error(), now);
}

/// Rule 7: an update that was answered opens a window too, since reads may lag behind it.
void updateReturned(Calls& calls, const Result<UpdateStep>& outcome, Instant now);

/// Returns the instant after which none of these unanswered calls can land.
Instant windowCloses(const Calls& calls, Duration settle);

/// Rules 2 and 3: only a read begun at or after this shows that the part is absent.
Instant doubtEnds(const Part& part, Duration settle);

/// Rule 2: the cloud has acknowledged the removal of a part. That ends the doubt about an answered
/// create of it, and of all that goes with it.
void acknowledgeRemoval(Journal& journal, const std::string& key);

/// How a journal came to its new holder.
struct Takeover {
  /// The previous holder may still be running, and has only lost the right to commit.
  bool fenced = false;
  /// The journal's instants are from another boot or machine.
  bool otherBoot = false;
};

/// Rule 1: opens the windows of the calls that the previous holder left in flight.
void inherit(Journal& journal, Takeover takeover, Instant now);

}  // namespace bivy
