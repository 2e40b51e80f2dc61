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

/// A field that is read twice is reported twice.
Problems withoutRepeats(Problems problems) {
  std::ranges::sort(problems);
  problems.erase(std::unique(problems.begin(), problems.end()), problems.end());
  return problems;
}

}  // namespace

Problems translate(const std::string& file, std::vector<Document>& documents,
                   const Options& options, Problems& problems) {
  Report report{file, options};
  // A resource that bivy cannot have made is no obstacle to destroying the others.
  report.options.ignoreUnsupported |= options.namesOnly;
  std::vector<Document> manifests;
  bool lostOne = false;
  for (auto& document : documents) {
    const auto apiVersion = textAt(document.root, "/apiVersion");
    const bool isEksctl = apiVersion.starts_with("eksctl.io/");
    if (!isEksctl && !apiVersion.starts_with("testsys.system/")) {
      manifests.push_back(std::move(document));
      continue;
    }
    Source source(document, report);
    Document manifest;
    const auto problemsBefore = report.problems.size();
    if ((isEksctl ? eksctl::translate : testsys::translate)(source.root(), manifest)) {
      manifests.push_back(std::move(manifest));
      if (Document second; isEksctl && eksctl::translateKarpenter(source.root(), second)) {
        manifests.push_back(std::move(second));
      }
      if (!options.namesOnly) source.reportRest();
    } else {
      lostOne |= report.problems.size() > problemsBefore;
    }
  }
  // Its dependents would only add that they cannot find it.
  if (lostOne) manifests.clear();
  if (options.uniqueNames) makeNamesUnique(manifests);
  documents = std::move(manifests);
  std::ranges::move(withoutRepeats(std::move(report.problems)), std::back_inserter(problems));
  return options.namesOnly ? Problems{} : withoutRepeats(std::move(report.warnings));
}

}  // namespace bivy::import
