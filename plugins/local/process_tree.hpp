#pragma once

#include "plugins/local/supervisor/contract.hpp"

#include <bivy/error.hpp>

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

namespace bivy::local {

using supervisor::ProcessFacts;

/// The living process that `identity` names. Nothing once it has ended, whoever has its pid now.
Result<std::optional<ProcessFacts>> findProcess(const std::string& identity);

/// The living processes that are provably a supervisor's: itself, all that wear its tag, and their
/// descendants.
Result<std::vector<ProcessFacts>> findTree(const std::string& identity, std::int64_t tag);

/// Signals that very process, or nobody if it has ended.
Result<> sendSignal(const ProcessFacts& process, int signal);

}  // namespace bivy::local
