#pragma once

#include "agents/server/access_control.hpp"
#include "agents/server/readers.hpp"

#include <grpcpp/support/server_callback.h>

namespace bivy::server {

/// The open Watch calls, for any thread. A call that has caught up costs no thread and no polling.
class Watches {
 public:
  using Reactor = grpc::ServerWriteReactor<api::WatchResponse>;
  /// Gives the status that a call ends with.
  using Conclude = std::function<grpc::Status(const std::optional<Refusal>&)>;

  Watches(Readers& readers, Duration stall) : readers_(readers), stall_(stall) {}

  /// The returned reactor deletes itself. `request` must outlive it.
  Reactor* open(tl::expected<AccessControl::Caller, Refusal> caller,
                const api::WatchRequest& request, Conclude conclude);

  /// Wakes the watchers of these events. The caller must pass every event, in order.
  void announce(const std::vector<Entry>& entries);

  /// Ends all watches, including those that are opened later.
  void close();

 private:
  class Watch;

  Readers& readers_;
  Duration stall_;
  std::mutex mutex_;
  std::multimap<std::string, Watch*> byTopic_;
  bool closed_ = false;
};

}  // namespace bivy::server
