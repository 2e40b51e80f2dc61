// The local provider: where its root is, and what a config comes to.

#include "plugins/local/kinds.hpp"

#include <bivy/sdk/export.hpp>

#include <pwd.h>
#include <array>
#include <cstdlib>
#include <filesystem>
#include <set>

namespace bivy::local {
namespace {

namespace fs = std::filesystem;

constexpr std::string_view kConfigSchema =
#include "plugins/local/config.schema.json.inc"
    ;
constexpr std::string_view kOutputsSchema =
#include "plugins/local/outputs.schema.json.inc"
    ;

constexpr const char* kRootKey = "root";

struct Config {
  StringMap files;
  std::vector<ProcessSpec> processes;
};
BOOST_DESCRIBE_STRUCT(Config, (), (files, processes))

fs::path pathIn(const char* variable) {
  const char* value = std::getenv(variable);
  return value == nullptr ? "" : value;
}

Result<fs::path> homeFolder() {
  if (auto home = pathIn("HOME"); home.is_absolute()) return home;
  passwd account{};
  passwd* found = nullptr;
  std::array<char, 4096> storage{};
  ::getpwuid_r(::geteuid(), &account, storage.data(), storage.size(), &found);
  if (found == nullptr) return refuse(ErrorClass::Invalid, "set HOME or BIVY_LOCAL_ROOT");
  return account.pw_dir;
}

Result<fs::path> chooseRoot(const StringMap& access) {
  if (const auto stored = access.find(kRootKey); stored != access.end()) return stored->second;
  if (auto root = pathIn("BIVY_LOCAL_ROOT"); !root.empty()) return root;
  // Not `bivy`, which is the state directory wherever the two XDG folders are the same.
  const auto data = pathIn("XDG_DATA_HOME");
  return (data.is_absolute() ? data : BIVY_TRY(homeFolder()) / ".local/share") / "bivy-local";
}

/// The one spelling of a path, whether or not it exists yet.
Result<std::string> resolve(const fs::path& path) {
  std::error_code error;
  auto resolved = fs::absolute(path, error);
  if (!error) resolved = fs::weakly_canonical(resolved, error);
  if (error) return cannot("resolve the local root", path.native(), error.value());
  return resolved.has_filename() ? resolved : resolved.parent_path();
}

Result<> checkFile(const std::string& path, const StringMap& files) {
  const auto field = "files." + path;
  if (const auto steps = splitPath(path); !steps) return invalidField(field, steps.error().message);
  const auto inside = files.lower_bound(path + '/');
  if (inside != files.end() && inside->first.starts_with(path + '/')) {
    return invalidField(field, fmt::format("cannot be a file and the folder of {}", inside->first));
  }
  return {};
}

Result<> checkProcess(const ProcessSpec& process, const std::string& field) {
  const auto hasNul = [](const std::string& text) { return text.find('\0') != std::string::npos; };
  if (process.command.empty() || process.command.front().empty()) {
    return invalidField(field + ".command", "must start with a program");
  }
  if (std::ranges::any_of(process.command, hasNul)) {
    return invalidField(field + ".command", "must not contain a NUL character");
  }
  for (const auto& [name, value] : process.env) {
    const auto variable = fmt::format("{}.env.{}", field, name);
    if (name.empty() || name.find('=') != std::string::npos || hasNul(name)) {
      return invalidField(variable, "is not the name of a variable");
    }
    if (hasNul(value)) return invalidField(variable, "must not contain a NUL character");
    if (process.listen && name == "PORT") {
      return invalidField(variable, "is chosen by bivy when listen is true");
    }
  }
  return {};
}

Result<> check(const Config& config) {
  for (const auto& [path, text] : config.files) BIVY_TRY(checkFile(path, config.files));
  std::set<std::string> names;
  for (const auto& process : config.processes) {
    const auto field = fmt::format("processes[{}]", names.size());
    BIVY_TRY(checkProcess(process, field));
    if (!names.insert(process.name).second) {
      return invalidField(field + ".name",
                          fmt::format("another process is named {}", process.name));
    }
  }
  return {};
}

class LocalProvider final : public sdk::Provider<Config, Session> {
 public:
  LocalProvider() {
    add(directoryKind());
    add(fileKind());
    add(processKind());
  }

  Result<Description> describe() const override {
    auto configSchema = BIVY_TRY(parseJson(kConfigSchema));
    auto outputsSchema = BIVY_TRY(parseJson(kOutputsSchema));
    return Description{.name = "local",
                       .version = BIVY_VERSION,
                       .summary = "A private directory, files and processes on this machine",
                       .configSchema = std::move(configSchema),
                       .outputsSchema = std::move(outputsSchema),
                       .scopeKeys = {kRootKey},
                       .settle = 0s,
                       .runsPrograms = true};
  }

  Result<Scope> scope(Host& /*host*/, const StringMap& access) override {
    const auto chosen = BIVY_TRY(chooseRoot(access));
    const auto root = BIVY_TRY(resolve(chosen));
    BIVY_TRY(Root::open(root));
    return Scope{.identity = {{kRootKey, root}, {"user", std::to_string(::geteuid())}},
                 .access = {{kRootKey, root}}};
  }

  Result<Plan> plan(Host& /*host*/, const Config& config, const PlanRequest& /*request*/) override {
    BIVY_TRY(check(config));
    Plan plan;
    plan.parts.push_back({.key = kDirectory, .kind = kDirectory});
    plan.outputs["directory"] = partOutput(kDirectory, "id");

    std::vector<std::string> storage{kDirectory};
    for (const auto& [path, text] : config.files) {
      storage.push_back(PartKey{kFile, path}.text());
      plan.parts.push_back({.key = storage.back(),
                            .kind = kFile,
                            .spec = sdk::toObject(FileSpec{text}),
                            .needs = {kDirectory}});
    }
    for (const auto& process : config.processes) {
      const auto key = PartKey{kProcess, process.name}.text();
      plan.parts.push_back(
          {.key = key, .kind = kProcess, .spec = sdk::toObject(process), .needs = storage});
      plan.outputs[process.name + "Log"] = partOutput(key, "log");
      if (process.listen) plan.outputs[process.name + "Port"] = partOutput(key, "port");
    }
    return plan;
  }

  Result<Session> open(Host& host, const Scope& scope) override {
    const auto root = scope.identity.find(kRootKey);
    if (root == scope.identity.end()) return refuse(ErrorClass::Invalid, "the scope has no root");
    return Session(host, BIVY_TRY(Root::open(root->second)));
  }

  Result<Discovery> discover(Session& session, const std::optional<std::string>& uid) override {
    auto discovery = BIVY_TRY(Provider::discover(session, uid));
    if (const auto& survey = session.survey(uid)) {
      for (const auto& error : survey->unreadable) discovery.unlisted.push_back({"mark", error});
    }
    return discovery;
  }
};

}  // namespace
}  // namespace bivy::local

BIVY_EXPORT_PROVIDER(bivy::local::LocalProvider)
