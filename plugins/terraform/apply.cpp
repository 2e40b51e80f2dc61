#include "plugins/aws/marked/marked.hpp"
#include "plugins/aws/marked/text_mark.hpp"
#include "plugins/terraform/module.hpp"
#include "plugins/terraform/module_files.hpp"
#include "plugins/terraform/workspace.hpp"

#include <fmt/ranges.h>

namespace bivy::terraform {
namespace {

struct StateOutput {
  Json value;
  bool sensitive = false;
};
BOOST_DESCRIBE_STRUCT(StateOutput, (), (value, sensitive))

struct StateOutputs {
  std::map<std::string, StateOutput> outputs;
  /// OpenTofu writes this in place of all else, if the module has an `encryption` block.
  std::optional<std::string> encrypted_data;
};
BOOST_DESCRIBE_STRUCT(StateOutputs, (), (outputs, encrypted_data))

struct PlanVariables {
  JsonObject variables;
};
BOOST_DESCRIBE_STRUCT(PlanVariables, (), (variables))

/// The programs only warn of a variable that the module does not declare.
Result<> checkVariables(const Json& plan, const JsonObject& vars) {
  boost::json::error_code missing;
  const auto* root = plan.find_pointer("/configuration/root_module", missing);
  const auto declared = BIVY_TRY(fromJson<PlanVariables>(root == nullptr ? JsonObject{} : *root));
  Words names;
  for (const auto& variable : declared.variables) names.emplace_back(variable.key());
  for (const auto& variable : vars) {
    if (declared.variables.contains(variable.key())) continue;
    return invalidField(
        "vars." + std::string(variable.key()),
        fmt::format("the module has no such variable; it has {}",
                    names.empty() ? "none" : fmt::to_string(fmt::join(names, ", "))));
  }
  return {};
}

class Apply {
 public:
  Apply(Host& host, Account& account, const CreateRequest& request, ModuleSpec spec)
      : host_(host), account_(account), request_(request), spec_(std::move(spec)) {
    if (!usesAws(request.scope)) return;
    allowed_ = {valueOf(request.scope.identity, "account"), spec_.otherRegions,
                aws::marked::handedOutTags(request)};
    allowed_.regions.insert(allowed_.regions.begin(), spec_.region);
  }

  Result<Observation> run() {
    auto saved = BIVY_TRY(fromJson<Saved>(request_.saved));
    const auto program =
        BIVY_TRY(findProgram(saved.program.empty() ? spec_.program : saved.program));
    auto variables = BIVY_TRY(account_.variables(host_, request_.scope));
    for (const auto& [key, value] : allowed_.mark) variables["TF_AWS_DEFAULT_TAGS_" + key] = value;
    auto workspace = BIVY_TRY(Workspace::open(host_, program, std::move(variables)));

    auto folder = folderOf(spec_.module, request_.directory);
    if (!folder) folder = BIVY_TRY(workspace.fetch(spec_));
    BIVY_TRY(workspace.initialize(folder, saved, spec_.vars));
    if (usesAws(request_.scope))
      BIVY_TRY(workspace.markTexts(aws::marked::textMarkOf(allowed_.mark)));

    const auto planAndReview = [&]() -> Result<JsonObject> {
      const auto text = BIVY_TRY(workspace.plan());
      const auto plan = BIVY_TRY(parseJson(text));
      auto verdict = BIVY_TRY(check(plan, workspace));
      auto module = BIVY_TRY(readModule(*folder));
      if (auto lock = workspace.lockFile()) module.files[kLockFile] = *std::move(lock);
      return sdk::toObject(Saved{program, std::move(module.files), std::move(verdict.unmarked),
                                 std::move(verdict.needProgram), std::move(verdict.kept)});
    };
    auto toSave = BIVY_TRY(workspace.once("review", planAndReview));
    auto applied = workspace.apply(std::move(toSave));
    // What an earlier apply has made but not recorded may be in the way, and each service has words
    // of its own for that. On a conflict, bivy starts afresh once.
    if (!applied && applied.error().class_ == ErrorClass::Fatal && saved.state) {
      applied.error().class_ = ErrorClass::Conflict;
    }
    BIVY_TRY(applied);
    return observe(BIVY_TRY(workspace.state()));
  }

 private:
  Result<Review> check(const Json& plan, const Workspace& workspace) {
    BIVY_TRY(checkVariables(plan, spec_.vars));
    const auto sources = BIVY_TRY(workspace.sources());
    auto verdict = BIVY_TRY(review(plan, sources, allowed_));
    auto refusals = verdict.refusals;
    for (const auto& name : verdict.names) {
      if (std::ranges::count(allowed_.regions, name.region) == 0) continue;
      auto session = BIVY_TRY(account_.open(host_, request_.scope, name.region));
      auto refusal = BIVY_TRY(checkName(session, name, request_.mark.uid));
      if (refusal) refusals.push_back(*std::move(refusal));
    }
    if (!verdict.unmarked.empty() && !spec_.allowUnmarked) {
      refusals.push_back(
          fmt::format("no mark covers {}, so a crash could leak that; set "
                      "`allowUnmarked: true` to accept this",
                      fmt::join(verdict.unmarked, ", ")));
    }
    if (!refusals.empty()) {
      return refuse(ErrorClass::Invalid, "its plan is refused: {}",
                    fmt::join(refusals, ". Also, "));
    }
    warn("no mark covers these, so only the state knows of them", verdict.unmarked);
    warn("a sweep can name these, but only the module can remove them", verdict.needProgram);
    return verdict;
  }

  void warn(std::string_view what, const Words& addresses) {
    if (addresses.empty()) return;
    host_.log(LogLevel::Warning,
              fmt::format("{}: {}: {}", request_.mark.name, what, fmt::join(addresses, ", ")));
  }

  Result<Observation> observe(const Json& state) const {
    auto read = BIVY_TRY(fromJson<StateOutputs>(state));
    if (read.encrypted_data) {
      return fail(ErrorClass::Invalid,
                  "the module encrypts its state, so bivy cannot read its outputs; take the "
                  "`encryption` block out");
    }
    Observation applied{.state = Presence::Ready, .id = aws::nameOf(request_.mark)};
    for (auto& [name, output] : read.outputs) {
      applied.outputs[name] = std::move(output.value);
      if (output.sensitive) applied.secretOutputs.push_back(name);
    }
    return applied;
  }

  Host& host_;
  Account& account_;
  const CreateRequest& request_;
  ModuleSpec spec_;
  Allowed allowed_;
};

}  // namespace

Result<Observation> applyModule(Host& host, Account& account, const CreateRequest& request) {
  auto applied = Apply(host, account, request, BIVY_TRY(fromJson<ModuleSpec>(request.spec))).run();
  // The host withdraws this once the apply has started.
  if (!applied) applied.error().refused = true;
  return applied;
}

}  // namespace bivy::terraform
