#include "agents/cli/commands/commands.hpp"
#include "agents/cli/commands/create.hpp"
#include "core/lifecycle/scope_check.hpp"

namespace bivy::cli {
namespace {

constexpr std::size_t kUidDigits = 32;

std::string adviceFor(const Error& error) {
  if (error.retryable()) return "check the network, the proxy variables and the endpoint";
  if (error.code == kBadCredentials) return "get valid credentials";
  return error.class_ == ErrorClass::Denied ? "get that permission" : "";
}

CheckResult problem(std::string check, const Error& error) {
  return {std::move(check), Severity::Problem,
          error.code == kBadCredentials ? error.message : error.summary(), adviceFor(error)};
}

CheckResult checkClock(Time cloud, Time ours) {
  const auto offset = clockOffset(cloud, ours);
  if (offset == 0s) {
    return {"clock", Severity::Ok,
            fmt::format("within {} of the cloud's", formatDuration(kClockTolerance))};
  }
  return {"clock", Severity::Warning,
          fmt::format("this machine is {} {} the cloud", formatDuration(std::chrono::abs(offset)),
                      offset > 0s ? "behind" : "ahead of"),
          "turn on time synchronisation; bivy goes by the cloud's time, but other tools may not"};
}

/// Lists a uid that owns nothing, as the last step of every destroy does.
std::vector<CheckResult> checkListings(Provider& provider, const Scope& scope, Runtime& runtime) {
  const auto uid = randomHex([&runtime] { return runtime.random(); }, kUidDigits);
  const auto listing = provider.call(
      DiscoverRequest{.scope = scope, .uid = uid, .journal = std::vector<KnownPart>()}, {});
  if (!listing) return {problem("listing", listing.error())};
  if (listing->unlisted.empty()) return {{"listing", Severity::Ok, "every kind can be listed"}};

  std::vector<CheckResult> results;
  for (const auto& each : listing->unlisted) {
    // One call may serve several kinds.
    if (std::ranges::count(results, each.error.summary(), &CheckResult::message) > 0) continue;
    auto& added = results.emplace_back(problem("listing: " + each.kind, each.error));
    added.advice += added.advice.empty() ? "" : "; ";
    added.advice += "no destroy can finish without this listing";
  }
  return results;
}

struct ProviderReport {
  std::string provider;
  std::vector<CheckResult> results;
  /// The credentials lead nowhere, and the only result says why.
  bool unreachable = false;
  /// The credentials lead to a cloud, as opposed to this machine.
  bool remote = false;
};

/// Checks what a first run needs: credentials, clock, listings, and whatever the provider checks
/// itself. No call may change anything.
ProviderReport diagnose(Provider& provider, const StringMap& access, Runtime& runtime) {
  const auto& name = provider.description().name;
  const auto scope = provider.call(ScopeRequest{access}, {});
  if (!scope) return {name, {problem("credentials", scope.error())}, true};

  const auto cloudTime = provider.cloudTime(*scope);
  std::vector<CheckResult> results{
      {cloudTime ? "credentials" : "scope", Severity::Ok,
       (cloudTime ? "they lead to " : "") + describeIdentity(scope->identity)}};
  if (cloudTime) results.push_back(checkClock(*cloudTime, runtime.now().wall));
  std::ranges::move(checkListings(provider, *scope, runtime), std::back_inserter(results));

  auto own = provider.diagnose({*scope}, {});
  if (!own) own = Diagnosis{{problem("provider", own.error())}};
  std::ranges::move(own->findings, std::back_inserter(results));
  return {.provider = name, .results = std::move(results), .remote = cloudTime.has_value()};
}

struct CheckView : CheckResult {
  std::string provider;
};
BOOST_DESCRIBE_STRUCT(CheckView, (CheckResult), (provider))

/// Returns each place in which the documents of -f would live, once.
std::vector<ProviderScope> scopesOfFiles(App& app) {
  const CheckedManifests checked(app, app.overrides());
  std::set<std::pair<std::string, StringMap>> distinct;
  for (const auto& each : checked.previews) {
    distinct.emplace(each.normalised.spec.provider, each.access);
  }
  std::vector<ProviderScope> scopes;
  scopes.reserve(distinct.size());
  for (const auto& [name, access] : distinct) {
    scopes.push_back({name, access});
  }
  return scopes;
}

/// Returns every installed provider. One that cannot be loaded goes to `checks`.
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
  return app.scopesOf(names);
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
                      : args.files.empty() ? app.scopesOf(args.providers)
                                           : scopesOfFiles(app);
  std::vector<ProviderReport> reports;
  reports.reserve(scopes.size());
  for (const auto& [provider, access] : scopes) {
    reports.push_back(diagnose(*orRefuse(app.catalog.find(provider)), access, *app.runtime));
  }

  // Nobody uses every cloud, so one that was not asked for is no problem while another works.
  const bool anotherWorks = checksAll && std::ranges::any_of(reports, &ProviderReport::remote);
  for (auto& report : reports) {
    for (auto& result : report.results) {
      if (report.unreachable && anotherWorks) {
        result.severity = Severity::Warning;
        result.advice = "nothing, unless you use this provider";
      }
      result.message = redact(std::move(result.message));
      checks.push_back({std::move(result), report.provider});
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
