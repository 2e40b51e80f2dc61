#include "plugins/karpenter/plan.hpp"

#include <bivy/process.hpp>
#include <bivy/yaml.hpp>

#include <sstream>

namespace bivy::karpenter {
namespace {

constexpr const char* kUpstreamChart = "oci://public.ecr.aws/karpenter/karpenter";
constexpr const char* kPinnedVersion = "1.14.1";
constexpr Duration kRenderTimeout = 3min;
constexpr Duration kVersionTimeout = 20s;
/// The first that reads a chart from an OCI registry.
constexpr std::pair kOldestHelm{3, 8};

/// If helm fails, the error is of class `Invalid` and has helm's complaint as its message.
Result<std::string> runHelm(Host& host, Names words, std::string input, Duration timeout) {
  auto captured = captureOutput(
      {.argv = std::move(words)},
      {.input = std::move(input), .timeout = timeout, .errors = true, .cancelled = [&] {
         return host.cancelled();
       }});
  if (!captured && captured.error().retryable()) return Failure(captured.error());
  if (!captured) {
    return refuse(ErrorClass::Fatal, "{}; installing Karpenter needs it on PATH",
                  captured.error().message);
  }
  if (captured->status == 0) return std::move(captured->output);
  auto complaint = std::move(captured->errors);
  std::ranges::replace(complaint, '\n', ' ');
  complaint.erase(complaint.find_last_not_of(' ') + 1);
  return refuse(ErrorClass::Invalid, "{}", complaint.empty() ? "it gave no reason" : complaint);
}

/// helm would take a bare relative path for a repository and a chart in it.
std::string locationOf(const std::string& chart) {
  return chart.starts_with('/') || chart.find("://") != std::string::npos ? chart : "./" + chart;
}

/// The major and minor number in a text such as `v3.19.0+g3d8990f`.
std::optional<std::pair<int, int>> versionIn(const std::string& text) {
  std::istringstream stream(text.substr(std::min(text.find_first_of("0123456789"), text.size())));
  std::pair<int, int> version;
  char dot = 0;
  if (stream >> version.first >> dot >> version.second && dot == '.') return version;
  return std::nullopt;
}

}  // namespace

Result<std::vector<JsonObject>> renderChart(Host& host, const ControllerConfig& config,
                                            const Release& release) {
  Names words{"helm",
              "template",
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

  auto rendered = runHelm(host, std::move(words), bivy::serialize(values), kRenderTimeout);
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

CheckResult checkHelm(Host& host) {
  const auto problem = [](std::string message) {
    return CheckResult{
        "helm", Severity::Problem, std::move(message),
        fmt::format("put helm {}.{} or later first on the PATH: "
                    "https://helm.sh/docs/intro/install. Only a cluster that already has "
                    "Karpenter needs none",
                    kOldestHelm.first, kOldestHelm.second)};
  };
  const auto said = runHelm(host, {"helm", "version", "--short"}, "", kVersionTimeout);
  if (!said) {
    const bool ran = said.error().class_ == ErrorClass::Invalid;
    return problem((ran ? "`helm version` fails: " : "") + said.error().message);
  }
  const auto line = said->substr(0, said->find('\n'));
  const auto version = versionIn(line);
  if (!version) return problem(fmt::format("`helm version` prints no version: \"{:.80}\"", line));
  if (*version < kOldestHelm) {
    return problem(fmt::format("helm {} cannot read the chart {}", line, kUpstreamChart));
  }
  return {"helm", Severity::Ok, fmt::format("helm {} is on the PATH", line)};
}

}  // namespace bivy::karpenter
