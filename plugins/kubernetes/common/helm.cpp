#include "plugins/kubernetes/common/helm.hpp"

#include <bivy/process.hpp>

#include <sstream>

namespace bivy::kubernetes {
namespace {

constexpr Duration kVersionTimeout = 20s;

/// The major and minor number in a text such as `v3.19.0+g3d8990f`.
std::optional<std::pair<int, int>> versionIn(const std::string& text) {
  std::istringstream stream(text.substr(std::min(text.find_first_of("0123456789"), text.size())));
  std::pair<int, int> version;
  char dot = 0;
  if (stream >> version.first >> dot >> version.second && dot == '.') return version;
  return std::nullopt;
}

}  // namespace

Result<std::string> runHelm(Host& host, const HelmNeed& need, std::vector<std::string> arguments,
                            std::string input, Duration timeout) {
  arguments.insert(arguments.begin(), "helm");
  auto captured = captureOutput(
      {.argv = std::move(arguments)},
      {.input = std::move(input), .timeout = timeout, .errors = true, .cancelled = [&] {
         return host.cancelled();
       }});
  if (!captured && captured.error().retryable()) return Failure(captured.error());
  if (!captured) {
    return refuse(ErrorClass::Fatal, "{}; {} needs it on PATH", captured.error().message,
                  need.purpose);
  }
  if (captured->status == 0) return std::move(captured->output);
  return refuse(ErrorClass::Invalid, "{}", complaintIn(std::move(captured->errors)));
}

std::string complaintIn(std::string errors) {
  std::ranges::replace(errors, '\n', ' ');
  errors.erase(errors.find_last_not_of(' ') + 1);
  return errors.empty() ? "it gave no reason" : errors;
}

CheckResult checkHelm(Host& host, const HelmNeed& need) {
  const auto problem = [&](std::string message) {
    return CheckResult{
        "helm", Severity::Problem, std::move(message),
        fmt::format("put helm {}.{} or later first on the PATH: "
                    "https://helm.sh/docs/intro/install. Only {} needs none",
                    need.oldestVersion.first, need.oldestVersion.second, need.exemption)};
  };
  const auto said = runHelm(host, need, {"version", "--short"}, "", kVersionTimeout);
  if (!said) {
    const bool ran = said.error().class_ == ErrorClass::Invalid;
    return problem((ran ? "`helm version` fails: " : "") + said.error().message);
  }
  const auto line = said->substr(0, said->find('\n'));
  const auto version = versionIn(line);
  if (!version) return problem(fmt::format("`helm version` prints no version: \"{:.80}\"", line));
  if (*version < need.oldestVersion) {
    return problem(fmt::format("helm {} cannot {}", line, need.feature));
  }
  return {"helm", Severity::Ok, fmt::format("helm {} is on the PATH", line)};
}

}  // namespace bivy::kubernetes
