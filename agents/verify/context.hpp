#pragma once

// This header holds what the checks work with, and the exceptions that end them.

#include "core/host/provider.hpp"
#include "core/host/runtime.hpp"
#include "core/lifecycle/lifecycle.hpp"

#include <bivy/host.hpp>

#include <functional>
#include <memory>
#include <string>
#include <vector>

namespace bivy::verify {

/// The rules that a provider must keep. docs/verify.md states each.
enum class Rule {
  Works,
  StablePlan,
  OutputsFitSchema,
  MarkedAtCreation,
  Discoverable,
  ExpiryInMark,
  NoDuplicate,
  UnansweredIsNotRefused,
  IdempotentDestroy,
  DeniedIsNotAbsent,
  OnlyOurs,
  NothingLeft,
  UpdatesInPlace,
};
BOOST_DESCRIBE_ENUM(Rule, Works, StablePlan, OutputsFitSchema, MarkedAtCreation, Discoverable,
                    ExpiryInMark, NoDuplicate, UnansweredIsNotRefused, IdempotentDestroy,
                    DeniedIsNotAbsent, OnlyOurs, NothingLeft, UpdatesInPlace)

/// A broken rule, thrown to end a check. `part` is a plan's key, or empty if none is at fault.
struct Violation {
  template <class... Args>
  Violation(Rule broken, std::string key, fmt::format_string<Args...> format, Args&&... args)
      : rule(broken),
        part(std::move(key)),
        message(fmt::format(format, std::forward<Args>(args)...)) {}

  Rule rule;
  std::string part;
  std::string message;
};
BOOST_DESCRIBE_STRUCT(Violation, (), (rule, part, message))

/// This exception ends a check when the user has asked to stop.
struct Interrupted {};

/// The key of the label that all resources of one run bear, where their marks have room.
inline constexpr const char* kRunLabel = "bivy-verify";

/// The arguments of a `bivy` command.
using CommandArgs = std::vector<std::string>;

struct Context {
  Providers& providers;
  Runtime& runtime;
  /// Makes the host that serves one call into a plugin. Any thread may call this.
  std::function<std::unique_ptr<Host>(const CallLimits&)> hostFor;
  /// This overrides each provider's own settle window.
  std::optional<Duration> settle;
  Limits limits;

  std::function<bool()> interrupted = [] { return false; };
  std::function<void(const Event&)> onEvent = [](const Event&) {};
  /// Receives the sweep that would remove a resource, before that resource makes anything.
  std::function<void(const CommandArgs&)> beforeCreate = [](const CommandArgs&) {};
};

}  // namespace bivy::verify

template <>
inline constexpr bool bivy::kLowerCamelCase<bivy::verify::Rule> = true;
