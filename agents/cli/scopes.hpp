#pragma once

#include "agents/cli/app.hpp"

#include <string>
#include <vector>

namespace bivy::cli {

/// A provider, and where to look with it.
struct ProviderScope {
  Provider* provider = nullptr;
  StringMap access;
};

/// Returns the named providers, each with the keys of --scope that it has. Throws a Refusal.
std::vector<ProviderScope> scopesOf(App& app, const std::vector<std::string>& names);

}  // namespace bivy::cli
