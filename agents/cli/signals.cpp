#include "agents/cli/signals.hpp"

#include <unistd.h>

#include <atomic>
#include <cerrno>
#include <csignal>
#include <forward_list>
#include <tuple>

namespace bivy::cli::signals {
namespace {

struct Exit {
  std::string message;
  int status;
};

/// The list is never freed, since a handler on another thread may be reading an older entry.
auto& exits = *new std::forward_list<Exit>;
std::atomic<const Exit*> currentExit = nullptr;
std::atomic<bool> seen = false;
std::atomic<pid_t> child = 0;

void onSignal(int number, siginfo_t* info, void* /*context*/) {
  const bool again = seen.exchange(true);
  if (const pid_t pid = child; pid != 0) {
    const int savedErrno = errno;
    // A terminal signals the whole process group, so the child has that one already.
    if (info->si_code != SI_KERNEL || number != SIGINT) forward(pid, number);
    errno = savedErrno;
  } else if (again) {
    const auto& [message, status] = *currentExit;
    std::ignore = ::write(STDERR_FILENO, message.data(), message.size());
    ::_exit(status);
  }
}

}  // namespace

void catchInterrupts(std::string message, int status) {
  currentExit = &exits.emplace_front(std::move(message), status);
  struct sigaction action{};
  action.sa_sigaction = onSignal;
  action.sa_flags = SA_SIGINFO | SA_RESTART;
  ::sigaction(SIGINT, &action, nullptr);
  ::sigaction(SIGTERM, &action, nullptr);

  // Under nohup, SIGHUP stays ignored.
  struct sigaction hangUp{};
  ::sigaction(SIGHUP, nullptr, &hangUp);
  if (hangUp.sa_handler != SIG_IGN) ::sigaction(SIGHUP, &action, nullptr);
}

bool interrupted() { return seen; }

void forward(pid_t pid, int number) { ::sigqueue(pid, SIGRTMIN, {.sival_int = number}); }

void forwardTo(pid_t pid) { child = pid; }

}  // namespace bivy::cli::signals
