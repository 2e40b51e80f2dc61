#include "agents/import/import.hpp"

#include "agents/import/eksctl.hpp"
#include "agents/import/testsys.hpp"
#include "core/manifest/manifest.hpp"
#include "core/model/text.hpp"

namespace bivy::import {
namespace {

constexpr std::string_view kUniqueSuffix = "-${self.shortUid}";
/// EKS allows 100 characters, and the suffix comes to 13.
constexpr std::size_t kLongestStem = 87;

void makeNamesUnique(std::vector<Document>& documents) {
  std::vector<Json*> manifests;
  for (auto& document : documents) {
    for (const auto& [path, json] : resourcesIn(document.root)) manifests.push_back(json);
  }
  StringMap resourceOfCluster;
  for (auto* manifest : manifests) {
    const auto name = textAt(*manifest, "/spec/config/clusterName");
    const auto mentions = [&](const char* word) { return name.find(word) != std::string::npos; };
    if (textAt(*manifest, "/spec/provider") != "eks" || name.empty() || mentions("self.uid") ||
        mentions("self.shortUid") || textAt(*manifest, "/spec/config/creationPolicy") == "never") {
      continue;
    }
    auto& written = manifest->at("spec").at("config").at("clusterName");
    if (written.is_structured()) continue;
    written = name.substr(0, mentions("${") ? name.size() : kLongestStem).append(kUniqueSuffix);
    resourceOfCluster[name] = textAt(*manifest, "/metadata/name");
  }
  // Instances that spell the old name out would join another run's cluster.
  for (auto* manifest : manifests) {
    const auto provider = textAt(*manifest, "/spec/provider");
    if (provider != "ec2" && provider != "karpenter") continue;
    const auto* pointer =
        provider == "ec2" ? "/spec/config/cluster/name" : "/spec/config/clusterName";
    const auto cluster = resourceOfCluster.find(textAt(*manifest, pointer));
    if (cluster == resourceOfCluster.end()) continue;
    manifest->at_pointer(pointer) = fmt::format("${{{}.clusterName}}", cluster->second);
  }
}

}  // namespace

Problems translate(const std::string& file, std::vector<Document>& documents,
                   const Options& options, Problems& problems) {
  Context context{file, options};
  // A resource that bivy cannot have made is no obstacle to destroying the others.
  context.options.ignoreUnsupported |= options.namesOnly;
  std::vector<Document> manifests;
  bool anyFailed = false;
  for (auto& document : documents) {
    const auto apiVersion = textAt(document.root, "/apiVersion");
    const bool isEksctl = apiVersion.starts_with("eksctl.io/");
    if (!isEksctl && !apiVersion.starts_with("testsys.system/")) {
      manifests.push_back(std::move(document));
      continue;
    }
    Source source(document, context);
    const auto problemsBefore = context.problems.size();
    auto translated = (isEksctl ? eksctl::translate : testsys::translate)(source.root());
    anyFailed |= translated.empty() && context.problems.size() > problemsBefore;
    if (!translated.empty() && !options.namesOnly) source.reportUnread();
    std::ranges::move(translated, std::back_inserter(manifests));
  }
  // The dependents of a document that failed would only add that they cannot find it.
  if (anyFailed) manifests.clear();
  if (options.uniqueNames) makeNamesUnique(manifests);
  documents = std::move(manifests);
  problems.insert(problems.end(), context.problems.begin(), context.problems.end());
  if (options.namesOnly) return {};
  return {context.warnings.begin(), context.warnings.end()};
}

}  // namespace bivy::import
