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
  /// Providers that run programs.
  bool local = false;
  bool hooks = false;
  /// Config fields that name a file.
  bool files = false;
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
  Allowed allowed;

  Random random() const {
    return [&runtime = runtime] { return runtime.random(); };
  }

  LifecycleContext contextFor(const Provider& provider) const {
    return {.agenda = {.now = runtime.now()},
            .kinds = provider.description().kinds,
            .settle = settle.value_or(provider.description().settle),
            .random = random()};
  }
};

}  // namespace bivy
