#include "core/engine/leased_process.hpp"

#include <csignal>

namespace bivy {

Result<LeasedProcess> LeasedProcess::start(Runtime& runtime, Command command,
                                           std::optional<Instant> leaseEnd) {
  if (leaseEnd) command.killAt = leaseEnd->time_since_epoch();
  auto process = BIVY_TRY(runtime.start(command));
  return LeasedProcess(runtime, std::move(process), leaseEnd);
}

std::optional<LeasedProcess::Exit> LeasedProcess::poll(std::optional<Instant> leaseEnd) {
  constexpr int kKilled = 128 + SIGKILL;
  const auto status = process_->poll();
  // A lease that has been renewed too late does not save the process from its watchdog.
  if (status.value_or(kKilled) == kKilled && leaseEnd_ && *leaseEnd_ <= runtime_->now().boot) {
    return Exit{kKilled, true};
  }
  if (status) return Exit{*status};
  if (leaseEnd) {
    process_->postponeKill(leaseEnd->time_since_epoch());
    leaseEnd_ = leaseEnd;
  }
  return std::nullopt;
}

}  // namespace bivy
