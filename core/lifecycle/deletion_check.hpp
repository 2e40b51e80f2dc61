#pragma once

#include "core/lifecycle/site.hpp"
#include "core/model/record.hpp"

namespace bivy {

/// Holds a deletion that nobody asked for against the cloud's time and the marks. The record may be
/// a copy whose original has since protected or extended the resource.
class DeletionCheck {
 public:
  enum class Verdict {
    Working,
    Confirmed,
    NotDue,      ///< By the cloud's time it has not expired.
    Wanted,      ///< Its marks have a hold or an expiry that this record never wrote.
    Unreadable,  ///< Its marks cannot be listed, and waiting will not help.
  };

  DeletionCheck(Site& site, Record& record) : site_(site), record_(record) {}

  /// Asks for a listing, if one is needed. The site must have its scope.
  Verdict advance();

  /// After `Wanted`: makes the hold and expiry on the marks those of the record and the journal.
  void adoptMarks();

  /// Why the latest listing did not show every mark.
  const std::optional<Unlisted>& unlisted() const { return unlisted_; }

 private:
  void onListing(Instant began, const Result<Discovery>& outcome);
  bool hidesMarks(const Unlisted& unlisted) const;
  std::vector<Terms> writtenOn(const Found& found) const;
  std::optional<Terms> foreignTerms(const std::vector<Found>& listing) const;

  Site& site_;
  Record& record_;
  Verdict verdict_ = Verdict::Working;
  Pace pace_;
  /// From then on, no listing shows terms that this record has itself replaced.
  std::optional<Instant> settledAt_;
  std::optional<Unlisted> unlisted_;
  Terms marked_;
};

}  // namespace bivy
