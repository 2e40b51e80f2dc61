#pragma once

#include "core/host/runtime.hpp"

#include <memory>
#include <optional>

namespace bivy {

/// A hook or a program. Its watchdog kills it when the resource's lease lapses, even if bivy is
/// stalled, so that a successor never works beside it.
class LeasedProcess {
 public:
  struct Exit {
    int status = 0;
    bool leaseLapsed = false;
  };

  /// A lease with no end cannot lapse.
  static Result<LeasedProcess> start(Runtime& runtime, Command command,
                                     std::optional<Instant> leaseEnd);

  /// Returns the exit if there is one. Otherwise the process may live until `leaseEnd`.
  std::optional<Exit> poll(std::optional<Instant> leaseEnd);

  void terminate() { process_->terminate(); }

 private:
  LeasedProcess(const Runtime& runtime, std::unique_ptr<Process> process,
                std::optional<Instant> leaseEnd)
      : runtime_(&runtime), process_(std::move(process)), leaseEnd_(leaseEnd) {}

  const Runtime* runtime_;
  std::unique_ptr<Process> process_;
  std::optional<Instant> leaseEnd_;
};

}  // namespace bivy
