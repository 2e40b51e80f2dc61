#include "agents/client/documents.hpp"

#include <bivy/yaml_writer.hpp>

namespace bivy::client {

const std::string& namespaceOf(const std::vector<Manifest>& manifests) {
  const auto& first = manifests.front().resource.metadata.namespace_;
  Problems problems;
  for (const auto& manifest : manifests) {
    if (manifest.resource.metadata.namespace_ == first) continue;
    problems.push_back(manifest.problem(
        {"metadata.namespace",
         fmt::format("a server takes one namespace at a time, and the first is {}", first)}));
  }
  cli::refuseOn(std::move(problems));
  return first;
}

std::string textOf(const Manifest& manifest) {
  auto document = *manifest.source;
  // A run puts its own namespace in place of the document's.
  document.at("metadata").as_object().erase("namespace");
  return writeYaml(JsonArray(1, document));
}

Problems problemsOf(const Violations& violations, const std::vector<Manifest>& manifests) {
  std::map<std::string, const Manifest*> bySource;
  for (const auto& manifest : manifests) {
    bySource.emplace(itemPath("manifests", bySource.size()), &manifest);
  }
  Problems problems;
  for (const auto& each : violations) {
    const auto known = bySource.find(each.source());
    problems.push_back(known == bySource.end()
                           ? Problem{each.source(), {}, each.field(), each.description()}
                           : known->second->problem({each.field(), each.description()}));
  }
  return problems;
}

}  // namespace bivy::client
