// Runs one command, adopts its orphans, notes how it ended, and exits after its last descendant.

#include "plugins/local/supervisor/contract.hpp"

#include <sys/prctl.h>
#include <sys/wait.h>
#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <cstring>

namespace bivy::local::supervisor {
namespace {

[[noreturn]] void die(const char* action) {
  std::fprintf(stderr, "bivy-supervisor: cannot %s: %s\n", action, std::strerror(errno));
  ::_exit(EXIT_FAILURE);
}

/// The first note under a name stands.
bool note(const std::string& name, const std::string& text) {
  return ::symlinkat(text.c_str(), kRootFd, name.c_str()) == 0;
}

void maskSignals(int how) {
  sigset_t all;
  ::sigfillset(&all);
  ::sigprocmask(how, &all, nullptr);
}

/// A hard limit may forbid the tag. The tree is then known only through the supervisor.
void wearTag(rlim_t tag) {
  rlimit limit{};
  ::getrlimit(kTagLimit, &limit);
  limit.rlim_cur = tag;
  ::setrlimit(kTagLimit, &limit);
}

/// Goes on in a child, so that bivy has none to reap. The parent exits once `announce` is done.
int detach() {
  std::array<int, 2> pipe{};
  if (::pipe2(pipe.data(), O_CLOEXEC) != 0) die("make a pipe");
  const pid_t child = ::fork();
  if (child < 0) die("fork");
  if (child == 0) {
    ::close(pipe[0]);
    return pipe[1];
  }
  ::close(pipe[1]);
  char nothing = 0;
  ::_exit(::read(pipe[0], &nothing, 1) == 0 ? EXIT_SUCCESS : EXIT_FAILURE);
}

void announce(const std::string& stem, int parentPipe) {
  const auto self = factsOf(::getpid());
  const auto boot = bootId();
  if (!self || !boot || !note(stem + kPidSuffix, identityOf(*self, *boot))) die("record its pid");
  ::close(kLockFd);
  ::close(parentPipe);
}

std::string describeEnd(int status) {
  if (WIFEXITED(status)) return "exited with status " + std::to_string(WEXITSTATUS(status));
  const int signal = WTERMSIG(status);
  return "was killed by signal " + std::to_string(signal) + " (" + ::strsignal(signal) + ")";
}

pid_t start(const std::string& stem, char** command) {
  const pid_t child = ::fork();
  if (child > 0) return child;
  if (child == 0) {
    // In a session of its own, the command's `kill 0` spares the supervisor.
    ::setsid();
    maskSignals(SIG_UNBLOCK);
    if (::fchdir(kDirectoryFd) == 0) ::execvp(command[0], command);
  }
  const std::string why = std::strerror(errno);
  note(stem + kEndSuffix,
       "could not be started: " + std::string(command[0]).substr(0, 500) + ": " + why);
  ::_exit(EXIT_FAILURE);
}

void supervise(const std::string& stem, rlim_t tag, char** command) {
  maskSignals(SIG_BLOCK);
  wearTag(tag);
  for (int fd = kRootFd; fd < kFirstFreeFd; ++fd) ::fcntl(fd, F_SETFD, FD_CLOEXEC);
  const int parentPipe = detach();
  if (::chdir("/") != 0 || ::prctl(PR_SET_CHILD_SUBREAPER, 1) != 0) die("adopt orphans");
  announce(stem, parentPipe);

  const pid_t main = start(stem, command);
  int status = 0;
  for (pid_t ended = 0; (ended = ::wait(&status)) > 0;) {
    if (ended == main) note(stem + kEndSuffix, describeEnd(status));
  }
}

}  // namespace
}  // namespace bivy::local::supervisor

int main(int argc, char** argv) {
  if (argc < 4) {
    std::fputs("bivy-supervisor is started by bivy's local provider, not by hand\n", stderr);
    return 2;
  }
  bivy::local::supervisor::supervise(argv[1], std::strtoull(argv[2], nullptr, 10), argv + 3);
  // No exit handlers: a helper that one started would be taken for the command's, and killed.
  ::_exit(EXIT_SUCCESS);
}
