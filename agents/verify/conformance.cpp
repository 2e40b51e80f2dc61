// This library runs the suite on a fake clock, against a cloud that is a function.

#include "agents/verify/suite.hpp"
#include "core/host/catalog.hpp"
#include "core/host/installation.hpp"
#include "core/host/log.hpp"
#include "core/host/virtual_runtime.hpp"

#include <bivy/conformance/run.hpp>

namespace bivy::conformance {
namespace {

class FakeHost final : public Host {
 public:
  FakeHost(const Cloud& cloud, VirtualRuntime& runtime, CallLimits limits)
      : cloud_(cloud), runtime_(runtime), limits_(std::move(limits)) {}

  Result<HttpResponse> send(const HttpRequest& request) override {
    BIVY_TRY(checkAllowed(request, limits_));
    if (cancelled()) return refuse(ErrorClass::Transient, "cancelled");
    return cloud_(request, now());
  }

  void log(LogLevel level, std::string_view text) override { bivy::log(level, text); }
  Time now() override { return runtime_.now().wall; }
  void pause(Duration duration) override { runtime_.pass(std::max<Duration>(duration, 0s)); }
  bool cancelled() override {
    return limits_.cancelled() || (limits_.sendBy && runtime_.now().boot > *limits_.sendBy);
  }

 private:
  const Cloud& cloud_;
  VirtualRuntime& runtime_;
  CallLimits limits_;
};

}  // namespace

std::vector<std::string> run(const std::string& plugin, const std::string& manifest,
                             const Cloud& cloud) {
  namespace fs = std::filesystem;
  if (!fs::is_regular_file(plugin)) return {"cannot read " + plugin};
  const auto bytes = readFile(manifest);
  if (!bytes) return {bytes.error().message};
  const SourceFile file{manifest, *bytes};

  VirtualRuntime runtime(1);
  Http unused(runtime, {});
  Catalog catalog(pluginPath({fs::absolute(plugin).parent_path()}), unused, runtime);
  const auto hostFor = [&](const CallLimits& limits) {
    return std::make_unique<FakeHost>(cloud, runtime, limits);
  };

  std::vector<std::string> lines;
  Problems problems;
  verify::Suite suite({catalog, runtime, hostFor}, {file}, {}, {}, problems);
  std::ranges::transform(problems, std::back_inserter(lines), &Problem::text);
  if (!lines.empty()) return lines;
  const auto name = fs::path(plugin).stem().string();
  if (std::ranges::none_of(suite.estimates(), [&](const verify::Estimate& each) {
        return each.provider == name && !each.kept;
      })) {
    return {fmt::format("{} has no resource of the provider {} that nothing depends on", manifest,
                        name)};
  }

  const auto report = suite.run({});
  for (const auto& result : report.checks) {
    if (!result.violation) continue;
    lines.push_back(
        fmt::format("{}: check {}: {}", result.resource, result.check, result.detail()));
  }
  for (const auto& left : report.leftovers) {
    lines.push_back(fmt::format("left: {} {}: {}", left.kind, left.id, left.reason));
  }
  return lines;
}

}  // namespace bivy::conformance
