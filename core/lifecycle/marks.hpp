#pragma once

#include "core/lifecycle/context.hpp"

#include <map>
#include <optional>
#include <set>
#include <string>
#include <vector>

namespace bivy {

/// Keeps the expiry, hold and labels on the parts' marks as they are wanted.
class Marks {
 public:
  explicit Marks(LifecycleContext& context) : context_(context) {}

  /// Queues the next rewrites. Returns true once none is left to try.
  bool advance(const Terms& wanted);

  /// Whether some mark would have to be rewritten.
  bool anyStale(const Terms& wanted) const;

  /// Whether a sweep would now act on `wanted` rather than `current`. It goes by the latest expiry
  /// and by any hold, so one lasting part is enough, except to take a hold away.
  bool inForce(const Terms& wanted, const Terms& current) const;

  /// Returns the parts with terms older than `current`, if only `going` shields them from a sweep.
  std::vector<std::string> exposedWithout(const std::set<std::string>& going, const Terms& wanted,
                                          const Terms& current) const;

  /// Whether rewrites have found every part that carried the terms to be gone from the cloud.
  bool allGone() const;

  /// Returns why the latest rewrite failed.
  const std::optional<Error>& error() const { return error_; }

 private:
  struct Progress {
    Backoff backoff;
    /// The token of the attempt that the cloud no longer has.
    std::optional<std::string> absent;
    /// These terms could not be written, and are not tried again until others are wanted.
    std::optional<Terms> gaveUpOn;
  };

  bool foundGone(const std::string& key, const Part& part) const;
  bool carriesTerms(const std::string& key, const Part& part) const;
  void rewrite(const std::string& key, const Terms& wanted);
  void onRewrite(const std::string& key, const Terms& sent, const Result<Retagged>& outcome);

  LifecycleContext& context_;
  std::map<std::string, Progress> progress_;
  std::optional<Error> error_;
};

}  // namespace bivy
