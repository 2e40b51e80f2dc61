#include "agents/cli/guardian.hpp"

#include "agents/cli/commands/commands.hpp"
#include "agents/cli/process_tree.hpp"

#include <fcntl.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <cstring>

namespace bivy::cli {
namespace {

std::vector<std::string> guardArguments(const App& app, const std::string& namespaceName) {
  std::vector<std::string> words{ownExecutable(),      "guard", "--state",
                                 app.stateDirectory(), "-n",    namespaceName};
  for (const auto& each : app.args.pluginDirectories)
    words.insert(words.end(), {"--plugin-dir", each});
  if (app.args.settle) words.insert(words.end(), {"--settle", formatDuration(*app.args.settle)});
  return words;
}

/// Returns errno. It keeps none of our descriptors, so a CI step's pipes close when we end.
int spawn(std::vector<std::string> words, int input) {
  auto argv = pointersTo(words);
  // An enclosing run must not end it with the command that started this one.
  auto variables = environmentWith({{kDetachedVariable, "1"}});
  auto environment = pointersTo(variables);
  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  posix_spawn_file_actions_adddup2(&actions, input, STDIN_FILENO);
  posix_spawn_file_actions_addopen(&actions, STDOUT_FILENO, "/dev/null", O_WRONLY, 0);
  posix_spawn_file_actions_adddup2(&actions, STDOUT_FILENO, STDERR_FILENO);
  posix_spawn_file_actions_addclosefrom_np(&actions, STDERR_FILENO + 1);
  pid_t pid = 0;
  const int error =
      posix_spawn(&pid, "/proc/self/exe", &actions, nullptr, argv.data(), environment.data());
  posix_spawn_file_actions_destroy(&actions);
  if (error != 0) return error;

  // The child exits once it has detached.
  int status = 0;
  TEMP_FAILURE_RETRY(::waitpid(pid, &status, 0));
  return status == 0 ? 0 : ECHILD;
}

}  // namespace

Guardian::Guardian(const App& app, const std::string& namespaceName) {
  std::array<int, 2> ends{-1, -1};
  const int error = ::pipe2(ends.data(), O_CLOEXEC) == 0
                        ? spawn(guardArguments(app, namespaceName), ends[0])
                        : errno;
  ::close(ends[0]);
  lifeline_ = ends[1];
  if (error == 0) return;
  ::close(lifeline_);
  throw Refusal{{fmt::format("cannot start the guardian: {}", std::strerror(error))}};
}

Guardian::~Guardian() { ::close(lifeline_); }

void Guardian::dismiss() const { std::ignore = ::write(lifeline_, "", 1); }

int guardCommand(App& app) {
  if (::setsid() < 0 || ::daemon(1, 1) != 0) throw Refusal{{"only `bivy run` starts a guardian"}};
  char dismissal = 0;
  if (TEMP_FAILURE_RETRY(::read(STDIN_FILENO, &dismissal, 1)) != 0) return kDone;

  auto& store = app.open(StoreAccess::Update).store;
  const auto records = store.listLive(app.namespaceName());
  if (std::ranges::any_of(records,
                          [](const Record& each) { return each.requests.run.has_value(); })) {
    endRun(store, app.namespaceName(), RunEnding::Died, app.now());
  }
  for (const auto& record : records) app.engine().attend({record.uid});
  app.drive(App::OnInterrupt::Halt);
  return kDone;
}

}  // namespace bivy::cli
