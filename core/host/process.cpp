#include "core/host/process.hpp"

#include <fcntl.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <csignal>
#include <cstring>

namespace bivy {
namespace {

/// A process group that is killed if this process dies. Its leader does nothing but wait for that.
class Group {
 public:
  Group() {
    const pid_t parent = ::getpid();
    leader_ = ::fork();
    if (leader_ == 0) lead(parent);
    if (leader_ > 0) ::setpgid(leader_, leader_);
  }
  Group(const Group&) = delete;
  Group& operator=(const Group&) = delete;

  /// Leaves the other members running.
  ~Group() {
    if (leader_ < 0) return;
    ::kill(leader_, SIGKILL);
    TEMP_FAILURE_RETRY(::waitpid(leader_, nullptr, 0));
  }

  /// Negative if it could not be made.
  pid_t id() const { return leader_; }

 private:
  /// Runs after fork, so it allocates nothing.
  [[noreturn]] static void lead(pid_t parent) {
    // A lock or a pipe that stayed open here would hide the parent's death from others.
    ::closefrom(0);
    sigset_t all;
    ::sigfillset(&all);
    ::sigprocmask(SIG_BLOCK, &all, nullptr);
    ::prctl(PR_SET_PDEATHSIG, SIGHUP);
    while (::getppid() == parent) ::sigwaitinfo(&all, nullptr);
    ::kill(-::getpid(), SIGKILL);
    ::_exit(EXIT_FAILURE);
  }

  pid_t leader_;
};

class Child final : public Process {
 public:
  Child(pid_t pid, std::unique_ptr<Group> group) : pid_(pid), group_(std::move(group)) {}
  Child(const Child&) = delete;
  Child& operator=(const Child&) = delete;

  ~Child() override {
    if (status_) return;
    if (group_) ::kill(-group_->id(), SIGKILL);
    ::kill(pid_, SIGKILL);
    TEMP_FAILURE_RETRY(::waitpid(pid_, nullptr, 0));
  }

  std::optional<int> poll() override {
    int status = 0;
    if (!status_ && ::waitpid(pid_, &status, WNOHANG) == pid_) status_ = shellStatus(status);
    return status_;
  }

  pid_t pid() const override { return pid_; }

 private:
  pid_t pid_;
  std::unique_ptr<Group> group_;
  std::optional<int> status_;
};

/// Runs between fork and exec, so it allocates nothing. Returns only on failure.
void become(const Command& command, char** argv, char** environment, pid_t parent, pid_t group) {
  for (const int number : {SIGINT, SIGTERM, SIGHUP, SIGPIPE, SIGXFSZ}) ::signal(number, SIG_DFL);
  sigset_t none;
  ::sigemptyset(&none);
  ::sigprocmask(SIG_SETMASK, &none, nullptr);
  ::prctl(PR_SET_PDEATHSIG, command.background ? SIGKILL : SIGTERM);
  if (::getppid() != parent) return;
  if (command.background) {
    ::setpgid(0, group);
    ::signal(SIGTTOU, SIG_IGN);
    ::dup2(::open("/dev/null", O_RDONLY | O_CLOEXEC), STDIN_FILENO);
    ::dup2(STDERR_FILENO, STDOUT_FILENO);
  }
  if (!command.directory.empty() && ::chdir(command.directory.c_str()) != 0) return;
  // execvpe would search our own PATH.
  environ = environment;
  ::execvp(argv[0], argv);
}

}  // namespace

std::vector<std::string> environmentWith(const StringMap& added) {
  std::vector<std::string> entries;
  for (char** entry = environ; *entry != nullptr; ++entry) {
    const std::string text = *entry;
    if (!added.contains(text.substr(0, text.find('=')))) entries.push_back(text);
  }
  for (const auto& [name, value] : added) entries.push_back(fmt::format("{}={}", name, value));
  return entries;
}

int shellStatus(int waitStatus) {
  return WIFEXITED(waitStatus) ? WEXITSTATUS(waitStatus) : 128 + WTERMSIG(waitStatus);
}

std::vector<char*> pointersTo(std::vector<std::string>& words) {
  std::vector<char*> pointers(words.size() + 1);
  std::ranges::transform(words, pointers.begin(), [](std::string& word) { return word.data(); });
  return pointers;
}

// Not posix_spawn, which cannot ask for a signal at the parent's death.
Result<std::unique_ptr<Process>> startProcess(const Command& command) {
  const auto cannotStart = [&](int error) {
    return refuse(ErrorClass::Invalid, "cannot run {}{}: {}", command.argv.front(),
                  command.directory.empty() ? "" : " in " + command.directory,
                  std::strerror(error));
  };
  auto words = command.argv;
  auto entries = environmentWith(command.environment);
  auto argv = pointersTo(words);
  auto environment = pointersTo(entries);

  auto group = command.background ? std::make_unique<Group>() : nullptr;
  if (group && group->id() < 0) return cannotStart(errno);
  std::array<int, 2> report{};  // Closed by a successful exec; else it carries errno.
  if (::pipe2(report.data(), O_CLOEXEC) != 0) return cannotStart(errno);
  const pid_t parent = ::getpid();
  const pid_t pid = ::fork();
  if (pid == 0) {
    become(command, argv.data(), environment.data(), parent, group ? group->id() : 0);
    std::ignore = ::write(report[1], &errno, sizeof(errno));
    ::_exit(127);
  }
  int error = pid < 0 ? errno : 0;
  ::close(report[1]);
  TEMP_FAILURE_RETRY(::read(report[0], &error, sizeof(error)));
  ::close(report[0]);

  auto child = pid < 0 ? nullptr : std::make_unique<Child>(pid, std::move(group));
  if (error != 0) return cannotStart(error);
  return child;
}

}  // namespace bivy
