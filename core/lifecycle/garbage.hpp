#pragma once

// These functions judge from the marks alone what a sweep may remove.

#include <bivy/messages.hpp>

#include <optional>
#include <string>
#include <vector>

namespace bivy {

/// A sweep waits this long after the expiry, since a last-minute extension may not show yet.
inline constexpr int kGraceInSettles = 10;
/// A destroy waits this long after the expiry for finalizers, and so goes on before any sweep.
inline constexpr int kFinalizerGraceInSettles = kGraceInSettles / 2;

/// All that a listing shows of one uid.
struct MarkGroup {
  std::string uid;
  std::string name;
  /// The latest expiry, any hold, and all labels; or nothing if no part carries terms.
  std::optional<Terms> terms;
  std::vector<ObjectRef> parts;
  int lastAttempt = 0;
  /// It is empty if no part carries one.
  Origin origin;
};

/// The groups that the operator names as garbage.
struct Selection {
  std::optional<std::string> uid;
  /// With `uid`, this overrides a hold.
  bool force = false;
  StringMap labels;
  /// A namespace confines the sweep, and names nothing by itself.
  std::optional<std::string> namespaceName;

  bool empty() const { return !uid && labels.empty(); }
};

/// How the listing was made.
struct Evidence {
  /// When the listing began, on the cloud's calendar.
  Time began;
  /// Nothing that could not be listed may be the group's.
  bool complete = false;
  Duration settle{};
};

enum class Verdict {
  Named,
  Tombstoned,
  Expired,
  Held,
  Live,
  Grace,        ///< The group has expired, but the grace period is not over.
  Unconfirmed,  ///< The grace period is over, but an unlisted part may have a later expiry.
  NotNamed,
};
BOOST_DESCRIBE_ENUM(Verdict, Named, Tombstoned, Expired, Held, Live, Grace, Unconfirmed, NotNamed)
template <>
inline constexpr bool kLowerCamelCase<Verdict> = true;

inline bool isGarbage(Verdict verdict) {
  return verdict == Verdict::Named || verdict == Verdict::Tombstoned || verdict == Verdict::Expired;
}

/// Whether what could not be listed may belong to `uid`.
bool affects(const Unlisted& unlisted, const std::string& uid);

void addTerms(MarkGroup& group, const Terms& terms);

std::vector<MarkGroup> groupByUid(const std::vector<Found>& listing);

/// A selection narrows the sweep to what it names.
Verdict judge(const MarkGroup& group, const Selection& selection, const Evidence& evidence,
              bool tombstoned);

}  // namespace bivy
