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
    /// Whose things to list. Absent: everyone's.
    std::optional<std::string> uid;
    /// Makes the request for a listing, if the journal is not that of `uid`.
    std::function<DiscoverRequest()> request;
    /// Drops from a listing what is to stay, and what could not be listed but does not matter.
    std::function<void(Discovery&)> select = [](Discovery&) {};
    Time since;
    bool dependenciesGoing = false;
    /// With no journal, anything may be in doubt until then.
    Instant blindUntil = Instant::min();
  };

  enum class State {
    Working,
    Done,
    Stuck,  ///< All that is allowed has been done, and waiting will not help.
  };

  Teardown(LifecycleContext& context, Options options)
      : context_(context), options_(std::move(options)) {}

  /// Asks for whatever can be done now.
  State advance();

  /// What refuses to go, and what cannot be listed.
  std::vector<Blocker> blockers() const;
  /// The blockers, and everything else that may still exist.
  std::vector<Blocker> leftovers() const;
  /// Adds the objects that the provider has kept, unless `kept` names them already.
  void addKept(std::vector<KeptObject>& kept) const;
  /// Something that is not ours has been named as a holder.
  bool heldByOthers() const;

 private:
  struct Target {
    Backoff backoff;
    /// Keys of the parts that go first.
    std::set<std::string> after;
    std::optional<Error> error;
    std::string lastWord;
    /// The cloud does not know it, but that does not count yet.
    bool seemsAbsent = false;
    /// For a kind that comes back.
    std::optional<Instant> lookAgainAt;
    /// The value of `changes_` when it went.
    int goneAt = 0;
  };

  /// When a listing began: on the clock, and in the sequence of our own changes.
  struct Began {
    Instant instant;
    int changes = 0;
  };

  bool remains(const Part& part) const { return part.doomed && part.mayExist(); }
  const std::string* firstWaitedFor(const std::string& key) const;
  bool refusedSomewhere() const;
  bool canMove(const std::string& key);
  bool awaitsListing(const std::string& key) const;
  bool staysInUse(const std::string& key) const;
  Instant allDoubtEnds() const;

  void remove(const std::string& key);
  void onRemoval(const std::string& key, Instant began, const Result<Removal>& outcome);
  void report(const std::string& key, EventType type, const std::string& word);
  void markGone(const std::string& key);

  void list();
  void onListing(Began began, Result<Discovery> outcome);
  void admit(const std::vector<Found>& listing, Began began);
  std::string keyFor(const Found& found, const std::map<ObjectRef, std::string>& known);
  void link(const std::vector<Found>& listing, const std::map<ObjectRef, std::string>& keys);

  LifecycleContext& context_;
  Options options_;
  std::map<std::string, Target> targets_;
  /// Counts replies to removals. A listing begun before the latest one is out of date.
  int changes_ = 0;

  Backoff listingBackoff_;
  bool listingWanted_ = true;
  bool started_ = false;
  /// The value of `changes_` when the latest listing that counts began.
  int listedAt_ = 0;
  std::vector<Unlisted> unlisted_;
  /// The latest listing, if it was complete and empty.
  std::optional<Began> emptyListing_;
  std::set<std::string> notices_;
};

}  // namespace bivy
