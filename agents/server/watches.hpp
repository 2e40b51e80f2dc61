#pragma once

#include "agents/server/access_control.hpp"
#include "agents/server/readers.hpp"

#include <grpcpp/support/server_callback.h>

#include <functional>
#include <map>
#include <mutex>
#include <string>

namespace bivy::server {

/// The open Watch calls. One that has caught up costs no thread and no polling. For any thread.
class Watches {
 public:
  using Reactor = grpc::ServerWriteReactor<api::WatchResponse>;
  /// Gives the status that a call ends with.
  using Conclude = std::function<grpc::Status(const std::optional<Refusal>&)>;

  Watches(Readers& readers, Duration stall) : readers_(readers), stall_(stall) {}

  /// The reactor deletes itself. `request` outlives it.
  Reactor* open(tl::expected<AccessControl::Caller, Refusal> caller,
                const api::WatchRequest& request, Conclude conclude);

  /// Wakes the watchers of these events. It must be given every event, in order.
  void announce(const std::vector<Entry>& entries);

  /// Ends them all, and those that come later.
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
