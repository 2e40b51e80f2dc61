#include "agents/import/import.hpp"

#include "agents/import/eksctl.hpp"
#include "agents/import/envsubst.hpp"
#include "agents/import/testsys.hpp"
#include "core/manifest/manifest.hpp"
#include "core/model/text.hpp"

#include <regex>

namespace bivy::import {
namespace {

constexpr std::string_view kUniqueSuffix = "-${self.shortUid}";
/// EKS allows 100 characters and IAM 64, and the suffix comes to 13.
constexpr std::size_t kLongestStem = 87;
constexpr std::size_t kLongestRoleStem = 51;

/// Returns false if the name has the uid in it already.
bool makeUnique(Json& written, std::size_t longestStem) {
  const auto name = written.is_structured() ? "" : plainText(written);
  const auto mentions = [&](const char* word) { return name.find(word) != std::string::npos; };
  if (name.empty() || mentions("self.uid") || mentions("self.shortUid")) return false;
  written = name.substr(0, mentions("${") ? name.size() : longestStem).append(kUniqueSuffix);
  return true;
}

void makeRoleNamesUnique(Json& config) {
  static const std::regex kRoleName(
      R"(^(([a-z]\w+(\[\d+\])?\.)?(role|nodeRole)|clusterRole|fargateRole)\.name$)");
  forEachText(config, "", [](Json& text, const std::string& path) {
    if (std::regex_search(path, kRoleName) && !path.starts_with("tags."))
      makeUnique(text, kLongestRoleStem);
  });
}

void makeNamesUnique(std::vector<Document>& documents) {
  std::vector<Json*> manifests;
  for (auto& document : documents) {
    for (const auto& [path, json] : resourcesIn(document.root)) manifests.push_back(json);
  }
  StringMap resourceOfCluster;
  for (auto* manifest : manifests) {
    const auto name = textAt(*manifest, "/spec/config/clusterName");
    if (textAt(*manifest, "/spec/provider") != "eks" ||
        !valueAt(*manifest, "/spec/config").is_object())
      continue;
    auto& config = manifest->at("spec").at("config");
    makeRoleNamesUnique(config);
    if (name.empty() || textAt(config, "/creationPolicy") == "never") continue;
    if (makeUnique(config.at("clusterName"), kLongestStem)) {
      resourceOfCluster[name] = textAt(*manifest, "/metadata/name");
    }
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
    const bool isManifest = !isEksctl && !apiVersion.starts_with("testsys.system/");
    const auto problemsBefore = context.problems.size();
    if (options.envsubst) fillVariables(document, isManifest, context);
    if (context.problems.size() > problemsBefore) {
      anyFailed = true;
      continue;
    }
    if (isManifest) {
      manifests.push_back(std::move(document));
      continue;
    }
    Source source(document, context);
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
