#pragma once

#include "plugins/aws/account/prices.hpp"
#include "plugins/eks/config.hpp"

namespace bivy::eks {

/// Returns what a config is billed for, with each group at its desired size and its first type.
Result<std::vector<aws::Usage>> usageOf(const Config& config, aws::PriceList& prices);

}  // namespace bivy::eks
