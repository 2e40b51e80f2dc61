#pragma once

#include "agents/kube/settings.hpp"
#include "core/model/clock.hpp"

#include <atomic>

namespace bivy::pods {

/// One candidate for the Lease `bivy-controller`. It trusts no other machine's clock: the Lease is
/// free once this process has seen it unchanged for its duration.
class Election {
 public:
  Election(const kube::Client& client, const Clock& clock, const Settings& settings,
           std::string identity);

  /// Takes or renews the Lease if that is allowed. One thread must call this every `interval`.
  Result<> step();
  Duration interval() const { return std::min<Duration>(lease_ / 8, 2s); }
  /// Frees the Lease, so that a successor need not wait.
  void resign();

  /// Returns whether the last renewal is so recent that nobody else can lead. Any thread may ask.
  bool leading() const { return clock_.now().boot < leadsUntil_.load(); }
  /// Returns whether this process has led, and another has taken over.
  bool deposed() const { return deposed_; }

 private:
  const kube::Client& client_;
  const Clock& clock_;
  kube::Key key_;
  Duration lease_;
  std::string identity_;

  Json seen_;
  Instant seenAt_;
  std::optional<Instant> renewedAt_;
  std::atomic<Instant> leadsUntil_{};
  bool deposed_ = false;
};

}  // namespace bivy::pods
