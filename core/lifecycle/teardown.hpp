#pragma once

#include "core/lifecycle/context.hpp"
#include "core/model/record.hpp"

#include <functional>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <vector>

namespace bivy {

Blocker toBlocker(const Unlisted& unlisted);

/// Removes the journal's doomed parts and whatever listings add to them, until nothing is in doubt
/// and a complete listing is empty. Destroy, replacement and sweep all end here.
class Teardown {
 public:
  struct Options {
    /// The uid whose objects are listed. If this is absent, all are listed.
    std::optional<std::string> uid;
    /// Makes the request for a listing, if the journal is not that of `uid`.
    std::function<DiscoverRequest()> request;
    /// Drops from a listing what is to stay, and what could not be listed but does not matter.
    std::function<void(Discovery&)> select = [](Discovery&) {};
    Time since;
    bool dependenciesGoing = false;
    /// Calls that the journal does not have may land until this instant.
    Instant blindUntil = Instant::min();
  };

  enum class State {
    Working,
    Done,
    Stuck,  ///< All that is allowed has been done, and waiting will not help.
  };

  Teardown(LifecycleContext& context, Options options)
      : context_(context), options_(std::move(options)) {}

  /// Queues the next removals and listings.
  State advance();

  /// Returns what refuses to go, and what cannot be listed.
  std::vector<Blocker> blockers() const;
  /// Returns the blockers, and everything else that may still exist.
  std::vector<Blocker> leftovers() const;
  /// Adds the objects that the provider has kept, unless `kept` names them already.
  void addKept(std::vector<KeptObject>& kept) const;
  /// Whether something that is not ours has been named as a holder.
  bool heldByOthers() const;

 private:
  struct Target {
    Backoff backoff;
    /// The keys of the parts that must be removed first.
    std::set<std::string> after;
    std::optional<Error> error;
    std::optional<Instant> failingSince;
    std::string lastMessage;
    /// The cloud does not know the part, but its reads may still be lagging.
    bool seemsAbsent = false;
    /// When to repeat the destroy, for a kind that the cloud may make again.
    std::optional<Instant> recheckAt;
    /// The value of `replies_` when the part was found gone.
    int goneAt = 0;
  };

  /// When a listing began: on the clock, and in the sequence of our own changes.
  struct ListingStart {
    Instant instant;
    int replies = 0;
  };

  bool remains(const Part& part) const { return part.doomed && part.mayExist(); }
  const std::string* firstPredecessor(const std::string& key) const;
  bool anyPermanentError() const;
  bool canProceed(const std::string& key);
  bool awaitsListing(const std::string& key) const;
  bool staysInUse(const std::string& key) const;
  bool keepsFailing(Target& target) const;
  Instant allDoubtEnds() const;
  std::vector<std::string> lastToGo(const Target& target) const;

  void remove(const std::string& key);
  void onRemoval(const std::string& key, Instant began, const Result<Removal>& outcome);
  void report(const std::string& key, EventType type, const std::string& message);
  void markGone(const std::string& key);

  void list();
  void onListing(ListingStart began, Result<Discovery> outcome);
  void addToJournal(const std::vector<Found>& listing, ListingStart began);
  std::string keyFor(const Found& found, const std::map<ObjectRef, std::string>& known);
  void orderTargets(const std::vector<Found>& listing,
                    const std::map<ObjectRef, std::string>& keys);

  LifecycleContext& context_;
  Options options_;
  std::map<std::string, Target> targets_;
  /// The number of replies to removals. A listing begun before the latest reply is out of date.
  int replies_ = 0;

  Backoff listingBackoff_;
  bool listingWanted_ = true;
  bool started_ = false;
  /// The value of `replies_` when the latest listing that counts began.
  int listedAt_ = 0;
  std::vector<Unlisted> unlisted_;
  /// The latest listing, if it was complete and empty.
  std::optional<ListingStart> emptyListing_;
  /// When the latest complete listing began.
  Instant completeListingAt_ = Instant::min();
  std::set<std::string> notices_;
};

}  // namespace bivy
