#pragma once

#include "tests/sim/fleet.hpp"
#include "tests/sim/scenario.hpp"

namespace bivy::sim {

/// One seed's run: commands and mishaps at random, then a calm in which all work must finish.
class Storm : public Fleet {
 public:
  explicit Storm(std::uint64_t seed);

  /// Afterwards `cloud.violations` holds the promises that were broken.
  void play();

 private:
  void turnHostile();
  void rage();
  void command();
  void mishap();
  void meddle();
  void takeName(const std::string& name);

  void calmDown();
  void sweepOrphans(bool byExpiry);
  void createWhole();
  std::set<std::string> orphans();

  Scenario scenario_;
  std::array<std::vector<Manifest>, 2> manifests_;
};

}  // namespace bivy::sim
