#pragma once

#include "agents/server/plugins.hpp"
#include "agents/server/refusal.hpp"
#include "agents/server/settings.hpp"
#include "core/engine/services.hpp"
#include "core/store/sqlite_store.hpp"

#include <memory>
#include <string>

namespace bivy::server {

/// The API's name for an event's position in the store's log.
using Revision = std::int64_t;
using Entry = EventLog::Entry;

/// What all threads of a server share.
struct ServerContext {
  const Settings& settings;
  Plugins& plugins;
  CrashLog& crashLog;
};

/// What one thread works with: a connection of its own to the store, and what goes with that.
struct ThreadContext {
  /// Throws StoreError. With no `threads`, plugin calls are made on the desk's own thread.
  ThreadContext(const ServerContext& shared, std::unique_ptr<Store> opened,
                std::size_t threads = 0);

  Time now() const { return runtime->now().wall; }

  /// The life of `name` that `uid` picks, or else the latest. NOT_FOUND also if it is another's.
  Record find(const Account& account, const std::string& namespaceName, const std::string& name,
              const std::string& uid) const;

  template <class Request>
  Record find(const Account& account, const Request& request) const {
    return find(account, request.namespace_(), request.name(), request.uid());
  }

  ServerContext server;
  std::unique_ptr<Store> store;
  EventLog& events;
  std::unique_ptr<Runtime> runtime;
  Services services;
};

/// The namespace that a request means. One that the account may not use is refused with `foreign`.
std::string namespaceFor(const Account& account, const std::string& asked, Code foreign);

/// The same, where "-" stands for all of them and comes back empty.
std::string namespacesFor(const Account& account, const std::string& asked);

}  // namespace bivy::server
