#include "core/engine/places.hpp"

#include "core/model/text.hpp"

namespace bivy {
namespace {

/// Providers that one of them answers for.
struct ProviderGroup {
  Provider* asked = nullptr;
  StringMap access;
  std::vector<std::string> names;
};

std::vector<ProviderGroup> groupProviders(Providers& providers, const Search& search,
                                          std::vector<Gap>& gaps) {
  std::vector<ProviderGroup> groups;
  for (const auto& wanted : search.providers) {
    const auto provider = providers.find(wanted);
    if (!provider) {
      gaps.push_back({{wanted}, "", provider.error().text()});
      continue;
    }
    const auto& name = (*provider)->description().inventoryGroup;
    auto group = std::ranges::find_if(groups, [&](const ProviderGroup& each) {
      return !name.empty() && each.asked->description().inventoryGroup == name;
    });
    if (group == groups.end()) {
      group =
          groups.insert(group, {*provider, accessFor((*provider)->description(), search.access)});
    }
    group->names.push_back(wanted);
  }
  return groups;
}

}  // namespace

StringMap accessFor(const Description& provider, StringMap access) {
  std::erase_if(access,
                [&](const auto& entry) { return !contains(provider.scopeKeys, entry.first); });
  return access;
}

Places findPlaces(Providers& providers, const Search& search, const GiveUp& giveUp) {
  Places found;
  const auto groups = groupProviders(providers, search, found.gaps);
  const auto ask = [&](const ProviderGroup& group, const CallLimits& limits) {
    return group.asked->regions({group.access, search.allRegions}, limits);
  };
  const auto replies = readInParallel(groups, ask, giveUp);
  for (std::size_t i = 0; i < groups.size(); ++i) {
    const auto& names = groups[i].names;
    const auto& reply = replies[i];
    if (!reply) {
      found.gaps.push_back({names, "", reply.error().text()});
      continue;
    }
    if (reply->scopes.empty()) {
      (search.named ? found.gaps : found.skipped).push_back({names, "", reply->reason});
    }
    for (const auto& scope : reply->scopes) {
      auto access = groups[i].access;
      const auto region = valueOf(scope.access, "region");
      if (!region.empty()) access["region"] = region;
      found.places.push_back({names, std::move(access), region, scope});
    }
  }
  return found;
}

}  // namespace bivy
