#include "plugins/local/process_tree.hpp"

#include "plugins/local/posix.hpp"

#include <sys/syscall.h>
#include <charconv>
#include <map>

namespace bivy::local {
namespace {

/// After a failed read under /proc: the process has ended, or is another user's and hidden.
bool outOfSight() { return errno == ENOENT || errno == ESRCH || errno == EACCES || errno == EPERM; }

/// The number that `text` starts with, or 0.
template <class Number>
Number leadingNumber(std::string_view text) {
  Number number = 0;
  std::from_chars(text.data(), text.data() + text.size(), number);
  return number;
}

Result<std::optional<ProcessFacts>> living(pid_t pid) {
  auto process = supervisor::factsOf(pid);
  if (!process && !outOfSight()) return cannot("read", "the process table");
  if (process && process->dead) process.reset();
  return process;
}

Result<bool> stillLives(const ProcessFacts& process) {
  const auto now = BIVY_TRY(living(process.pid));
  return now && now->start == process.start;
}

Result<bool> wearsTag(pid_t pid, std::int64_t tag) {
  constexpr std::string_view kRow = "Max file locks";
  const auto limits = supervisor::readProc(fmt::format("{}/limits", pid));
  if (!limits && !outOfSight()) return cannot("read", "the process table");
  const auto row = limits ? limits->find(kRow) : std::string::npos;
  if (row == std::string::npos) return false;
  const auto soft = limits->substr(limits->find_first_not_of(' ', row + kRow.size()));
  return tag != 0 && leadingNumber<std::int64_t>(soft) == tag;
}

Result<std::vector<ProcessFacts>> scan(const std::string& identity, std::int64_t tag) {
  const auto boot = supervisor::bootId();
  const Fd proc(::open("/proc", O_PATH | O_CLOEXEC));
  if (!boot || !proc) return cannot("read", "the process table");
  std::vector<ProcessFacts> tree;
  if (!identity.ends_with(*boot)) return tree;

  std::multimap<pid_t, ProcessFacts> othersByParent;
  for (const auto& name : BIVY_TRY(listNames(proc, "/proc"))) {
    const auto pid = leadingNumber<pid_t>(name);
    if (pid == 0) continue;
    const auto process = BIVY_TRY(living(pid));
    if (!process) continue;
    if (supervisor::identityOf(*process, *boot) == identity || BIVY_TRY(wearsTag(pid, tag))) {
      tree.push_back(*process);
    } else {
      othersByParent.emplace(process->parent, *process);
    }
  }

  for (std::size_t next = 0; next < tree.size(); ++next) {
    const auto [first, last] = othersByParent.equal_range(tree[next].pid);
    // A parent that has ended since may have left its pid to a stranger with children.
    if (first == last || !BIVY_TRY(stillLives(tree[next]))) continue;
    for (auto child = first; child != last; ++child) tree.push_back(child->second);
    othersByParent.erase(first, last);
  }
  return tree;
}

}  // namespace

Result<std::optional<ProcessFacts>> findProcess(const std::string& identity) {
  const auto boot = supervisor::bootId();
  if (!boot) return cannot("read", "the boot id");
  auto process = BIVY_TRY(living(leadingNumber<pid_t>(identity)));
  if (process && supervisor::identityOf(*process, *boot) != identity) process.reset();
  return process;
}

Result<std::vector<ProcessFacts>> findTree(const std::string& identity, std::int64_t tag) {
  auto tree = BIVY_TRY(scan(identity, tag));
  // A process that forks and exits during one scan hides both itself and its child from it.
  return tree.empty() ? scan(identity, tag) : tree;
}

Result<> sendSignal(const ProcessFacts& process, int signal) {
  const auto failure = [&](int error) -> Result<> {
    if (error == ESRCH) return {};
    return cannot("signal", fmt::format("process {} ({})", process.pid, process.name), error);
  };
  // The descriptor stays with the process that had the pid, so the check cannot go stale.
  const Fd handle(static_cast<int>(::syscall(SYS_pidfd_open, process.pid, 0)));
  const int openError = errno;
  if (!BIVY_TRY(stillLives(process))) return {};
  if (!handle) return failure(openError);
  if (::syscall(SYS_pidfd_send_signal, handle.get(), signal, nullptr, 0) != 0)
    return failure(errno);
  return {};
}

}  // namespace bivy::local
