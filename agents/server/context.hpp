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

/// What an account may do in a namespace. Each right includes those before it.
enum class Right {
  None,
  Read,  ///< Everything but secrets.
  Use,
};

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

  Right rightIn(const Account& account, const std::string& namespaceName) const;

  /// Returns a request's namespace. Refuses with the code `foreign` if the account has no right
  /// there, and with PERMISSION_DENIED if it has a lesser one.
  std::string namespaceFor(const Account& account, const std::string& asked, Right needed,
                           Code foreign = Code::NOT_FOUND) const;

  /// Returns the resource with `uid`, or else the latest of that name. Refuses with NOT_FOUND, also
  /// if the resource belongs to another account.
  Record find(const Account& account, const std::string& namespaceName, const std::string& name,
              const std::string& uid, Right needed = Right::Use) const;
  Record findUid(const Account& account, const std::string& uid, Right needed = Right::Use) const;

  template <class Request>
  Record find(const Account& account, const Request& request, Right needed = Right::Use) const {
    return find(account, request.namespace_(), request.name(), request.uid(), needed);
  }

  SharedContext server;
  std::unique_ptr<Store> store;
  EventLog& events;
  std::unique_ptr<Runtime> runtime;
  Services services;
};

/// In a request, this stands for every namespace that the caller reaches.
inline constexpr std::string_view kEveryNamespace = "-";

/// Works as `namespaceFor`, but returns "" for `kEveryNamespace`. The caller must then filter.
std::string namespacesFor(const ThreadContext& context, const Account& account,
                          const std::string& asked, Right needed);

/// Tells the namespaces in which an account has a right, and asks the store once for each.
class NamespaceFilter {
 public:
  NamespaceFilter(const ThreadContext& context, const Account& account, Right needed)
      : context_(context), account_(account), needed_(needed) {}

  bool allows(const std::string& namespaceName);

 private:
  const ThreadContext& context_;
  const Account& account_;
  Right needed_;
  std::map<std::string, bool> known_;
};

}  // namespace bivy::server
