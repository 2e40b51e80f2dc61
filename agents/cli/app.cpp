#include "agents/cli/app.hpp"

#include "agents/cli/commands/commands.hpp"
#include "agents/cli/signals.hpp"
#include "agents/import/import.hpp"
#include "core/manifest/names.hpp"
#include "core/store/bucket/bucket_store.hpp"

#include <cstdio>
#include <ranges>

namespace bivy::cli {
namespace {

namespace fs = std::filesystem;

constexpr std::size_t kMostProblemsShown = 50;

LogSettings logSettings(const Arguments& args) {
  const auto usual = args.logFormat == LogFormat::JsonLines ? LogLevel::Info : LogLevel::Warning;
  return {args.logFormat, args.verbose ? LogLevel::Debug : usual};
}

/// `NAME` of `NAMESPACE/NAME`.
std::string bare(const std::string& name) { return name.substr(name.find('/') + 1); }

fs::path defaultDirectory(std::string_view advice) {
  if (const fs::path home = variable("XDG_STATE_HOME"); home.is_absolute()) return home / "bivy";
  if (const fs::path home = variable("HOME"); !home.empty()) return home / ".local/state/bivy";
  throw refusal("neither XDG_STATE_HOME nor HOME is set; {}", advice);
}

/// Returns the folder for what a machine keeps to itself while its store is a bucket.
fs::path machineDirectory() { return defaultDirectory("set one of them").concat("-machine"); }

SourceFile readSource(const std::string& path) {
  const std::string name = path == "-" ? "<stdin>" : path;
  auto bytes = path == "-" ? readFile(name, stdin) : readFile(path);
  if (!bytes) throw Refusal{{bytes.error().message}};
  return {name, *std::move(bytes)};
}

}  // namespace

std::string absoluteAddress(const std::string& address) {
  if (!address.starts_with(bucket::kScheme)) return fs::absolute(address);
  return orRefuse(bucket::Address::parse(address)).text();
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

App::App(Arguments arguments)
    : args(std::move(arguments)),
      runtime(makeSystemRuntime()),
      console(*runtime, logSettings(args)),
      http(*runtime, {.caFile = variable("SSL_CERT_FILE")}),
      catalog(pluginPath(args.pluginDirectories), http, *runtime),
      bucketHttp_(*runtime, {.caFile = variable("SSL_CERT_FILE"), .requestInterval = 0ms}),
      bucketHost_(bucketHttp_, *runtime, {.sendBy = Instant::max()}) {
  configureLog(logSettings(args));
}

std::string App::stateAddress() const {
  return args.state.empty() ? defaultDirectory("pass --state DIR").string()
                            : absoluteAddress(args.state);
}

std::unique_ptr<Store> App::openAt(const std::string& address, StoreAccess access) {
  if (!address.starts_with(bucket::kScheme)) return openStore(address, access);
  return bucket::openStore(
      bucketHost_, *runtime,
      {.address = orRefuse(bucket::Address::parse(address)),
       .machineDirectory = machineDirectory(),
       .likelyNamespace = namespaceName(),
       .lease = args.lease.value_or(kDefaultLease),
       .retryFor = std::max<Duration>(args.timeout.value_or(kDefaultTimeout), 1min)});
}

Services& App::open(StoreAccess access) {
  // A bucket needs no more for writing, and what has been read of it is worth keeping.
  if (store_ && store_->remote()) return services();
  const auto address = stateAddress();
  auto& services = use(openAt(address, access));
  services.scratch = store_->remote() ? machineDirectory().string() : address;
  services.environment = {{"BIVY_STATE", address}, {"PATH", commandPath()}};
  if (args.lease) services.environment["BIVY_LEASE"] = formatDuration(*args.lease);
  services.allowed = args.allowed;
  return services;
}

Services& App::use(std::unique_ptr<Store> store) {
  engine_.reset();
  store_ = std::move(store);
  services_.emplace(Services{.store = *store_,
                             .providers = catalog,
                             .runtime = *runtime,
                             .onEvent = [this](const Event& event) { console.event(event); },
                             .settle = args.settle,
                             .limits = {.timeout = args.timeout}});
  engine_.emplace(*services_);
  return *services_;
}

Outcome App::outcomeOf(const std::string& uid) const {
  const auto& outcomes = engine_->outcomes();
  return outcomes.contains(uid) ? outcomes.at(uid) : Outcome{};
}

std::optional<std::string> App::namespaceFilter() const {
  return args.allNamespaces ? std::nullopt : std::optional(namespaceName());
}

std::optional<std::string> App::typedNamespace() const {
  return args.namespaceTyped && !args.allNamespaces ? args.namespaceName : std::nullopt;
}

std::vector<SourceFile> App::readFiles() const {
  std::vector<SourceFile> files;
  std::ranges::transform(args.files, std::back_inserter(files), readSource);
  return files;
}

Overrides App::overrides() {
  const import::Options options{.ignoreUnsupported = args.ignoreUnsupported,
                                .uniqueNames = args.uniqueNames,
                                .namesOnly = args.command == destroyCommand};
  const auto translate = [this, options](const std::string& file, std::vector<Document>& documents,
                                         Problems& problems) {
    for (const auto& warning : import::translate(file, documents, options, problems)) {
      console.warning(warning.text());
    }
  };
  return {.namespaceName = args.namespaceName,
          .vars = args.vars,
          .flags = {args.ttl, args.labels},
          .translate = translate};
}

std::vector<ProviderScope> App::scopesOf(const std::vector<std::string>& names) {
  std::vector<ProviderScope> scopes;
  std::set<std::string> allKeys;
  for (const auto& name : std::set(names.begin(), names.end())) {
    auto& scope = scopes.emplace_back(orRefuse(catalog.find(name)), args.scope);
    const auto& keys = scope.provider->description().scopeKeys;
    std::erase_if(scope.access, [&](const auto& entry) { return !contains(keys, entry.first); });
    allKeys.insert(keys.begin(), keys.end());
  }
  const std::vector known(allKeys.begin(), allKeys.end());
  for (const auto& [key, value] : args.scope) {
    if (allKeys.contains(key)) continue;
    const auto hint = didYouMean(key, known);
    throw refusal("--scope: unknown key \"{}\"{}", key,
                  hint.empty() ? "; the keys are " + join(known) : hint);
  }
  return scopes;
}

std::optional<Record> App::lookUp(const std::string& name) {
  if (const auto slash = name.find('/'); slash != std::string::npos) {
    const auto space = name.substr(0, slash);
    for (const auto& half : {space, bare(name)}) {
      if (const auto valid = checkName(half); !valid) {
        throw refusal("\"{}\" is not NAMESPACE/NAME: {}", name, valid.error().message);
      }
    }
    if (typedNamespace().value_or(space) != space) {
      throw refusal("\"{}\" is not in the namespace {} of -n; give only one", name,
                    namespaceName());
    }
    return store().latest(space, bare(name));
  }
  if (!args.allNamespaces) return store().latest(namespaceName(), name);

  const auto alive = namesakes(name);
  if (alive.size() > 1) {
    throw refusal("\"{}\" is in {} namespaces; choose one of {}", name, alive.size(), join(alive));
  }
  if (!alive.empty()) return lookUp(alive.front());
  const auto tombstones = store().list({.phases = kEndedPhases, .name = name});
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
  for (const auto& record : store().listLive(namespaceFilter())) names.push_back(record.name());
  const auto elsewhere = namesakes(name);
  throw refusal("no resource \"{}\"{}{}", name,
                name != bare(name)   ? ""
                : args.allNamespaces ? " in any namespace"
                                     : " in the namespace " + namespaceName(),
                elsewhere.empty() ? didYouMean(name, names) : "; there is " + join(elsewhere));
}

std::vector<std::string> App::namesakes(const std::string& name) {
  std::vector<std::string> names;
  for (const auto& record : store().listLive(std::nullopt)) {
    if (record.name() == bare(name)) names.push_back(record.qualifiedName());
  }
  return names;
}

std::string App::nameOf(const Record& record) const {
  const bool implied = !args.namespaceTyped && record.namespaceName() == namespaceName();
  return implied ? record.name() : record.qualifiedName();
}

Record App::requireLive(const std::string& name) {
  auto record = require(name);
  if (record.status.live()) return record;
  throw refusal("\"{}\" is {}", name, enumName(record.phase()));
}

std::string App::commandLine(const std::vector<std::string>& words) const {
  std::string line = "bivy";
  for (const auto& word : words) line += ' ' + shellQuote(word);
  if (!args.state.empty()) line += " --state " + shellQuote(stateAddress());
  for (const auto& directory : args.pluginDirectories) {
    line += " --plugin-dir " + shellQuote(fs::absolute(directory).string());
  }
  return line;
}

std::string App::destroyCommandFor(const Uids& uids) {
  std::vector<std::string> words{"destroy"};
  for (const auto& uid : uids) words.push_back(nameOf(stored(uid)));
  return commandLine(words);
}

void App::beginWork(const std::string& finishingCommand) {
  workBegun_ = true;
  const auto message =
      "stopped, and something may still exist. To finish, run: " + finishingCommand;
  signals::catchInterrupts(args.logFormat == LogFormat::JsonLines
                               ? serialize({{"level", "error"}, {"message", message}}) + '\n'
                               : fmt::format("\nerror: {}\n", printable(message)),
                           args.mayRemainStatus);
}

void App::drive(OnInterrupt onInterrupt, const std::function<bool()>& alsoStep) {
  bool acted = false;
  while ((alsoStep && alsoStep()) || !engine().idle()) {
    if (signals::interrupted() && !std::exchange(acted, true)) {
      if (!std::exchange(interruptNoted_, true)) {
        console.notice(onInterrupt == OnInterrupt::Halt
                           ? "interrupted: waiting for the calls that are out"
                           : "interrupted: cleaning up; interrupt again to leave at once");
      }
      const Error interrupted{ErrorClass::Fatal, "interrupted"};
      onInterrupt == OnInterrupt::Halt ? engine().halt(interrupted)
                                       : engine().failCreates(interrupted);
    }
    engine().step();
    console.tick();
  }
  console.finish();
}

}  // namespace bivy::cli
