#pragma once

// Starting a supervised process, and the port that it is to listen on.

#include "plugins/local/posix.hpp"

#include <bivy/json.hpp>

#include <string>
#include <vector>

namespace bivy::local {

/// A loopback port that was free, and that no other bivy hands out while `claim` is open.
struct ReservedPort {
  int number = 0;
  Fd claim;
};

Result<ReservedPort> reservePort();

/// Whether something accepts connections on this port of 127.0.0.1.
Result<bool> accepts(int port);

/// Where bivy-supervisor is, relative to this plugin. Fails if it is not there.
Result<std::string> findSupervisor();

/// See supervisor/contract.hpp.
struct Launch {
  /// The supervisor's path, and its arguments.
  std::vector<std::string> arguments;
  /// Added to this process's own.
  StringMap environment;
  const Fd& log;
  const Fd& root;
  const Fd& lock;
  const Fd& directory;
  /// May be empty.
  const Fd& portClaim;
};

/// Runs the supervisor until it has detached. It inherits no other descriptor, and no signal state.
Result<> launch(Launch launch);

}  // namespace bivy::local
