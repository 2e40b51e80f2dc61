#pragma once

// The part that stands for a whole module.

#include "plugins/aws/session.hpp"
#include "plugins/terraform/review/review.hpp"

#include <bivy/host.hpp>

namespace bivy::terraform {

using Words = std::vector<std::string>;

/// The kind and the key of the part.
inline constexpr const char* kModule = "module";
/// The `region` of a module that makes nothing in AWS.
inline constexpr const char* kNoRegion = "none";

struct Config {
  std::string module;
  std::optional<std::string> version;
  std::string region;
  Words otherRegions;
  JsonObject vars;
  bool allowUnmarked = false;
  std::optional<std::string> program;
};
BOOST_DESCRIBE_STRUCT(Config, (),
                      (module, version, region, otherRegions, vars, allowUnmarked, program))

struct ModuleSpec : Config {
  /// The digest of a folder's code, so that an edited module is a changed config.
  std::string digest;
};
BOOST_DESCRIBE_STRUCT(ModuleSpec, (Config), (digest))

/// What the record keeps of the part, so that any machine can destroy it.
struct Saved {
  /// The program that has written the state, which names its providers by that program's registry.
  std::string program;
  /// See `ModuleFiles::files`.
  StringMap files;
  /// See `Review`.
  Words unmarked;
  Words needProgram;
  Words kept;
  /// How often the module's own destroy has started.
  int destroys = 0;
  /// The host saves this member, while the program runs.
  std::optional<Json> state;
};
BOOST_DESCRIBE_STRUCT(Saved, (), (program, files, unmarked, needProgram, kept, destroys, state))

/// Whether removal by marks leaves nothing of what `state` has.
inline bool marksSuffice(const State& state, const Saved& saved) {
  const auto inState = [&](const std::string& address) { return state.mayHave(address); };
  return state.goesByMarks() && std::ranges::none_of(saved.unmarked, inState);
}

/// What a module's calls need of AWS.
class Account {
 public:
  virtual ~Account() = default;

  virtual Result<aws::Session> open(Host& host, const Scope& scope, const std::string& region) = 0;
  /// Returns the variables that lead the program to the scope's account and region.
  virtual Result<StringMap> variables(Host& host, const Scope& scope) = 0;
};

inline bool usesAws(const Scope& scope) { return valueOf(scope.identity, "region") != kNoRegion; }

/// Plans, reviews the plan, and applies it. Until the apply starts, every failure is a refusal.
Result<Observation> applyModule(Host& host, Account& account, const CreateRequest& request);

/// Runs the module's own destroy. Where that cannot be done, it gives way to the marks if those
/// cover all that the state has.
Result<Removal> destroyModule(Host& host, Account& account, const DestroyRequest& request);

}  // namespace bivy::terraform
