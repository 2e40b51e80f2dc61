#pragma once

#include "agents/kube/settings.hpp"
#include "core/model/clock.hpp"

#include <atomic>
#include <string>

namespace bivy::pods {

/// One candidate for the Lease `bivy-controller`. No other machine's clock is trusted: a Lease is
/// free once this process has seen it stand still for its duration.
class Election {
 public:
  Election(const kube::Client& client, const Clock& clock, const Settings& settings,
           std::string identity);

  /// Takes or renews the Lease if it may. Call it every `interval`, from one thread.
  Result<> step();
  Duration interval() const { return std::min<Duration>(lease_ / 8, 2s); }
  /// So that a successor need not wait.
  void resign();

  /// It has renewed so lately that nobody else can be leading. For any thread.
  bool leading() const { return clock_.now().boot < leadsUntil_.load(); }
  /// It has led, and another has taken over.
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
