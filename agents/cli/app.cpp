#include "agents/cli/app.hpp"

#include "agents/cli/commands/commands.hpp"
#include "agents/cli/eksctl_flags.hpp"
#include "agents/cli/signals.hpp"
#include "agents/import/envsubst.hpp"
#include "core/manifest/names.hpp"
#include "core/model/origin.hpp"

#include <pwd.h>

#include <cstdio>
#include <ranges>

namespace bivy::cli {
namespace {

constexpr std::size_t kMostProblemsShown = 50;

/// A sweep of all regions has a hundred listings, which spend their time waiting.
constexpr std::size_t kThreadsForAllRegions = 32;

std::string ownerName() {
  // In CI the user's name is that of the runner.
  for (const char* name : {"BIVY_OWNER", "GITHUB_ACTOR", "GITLAB_USER_LOGIN"}) {
    if (auto owner = variable(name); !owner.empty()) return owner;
  }
  const auto* user = ::getpwuid(::geteuid());
  return user != nullptr ? user->pw_name : std::to_string(::geteuid());
}

std::string jobAddress() {
  const auto run = variable("GITHUB_RUN_ID");
  if (run.empty()) return variable("CI_JOB_URL");
  return fmt::format("{}/{}/actions/runs/{}/attempts/{}", variable("GITHUB_SERVER_URL"),
                     variable("GITHUB_REPOSITORY"), run, variable("GITHUB_RUN_ATTEMPT", "1"));
}

LogSettings logSettings(const Arguments& args) {
  const auto usual = args.logFormat == LogFormat::JsonLines ? LogLevel::Info : LogLevel::Warning;
  return {args.logFormat, args.verbose ? LogLevel::Debug : usual};
}

/// `NAME` of `NAMESPACE/NAME`.
std::string bare(const std::string& name) { return name.substr(name.find('/') + 1); }

/// Standard input, and a pipe such as `<(command)`, have no folder but the working directory.
std::optional<std::string> folderOf(const std::string& path) {
  namespace fs = std::filesystem;
  std::error_code error;
  const bool stream = path == "-" || path == "/dev/stdin" || path.starts_with("/dev/fd/") ||
                      path.starts_with("/proc/") || !fs::is_regular_file(path, error);
  const auto folder = stream ? fs::current_path(error)
                             : fs::canonical(fs::absolute(path, error).parent_path(), error);
  return error ? std::nullopt : std::optional(folder.string());
}

SourceFile readSource(const std::string& path) {
  const std::string name = path == "-" ? "<stdin>" : path;
  auto bytes = path == "-" ? readFile(name, stdin) : readFile(path);
  if (!bytes) throw Refusal{{bytes.error().message}};
  return {name, *std::move(bytes), folderOf(path)};
}

}  // namespace

Origin callerOrigin() { return makeOrigin(ownerName(), jobAddress()); }

StringMap backendVariables(StringMap variables) {
  for (const char* name : {"BIVY_STATE", "BIVY_SERVER", "BIVY_CONTEXT"}) {
    if (!variable(name).empty()) variables.try_emplace(name);
  }
  return variables;
}

void refuseOn(Problems problems) {
  if (problems.empty()) return;
  std::ranges::sort(problems);
  problems.erase(std::unique(problems.begin(), problems.end()), problems.end());
  std::vector<std::string> messages;
  for (const auto& problem : std::views::take(problems, kMostProblemsShown)) {
    messages.push_back(problem.text());
  }
  if (problems.size() > kMostProblemsShown) {
    messages.push_back(fmt::format("and {} more", problems.size() - kMostProblemsShown));
  }
  throw Refusal{std::move(messages)};
}

App::App(Arguments arguments, MakeBackend make)
    : args(std::move(arguments)),
      makeBackend(make),
      runtime(args.allRegions || args.uid ? makeSystemRuntime(kThreadsForAllRegions)
                                          : makeSystemRuntime()),
      console(*runtime, logSettings(args)),
      http(*runtime, {.caFile = variable("SSL_CERT_FILE")}),
      catalog(pluginPath(args.pluginDirectories), http, *runtime),
      bucketHttp(*runtime, {.caFile = variable("SSL_CERT_FILE"), .requestInterval = 0ms}),
      bucketHost(bucketHttp, *runtime, {.sendBy = Instant::max()}),
      began(runtime->now()) {
  configureLog(logSettings(args));
}

Backend& App::backend() {
  if (!backend_) backend_ = makeBackend(*this);
  return *backend_;
}

Backend& App::open(StoreAccess access) {
  backend().open(access);
  return backend();
}

Outcome App::outcomeOf(const std::string& uid) {
  const auto& outcomes = backend().outcomes();
  return outcomes.contains(uid) ? outcomes.at(uid) : Outcome{};
}

std::string App::namespaceName() {
  return args.namespaceName ? *args.namespaceName : backend().defaultNamespace();
}

std::optional<std::string> App::namespaceFilter() {
  return args.allNamespaces ? std::nullopt : std::optional(namespaceName());
}

std::optional<std::string> App::typedNamespace() const {
  return args.namespaceTyped && !args.allNamespaces ? args.namespaceName : std::nullopt;
}

SourceFile App::readInput(const std::string& path) const {
  auto file = path == kFlagsFile ? SourceFile{path, eksctlFile(args.eksctl), folderOf("-")}
                                 : readSource(path);
  if (args.envsubst) file.bytes = import::markVariables(file.bytes);
  return file;
}

const std::vector<SourceFile>& App::readFiles() {
  if (files_) return *files_;
  files_.emplace();
  for (const auto& path : args.files) files_->push_back(readInput(path));
  return *files_;
}

Overrides App::overrides(Reading reading) {
  const import::Options options{.ignoreUnsupported = args.ignoreUnsupported,
                                .uniqueNames = args.uniqueNames,
                                .namesOnly = reading == Reading::Names,
                                .envsubst = args.envsubst,
                                .withoutNodeGroups = args.eksctl.withoutGroup};
  const auto translate = [this, options](const std::string& file, std::vector<Document>& documents,
                                         Problems& problems) {
    for (const auto& warning : import::translate(file, documents, options, problems)) {
      console.warning(warning.text());
    }
  };
  return {.namespaceName = args.namespaceName,
          .defaultNamespace = namespaceName(),
          .vars = args.vars,
          .flags = {args.ttl, args.labels},
          .takesPools = args.command == createCommand || args.command == validateCommand ||
                        args.command == planCommand || args.command == doctorCommand,
          .translate = translate};
}

std::vector<ProviderScope> App::scopesOf(const std::vector<std::string>& names) {
  std::vector<ProviderScope> scopes;
  std::set<std::string> keys;
  for (const auto& name : std::set(names.begin(), names.end())) {
    const auto description = orRefuse(backend().describe(name));
    scopes.push_back({name, accessFor(description, args.scope)});
    keys.insert(description.scopeKeys.begin(), description.scopeKeys.end());
  }
  const std::vector known(keys.begin(), keys.end());
  for (const auto& [key, value] : args.scope) {
    if (keys.contains(key)) continue;
    const auto hint = didYouMean(key, known);
    throw refusal("--scope: unknown key \"{}\"{}", key,
                  hint.empty() ? "; the keys are " + join(known) : hint);
  }
  return scopes;
}

Search App::search() {
  Search search{
      .access = args.scope, .allRegions = args.allRegions, .named = !args.providers.empty()};
  if (search.named) {
    for (const auto& scope : scopesOf(args.providers)) search.providers.push_back(scope.provider);
    return search;
  }
  search.providers = keysOf(backend().providerFiles());
  if (search.providers.empty()) {
    throw refusal("no provider is installed; name their directory with --plugin-dir");
  }
  // A plugin that cannot be loaded becomes a gap in the search, and stops no other.
  auto loaded = search.providers;
  std::erase_if(loaded, [this](const std::string& name) { return !backend().describe(name); });
  scopesOf(loaded);
  return search;
}

GiveUp App::whenOutOfPatience() { return giveUpAfter(args.timeout.value_or(kDefaultTimeout)); }

GiveUp App::giveUpAfter(Duration patience) {
  const auto deadline = runtime->now().boot + patience;
  return [this, deadline] {
    console.tick();
    return signals::interrupted() || runtime->now().boot >= deadline;
  };
}

std::string App::namespaceIn(const std::string& name) {
  if (name == bare(name)) return namespaceName();
  auto space = name.substr(0, name.find('/'));
  for (const auto& half : {space, bare(name)}) {
    if (const auto valid = checkName(half); !valid) {
      throw refusal("\"{}\" is not NAMESPACE/NAME: {}", name, valid.error().message);
    }
  }
  if (typedNamespace().value_or(space) == space) return space;
  throw refusal("\"{}\" is not in the namespace {} of -n; give only one", name, namespaceName());
}

PoolId App::pool() {
  PoolId id{namespaceIn(args.pool), bare(args.pool)};
  orRefuse(checkName(id.name));
  return id;
}

std::optional<Record> App::lookUp(const std::string& name) {
  if (name != bare(name) || !args.allNamespaces) {
    return backend().latest(namespaceIn(name), bare(name));
  }

  const auto alive = namesakes(name);
  if (alive.size() > 1) {
    throw refusal("\"{}\" is in {} namespaces; choose one of {}", name, alive.size(), join(alive));
  }
  if (!alive.empty()) return lookUp(alive.front());
  const auto tombstones = backend().list({.phases = kEndedPhases, .name = name});
  if (tombstones.empty()) return std::nullopt;
  const auto& latest = tombstones.back();
  if (std::ranges::count(tombstones, latest.namespaceName(), &Record::namespaceName) !=
      std::ssize(tombstones)) {
    console.notice(
        fmt::format("{} is the latest of several with that name", latest.qualifiedName()));
  }
  return latest;
}

Record App::require(const std::string& name) {
  if (auto record = lookUp(name)) return std::move(*record);
  std::vector<std::string> names;
  for (const auto& record : listLive(namespaceFilter())) names.push_back(record.name());
  const auto elsewhere = namesakes(name);
  throw refusal("no resource \"{}\"{}{}", name,
                name != bare(name)   ? ""
                : args.allNamespaces ? " in any namespace"
                                     : " in the namespace " + namespaceName(),
                elsewhere.empty() ? didYouMean(name, names) : "; there is " + join(elsewhere));
}

std::vector<std::string> App::namesakes(const std::string& name) {
  std::vector<std::string> names;
  for (const auto& record : listLive(std::nullopt)) {
    if (record.name() == bare(name)) names.push_back(record.qualifiedName());
  }
  return names;
}

std::string App::nameOf(const Record& record) {
  const bool implied = !args.namespaceTyped && record.namespaceName() == namespaceName();
  return implied ? record.name() : record.qualifiedName();
}

Record App::requireLive(const std::string& name) {
  auto record = require(name);
  if (record.status.live()) return record;
  throw refusal("\"{}\" is {}", name, enumName(record.phase()));
}

std::string App::commandLine(const std::vector<std::string>& words) {
  std::string line = "bivy";
  for (const auto& word : words) line += ' ' + shellQuote(word);
  for (const auto& word : backend().flagsForUser()) line += ' ' + shellQuote(word);
  return line;
}

std::string App::commandFor(const std::string& command, const Uids& uids) {
  std::vector<std::string> words{command};
  for (const auto& uid : uids) words.push_back(nameOf(stored(uid)));
  return commandLine(words);
}

void App::beginWork(const std::string& finishingCommand) {
  finishingCommand_ = finishingCommand;
  const auto message =
      "stopped, and something may still exist. To finish, run: " + finishingCommand;
  signals::catchInterrupts(args.logFormat == LogFormat::JsonLines
                               ? serialize({{"level", "error"}, {"message", message}}) + '\n'
                               : fmt::format("\nerror: {}\n", printable(message)),
                           args.mayRemainStatus);
}

void App::drive(OnInterrupt onInterrupt, const std::function<bool()>& alsoStep) {
  bool acted = false;
  while ((alsoStep && alsoStep()) || !backend().idle()) {
    if (signals::interrupted() && !std::exchange(acted, true)) {
      if (!std::exchange(interruptNoted_, true)) {
        const auto* halting = args.usesServer ? "the server goes on with what it has accepted"
                                              : "waiting for the calls that are out";
        console.notice(
            fmt::format("interrupted: {}", onInterrupt == OnInterrupt::Halt
                                               ? halting
                                               : "cleaning up; interrupt again to leave at once"));
      }
      const Error interrupted{ErrorClass::Fatal, "interrupted"};
      onInterrupt == OnInterrupt::Halt ? backend().halt(interrupted)
                                       : backend().failCreates(interrupted);
    }
    backend().step();
    console.tick();
  }
  console.finish();
}

}  // namespace bivy::cli
