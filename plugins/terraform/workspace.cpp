#include "plugins/terraform/workspace.hpp"

#include "plugins/terraform/module_files.hpp"
#include "plugins/terraform/review/late_tags.hpp"

#include <bivy/file.hpp>

#include <boost/algorithm/string/replace.hpp>

#include <fstream>
#include <set>
#include <sstream>

namespace bivy::terraform {
namespace {

namespace fs = std::filesystem;

/// Override files apply in the order of their names, and the last backend wins.
constexpr const char* kOverrideFile = "zzzz_bivy_override.tf.json";
/// With no state to start from, OpenTofu 1.11 saves only the latest object while it applies.
constexpr const char* kEmptyState =
    R"({"version": 4, "serial": 1, "lineage": "bivy", "outputs": {}, "resources": []})";
constexpr std::size_t kLongestComplaint = 700;

/// An entry of `modules/modules.json` in the program's data folder.
struct InstalledModule {
  std::string Key;
  std::string Dir;
};
BOOST_DESCRIBE_STRUCT(InstalledModule, (), (Key, Dir))

struct InstalledModules {
  std::vector<InstalledModule> Modules;
};
BOOST_DESCRIBE_STRUCT(InstalledModules, (), (Modules))

Result<InstalledModules> installedModules(const fs::path& dataFolder) {
  const auto file = dataFolder / "modules/modules.json";
  if (!fs::exists(file)) return {};
  return fromJsonText<InstalledModules>(BIVY_TRY(readFile(file)));
}

/// The operator's own settings must not move the state, narrow a plan, or hide the mark.
StringMap fixedVariables() {
  StringMap variables{{"TF_IN_AUTOMATION", "1"},
                      {"TF_INPUT", "0"},
                      {"TF_WORKSPACE", "default"},
                      {"CHECKPOINT_DISABLE", "1"}};
  for (const char* name : {"TF_CLI_ARGS", "TF_CLI_ARGS_get", "TF_CLI_ARGS_init", "TF_CLI_ARGS_plan",
                           "TF_CLI_ARGS_show", "TF_CLI_ARGS_apply", "TF_ENCRYPTION",
                           "TF_AWS_IGNORE_TAGS_KEYS", "TF_AWS_IGNORE_TAGS_KEY_PREFIXES"}) {
    variables[name] = "";
  }
  return variables;
}

/// Returns the first of the program's errors as one line.
std::string complaintIn(const std::string& errors) {
  constexpr std::string_view kStart = "Error: ";
  const auto first = errors.find(kStart);
  const auto begin = first == std::string::npos ? 0 : first + kStart.size();
  const auto next = errors.find(fmt::format("\n{}", kStart), begin);
  std::istringstream stream(errors.substr(begin, next == std::string::npos ? next : next - begin));
  std::string line;
  for (std::string word; stream >> word;) {
    if (line.size() > kLongestComplaint) return line + " …";
    line += (line.empty() ? "" : " ") + word;
  }
  return next == std::string::npos ? line : line + " (and more errors)";
}

Failure failureOf(const Program& program, const ProgramResult& result) {
  const auto complaint = complaintIn(result.errors);
  return refuse(ErrorClass::Fatal, "{} failed: {}", program.name,
                complaint.empty() ? fmt::format("exit status {}", result.status) : complaint);
}

bool isOnPath(const std::string& program) {
  const char* path = std::getenv("PATH");
  std::istringstream folders(path == nullptr ? "" : path);
  for (std::string folder; std::getline(folders, folder, ':');) {
    if (::access((fs::path(folder) / program).c_str(), X_OK) == 0) return true;
  }
  return false;
}

}  // namespace

Result<std::string> findProgram(const std::optional<std::string>& wanted) {
  for (const auto& program : wanted ? Words{*wanted} : Words{"terraform", "tofu"}) {
    if (isOnPath(program)) return program;
  }
  return refuse(ErrorClass::Invalid, "{} on the PATH; install it",
                wanted ? *wanted + " is not" : "neither terraform nor tofu is");
}

Workspace::Workspace(Host& host, std::string program, StringMap variables, fs::path folder)
    : host_(host),
      program_(std::move(program)),
      variables_(std::move(variables)),
      folder_(std::move(folder)),
      root_(folder_) {
  variables_.merge(fixedVariables());
  variables_["TF_DATA_DIR"] = folder_ / "data";
}

Result<Workspace> Workspace::open(Host& host, std::string program, StringMap variables) {
  auto folder = BIVY_TRY(host.workspace());
  return Workspace(host, std::move(program), std::move(variables), std::move(folder));
}

Program Workspace::command(const std::string& name, Words flags) const {
  flags.insert(flags.begin(), {program_, name, "-no-color"});
  return {.name = fmt::format("{} {}", program_, name),
          .argv = std::move(flags),
          .environment = variables_,
          .directory = root_,
          .mutating = false,
          .capture = true};
}

Result<std::string> Workspace::run(const Program& program) {
  auto result = BIVY_TRY(host_.run(program));
  if (result.status != 0) return failureOf(program, result);
  return std::move(result.output);
}

Result<JsonObject> Workspace::once(const std::string& name,
                                   const std::function<Result<JsonObject>()>& make) {
  const auto file = folder_ / (name + ".done");
  if (fs::exists(file)) return fromJsonText<JsonObject>(BIVY_TRY(readFile(file)));
  auto made = BIVY_TRY(make());
  BIVY_TRY(writePrivately(file, serialize(made)));
  return made;
}

/// `init -from-module` would copy only the module, and break its paths into the rest of its
/// package.
Result<fs::path> Workspace::fetch(const Config& config) {
  const auto wrapper = folder_ / "fetch";
  JsonObject call{{"source", boost::replace_all_copy(config.module, "${", "$${")}};
  for (const auto& variable : config.vars) call.emplace(variable.key(), nullptr);
  if (config.version) call["version"] = *config.version;
  std::error_code exists;
  fs::create_directory(wrapper, exists);
  BIVY_TRY(writePrivately(wrapper / "main.tf.json",
                          serialize(JsonObject{{"module", JsonObject{{"root", call}}}})));
  auto get = command("get", {});
  get.directory = wrapper;
  get.environment["TF_DATA_DIR"] = wrapper / "data";
  // The module may be unfit to be a child, which fails `get` only once it has been fetched.
  constexpr std::string_view kFetched = "- root in ";
  const auto result = BIVY_TRY(host_.run(get));
  std::istringstream said(result.output);
  for (std::string line; std::getline(said, line);) {
    if (line.starts_with(kFetched)) return wrapper / line.substr(kFetched.size());
  }
  if (result.status != 0) return failureOf(get, result);
  return refuse(ErrorClass::Fatal, "{} has not installed the module", get.name);
}

Result<> Workspace::initialize(const std::optional<fs::path>& folder, const Saved& saved,
                               const JsonObject& vars) {
  root_ = folder_;
  for (int level = 0; level < kParents; ++level) root_ /= ".bivy-parent";
  // Modules make names from `basename(path.cwd)`.
  root_ /= folder ? fs::canonical(*folder).filename() : "module";
  const auto prepare = [&]() -> Result<JsonObject> {
    BIVY_TRY(folder ? copyModule(*folder, root_) : writeModule(saved.files, root_));
    // The state is of the providers that the first apply has chosen.
    if (const auto lock = saved.files.find(kLockFile); lock != saved.files.end()) {
      BIVY_TRY(writePrivately(root_ / kLockFile, lock->second));
    }
    const auto stateFile = folder_ / "state.json";
    const JsonObject local{{"local", JsonObject{{"path", stateFile.string()}}}};
    BIVY_TRY(writePrivately(root_ / kOverrideFile,
                            serialize(JsonObject{{"terraform", JsonObject{{"backend", local}}}})));
    BIVY_TRY(writePrivately(stateFile, saved.state ? serialize(*saved.state) : kEmptyState));
    BIVY_TRY(writePrivately(folder_ / "vars.tfvars.json", serialize(vars)));
    return {};
  };
  BIVY_TRY(once("layout", prepare));
  BIVY_TRY(run(command("init", {})));
  return {};
}

Result<> Workspace::markTexts(const std::string& textMark) {
  const auto write = [&]() -> Result<JsonObject> {
    std::set<fs::path> folders{fs::canonical(root_)};
    for (const auto& module : BIVY_TRY(installedModules(folder_ / "data")).Modules) {
      folders.insert(fs::weakly_canonical(root_ / module.Dir));
    }
    const auto inside = fs::canonical(folder_).string() + '/';
    for (const auto& folder : folders) {
      if (!folder.string().starts_with(inside)) continue;
      const auto text = marksOverride(BIVY_TRY(readCode(folder)), program_ == "tofu", textMark);
      if (!text.empty()) BIVY_TRY(writePrivately(folder / kMarksFile, text));
    }
    return {};
  };
  BIVY_TRY(once("marks", write));
  return {};
}

std::optional<std::string> Workspace::lockFile() const {
  auto text = readFile(root_ / kLockFile);
  return text ? std::optional(*std::move(text)) : std::nullopt;
}

Result<> Workspace::savePlan(Words flags) {
  flags.push_back("-out=" + (folder_ / "plan").string());
  flags.push_back("-var-file=" + (folder_ / "vars.tfvars.json").string());
  BIVY_TRY(run(command("plan", std::move(flags))));
  return {};
}

Result<std::string> Workspace::plan() {
  BIVY_TRY(savePlan({}));
  return run(command("show", {"-json", folder_ / "plan"}));
}

Result<StringMap> Workspace::sources() const {
  auto sources = BIVY_TRY(readCode(root_));
  for (const auto& module : BIVY_TRY(installedModules(folder_ / "data")).Modules) {
    if (module.Key.empty()) continue;
    for (auto& [name, text] : BIVY_TRY(readCode(root_ / module.Dir))) {
      sources[fmt::format("module.{}/{}", module.Key, name)] = std::move(text);
    }
  }
  sources.erase(kOverrideFile);
  std::erase_if(sources,
                [](const auto& file) { return file.first.find(".tfvars") != std::string::npos; });
  return sources;
}

Result<> Workspace::apply(JsonObject save) {
  auto program = command("apply", {folder_ / "plan"});
  program.mutating = true;
  program.capture = false;
  program.stateFile = folder_ / "state.json";
  program.save = std::move(save);
  BIVY_TRY(run(program));
  return {};
}

/// The command `destroy` would print every attribute of every object.
Result<> Workspace::destroy(JsonObject save) {
  BIVY_TRY(savePlan({"-destroy"}));
  return apply(std::move(save));
}

Result<Json> Workspace::state() const {
  std::ostringstream text;
  text << std::ifstream(folder_ / "state.json").rdbuf();
  return text.view().empty() ? Json(JsonObject{}) : parseJson(text.view());
}

}  // namespace bivy::terraform
