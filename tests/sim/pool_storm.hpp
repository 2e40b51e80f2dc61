#pragma once

#include "core/engine/pool_keeper.hpp"
#include "tests/sim/fleet.hpp"

namespace bivy::sim {

/// One seed's run of a pool: claimers race, the template changes, and processes die on both sides.
/// Beside the promises, it checks the rules of docs/pools.md against what the cloud holds.
class PoolStorm : public Fleet {
 public:
  explicit PoolStorm(std::uint64_t seed);

  /// Afterwards `cloud.violations` holds the rules that were broken.
  void play();

 private:
  void command();
  void mishap();
  void giveUp(const std::string& member);
  void endByDestroy();
  void endBySweep();

  errands::Errand apply(int version);
  errands::Errand resume();
  errands::Errand claim(Claim claim);

  /// Checks the member that the store has just given to a claim.
  void onServed(const Claim& claim, const std::vector<Record>& records);
  /// Returns the members of which the cloud has something.
  std::set<std::string> membersInCloud() const;
  void expect(bool holds, const std::string& otherwise);

  int size_;
  int max_;
  std::array<std::vector<Manifest>, 2> versions_;
  /// The id of the claim that has had each member.
  StringMap holders_;
  int claims_ = 0;
};

}  // namespace bivy::sim
