#pragma once

#include "core/lifecycle/context.hpp"
#include "core/model/record.hpp"

namespace bivy {

/// Looks on a resource's marks for a hold or an expiry that its record never wrote. The record may
/// be a copy whose original has since protected or extended the resource.
class MarkCheck {
 public:
  enum class Verdict {
    Working,
    Unchanged,
    Changed,     ///< They have such a hold, or such an expiry in the future.
    Unreadable,  ///< They cannot all be listed.
  };

  /// Unless it is `persistent`, a listing that fails only a few times is `Unreadable`.
  MarkCheck(LifecycleContext& context, Record& record, bool persistent)
      : context_(context), record_(record), persistent_(persistent) {}

  /// Asks for a listing, if one is needed. The site must have its scope.
  Verdict advance();

  /// After `Changed`: makes the hold and expiry on the marks those of the record and the journal,
  /// and says what they are.
  std::string adoptMarks();

  /// Why the latest listing did not show every mark.
  const std::optional<Unlisted>& unlisted() const { return unlisted_; }

 private:
  void onListing(Instant began, const Result<Discovery>& outcome);
  bool hidesMarks(const Unlisted& unlisted) const;
  std::vector<Terms> writtenOn(const Found& found) const;
  std::optional<Terms> foreignTerms(const std::vector<Found>& listing) const;

  LifecycleContext& context_;
  Record& record_;
  bool persistent_;
  Verdict verdict_ = Verdict::Working;
  Backoff backoff_;
  Time since_;
  /// From then on, no listing shows terms that this record has itself replaced.
  std::optional<Instant> settledAt_;
  std::optional<Unlisted> unlisted_;
  Terms marked_;
};

}  // namespace bivy
