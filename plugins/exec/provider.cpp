// Whatever a pair of commands creates and destroys. Nothing of it bears a mark, so the journal is
// all that knows of it.

#include <bivy/file.hpp>
#include <bivy/sdk/export.hpp>
#include <bivy/sdk/provider.hpp>

#include <filesystem>
#include <sstream>

namespace bivy::exec {
namespace {

constexpr std::string_view kConfigSchema =
#include "plugins/exec/config.schema.json.inc"
    ;
constexpr std::string_view kOutputsSchema =
#include "plugins/exec/outputs.schema.json.inc"
    ;

/// The kind and the key of the one part.
constexpr const char* kCommand = "command";
constexpr Duration kListTimeout = 5min;
constexpr std::size_t kMostNamedObjects = 20;

using Words = std::vector<std::string>;

/// The config is also the part's spec.
struct Config {
  Words create;
  Words destroy;
  std::optional<Words> list;
  StringMap env;
  Words secretOutputs;
};
BOOST_DESCRIBE_STRUCT(Config, (), (create, destroy, list, env, secretOutputs))

struct Session {
  Host& host;
  std::vector<KnownPart> journal;
};

/// Returns the lines that are not blank, without the white space around them.
Words linesOf(const std::string& text) {
  Words lines;
  std::istringstream stream(text);
  for (std::string line; std::getline(stream >> std::ws, line);) {
    lines.push_back(line.substr(0, line.find_last_not_of(" \t\r") + 1));
  }
  return lines;
}

Program programFor(const char* name, const Words& argv, const Config& config,
                   const std::string& uid) {
  Program program{.name = name, .argv = argv, .environment = config.env};
  program.environment["BIVY_UID"] = uid;
  return program;
}

/// Returns the program's output. Any exit status but 0 is an error of the class `ifFailed`.
Result<std::string> run(Host& host, const Program& program, ErrorClass ifFailed) {
  auto result = BIVY_TRY(host.run(program));
  if (result.status == 0) return std::move(result.output);
  const auto errors = linesOf(result.errors);
  return fail(ifFailed, "its {} command exited with status {}{}", program.name, result.status,
              errors.empty() ? "" : ": " + errors.back());
}

Result<Words> listObjects(Host& host, const Config& config, const std::string& uid) {
  if (!config.list) return {};
  auto program = programFor("list", *config.list, config, uid);
  program.mutating = false;
  program.capture = true;
  program.timeout = kListTimeout;
  return linesOf(BIVY_TRY(run(host, program, ErrorClass::Fatal)));
}

Result<JsonObject> readOutputs(const std::string& path) {
  if (!std::filesystem::exists(path)) return {};
  std::string text = BIVY_TRY(readFile(path));
  if (text.starts_with("\xef\xbb\xbf")) text.erase(0, 3);
  if (linesOf(text).empty()) return {};
  auto outputs = parseJson(text);
  if (outputs && outputs->is_object()) return std::move(outputs->get_object());
  return fail(ErrorClass::Fatal,
              R"(what its create command wrote to $BIVY_OUTPUTS is {}; write an object such as )"
              R"({{"url": "http://db"}})",
              outputs ? "no object" : outputs.error().message);
}

class Commands final : public sdk::Kind<Session, Config> {
  KindInfo info() const override { return {.name = kCommand, .madeByProgram = true}; }

  Result<Observation> create(Session& session, const Config& config,
                             const CreateRequest& request) const override {
    auto program = programFor("create", config.create, config, request.mark.uid);
    const auto file = BIVY_TRY(session.host.workspace()) + "/outputs.json";
    program.environment["BIVY_OUTPUTS"] = file;
    BIVY_TRY(run(session.host, program, ErrorClass::Fatal));
    auto outputs = BIVY_TRY(readOutputs(file));
    Observation made{.state = Presence::Ready,
                     .id = request.mark.uid,
                     .outputs = std::move(outputs),
                     .secretOutputs = config.secretOutputs};
    made.secretOutputs.emplace_back("kubeconfig");
    return made;
  }

  Result<Observation> status(Session& session, const Config& config,
                             const StatusRequest& request) const override {
    const bool gone =
        config.list && BIVY_TRY(listObjects(session.host, config, request.mark.uid)).empty();
    return gone ? Observation{Presence::Absent} : Observation{Presence::Ready, request.mark.uid};
  }

  Result<std::vector<Found>> list(Session& session,
                                  const std::optional<std::string>& uid) const override {
    const auto part = std::ranges::find(session.journal, kCommand, &KnownPart::kind);
    if (!uid || part == session.journal.end() || !part->sent) return {};
    const auto config = BIVY_TRY(fromJson<Config>(part->spec));
    if (BIVY_TRY(listObjects(session.host, config, *uid)).empty()) return {};
    return std::vector<Found>{{.kind = kCommand,
                               .id = part->id.empty() ? *uid : part->id,
                               .mark = {.uid = *uid, .part = kCommand},
                               .unmarked = true}};
  }

  Result<Removal> destroy(Session& session, const DestroyRequest& request) const override {
    if (!request.spec) return sdk::notFound();
    const auto config = BIVY_TRY(fromJson<Config>(*request.spec));
    BIVY_TRY(run(session.host, programFor("destroy", config.destroy, config, request.uid),
                 ErrorClass::Transient));
    Error left{ErrorClass::InUse, "its list command still shows something"};
    for (const auto& id : BIVY_TRY(listObjects(session.host, config, request.uid))) {
      if (left.holders.size() < kMostNamedObjects) left.holders.push_back({"object", id});
    }
    return left.holders.empty() ? Result<Removal>(sdk::removed()) : Failure(std::move(left));
  }
};

Result<> checkWords(const char* field, const Words& words) {
  if (!words.empty() && words.front().empty()) {
    return invalidField(fmt::format("{}[0]", field), "must name a program");
  }
  for (std::size_t index = 0; index < words.size(); ++index) {
    if (words[index].find('\0') == std::string::npos) continue;
    return invalidField(fmt::format("{}[{}]", field, index), "cannot hold a NUL character");
  }
  return {};
}

/// A create must not start if the destroy that it makes owed could not.
Result<> checkProgram(const char* field, const Words& words, const std::string& directory) {
  namespace fs = std::filesystem;
  if (words.empty() || words.front().find('/') == std::string::npos) return {};
  const auto path = (fs::path(directory) / words.front()).lexically_normal();
  std::error_code unreadable;
  const bool exists = fs::is_regular_file(path, unreadable);
  if (exists && ::access(path.c_str(), X_OK) == 0) return {};
  return invalidField(fmt::format("{}[0]", field),
                      exists ? path.string() + " is not executable; run chmod +x on it"
                             : fmt::format("there is no file {}; a relative path starts from the "
                                           "manifest's folder",
                                           path.string()));
}

class ExecProvider final : public sdk::Provider<Config, Session> {
 public:
  ExecProvider() { add(std::make_unique<Commands>()); }

  Result<Description> describe() const override {
    auto configSchema = BIVY_TRY(parseJson(kConfigSchema));
    auto outputsSchema = BIVY_TRY(parseJson(kOutputsSchema));
    return Description{.name = "exec",
                       .version = BIVY_VERSION,
                       .summary = "Whatever your own commands create and destroy",
                       .configSchema = std::move(configSchema),
                       .outputsSchema = std::move(outputsSchema),
                       .settle = 60s,
                       .runsPrograms = true};
  }

  Result<Scope> scope(Host& /*host*/, const StringMap& /*access*/) override { return {}; }

  Result<Plan> plan(Host& /*host*/, const Config& config, const PlanRequest& request) override {
    for (const auto& [field, words] : {std::pair{"create", config.create},
                                       {"destroy", config.destroy},
                                       {"list", config.list.value_or(Words{})}}) {
      BIVY_TRY(checkWords(field, words));
      // Without a scope this may be another machine than the one that will run them.
      if (request.scope || !request.directory.empty()) {
        BIVY_TRY(checkProgram(field, words, request.directory));
      }
    }
    for (const auto& [name, value] : config.env) {
      if (!name.empty() && name.find('=') == std::string::npos) continue;
      return invalidField("env", fmt::format("\"{}\" cannot be the name of a variable", name));
    }
    return Plan{.parts = {{.key = kCommand, .kind = kCommand, .spec = sdk::toObject(config)}},
                .outputsOf = kCommand};
  }

  Result<Session> open(Host& host, const Scope& /*scope*/) override { return Session{host}; }

  void takeHints(Session& session, const DiscoverRequest& request) override {
    session.journal = request.journal.value_or(std::vector<KnownPart>{});
  }

  Result<Discovery> discover(Session& session, const std::optional<std::string>& uid) override {
    auto discovery = BIVY_TRY(Provider::discover(session, uid));
    if (!uid) {
      discovery.notices.emplace_back(
          "it leaves no marks, so a sweep finds nothing; `bivy resume` destroys what has expired");
    }
    return discovery;
  }
};

}  // namespace
}  // namespace bivy::exec

BIVY_EXPORT_PROVIDER(bivy::exec::ExecProvider)
