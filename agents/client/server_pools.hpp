#pragma once

#include "agents/client/progress.hpp"

namespace bivy::client {

/// The pools of a server. The server keeps them, so to keep one here is to follow that work.
class ServerPools final : public cli::Pools {
 public:
  /// The arguments must outlive this object.
  ServerPools(cli::App& app, Connection& connection, Records& records, Progress& progress)
      : app_(app), connection_(connection), records_(records), progress_(progress) {}

  void apply(const DeclaredPool& pool) override;
  Result<Uids> remove(const PoolId& id) override;
  std::vector<PoolSummary> list(const std::string& namespaceName) override;
  Result<std::vector<Record>> claim(const PoolId& id, Claim claim) override;

  void keep(const PoolId& id, Keeping keeping) override;
  std::optional<Error> errorOf(const PoolId& id) override;
  void stopKeeping() override;

  /// Stops keeping the pools at --timeout. Call it with each step of the backend.
  void step();

 private:
  void follow(const api::PoolStatus& status);
  Answer awaitMember(api::ClaimRequest request, api::ClaimResponse& response);

  cli::App& app_;
  Connection& connection_;
  Records& records_;
  Progress& progress_;
  /// A request for a change has been sent. The events since the first such are printed.
  bool requested_ = false;
  std::set<PoolId> kept_;
  Instant keepUntil_ = Instant::max();
  /// What the latest `list` has said of each kept pool.
  std::map<PoolId, std::string> obstacles_;
  /// Each member is followed once on its way in, and once on its way out.
  std::set<std::pair<std::string, bool>> followed_;
};

}  // namespace bivy::client
