#include "plugins/kubernetes/helm.hpp"

#include "plugins/kubernetes/manifests.hpp"
#include "plugins/kubernetes/marks.hpp"

#include <bivy/file.hpp>

namespace bivy::kubernetes {
namespace {

using Words = std::vector<std::string>;

constexpr const char* kValuesFile = "/values.json";
constexpr const char* kBegunFile = "/begun";

/// Ends the flags, so that no name is taken for one.
Words withChart(Words words, const ReleaseSpec& spec, bool withName = true) {
  if (!spec.repo.empty()) words.push_back("--repo=" + spec.repo);
  if (!spec.version.empty()) words.push_back("--version=" + spec.version);
  words.emplace_back("--");
  if (withName) words.push_back(spec.name);
  words.push_back(spec.chart);
  return words;
}

/// Helm starts each file of its output with a comment that names it.
std::string withoutTemplates(const std::string& rendered) {
  constexpr std::string_view kHeading = "---\n# Source: ";
  std::string files;
  for (auto start = rendered.find(kHeading); start != std::string::npos;) {
    const auto end = rendered.find(kHeading, start + 1);
    const auto file = rendered.substr(start, end - start);
    if (file.find("/templates/") > file.find('\n', kHeading.size())) files += file + '\n';
    start = end;
  }
  return files;
}

/// `helm show crds` of helm 3 puts nothing between two files.
std::string withSeparators(std::string shown) {
  constexpr std::string_view kStart = "\napiVersion:";
  constexpr std::string_view kSeparator = "\n---";
  for (auto at = shown.find(kStart); at != std::string::npos;
       at = shown.find(kStart, at + kSeparator.size() + 1)) {
    shown.insert(at, kSeparator);
  }
  return shown;
}

std::string secondsOf(Duration duration) {
  return fmt::format("{}s", std::chrono::ceil<std::chrono::seconds>(duration).count());
}

}  // namespace

ReleaseSpec located(ReleaseSpec spec, const std::string& directory) {
  namespace fs = std::filesystem;
  if (!spec.digest.empty()) spec.chart = fs::absolute(fs::path(directory) / spec.chart);
  return spec;
}

Result<std::vector<Json>> definitionsOf(Host& host, const ReleaseSpec& spec,
                                        const std::string& kubernetesVersion) {
  const auto rendered =
      runHelm(host, kHelmNeed,
              withChart({"template", "--namespace=" + spec.namespace_, "--include-crds",
                         "--no-hooks", "--kube-version=" + kubernetesVersion, "--values=-"},
                        spec),
              serialize(spec.values));
  if (rendered) return readRendered(withoutTemplates(*rendered));
  if (rendered.error().class_ != ErrorClass::Invalid) return Failure(rendered.error());
  // A chart may render only when it can look into the cluster, as it can during the create.
  auto shown = BIVY_TRY(runHelm(host, kHelmNeed, withChart({"show", "crds"}, spec, false)));
  return readRendered(withSeparators(std::move(shown)));
}

Result<Helm> Helm::open(Host& host, const Login& login, const ReleaseSpec& spec) {
  const auto folder = BIVY_TRY(host.workspace());
  BIVY_TRY(writePrivately(folder + kValuesFile, serialize(spec.values)));
  auto kubeconfig = login.files;
  if (!login.text.empty()) {
    kubeconfig = folder + "/kubeconfig";
    BIVY_TRY(writePrivately(kubeconfig, login.text));
  }
  // Helm's notes may hold passwords, so its output is not shown.
  Program common{.environment = {{"KUBECONFIG", kubeconfig},
                                 {"HELM_KUBECONTEXT", login.context},
                                 {"HELM_DRIVER", "secret"}},
                 .capture = true};
  // These would send helm to another cluster, or as another user, than bivy has checked.
  for (const char* name : {"APISERVER", "ASGROUPS", "ASUSER", "CAFILE", "INSECURE_SKIP_TLS_VERIFY",
                           "TLS_SERVER_NAME", "TOKEN"}) {
    common.environment[fmt::format("HELM_KUBE{}", name)] = "";
  }
  return Helm(host, spec, folder, std::move(common));
}

bool Helm::begun() const { return std::filesystem::exists(folder_ + kBegunFile); }

Program Helm::program(std::string name, const Words& arguments) const {
  auto program = common_;
  program.name = std::move(name);
  program.argv = {"helm", arguments.front(), "--namespace=" + spec_.namespace_,
                  "--timeout=" + secondsOf(spec_.timeout)};
  program.argv.insert(program.argv.end(), arguments.begin() + 1, arguments.end());
  return program;
}

Program Helm::installation(std::string name, Words flags) const {
  // bivy has made the definitions itself, with its mark.
  flags.insert(flags.begin(), {"install", "--skip-crds", "--values=" + folder_ + kValuesFile});
  return program(std::move(name), withChart(std::move(flags), spec_));
}

Result<Rendering> Helm::rehearse() const {
  auto dryRun = installation("helm install --dry-run", {"--dry-run=server", "--output=json"});
  dryRun.mutating = false;
  dryRun.timeout = spec_.timeout;
  const auto result = BIVY_TRY(host_.run(dryRun));
  if (result.status != 0) {
    const bool taken = result.errors.find("cannot be imported") != std::string::npos;
    return refuse(taken ? ErrorClass::Conflict : ErrorClass::Invalid,
                  "helm cannot install the chart: {}", complaintIn(result.errors));
  }
  // Helm may first print what it has pulled.
  const auto start = std::min(result.output.find('{'), result.output.size());
  const auto release = readJson(std::string_view(result.output).substr(start));
  if (!release) return refuse(ErrorClass::Fatal, "{} printed no release", dryRun.name);
  return Rendering::of(*release);
}

Result<> Helm::change(const Program& program) const {
  BIVY_TRY(writePrivately(folder_ + kBegunFile, ""));
  const auto result = BIVY_TRY(host_.run(program));
  if (result.status == 0) return {};
  return Failure(
      Error{.message = fmt::format("{} failed: {}", program.name, complaintIn(result.errors)),
            .code = kHelmFailed});
}

Result<> Helm::install(const Mark& mark) const {
  Words flags;
  for (const auto& [key, value] : releaseLabels(mark)) {
    flags.push_back(fmt::format("--labels={}={}", key, value));
  }
  if (spec_.wait) flags.insert(flags.end(), {"--wait", "--wait-for-jobs"});
  return change(installation("helm install", std::move(flags)));
}

Result<> Helm::uninstall(JsonObject save) const {
  auto removal = program("helm uninstall", {"uninstall", "--keep-history", "--", spec_.name});
  removal.save = std::move(save);
  return change(removal);
}

}  // namespace bivy::kubernetes
