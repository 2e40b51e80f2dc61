#include "agents/cli/commands/commands.hpp"
#include "agents/cli/process_tree.hpp"
#include "agents/cli/signals.hpp"
#include "core/engine/environment.hpp"

#include <fcntl.h>

#include <cstring>

namespace bivy::cli {
namespace {

namespace fs = std::filesystem;

/// A folder for the command's kubeconfigs. It goes with the command, since the resources may be
/// destroyed on another machine.
class PrivateFolder {
 public:
  PrivateFolder() : path_(fs::temp_directory_path() / "bivy-XXXXXX") {
    if (::mkdtemp(path_.data()) == nullptr)
      throw refusal("cannot make {}: {}", path_, std::strerror(errno));
  }
  PrivateFolder(const PrivateFolder&) = delete;
  PrivateFolder& operator=(const PrivateFolder&) = delete;
  ~PrivateFolder() {
    std::error_code ignored;
    fs::remove_all(path_, ignored);
  }

  const std::string& path() const { return path_; }

 private:
  std::string path_;
};

std::vector<Record> targetsOf(App& app) {
  std::vector<Record> records;
  records.reserve(app.args.names.size());
  for (const auto& name : app.args.names) records.push_back(app.requireLive(name));
  if (!records.empty()) return records;
  if (app.args.allNamespaces) throw refusal("with -A, name the resources");
  records = app.listLive(app.namespaceName());
  if (records.empty()) throw refusal("nothing is alive in the namespace {}", app.namespaceName());
  return records;
}

}  // namespace

int execCommand(App& app) {
  auto& backend = app.open(StoreAccess::Read);
  const auto records = targetsOf(app);
  const PrivateFolder folder;
  auto base = backend.environment();
  if (!app.args.artifacts.empty()) {
    orRefuse(makeArtifactsFolder(app.args.artifacts));
    base[kArtifactsVariable] = app.args.artifacts;
  }
  CommandEnvironment environment(folder.path(), std::move(base));
  for (const auto& record : records) {
    if (record.phase() != Phase::Ready) {
      app.console.notice(fmt::format("{} is {}, so outputs may be missing", record.name(),
                                     enumName(record.phase())));
    }
    const auto findLive = [&](const std::string& name) -> std::optional<Record> {
      auto found = backend.latest(record.namespaceName(), name);
      if (!found || !found->status.live()) return std::nullopt;
      return backend.withSecrets(std::move(*found));
    };
    orRefuse(environment.addWithDependencies(backend.withSecrets(record), findLive));
  }

  signals::catchInterrupts("", kRunFailed);
  const Fd noGuardian(::open("/dev/null", O_RDONLY | O_CLOEXEC));
  const auto process = orRefuse(
      startTree(*app.runtime, {app.args.commandLine, environment.variables()}, noGuardian.get()));
  return awaitTree(*process, [&] { app.runtime->wait(app.runtime->now().boot + 20ms); });
}

}  // namespace bivy::cli
