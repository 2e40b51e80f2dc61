#pragma once

#include "agents/server/plugins.hpp"
#include "agents/server/refusal.hpp"
#include "agents/server/settings.hpp"
#include "core/engine/services.hpp"
#include "core/store/sqlite_store.hpp"

namespace bivy::server {

/// The API's name for an event's position in the store's log.
using Revision = std::int64_t;
using Entry = EventLog::Entry;

/// What all threads of a server share.
struct SharedContext {
  const Settings& settings;
  Plugins& plugins;
  CrashLog& crashLog;
};

/// One thread's own connection to the store, with the services that use it.
struct ThreadContext {
  /// Throws StoreError. With no `threads`, plugin calls run on the calling thread.
  ThreadContext(const SharedContext& shared, std::unique_ptr<Store> opened,
                std::size_t threads = 0);

  Time now() const { return runtime->now().wall; }

  /// Returns the resource with `uid`, or else the latest of that name. Refuses with NOT_FOUND, also
  /// if the resource belongs to another account.
  Record find(const Account& account, const std::string& namespaceName, const std::string& name,
              const std::string& uid) const;

  template <class Request>
  Record find(const Account& account, const Request& request) const {
    return find(account, request.namespace_(), request.name(), request.uid());
  }

  SharedContext server;
  std::unique_ptr<Store> store;
  EventLog& events;
  std::unique_ptr<Runtime> runtime;
  Services services;
};

/// Returns a request's namespace. Refuses with the code `foreign` if the account may not use it.
std::string namespaceFor(const Account& account, const std::string& asked, Code foreign);

/// Works as `namespaceFor`, but also takes "-" for all namespaces, and then returns "".
std::string namespacesFor(const Account& account, const std::string& asked);

}  // namespace bivy::server
