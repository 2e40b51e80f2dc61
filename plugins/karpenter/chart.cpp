#include "plugins/karpenter/plan.hpp"

#include <bivy/yaml.hpp>

#include <spawn.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <csignal>
#include <cstring>
#include <sstream>

namespace bivy::karpenter {
namespace {

constexpr const char* kUpstreamChart = "oci://public.ecr.aws/karpenter/karpenter";
constexpr const char* kPinnedVersion = "1.14.1";
constexpr Duration kRenderTimeout = 3min;
constexpr Duration kVersionTimeout = 20s;
/// The first that reads a chart from an OCI registry.
constexpr std::pair kOldestHelm{3, 8};

/// A file with no name, so that a crash leaves none and a full pipe blocks no one.
class Buffer {
 public:
  explicit Buffer(std::string_view text = {}) : fd_(::memfd_create("helm", MFD_CLOEXEC)) {
    good_ = ::pwrite(fd_, text.data(), text.size(), 0) == std::ssize(text);
  }
  Buffer(const Buffer&) = delete;
  Buffer& operator=(const Buffer&) = delete;
  ~Buffer() { ::close(fd_); }

  int fd() const { return fd_; }
  bool good() const { return good_; }

  std::string text() const {
    std::string text(std::max<off_t>(::lseek(fd_, 0, SEEK_END), 0), '\0');
    text.resize(std::max<ssize_t>(::pread(fd_, text.data(), text.size(), 0), 0));
    return text;
  }

 private:
  int fd_;
  bool good_ = false;
};

/// Input, output and errors, in the order of their descriptors.
using Streams = std::array<Buffer, 3>;

Result<pid_t> startHelm(Names words, const Streams& streams) {
  if (!std::ranges::all_of(streams, &Buffer::good)) {
    return refuse(ErrorClass::Transient, "there is no room for helm's input and output");
  }
  std::vector<char*> argv(words.size() + 1);
  std::ranges::transform(words, argv.begin(), [](std::string& word) { return word.data(); });
  posix_spawn_file_actions_t actions;
  ::posix_spawn_file_actions_init(&actions);
  for (int number = 0; const auto& stream : streams) {
    ::posix_spawn_file_actions_adddup2(&actions, stream.fd(), number++);
  }
  pid_t pid = 0;
  const int error = ::posix_spawnp(&pid, argv[0], &actions, nullptr, argv.data(), environ);
  ::posix_spawn_file_actions_destroy(&actions);
  if (error == 0) return pid;
  return refuse(ErrorClass::Fatal, "cannot run helm: {}; installing Karpenter needs it on PATH",
                std::strerror(error));
}

/// If helm fails, the error is of class `Invalid` and has helm's complaint as its message.
Result<std::string> runHelm(Host& host, Names words, std::string_view input, Duration patience) {
  const Streams streams{Buffer(input), Buffer(), Buffer()};
  const auto pid = BIVY_TRY(startHelm(std::move(words), streams));
  const auto deadline = host.now() + patience;
  int status = -1;
  while (::waitpid(pid, &status, WNOHANG) == 0) {
    if (host.cancelled() || host.now() > deadline) {
      ::kill(pid, SIGKILL);
      TEMP_FAILURE_RETRY(::waitpid(pid, nullptr, 0));
      return refuse(ErrorClass::Transient, "helm has not ended within {}",
                    formatDuration(patience));
    }
    // Not the host's pause, as the program runs in real time whatever the host's clock does.
    ::usleep(10'000);
  }
  if (status == 0) return streams[STDOUT_FILENO].text();
  auto complaint = streams[STDERR_FILENO].text();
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
