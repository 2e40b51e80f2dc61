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
    Changed,     ///< The marks have such a hold, or such an expiry in the future.
    Unreadable,  ///< The marks cannot all be listed.
  };

  /// A `persistent` check retries transient errors for ever; another gives up after a few tries.
  MarkCheck(LifecycleContext& context, Record& record, bool persistent)
      : context_(context), record_(record), persistent_(persistent) {}

  /// Asks for a listing, if one is needed. The context must have its scope.
  Verdict advance();

  /// Copies the marks' hold and expiry to the record and the journal, and returns a message that
  /// names them. Call it after `Changed`.
  std::string adoptMarks();

  /// Returns why the latest listing did not show every mark.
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
  /// From this instant on, no listing shows terms that this record has itself replaced.
  std::optional<Instant> settledAt_;
  std::optional<Unlisted> unlisted_;
  Terms marked_;
};

}  // namespace bivy
