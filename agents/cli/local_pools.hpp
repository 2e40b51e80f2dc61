#pragma once

#include "agents/cli/app.hpp"
#include "core/engine/claims.hpp"
#include "core/engine/pool_keeper.hpp"

#include <list>

namespace bivy::cli {

/// The pools of a folder or a bucket, which the commands that use them keep full.
class LocalPools final : public Pools {
 public:
  /// The arguments must outlive it.
  LocalPools(App& app, Services& services, Engine& engine)
      : app_(app), services_(services), engine_(engine) {}

  void apply(const DeclaredPool& pool) override;
  Result<Uids> remove(const PoolId& id) override;
  std::vector<PoolSummary> list(const std::string& namespaceName) override;
  Result<std::vector<Record>> claim(const PoolId& id, Claim claim) override;
  std::vector<PoolId> ids(const std::string& namespaceName) override;
  void keep(const PoolId& id, Keeping keeping) override;
  std::optional<Error> errorOf(const PoolId& id) override;
  bool mayStartMember(const PoolId& id) override;
  void stopKeeping() override;

  // The backend calls these with its own.

  void step();
  void halt();
  /// Returns how many of the engine's resources are the work of a pool in the background.
  std::size_t inBackground() const;
  /// Prints an event, with the member's name if it is a pool's.
  void print(Event event);

 private:
  Result<ClaimAnswer> awaitMember(const PoolId& id, const Claim& claim);
  Result<> rewriteMarks(ClaimAnswer& answer);
  void retireDrifted(const PoolId& id);

  App& app_;
  Services& services_;
  Engine& engine_;
  std::list<PoolKeeper> keepers_;
  Keeping keeping_ = Keeping::Foreground;
  /// When the keepers in the foreground stop.
  std::optional<Instant> deadline_;
  /// How many waiters are ahead of this process.
  int ahead_ = 0;
};

}  // namespace bivy::cli
