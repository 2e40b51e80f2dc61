#include "agents/cli/program.hpp"

#include "agents/cli/amounts.hpp"
#include "agents/cli/local_backend.hpp"
#include "agents/cli/timeline/trace.hpp"

#include <csignal>
#include <cstdio>
#include <cstring>

namespace bivy::cli {
namespace {

/// Prints the summary of a command that has begun work, and returns `status`.
int conclude(App& app, int status) {
  if (!app.workBegun()) return status;
  const auto& summary = app.summary;
  const auto* usual = status == kDone                      ? "done"
                      : status == app.args.mayRemainStatus ? "incomplete"
                                                           : "failed";
  app.console.summary(fmt::format("bivy {}: {} after {}{}{}", app.args.commandName,
                                  summary.outcome.empty() ? usual : summary.outcome,
                                  describeTime(app.runtime->now().boot - app.began.boot),
                                  summary.remark.empty() ? "" : "; ", summary.remark),
                      summary, status != kDone);
  return status;
}

int runAndCatch(App& app) {
  try {
    const int status = app.args.command(app);
    const bool written = std::fflush(stdout) == 0 && std::ferror(stdout) == 0;
    if (app.workBegun()) traceWork(app);
    if (written || status != kDone) return conclude(app, status);
    app.console.error("cannot write to standard output");
  } catch (const Refusal& refusal) {
    for (const auto& message : refusal.messages) app.console.error(message);
    return app.args.refusedStatus;
  } catch (const std::exception& exception) {
    app.console.error(exception.what());
    // Calls may still be in flight, so nothing that they use may be torn down.
    if (app.workBegun()) {
      app.summary = {.left = {"unknown"}, .next = {{app.finishingCommand(), "to finish"}}};
      std::_Exit(conclude(app, app.args.mayRemainStatus));
    }
  }
  return conclude(app, app.workBegun() ? app.args.mayRemainStatus : app.args.refusedStatus);
}

/// The client is a program of its own, so that no other command pays for loading gRPC. This returns
/// only if it cannot be started.
int becomeClient(App& app, char** argv) {
  const auto client = ownExecutable().parent_path().parent_path() / "libexec/bivy/bivy-client";
  ::execv(client.c_str(), argv);
  const auto* cause = errno == ENOENT ? "this bivy was built without it" : std::strerror(errno);
  app.console.error(
      fmt::format("cannot start {}, the client for bivyd: {}", client.string(), cause));
  return app.args.refusedStatus;
}

}  // namespace

int runProgram(int argc, char** argv, MakeBackend connect) try {
  // A closed pipe or a file size limit is an error to handle, not a reason to die half-way.
  std::signal(SIGPIPE, SIG_IGN);
  std::signal(SIGXFSZ, SIG_IGN);
  std::signal(SIGCHLD, SIG_DFL);

  auto parsed = parseArguments(argc, argv);
  if (const auto* status = std::get_if<int>(&parsed)) return *status;
  auto& arguments = std::get<Arguments>(parsed);
  const auto makeBackend = arguments.usesServer ? connect : makeLocalBackend;
  App app(std::move(arguments), makeBackend);
  return makeBackend == nullptr ? becomeClient(app, argv) : runAndCatch(app);
} catch (const std::exception& exception) {
  std::fprintf(stderr, "error: %s\n", exception.what());
  return kRefused;
}

}  // namespace bivy::cli
