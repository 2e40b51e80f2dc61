#include "agents/cli/process_tree.hpp"

#include "agents/cli/commands/commands.hpp"
#include "agents/cli/signals.hpp"

#include <bivy/file.hpp>

#include <fcntl.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>
#include <csignal>
#include <cstring>
#include <ranges>
#include <sstream>

namespace bivy::cli {
namespace {

namespace fs = std::filesystem;

/// This signal tells the supervisor to end the tree.
constexpr int kEndSignal = SIGUSR1;
/// The times from SIGTERM to SIGKILL, and from then until the survivors are named and left.
constexpr Duration kGracePeriod = 10s;
constexpr Duration kKillTimeout = 2s;
/// A signal that `run` passes on within this time of the group's is taken for the same one.
constexpr Duration kSameSignal = 1s;
constexpr timespec kPollInterval{.tv_nsec = 20'000'000};

std::string readProc(pid_t pid, const char* file) {
  return readFile(fmt::format("/proc/{}/{}", pid, file)).value_or("");
}

bool isDetached(pid_t pid) {
  const auto entry = fmt::format("{0}{1}=1{0}", '\0', kDetachedVariable);
  return ('\0' + readProc(pid, "environ")).find(entry) != std::string::npos;
}

/// Returns the living processes below this one that are not detached, each after its parent.
std::vector<pid_t> descendants() {
  siginfo_t ignored{};
  if (::waitid(P_ALL, 0, &ignored, WEXITED | WNOHANG | WNOWAIT) != 0) return {};

  std::multimap<pid_t, pid_t> children;
  std::error_code error;
  for (const auto& entry : fs::directory_iterator("/proc", error)) {
    const auto pid = static_cast<pid_t>(std::strtol(entry.path().filename().c_str(), nullptr, 10));
    const auto stat = pid > 0 ? readProc(pid, "stat") : "";
    // The name before these fields may hold any character.
    std::istringstream fields(stat.substr(stat.rfind(')') + 1));
    char state = 0;
    pid_t parent = 0;
    if (fields >> state >> parent && state != 'Z') children.emplace(parent, pid);
  }
  std::vector<pid_t> tree{::getpid()};
  for (std::size_t next = 0; next < tree.size(); ++next) {
    const auto [first, last] = children.equal_range(tree[next]);
    for (const auto& [parent, child] : std::ranges::subrange(first, last)) {
      if (!isDetached(child)) tree.push_back(child);
    }
  }
  tree.erase(tree.begin());
  return tree;
}

bool inOurGroup(pid_t pid) { return ::getpgid(pid) == ::getpgrp(); }

class Supervisor {
 public:
  explicit Supervisor(App& app) : app_(app) {
    // Signals from the terminal reach the command by themselves, and must not end this process.
    ::sigemptyset(&signals_);
    for (const int number : {SIGINT, SIGTERM, SIGHUP, SIGQUIT, SIGCHLD, SIGRTMIN, kEndSignal}) {
      ::sigaddset(&signals_, number);
    }
    ::sigprocmask(SIG_BLOCK, &signals_, nullptr);
    ::prctl(PR_SET_CHILD_SUBREAPER, 1);
    ::prctl(PR_SET_PDEATHSIG, kEndSignal);
  }

  /// Returns the command's exit status, once nothing of its tree is left.
  int await(pid_t command) {
    command_ = command;
    while (!status_ && !toldToEnd_) handleSignal(nullptr);
    const auto killAt = now() + kGracePeriod;
    for (auto tree = descendants(); !tree.empty(); tree = descendants()) {
      if (now() >= killAt + kKillTimeout) {
        app_.console.warning(fmt::format("cannot end the command's processes with the pids {}",
                                         fmt::join(tree, ", ")));
        break;
      }
      for (const pid_t pid : tree) stop(pid, killAt);
      handleSignal(&kPollInterval);
    }
    reap();
    return status_.value_or(kRunFailed);
  }

 private:
  Instant now() const { return app_.runtime->now().boot; }

  /// Waits for one signal, for ever if `timeout` is null.
  void handleSignal(const timespec* timeout) {
    siginfo_t info{};
    const int number = ::sigtimedwait(&signals_, &info, timeout);
    if (number == kEndSignal) {
      toldToEnd_ = true;
    } else if (number == SIGRTMIN) {
      forward(info.si_value.sival_int);
    } else if (number > 0 && number != SIGCHLD) {
      noteGroupSignal(number);
    }
    reap();
  }

  /// A signal that reaches this process directly has gone to its whole process group.
  void noteGroupSignal(int number) {
    groupSignalledAt_[number] = now();
    if (number != SIGTERM) return;
    std::ranges::copy_if(descendants(), std::inserter(terminated_, terminated_.end()), inOurGroup);
  }

  void forward(int number) {
    const auto earlier = groupSignalledAt_.extract(number);
    const bool groupHasIt = earlier && now() < earlier.mapped() + kSameSignal;
    for (const pid_t pid : descendants()) {
      if (groupHasIt && inOurGroup(pid) && pid != command_) continue;
      ::kill(pid, number);
      if (number == SIGTERM) terminated_.insert(pid);
    }
  }

  /// Many programs take a second SIGTERM as the order to skip their clean-up.
  void stop(pid_t pid, Instant killAt) {
    if (now() >= killAt) {
      ::kill(pid, SIGKILL);
    } else if (terminated_.insert(pid).second) {
      ::kill(pid, SIGTERM);
      ::kill(pid, SIGCONT);
    }
  }

  void reap() {
    int status = 0;
    for (pid_t pid = 0; (pid = ::waitpid(-1, &status, WNOHANG)) > 0;) {
      if (pid == command_) status_ = shellStatus(status);
    }
  }

  App& app_;
  pid_t command_ = 0;
  sigset_t signals_{};
  std::optional<int> status_;
  bool toldToEnd_ = false;
  std::set<pid_t> terminated_;
  std::map<int, Instant> groupSignalledAt_;
};

}  // namespace

Result<std::unique_ptr<Process>> startTree(Runtime& runtime, Command command, int guardianPipe) {
  // The supervisor closes this pipe once the command runs, or writes why it does not.
  std::array<int, 2> errorPipe{};
  if (::pipe2(errorPipe.data(), O_CLOEXEC) != 0) {
    return refuse(ErrorClass::Fatal, "cannot make a pipe: {}", std::strerror(errno));
  }
  for (const int inherited : {errorPipe[1], guardianPipe}) ::fcntl(inherited, F_SETFD, 0);
  command.argv.insert(command.argv.begin(),
                      {"/proc/self/exe", "supervise", std::to_string(errorPipe[1]),
                       std::to_string(guardianPipe), "--"});
  // An enclosing run leaves this tree to the run that it belongs to.
  command.environment[kDetachedVariable] = "1";
  auto supervisor = runtime.start(command);
  ::close(errorPipe[1]);
  ::fcntl(guardianPipe, F_SETFD, FD_CLOEXEC);
  const std::unique_ptr<std::FILE, int (*)(std::FILE*)> pipe(::fdopen(errorPipe[0], "r"),
                                                             std::fclose);
  const auto failure = BIVY_TRY(readFile("the supervisor's report", pipe.get()));
  if (supervisor && !failure.empty()) return refuse(ErrorClass::Invalid, "{}", failure);
  return supervisor;
}

int awaitTree(Process& supervisor, const std::function<void()>& step) {
  signals::forwardTo(supervisor.pid());
  // A signal may have come while the command was being started.
  if (signals::interrupted()) signals::forward(supervisor.pid(), SIGTERM);
  auto status = supervisor.poll();
  for (; !status; status = supervisor.poll()) step();
  signals::forwardTo(0);
  return *status;
}

void endTree(const Process& supervisor) { ::kill(supervisor.pid(), kEndSignal); }

int superviseCommand(App& app) {
  const auto& descriptors = app.args.descriptors;
  const auto keepFromCommand = [](int each) { return ::fcntl(each, F_SETFD, FD_CLOEXEC) == 0; };
  if (app.args.commandLine.empty() || descriptors.empty() ||
      !std::ranges::all_of(descriptors, keepFromCommand)) {
    throw Refusal{{"only `bivy run` starts a supervisor"}};
  }
  const int errorPipe = descriptors.front();
  ::unsetenv(kDetachedVariable);
  Supervisor supervisor(app);
  const auto command = startProcess({.argv = app.args.commandLine});
  if (!command) {
    const auto& message = command.error().message;
    std::ignore = ::write(errorPipe, message.data(), message.size());
    return kRunFailed;
  }
  ::close(errorPipe);
  // The command has been reaped by then, so its destructor must not signal its pid.
  std::_Exit(supervisor.await((*command)->pid()));
}

}  // namespace bivy::cli
