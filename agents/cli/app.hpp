#pragma once

#include "agents/cli/arguments.hpp"
#include "agents/cli/console.hpp"
#include "core/engine/engine.hpp"
#include "core/host/call_host.hpp"
#include "core/host/catalog.hpp"
#include "core/host/http.hpp"
#include "core/host/installation.hpp"
#include "core/manifest/manifest.hpp"
#include "core/store/sqlite_store.hpp"

#include <filesystem>
#include <functional>
#include <memory>
#include <optional>

namespace bivy::cli {

/// A command throws this to end with these errors, before it has touched anything.
struct Refusal {
  std::vector<std::string> messages;
};

template <class... Args>
Refusal refusal(fmt::format_string<Args...> format, Args&&... args) {
  return {{fmt::format(format, std::forward<Args>(args)...)}};
}

/// Throws a Refusal if there are any problems.
void refuseOn(Problems problems);

template <class T>
T orRefuse(Result<T> result) {
  if (!result) throw Refusal{{result.error().text()}};
  return detail::unwrap(std::move(result));
}

/// Returns the same text for all spellings of a folder or a bucket, from any working directory.
std::string absoluteAddress(const std::string& address);

/// A provider, and where to look with it.
struct ProviderScope {
  Provider* provider = nullptr;
  StringMap access;
};

/// What every command works with.
class App {
 public:
  explicit App(Arguments arguments);

  const Arguments args;
  const std::unique_ptr<Runtime> runtime;
  Console console;
  Http http;
  Catalog catalog;

  /// Opens the store, in place of any that was open. Throws StoreError.
  Services& open(StoreAccess access);
  /// Opens the store in another folder or bucket than that of --state.
  std::unique_ptr<Store> openAt(const std::string& address, StoreAccess access);
  Services& use(std::unique_ptr<Store> store);
  Store& store() { return *store_; }
  Services& services() { return *services_; }
  Engine& engine() { return *engine_; }
  Time now() const { return runtime->now().wall; }
  Record stored(const std::string& uid) { return store().get(uid).value(); }
  /// Returns how this process's latest work on the resource ended, or `Done` if there was none.
  Outcome outcomeOf(const std::string& uid) const;

  /// Returns the store's bucket, or the absolute path of its folder.
  std::string stateAddress() const;
  std::string namespaceName() const { return args.namespaceName.value_or("default"); }
  /// Returns the namespace, or nothing if -A asks for all of them.
  std::optional<std::string> namespaceFilter() const;

  /// Returns the namespace of -n, for commands that `BIVY_NAMESPACE` does not narrow.
  std::optional<std::string> typedNamespace() const;

  /// These return the files of -f, and what the other flags add to them.
  std::vector<SourceFile> readFiles() const;
  Overrides overrides();
  /// Returns the named providers, each with the keys of --scope that it has.
  std::vector<ProviderScope> scopesOf(const std::vector<std::string>& names);

  /// Returns the live resource called `NAME` or `NAMESPACE/NAME`, or else its latest tombstone.
  std::optional<Record> lookUp(const std::string& name);
  Record require(const std::string& name);
  Record requireLive(const std::string& name);

  /// Returns the live resources of that name in any namespace, as `NAMESPACE/NAME`.
  std::vector<std::string> namesakes(const std::string& name);
  /// Returns the resource's name as the user would type it in this shell.
  std::string nameOf(const Record& record) const;

  /// Returns a command line that finds this store and these plugins again.
  std::string commandLine(const std::vector<std::string>& words) const;
  /// Returns a command line that destroys these resources.
  std::string destroyCommandFor(const Uids& uids);

  /// Catches signals from now on. A second one names `finishingCommand`, and exits.
  void beginWork(const std::string& finishingCommand);
  bool workBegun() const { return workBegun_; }

  enum class OnInterrupt { Halt, FailCreates };
  /// Steps the engine until it is idle and `alsoStep`, if given, returns false.
  void drive(OnInterrupt onInterrupt, const std::function<bool()>& alsoStep = {});

 private:
  /// A bucket is exempt from the rate limit that suits a cloud's API.
  Http bucketHttp_;
  CallHost bucketHost_;
  std::unique_ptr<Store> store_;
  std::optional<Services> services_;
  std::optional<Engine> engine_;
  bool workBegun_ = false;
  bool interruptNoted_ = false;
};

}  // namespace bivy::cli
