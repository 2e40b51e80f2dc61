#pragma once

// What the checks work with, and how they fail.

#include "core/host/provider.hpp"
#include "core/host/runtime.hpp"
#include "core/lifecycle/lifecycle.hpp"

#include <bivy/host.hpp>

#include <functional>
#include <memory>
#include <string>
#include <vector>

namespace bivy::verify {

/// docs/verify.md states each.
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
};
BOOST_DESCRIBE_ENUM(Rule, Works, StablePlan, OutputsFitSchema, MarkedAtCreation, Discoverable,
                    ExpiryInMark, NoDuplicate, UnansweredIsNotRefused, IdempotentDestroy,
                    DeniedIsNotAbsent, OnlyOurs, NothingLeft)

/// Thrown to end a check. The part is a key of the plan, or empty if no one part is at fault.
struct Violation {
  Rule rule = Rule::Works;
  std::string part;
  std::string message;
};
BOOST_DESCRIBE_STRUCT(Violation, (), (rule, part, message))

/// Thrown to end a check when the user has asked to stop.
struct Interrupted {};

/// The key of the label that all resources of one run bear, where their marks have room.
inline constexpr const char* kRunLabel = "bivy-verify";

/// The arguments of a `bivy` command.
using Words = std::vector<std::string>;

struct Bench {
  Providers& providers;
  Runtime& runtime;
  /// The world that one call into a plugin sees. Called from any thread.
  std::function<std::unique_ptr<Host>(const CallLimits&)> hostFor;
  /// In place of each provider's own window.
  std::optional<Duration> settle;
  Limits limits;

  std::function<bool()> interrupted = [] { return false; };
  std::function<void(const Event&)> onEvent = [](const Event&) {};
  /// Called before a resource makes anything, with a sweep that would remove it.
  std::function<void(const Words&)> onDebt = [](const Words&) {};
};

}  // namespace bivy::verify

template <>
inline constexpr bool bivy::kLowerCamelCase<bivy::verify::Rule> = true;
