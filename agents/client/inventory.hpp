#pragma once

// These functions convert the messages about what is alive and what it costs.

#include "agents/client/connection.hpp"
#include "core/engine/inventory.hpp"

namespace bivy::client {

api::GetInventoryRequest requestOf(const Search& search, bool placesOnly);
Listing toListing(const api::GetInventoryResponse& response);
Cost toCost(const api::Cost& message);

}  // namespace bivy::client
