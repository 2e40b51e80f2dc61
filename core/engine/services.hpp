#pragma once

#include "core/host/provider.hpp"
#include "core/host/runtime.hpp"
#include "core/lifecycle/lifecycle.hpp"
#include "core/store/store.hpp"

#include <functional>
#include <optional>

namespace bivy {

/// What a record that another machine wrote may use on this one.
struct Allowed {
  /// The names of providers that run programs.
  std::vector<std::string> providers;
  bool hooks = false;
  /// Config fields that name a file.
  bool files = false;
};

/// The ways in which a record comes to run a program.
enum class Programs {
  OfPlugin,     ///< Any call of a provider with `runsPrograms`, which may start one by itself.
  ThroughHost,  ///< `Host::run`.
  Hooks,
};

/// What an agent gives the core to work with. All of it outlives the work.
struct Services {
  Store& store;
  Providers& providers;
  Runtime& runtime;

  /// This is called with each event, once the event is committed.
  std::function<void(const Event&)> onEvent = [](const Event&) {};
  /// This overrides each provider's own settle window.
  std::optional<Duration> settle;
  Limits limits;
  /// The variables that hooks get beside the outputs.
  StringMap environment;
  /// A private directory for the files that hooks are given.
  std::string scratch;
  /// Where the relative paths of a manifest with no folder start. Empty: the working directory.
  std::string directory;
  Allowed allowed;
  /// An agent that works for others refuses here what a stored record may not run, with advice.
  std::function<Result<>(const Record&, Programs)> permit;

  Random random() const {
    return [&runtime = runtime] { return runtime.random(); };
  }

  LifecycleContext contextFor(const Provider& provider) const {
    return {.agenda = {.now = runtime.now()},
            .kinds = provider.description().kinds,
            .settle = settle.value_or(provider.description().settle),
            .random = random(),
            .handsOutMark = provider.description().handsOutMark};
  }
};

}  // namespace bivy
