#include "tests/sim/scenario.hpp"

namespace bivy::sim {
namespace {

struct PartShape {
  std::string key;
  std::string kind;
  std::vector<std::string> needs;
  bool inside = false;
  bool changes = false;
  /// It is in that version alone.
  std::optional<std::size_t> onlyIn;

  std::string yaml(std::size_t version) const {
    return fmt::format(
        "{{key: {}, kind: {}, needs: [{}], goesWith: [{}], userNamed: {}, "
        "spec: {{v: {}, size: {}, {}}}}}",
        key, kind, join(needs), inside ? join(needs) : "", kind == "named", changes ? version : 0,
        version, inside ? "inside: true" : "");
  }
};

std::vector<PartShape> randomParts(const std::string& resource, const Random& dice) {
  constexpr std::array kKinds{"plain", "token", "named"};
  std::vector<PartShape> parts;
  std::vector<std::string> supports;
  for (auto left = 1 + dice() % 4; left > 0; --left) {
    PartShape part{.key = fmt::format("{}p{}", resource, parts.size()),
                   .kind = kKinds.at(dice() % kKinds.size()),
                   .changes = dice() % 3 == 0};
    std::ranges::copy_if(supports, std::back_inserter(part.needs),
                         [&](auto&) { return dice() % 3 != 0; });
    if (part.needs.size() == 2 && dice() % 2 == 0) part.kind = "link";
    part.inside =
        part.kind == "link" || (part.needs.size() == 1 && part.kind != "named" && dice() % 3 == 0);
    if (!parts.empty() && dice() % 6 == 0) part.onlyIn = dice() % 2;
    if (!part.inside && !part.onlyIn) supports.push_back(part.key);
    parts.push_back(std::move(part));
  }
  return parts;
}

}  // namespace

std::string manifest(std::string_view name, std::string_view parts, std::string_view spec) {
  return fmt::format(
      "---\n{{apiVersion: bivy.dev/v1alpha1, kind: Resource, metadata: {{name: {}}},\n"
      " spec: {{provider: model, config: {{parts: [{}]}}, {}}}}}\n",
      name, parts, spec);
}

std::string randomPartsYaml(const std::string& resource, const Random& dice) {
  std::vector<std::string> yaml;
  for (const auto& part : randomParts(resource, dice)) yaml.push_back(part.yaml(0));
  return join(yaml);
}

Scenario::Scenario(const Random& dice) : ttl(dice() % 2 == 0 ? 90s : 24h) {
  for (auto left = 1 + dice() % 5 / 2; left > 0; --left) {
    const auto name = fmt::format("r{}", names.size());
    const auto dependency = names.empty() || dice() % 4 == 0 ? "" : names[dice() % names.size()];
    const auto spec = fmt::format("ttl: {}, dependsOn: [{}], onFailure: {}", formatDuration(ttl),
                                  dependency, dice() % 2 == 0 ? "keep" : "destroy");
    const auto parts = randomParts(name, dice);
    for (std::size_t version = 0; version < versions.size(); ++version) {
      std::vector<std::string> yaml;
      for (const auto& part : parts) {
        if (part.onlyIn.value_or(version) != version) continue;
        yaml.push_back(part.yaml(version));
        versions[version].partKeys.push_back(part.key);
      }
      versions[version].yaml += manifest(name, join(yaml), spec);
    }
    for (const auto& part : parts) {
      if (part.kind == "named") userNames.push_back(part.key);
    }
    names.push_back(name);
  }
}

}  // namespace bivy::sim
