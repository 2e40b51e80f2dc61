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

std::string textOf(const Source& source) {
  auto document = *source.source;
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

Problems problemsOf(const Violations& violations, const DeclaredPool& pool) {
  const auto sent = readYaml("manifest", textOf(*pool.head)).value().at(0);
  Problems problems;
  for (const auto& each : violations) {
    // A field is relative to its resource, so only its position tells which resource that is.
    const Source* source = pool.head.get();
    for (std::size_t i = 0; i < pool.manifests.size(); ++i) {
      const auto path = memberPath(itemPath("spec.resources", i), each.field());
      if (sent.positionOf(path) == Position{each.line(), each.column()})
        source = &pool.manifests[i];
    }
    problems.push_back(each.source() == "manifest"
                           ? source->problem({each.field(), each.description()})
                           : Problem{each.source(), {}, each.field(), each.description()});
  }
  return problems;
}

}  // namespace bivy::client
