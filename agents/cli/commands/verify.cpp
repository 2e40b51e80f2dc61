#include "agents/cli/app.hpp"
#include "agents/cli/commands/commands.hpp"
#include "agents/cli/signals.hpp"
#include "agents/verify/suite.hpp"
#include "core/host/call_host.hpp"

#include <cstring>
#include <fstream>

namespace bivy::cli {
namespace {

using verify::CheckStatus;

verify::Context contextFor(App& app) {
  verify::Context context{
      app.catalog, *app.runtime, {}, app.args.settle, {.timeout = app.args.timeout}};
  context.hostFor = [&app](const CallLimits& limits) {
    return std::make_unique<CallHost>(app.http, *app.runtime, limits);
  };
  context.interrupted = [&app, noted = false]() mutable {
    if (signals::interrupted() && !std::exchange(noted, true)) {
      app.console.notice("interrupted: cleaning up; interrupt again to leave at once");
    }
    return noted;
  };
  context.onEvent = [&app](const Event& event) {
    const bool stuck = event.type == EventType::Blocked && !event.part.empty();
    if (app.args.verbose || stuck) app.console.notice(describe(event));
  };
  context.beforeCreate = [&app, sweeps = std::vector<std::string>()](const auto& sweep) mutable {
    const auto line = app.commandLine(sweep);
    if (contains(sweeps, line)) return;
    // Dependents come later, and must go first.
    sweeps.insert(sweeps.begin(), line);
    app.beginWork(join(sweeps, " && "));
    app.console.notice("if this process is killed, run: " + line);
  };
  return context;
}

void announce(App& app, const verify::Estimate& estimate) {
  app.console.notice(estimate.text());
  for (const auto& warning : estimate.warnings) {
    app.console.warning(fmt::format("{}: {}", estimate.resource, warning));
  }
}

void printResult(const verify::CheckResult& result) {
  const auto detail = result.detail();
  printLine(printable(fmt::format(
      "{:<8}{}: {}{}{}", result.result == CheckStatus::Failed ? "FAILED" : enumName(result.result),
      result.resource, result.check, detail.empty() ? "" : ": ", detail)));
  std::fflush(stdout);
}

void printEstimates(App& app, const std::vector<verify::Estimate>& estimates) {
  if (app.args.format == Format::JsonText) return printJson(toJson(verify::Report{estimates}));
  for (const auto& estimate : estimates) {
    for (const auto& check : estimate.checks) {
      printLine(printable(estimate.resource + ": " + check));
    }
  }
}

/// Returns the exit status.
int printReport(App& app, const verify::Report& report) {
  std::vector<std::string> sweeps;
  for (const auto& left : report.leftovers) {
    app.console.error(fmt::format("{} {} may still exist: {}", left.kind, left.id, left.reason));
    if (auto line = app.commandLine(left.sweep); !contains(sweeps, line)) sweeps.push_back(line);
  }
  if (!sweeps.empty()) {
    app.console.error("remove that by hand or, once the cause is put right, run: " +
                      join(sweeps, " && "));
  }
  if (app.args.format == Format::JsonText) {
    printJson(toJson(report));
  } else {
    printLine(fmt::format("{} passed, {} failed, {} skipped, {} not run; {}",
                          report.count(CheckStatus::Passed), report.count(CheckStatus::Failed),
                          report.count(CheckStatus::Skipped), report.count(CheckStatus::NotRun),
                          sweeps.empty() ? "nothing is left" : "something may be left"));
  }
  if (!sweeps.empty()) return kMayRemain;
  return report.interrupted || report.count(CheckStatus::Failed) > 0 ? kFailedClean : kDone;
}

}  // namespace

int verifyCommand(App& app) {
  const auto& args = app.args;
  Problems problems;
  verify::CheckFilter filter{args.only, args.sample, args.seed};
  for (const auto& path : args.changedFiles) filter.changedFiles.push_back(app.readInput(path));
  verify::Suite suite(contextFor(app), app.readFiles(), app.overrides(), std::move(filter),
                      problems);
  refuseOn(std::move(problems));
  std::ofstream junit;
  if (!args.junit.empty() && !args.dryRun) {
    junit.open(args.junit);
    if (!junit) throw refusal("cannot write {}: {}", args.junit, std::strerror(errno));
  }
  for (const auto& estimate : suite.estimates()) announce(app, estimate);
  if (args.dryRun) {
    printEstimates(app, suite.estimates());
    return kDone;
  }

  verify::Progress progress;
  progress.onNewEstimate = [&](const verify::Estimate& estimate) { announce(app, estimate); };
  progress.onStart = [&](const verify::CheckResult& result) {
    if (args.verbose) {
      app.console.notice(fmt::format("{}: check {}", result.resource, result.check));
    }
  };
  if (args.format != Format::JsonText) progress.onResult = printResult;
  const auto report = suite.run(progress);

  const int status = printReport(app, report);
  if (!junit.is_open() || junit << report.junit() << std::flush) return status;
  app.console.error("cannot write " + args.junit);
  return std::max(status, kFailedClean);
}

}  // namespace bivy::cli
