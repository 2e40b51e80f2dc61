#include "agents/cli/commands/commands.hpp"
#include "agents/cli/commands/create.hpp"
#include "agents/cli/scopes.hpp"
#include "core/engine/checkup.hpp"

namespace bivy::cli {
namespace {

struct CheckView : CheckResult {
  std::string provider;
};
BOOST_DESCRIBE_STRUCT(CheckView, (CheckResult), (provider))

/// Each place in which the documents of -f would live, once.
std::vector<ProviderScope> scopesOfFiles(App& app) {
  const CheckedManifests checked(app, app.overrides());
  std::set<std::pair<std::string, StringMap>> distinct;
  for (const auto& each : checked.previews) {
    distinct.emplace(each.normalised.spec.provider, each.access);
  }
  std::vector<ProviderScope> scopes;
  scopes.reserve(distinct.size());
  for (const auto& [name, access] : distinct) {
    scopes.push_back({orRefuse(app.catalog.find(name)), access});
  }
  return scopes;
}

/// Every installed provider. One that cannot be loaded goes to `checks`.
std::vector<ProviderScope> scopesOfAll(App& app, std::vector<CheckView>& checks) {
  std::vector<std::string> names;
  for (const auto& name : keysOf(app.catalog.files())) {
    if (const auto provider = app.catalog.find(name)) {
      names.push_back(name);
    } else {
      checks.push_back(
          {{"plugin", Severity::Problem, provider.error().text(), "install it again"}, name});
    }
  }
  if (names.empty() && checks.empty()) {
    throw Refusal{{"no provider is installed; name their directory with --plugin-dir"}};
  }
  return scopesOf(app, names);
}

/// Nobody uses every cloud, so one that was not asked for is no problem while another works.
void excuseUnused(std::vector<Checkup>& checkups) {
  if (std::ranges::none_of(checkups, &Checkup::remote)) return;
  for (auto& checkup : checkups) {
    if (checkup.reached) continue;
    checkup.results.front().severity = Severity::Warning;
    checkup.results.front().advice = "nothing, unless you use this provider";
  }
}

void printChecks(const std::vector<CheckView>& checks) {
  std::vector<Row> rows{{"PROVIDER", "CHECK", "RESULT", "DETAIL"}};
  for (const auto& each : checks) {
    rows.push_back({each.provider, each.check, enumName(each.severity), each.message});
    if (each.severity == Severity::Ok || each.advice.empty()) continue;
    rows.push_back({"", "", "", "to do: " + each.advice});
  }
  printTable(rows);
}

}  // namespace

int doctorCommand(App& app) {
  const auto& args = app.args;
  const bool checksAll = args.files.empty() && args.providers.empty();
  std::vector<CheckView> checks;
  const auto scopes = checksAll            ? scopesOfAll(app, checks)
                      : args.files.empty() ? scopesOf(app, args.providers)
                                           : scopesOfFiles(app);
  std::vector<Checkup> checkups;
  checkups.reserve(scopes.size());
  for (const auto& [provider, access] : scopes) {
    checkups.push_back(checkProvider(*provider, access, *app.runtime));
  }
  if (checksAll) excuseUnused(checkups);

  for (std::size_t index = 0; index < scopes.size(); ++index) {
    for (auto& result : checkups[index].results) {
      result.message = redact(std::move(result.message));
      checks.push_back({std::move(result), scopes[index].provider->description().name});
    }
  }
  args.format == Format::JsonText ? printJson(toJson(checks)) : printChecks(checks);

  const auto problems = std::ranges::count(checks, Severity::Problem, &CheckResult::severity);
  if (problems == 0) {
    app.console.notice("no problem found; the right to create and delete was not tried");
    return kDone;
  }
  app.console.error(
      fmt::format("{} {} to fix{}", problems, problems == 1 ? "problem" : "problems",
                  checksAll ? "; to check only what you use, pass --provider or -f" : ""));
  return kFailedClean;
}

}  // namespace bivy::cli
