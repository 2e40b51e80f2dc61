#pragma once

// What the plugin and bivy-supervisor agree on.
//
//   bivy-supervisor STEM TAG COMMAND…
//
// It returns once a detached supervisor has written `STEM.pid`, or has failed to. The command runs
// only after that, so no process exists that the root does not lead to.

#include <fcntl.h>
#include <sys/resource.h>
#include <unistd.h>
#include <array>
#include <cerrno>
#include <optional>
#include <sstream>
#include <string>

namespace bivy::local::supervisor {

/// The descriptors that it is started with, after the log on 1 and 2.
enum Descriptor {
  kRootFd = 3,
  /// The root's lock. Sharing it keeps it held, even if bivy dies, until `STEM.pid` is written.
  kLockFd,
  /// Where the command runs.
  kDirectoryFd,
  /// Keeps the port reserved for as long as the supervisor lives.
  kPortFd,
  kFirstFreeFd,
};

/// A symlink whose target is the supervisor's `identityOf`.
inline constexpr const char* kPidSuffix = ".pid";
/// A symlink whose target says how the command ended, such as "exited with status 3".
inline constexpr const char* kEndSuffix = ".end";

/// The soft value of this limit is set to TAG, a random number. Linux has ignored the limit since
/// 2.4, and unlike a variable, session or parent, it stays with every descendant.
inline constexpr auto kTagLimit = RLIMIT_LOCKS;

/// A file under /proc, whose content comes in one read. If nothing, `errno` says why.
inline std::optional<std::string> readProc(const std::string& name) {
  const int fd = ::open(("/proc/" + name).c_str(), O_RDONLY | O_CLOEXEC);
  if (fd < 0) return std::nullopt;
  std::array<char, 4096> text{};
  const auto size = ::read(fd, text.data(), text.size());
  const int error = size == 0 ? ESRCH : errno;
  ::close(fd);
  errno = error;
  if (size <= 0) return std::nullopt;
  return std::string(text.data(), size);
}

struct ProcessFacts {
  pid_t pid = 0;
  pid_t parent = 0;
  /// The start time in clock ticks since boot. With the pid, it names one process of one boot.
  unsigned long long start = 0;
  /// All its threads have exited, and it only waits to be reaped.
  bool dead = false;
  std::string name;
};

/// If nothing, `errno` says why.
inline std::optional<ProcessFacts> factsOf(pid_t pid) {
  const auto stat = readProc(std::to_string(pid) + "/stat");
  if (!stat) return std::nullopt;
  // The name may hold any character, a parenthesis included.
  const auto nameBegin = stat->find('(') + 1;
  const auto nameEnd = stat->rfind(')');
  ProcessFacts facts{.pid = pid, .name = stat->substr(nameBegin, nameEnd - nameBegin)};

  std::istringstream fields(stat->substr(nameEnd + 1));
  char state = 0;
  int threads = 0;
  std::string skipped;
  fields >> state >> facts.parent;
  for (int field = 5; field < 20; ++field) fields >> skipped;
  fields >> threads >> skipped >> facts.start;
  facts.dead = (state == 'Z' || state == 'X') && threads <= 1;
  return facts;
}

/// If nothing, `errno` says why.
inline std::optional<std::string> bootId() {
  const auto line = readProc("sys/kernel/random/boot_id");
  if (!line) return std::nullopt;
  return line->substr(0, line->find('\n'));
}

/// Names a process for ever: "<pid> <start> <boot id>".
inline std::string identityOf(const ProcessFacts& process, const std::string& boot) {
  return std::to_string(process.pid) + ' ' + std::to_string(process.start) + ' ' + boot;
}

}  // namespace bivy::local::supervisor
