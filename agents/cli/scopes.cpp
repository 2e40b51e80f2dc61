#include "agents/cli/scopes.hpp"

namespace bivy::cli {

std::vector<ProviderScope> scopesOf(App& app, const std::vector<std::string>& names) {
  std::vector<ProviderScope> scopes;
  std::set<std::string> allKeys;
  for (const auto& name : std::set(names.begin(), names.end())) {
    auto& scope = scopes.emplace_back(orRefuse(app.catalog.find(name)), app.args.scope);
    const auto& keys = scope.provider->description().scopeKeys;
    std::erase_if(scope.access, [&](const auto& entry) { return !contains(keys, entry.first); });
    allKeys.insert(keys.begin(), keys.end());
  }
  const std::vector known(allKeys.begin(), allKeys.end());
  for (const auto& [key, value] : app.args.scope) {
    if (allKeys.contains(key)) continue;
    const auto hint = didYouMean(key, known);
    throw Refusal{{fmt::format("--scope: unknown key \"{}\"{}", key,
                               hint.empty() ? "; the keys are " + join(known) : hint)}};
  }
  return scopes;
}

}  // namespace bivy::cli
