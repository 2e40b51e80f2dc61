#include "agents/cli/guardian.hpp"

#include "agents/cli/commands/commands.hpp"
#include "agents/cli/process_tree.hpp"

#include <bivy/system.hpp>

#include <unistd.h>

namespace bivy::cli {
namespace {

Words guardArguments(App& app, const std::string& namespaceName) {
  Words words{ownExecutable(), "guard", "-n", namespaceName};
  std::ranges::move(app.backend().flagsForProcess(), std::back_inserter(words));
  return words;
}

[[noreturn]] void cannotStart(std::string_view cause) {
  throw refusal("cannot start the guardian: {}", cause);
}

}  // namespace

Fd startGuardian(App& app, const std::string& namespaceName) {
  auto pipe = openPipe();
  if (!pipe) cannotStart(pipe.error().message);
  // The guardian keeps none of our descriptors, so that a CI step's pipes close when we end. The
  // variable keeps an enclosing run from ending it. The child exits once it has forked.
  const auto status = runProcess({.argv = guardArguments(app, namespaceName),
                                  .environment = {{kDetachedVariable, "1"}},
                                  .detached = true,
                                  .descriptors = {pipe->reader.get(), kNullDevice, kNullDevice},
                                  .program = "/proc/self/exe"});
  if (!status) cannotStart(status.error().message);
  if (*status != 0) cannotStart(fmt::format("it exited with status {}", *status));
  return std::move(pipe->writer);
}

void dismissGuardian(const Fd& pipe) { std::ignore = ::write(pipe.get(), "", 1); }

int guardCommand(App& app) {
  if (::getsid(0) != ::getpid() || ::daemon(1, 1) != 0) {
    throw Refusal{{"only `bivy run` starts a guardian"}};
  }
  char dismissal = 0;
  if (TEMP_FAILURE_RETRY(::read(STDIN_FILENO, &dismissal, 1)) != 0) return kDone;

  auto& backend = app.open(StoreAccess::Update);
  const auto artifacts =
      app.args.artifacts.empty() ? backend.shareArtifacts(app.namespaceName()) : "";
  backend.attend(backend.endRun(app.namespaceName(), GroupOutcome::OwnerDied, std::nullopt).alive);
  app.drive(App::OnInterrupt::Halt);
  ::rmdir(artifacts.c_str());
  return kDone;
}

}  // namespace bivy::cli
