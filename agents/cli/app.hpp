#pragma once

#include "agents/cli/arguments.hpp"
#include "agents/cli/backend.hpp"
#include "agents/cli/console.hpp"
#include "agents/cli/summary.hpp"
#include "core/host/call_host.hpp"
#include "core/host/catalog.hpp"
#include "core/host/http.hpp"
#include "core/host/installation.hpp"
#include "core/manifest/manifest.hpp"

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

/// Returns `variables`, and a blank for each other one that is set and would choose a backend.
StringMap backendVariables(StringMap variables);

/// Returns who runs this command, and from which CI job.
Origin callerOrigin();

/// How much of an eksctl or TestSys file a command needs.
enum class Reading { Whole, Names };

using MakeBackend = std::unique_ptr<Backend> (*)(App&);

/// What every command works with.
class App {
 public:
  App(Arguments arguments, MakeBackend make);

  const Arguments args;
  const MakeBackend makeBackend;
  const std::unique_ptr<Runtime> runtime;
  Console console;
  Http http;
  /// The providers on this machine.
  Catalog catalog;
  /// A bucket is exempt from the rate limit that suits a cloud's API.
  Http bucketHttp;
  CallHost bucketHost;
  /// A command that has begun work ends with this.
  Summary summary;
  const Moment began;

  /// Makes the backend at the first call.
  Backend& backend();
  Backend& open(StoreAccess access);
  Time now() const { return runtime->now().wall; }
  Record stored(const std::string& uid) { return backend().get(uid).value(); }
  std::vector<Record> listLive(const std::optional<std::string>& space) {
    return backend().list({space.value_or("")});
  }
  /// Returns how this command's latest work on the resource ended, or `Done` if there was none.
  Outcome outcomeOf(const std::string& uid);

  std::string namespaceName();
  /// Returns the namespace, or nothing if -A asks for all of them.
  std::optional<std::string> namespaceFilter();

  /// Returns the namespace of -n, for commands that `BIVY_NAMESPACE` does not narrow.
  std::optional<std::string> typedNamespace() const;

  /// Reads a file of manifests that a flag names; `-` is standard input.
  SourceFile readInput(const std::string& path) const;
  /// These return the files of -f, and what the other flags add to them. Each file is read once.
  const std::vector<SourceFile>& readFiles();
  Overrides overrides(Reading reading = Reading::Whole);
  /// Returns the named providers, each with the keys of --scope that it has.
  std::vector<ProviderScope> scopesOf(const std::vector<std::string>& names);
  /// Returns where --provider, --scope and --all-regions say to look.
  Search search();
  /// Returns when to stop waiting for calls: at an interrupt, or after --timeout.
  GiveUp whenOutOfPatience();
  /// Like `whenOutOfPatience`, with `patience` in place of --timeout.
  GiveUp giveUpAfter(Duration patience);

  /// Returns the pool that the command names.
  PoolId pool();

  /// Returns the live resource called `NAME` or `NAMESPACE/NAME`, or else its latest tombstone.
  std::optional<Record> lookUp(const std::string& name);
  Record require(const std::string& name);
  Record requireLive(const std::string& name);

  /// Returns the live resources of that name in any namespace, as `NAMESPACE/NAME`.
  std::vector<std::string> namesakes(const std::string& name);
  /// Returns the resource's name as the user would type it in this shell.
  std::string nameOf(const Record& record);

  /// Returns a command line that finds the same backend again.
  std::string commandLine(const std::vector<std::string>& words);
  /// These return a command line that names the resources.
  std::string commandFor(const std::string& command, const Uids& uids);
  std::string destroyCommandFor(const Uids& uids) { return commandFor("destroy", uids); }

  /// Catches signals from now on. A second one names `finishingCommand`, and exits.
  void beginWork(const std::string& finishingCommand);
  bool workBegun() const { return !finishingCommand_.empty(); }
  const std::string& finishingCommand() const { return finishingCommand_; }

  enum class OnInterrupt { Halt, FailCreates };
  /// Steps the backend until it is idle and `alsoStep`, if given, returns false.
  void drive(OnInterrupt onInterrupt, const std::function<bool()>& alsoStep = {});

 private:
  /// Returns the namespace of `NAME` or `NAMESPACE/NAME`.
  std::string namespaceIn(const std::string& name);

  std::unique_ptr<Backend> backend_;
  std::optional<std::vector<SourceFile>> files_;
  std::string finishingCommand_;
  bool interruptNoted_ = false;
};

}  // namespace bivy::cli
