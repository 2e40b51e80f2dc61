#include "agents/cli/app.hpp"

#include <csignal>
#include <cstdio>

namespace {

using bivy::cli::App;

int runAndCatch(App& app) {
  try {
    const int status = app.args.command(app);
    const bool written = std::fflush(stdout) == 0 && std::ferror(stdout) == 0;
    if (written || status != bivy::cli::kDone) return status;
    app.console.error("cannot write to standard output");
  } catch (const bivy::cli::Refusal& refusal) {
    for (const auto& message : refusal.messages) app.console.error(message);
    return app.args.refusedStatus;
  } catch (const std::exception& exception) {
    app.console.error(exception.what());
    // Calls may still be in flight, so nothing that they use may be torn down.
    if (app.workBegun()) std::_Exit(app.args.mayRemainStatus);
  }
  return app.workBegun() ? app.args.mayRemainStatus : app.args.refusedStatus;
}

}  // namespace

int main(int argc, char** argv) try {
  // A closed pipe or a file size limit is an error to handle, not a reason to die half-way.
  std::signal(SIGPIPE, SIG_IGN);
  std::signal(SIGXFSZ, SIG_IGN);
  std::signal(SIGCHLD, SIG_DFL);

  auto parsed = bivy::cli::parseArguments(argc, argv);
  if (const auto* status = std::get_if<int>(&parsed)) return *status;
  App app(std::get<bivy::cli::Arguments>(std::move(parsed)));
  return runAndCatch(app);
} catch (const std::exception& exception) {
  std::fprintf(stderr, "error: %s\n", exception.what());
  return bivy::cli::kRefused;
}
