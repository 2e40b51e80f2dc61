#include "agents/cli/arguments.hpp"

#include "agents/cli/command_line.hpp"
#include "agents/cli/commands/commands.hpp"
#include "agents/cli/eksctl_flags.hpp"
#include "core/manifest/names.hpp"
#include "core/model/text.hpp"
#include "core/store/bucket/address.hpp"
#include "core/store/sqlite_store.hpp"

#include <bivy/mark.hpp>

#include <span>

namespace bivy::cli {
namespace {

constexpr std::size_t kLongestRequestId = 128;
/// A shorter start of a uid could fit another resource that a listing does not show yet.
constexpr std::size_t kShortestUid = 6;

/// What other tools call bivy's commands. Their arguments differ, so none is an alias.
constexpr std::array<std::pair<std::string_view, std::string_view>, 7> kOtherNames{{
    {"apply", "`bivy create -f FILE` creates resources, or goes on with them"},
    {"delete", "`bivy destroy NAME` removes a resource"},
    {"describe", "`bivy status NAME` shows a resource and its parts"},
    {"get", "`bivy status` shows what the store has, and `bivy list` what is alive in the clouds"},
    {"logs", "`bivy events NAME` prints a resource's history, and `bivy timeline NAME` draws it"},
    {"output", "`bivy outputs NAME` prints a resource's outputs"},
    {"rm", "`bivy destroy NAME` removes a resource"},
}};

bool takesCommand(const CLI::App& app) {
  return app.got_subcommand("run") || app.got_subcommand("exec");
}

void checkState(const std::string& text) {
  const auto valid = text.starts_with(bucket::kScheme)
                         ? bucket::Address::parse(text).map([](const auto&) {})
                         : checkStateDirectory(text);
  if (valid) return;
  const bool otherScheme = !text.empty() && !text.starts_with(bucket::kScheme);
  throw CLI::ValidationError(valid.error().message +
                             (otherScheme ? "; a bucket is s3://BUCKET/PREFIX" : ""));
}

std::string explainCommand(const CLI::App& app, const std::string& word) {
  for (const auto& [name, ours] : kOtherNames) {
    if (word == name) return fmt::format("unknown command \"{}\"; {}", word, ours);
  }
  std::vector<std::string> known;
  for (const auto* each : app.get_subcommands(nullptr)) {
    if (!each->get_group().empty()) known.push_back(each->get_name());
  }
  return fmt::format("unknown command \"{}\"{}", word, didYouMean(word, known));
}

/// Returns the words of the command that was typed, as far as bivy knows them.
std::string commandOf(const CLI::App& app) {
  const auto chosen = app.get_subcommands();
  return app.get_name() + (chosen.empty() ? "" : ' ' + commandOf(*chosen.front()));
}

std::string explainEksctl(const CLI::App& app, const std::string& word) {
  const auto line = commandOf(app);
  if (word.starts_with('-')) return fmt::format("`{}` does not take {}", line, word);
  return fmt::format(
      "there is no `{} {}`; bivy has only eksctl's `create cluster` and `delete cluster`", line,
      word);
}

/// Returns the message for a usage error, with a suggestion for a misspelt command or flag.
std::string explain(const CLI::App& app, const CLI::ParseError& error) {
  const auto extra = app.remaining(true);
  if (extra.empty()) return error.what();
  const auto word = extra.front().substr(0, extra.front().find('='));
  const auto chosen = app.get_subcommands();
  if (app.got_subcommand("eksctl")) return explainEksctl(app, word);
  if (chosen.empty() && !word.starts_with('-')) return explainCommand(app, word);
  std::vector<std::string> known;
  for (const CLI::App* each : {&app, chosen.empty() ? &app : chosen.front()}) {
    for (const auto* option : each->get_options()) known.push_back(option->get_name());
  }
  const bool meantForRun = takesCommand(app) && !word.starts_with('-');
  return fmt::format("unexpected \"{}\"{}", word,
                     meantForRun ? "; put -- before the command" : didYouMean(word, known));
}

bool typed(const CLI::App& app, const char* flag) {
  return std::ranges::count(app.parse_order(), app.get_option(flag)) > 0;
}

/// Returns which of --state, --server and --context counts, or "". A flag beats a variable.
std::string chosenBackend(const CLI::App& app, bool flagsOnly) {
  std::vector<std::string> flags;
  std::vector<std::string> variables;
  std::string fromVariable;
  for (const char* flag : {"--state", "--server", "--context"}) {
    if (typed(app, flag)) {
      flags.emplace_back(flag);
    } else if (app.count(flag) > 0 && !flagsOnly) {
      variables.push_back(app.get_option(flag)->get_envname());
      fromVariable = flag;
    }
  }
  if (flags.size() > 1) throw CLI::ValidationError("give only one of " + join(flags));
  if (!flags.empty()) return flags.front();
  if (variables.size() < 2) return fromVariable;
  throw CLI::ValidationError(
      fmt::format("{} are set; leave only one, or choose with a flag", join(variables, " and ")));
}

void chooseBackend(const CLI::App& app, Arguments& args) {
  const auto isOneOf = [&](std::initializer_list<int (*)(App&)> commands) {
    return std::ranges::count(commands, args.command) > 0;
  };
  // These commands have no use for a backend, so a variable is no mistake.
  const bool needsNone =
      isOneOf({initCommand, stateCopyCommand, sdkNewCommand, manualCommand, superviseCommand});
  const auto chosen = chosenBackend(app, needsNone);
  args.usesServer = chosen == "--server" || chosen == "--context";
  if (args.usesServer && (needsNone || isOneOf({doctorCommand, verifyCommand}))) {
    const auto undo = typed(app, chosen.c_str()) ? "leave out " + chosen
                                                 : "unset " + app.get_option(chosen)->get_envname();
    throw CLI::ValidationError(fmt::format("{} works only on this machine, not on a server; {}",
                                           app.get_subcommands().front()->get_name(), undo));
  }
  if (chosen == "--state") checkState(args.state);
  if (chosen != "--context") args.context.clear();
  if (chosen != "--server") args.serverFlags.server.clear();
  if (args.usesServer && args.context.empty() && args.serverFlags.server.empty()) {
    throw CLI::ValidationError(chosen + " is empty");
  }
  for (const auto& each : kServerFlags) {
    if (typed(app, each.flag)) continue;
    std::swap(args.serverFlags.*each.member, args.serverVariables.*each.member);
  }
}

/// Makes the checks that span several flags, and fills in the members that follow from the others.
void finishParsing(const CLI::App& app, Arguments& args) {
  const auto require = [](bool holds, const char* message) {
    if (!holds) throw CLI::ValidationError(message);
  };
  require(args.command != nullptr, "a command is required");
  args.commandName = app.get_subcommands().front()->get_name();
  if (app.got_subcommand("eksctl")) finishEksctlFlags(args);
  args.estimatesCost = args.command == planCommand;
  if (!args.artifacts.empty()) args.artifacts = std::filesystem::absolute(args.artifacts);
  const bool isRun = takesCommand(app);
  require(!isRun || !args.commandLine.empty(), args.command == runCommand
                                                   ? "run needs a command after --"
                                                   : "exec needs a command after --");
  require(isRun || args.command == completeCommand || args.command == superviseCommand ||
              args.commandLine.empty(),
          "only run and exec take words after --");
  require(!args.markdown || args.format == Format::Text, "give --markdown or -o, not both");
  require(
      args.format != Format::Env || args.command == outputsCommand || args.command == claimCommand,
      "only outputs and claim take -o env");
  require(args.format != Format::Svg || args.command == timelineCommand,
          "only timeline takes -o svg");
  require(!args.allRegions || !args.scope.contains("region"),
          "give --all-regions or --scope region, not both");
  require(args.command != runCommand || !args.files.empty() || !args.pool.empty(),
          "run needs --file or --pool");
  require(args.requestId.size() <= kLongestRequestId, "--request-id may have at most 128 bytes");
  // Kubernetes shows a uid with dashes, and a mark has none.
  if (args.uid) std::erase(*args.uid, '-');
  if (args.uid && args.command == sweepCommand) {
    require(shortUid(*args.uid) != *args.uid,
            "--uid takes a whole uid, not the twelve digits in a name; `bivy destroy --uid` takes "
            "those");
  } else if (args.uid) {
    require(args.uid->size() >= kShortestUid &&
                args.uid->find_first_not_of("0123456789abcdef") == std::string::npos,
            "--uid takes at least the first six hex digits of a uid, as `bivy list` shows it");
  }
  chooseBackend(app, args);
  if (args.command == stateCopyCommand) {
    require(checkStateDirectory(args.source).has_value(), "FROM must be a folder on this machine");
    require(!args.destination.empty(), "TO is empty");
    checkState(args.destination);
  }
  args.namespaceTyped = typed(app, "-n");
  if (const auto valid = checkName(args.namespaceName.value_or("default")); !valid) {
    throw CLI::ValidationError("--namespace", valid.error().message);
  }
  const std::array ways{!args.names.empty(), !args.files.empty(), !args.labels.empty(), args.all,
                        !args.pool.empty(),  args.uid.has_value()};
  require(args.command != destroyCommand || std::ranges::count(ways, true) == 1,
          "say what to destroy in one way: by NAME, -f FILE, -l KEY=VALUE, --all, --pool or --uid");
  if (isRun) {
    args.refusedStatus = kRunFailed;
    args.mayRemainStatus = kRunMayRemain;
  }
}

/// Returns the words in reverse, as CLI11 takes them. It would give `--name=` the next word.
std::vector<std::string> wordsFor(char** first, char** last) {
  std::vector<std::string> words;
  for (const std::string_view word : std::span(first, last)) {
    const bool isEmpty = word.starts_with("--") && word.find('=') == word.size() - 1;
    words.emplace_back(word.substr(0, word.size() - (isEmpty ? 1 : 0)));
    if (isEmpty) words.emplace_back();
  }
  std::ranges::reverse(words);
  return words;
}

}  // namespace

std::variant<Arguments, int> parseArguments(int argc, char** argv) {
  Arguments arguments;
  CommandLine line(arguments);
  // CLI11 would read flags and subcommands into the command that `run` is given.
  char** const end = argv + argc;
  char** const dashes = std::find(argv, end, std::string_view("--"));
  if (dashes != end) arguments.commandLine.assign(dashes + 1, end);
  try {
    line.app.parse(wordsFor(argv + 1, dashes));
    finishParsing(line.app, arguments);
    return arguments;
  } catch (const CLI::Success& helpOrVersion) {
    return line.app.exit(helpOrVersion);
  } catch (const CLI::ParseError& error) {
    fmt::print(stderr, "bivy: {}\nSee `{} --help`.\n", printable(explain(line.app, error)),
               commandOf(line.app));
    return takesCommand(line.app) ? kRunFailed : kRefused;
  }
}

}  // namespace bivy::cli
