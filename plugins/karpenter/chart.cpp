#include "plugins/karpenter/plan.hpp"

#include "plugins/kubernetes/common/helm.hpp"

#include <bivy/yaml.hpp>

namespace bivy::karpenter {
namespace {

constexpr const char* kUpstreamChart = "oci://public.ecr.aws/karpenter/karpenter";
constexpr const char* kPinnedVersion = "1.14.1";
/// helm 3.8 is the first that reads a chart from an OCI registry.
const kubernetes::HelmNeed kHelmNeed{.purpose = "installing Karpenter",
                                     .oldestVersion = {3, 8},
                                     .feature = fmt::format("read the chart {}", kUpstreamChart),
                                     .exemption = "a cluster that already has Karpenter"};

/// helm would take a bare relative path for a repository and a chart in it.
std::string locationOf(const std::string& chart) {
  return chart.starts_with('/') || chart.find("://") != std::string::npos ? chart : "./" + chart;
}

}  // namespace

Result<std::vector<JsonObject>> renderChart(Host& host, const ControllerConfig& config,
                                            const Release& release) {
  Names words{"template",
              "karpenter",
              locationOf(config.chart.value_or(kUpstreamChart)),
              fmt::format("--namespace={}", eks::kSystemNamespace),
              "--kube-version=" + release.kubernetesVersion,
              "--version=" + config.version.value_or(kPinnedVersion),
              "--include-crds",
              "--no-hooks",
              "--values=-"};
  for (const auto& [path, value] : release.settings) {
    words.push_back(fmt::format("--set-string={}={}", path, value));
  }
  auto values = config.values;
  // The chart's two replicas need two nodes in two zones.
  values.emplace("replicas", 1);

  auto rendered = kubernetes::runHelm(host, kHelmNeed, std::move(words), bivy::serialize(values));
  if (!rendered && rendered.error().class_ == ErrorClass::Invalid) {
    return invalidField("controller", "helm cannot render the chart: " + rendered.error().message);
  }
  auto documents = readYaml("the rendered chart", BIVY_TRY(std::move(rendered)));
  if (!documents) return invalidField("controller", documents.error().text());
  std::vector<JsonObject> objects;
  for (auto& document : *documents) {
    // helm may also print what it has pulled.
    if (kube::textAt(document.root, "/kind").empty()) continue;
    objects.push_back(std::move(document.root.get_object()));
  }
  return objects;
}

CheckResult checkHelm(Host& host) { return kubernetes::checkHelm(host, kHelmNeed); }

}  // namespace bivy::karpenter
