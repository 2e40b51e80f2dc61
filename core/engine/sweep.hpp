#pragma once

#include "core/engine/dispatcher.hpp"
#include "core/engine/engine.hpp"
#include "core/lifecycle/garbage.hpp"

#include <optional>
#include <set>
#include <string>
#include <vector>

namespace bivy {

struct SweepOptions {
  StringMap access;
  Selection selection;
  /// Without this, the sweep only lists.
  bool remove = false;
};

struct JudgedGroup {
  MarkGroup group;
  Verdict verdict = Verdict::Live;
  /// A later listing has shown that the group is gone.
  bool removed = false;
};

/// Finds what bears one provider's mark in one scope, and removes the garbage. It needs nothing
/// from the store, and keeps its intents in memory. What is live in the store goes to `engine`.
///
/// Call `step`, with the engine's, until `finished`.
class Sweep {
 public:
  Sweep(const Services& services, Engine& engine, Provider& provider, SweepOptions options);

  void step();
  void halt();
  bool finished() const { return stopping_ && context_.agenda.idle(); }

  const std::string& providerName() const { return providerName_; }
  /// Returns the scope's region or, if the scope could not be found, the one that was asked for.
  std::string region() const;
  /// Returns the groups, each as it was first seen.
  std::vector<JudgedGroup> groups() const;
  /// Returns what could not be listed or removed, once the sweep has finished.
  const std::vector<Blocker>& blockers() const { return blockers_; }
  /// Returns what the provider kept of the garbage, because it holds data.
  std::vector<KeptObject> kept() const;
  /// Returns the uids that were left to the engine.
  const Uids& delegated() const { return delegated_; }

 private:
  void advance();
  void survey();
  DiscoverRequest listingRequest() const;
  void onSurvey(const Evidence& evidence, const Result<Discovery>& outcome);
  void judgeAll(const Discovery& listing, const Evidence& evidence);
  void spare(const std::string& uid);
  bool isRemoved(const std::string& uid) const;
  Uids withNamedDependents(Uids live) const;
  void delegate(const Uids& live);
  void keepGarbage(Discovery& listing);
  void stop(std::vector<Blocker> blockers);

  const Services& services_;
  Engine& engine_;
  std::string providerName_;
  SweepOptions options_;
  LifecycleContext context_;
  Dispatcher dispatcher_;
  Instant since_;
  Time began_;
  ScopeCheck scopeCheck_;
  Backoff surveyBackoff_;
  std::optional<Teardown> teardown_;

  std::map<std::string, JudgedGroup> groups_;
  std::set<std::string> garbage_;
  /// The groups that are judged and stay, so that later listings need not read them.
  std::set<std::string> staying_;
  Uids delegated_;
  /// What the latest listing could not read, of which no garbage has a share.
  std::vector<Unlisted> unrelatedGaps_;
  /// The teardown has ended with a listing that showed all of the garbage.
  bool confirmed_ = false;
  std::vector<Blocker> blockers_;
  bool stopping_ = false;
};

}  // namespace bivy
