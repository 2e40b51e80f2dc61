#pragma once

#include "core/engine/preview.hpp"

#include <vector>

namespace bivy {

/// Asks the providers what these resources cost, all at once and for a few seconds at most. An
/// estimate never fails a command: one that cannot be made has a notice and no charges.
std::vector<Cost> estimateCosts(const Services& services, const std::vector<Record>& records);

/// Does the same for resources that need not exist, and fills in each `cost`.
void addCosts(const Services& services, std::vector<Preview>& previews);

}  // namespace bivy
