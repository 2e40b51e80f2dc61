#include "agents/cli/arguments.hpp"

#include "agents/cli/commands/commands.hpp"
#include "agents/cli/syntax.hpp"
#include "core/manifest/names.hpp"
#include "core/model/text.hpp"
#include "core/store/sqlite_store.hpp"

#include <bivy/mark.hpp>

#include <CLI/CLI.hpp>

namespace bivy::cli {
namespace {

constexpr const char* kFooter = R"(Examples:
  bivy create -f eks.yaml               make it, or go on where an earlier try stopped
  bivy run -f eks.yaml -- ./test.sh     make it, run a test, destroy it
  bivy destroy -f eks.yaml
  bivy sweep --provider eks --delete    remove what has expired, with or without the state

Exit status:
  0  done                          2  bad usage or input, or refused; nothing was touched
  1  failed, and nothing is left   3  something may still exist, and it is named)";

using CheckPair = std::optional<std::string> (*)(std::string_view, std::string_view);

CLI::Option* addDuration(CLI::App& app, const std::string& flag, std::optional<Duration>& target,
                         const std::string& help, Duration least = 1ms) {
  const auto take = [&target, flag, least](const std::string& text) {
    target = parseDuration(text);
    if (target >= least) return;
    throw CLI::ValidationError(
        flag, fmt::format("expected a duration{} with a unit, such as 500ms, 90s, 1h30m or 2d, but "
                          "found \"{}\"",
                          least > 1ms ? " of at least " + formatDuration(least) : "", text));
  };
  return app.add_option_function<std::string>(flag, take, help)->type_name("DURATION");
}

CLI::Option* addTtl(CLI::App& app, std::optional<Ttl>& target, const std::string& help) {
  const auto take = [&target](const std::string& text) {
    target = parseTtl(text);
    if (target && target->length != 0s) return;
    throw CLI::ValidationError(
        "--ttl", fmt::format("expected a duration with a unit, such as 90s, 1h30m or 2d, or never, "
                             "but found \"{}\"",
                             text));
  };
  return app.add_option_function<std::string>("--ttl", take, help)->type_name("DURATION");
}

/// A flag that may be repeated and takes one word each time, whatever that word looks like.
CLI::Option* addRepeated(CLI::App& app, const std::string& flag, const std::string& help,
                         const std::function<void(const std::string&)>& take) {
  return app.add_option(flag)
      ->description(help)
      ->multi_option_policy(CLI::MultiOptionPolicy::TakeAll)
      ->each(take);
}

CLI::Option* addList(CLI::App& app, const std::string& flag, std::vector<std::string>& target,
                     const std::string& help) {
  return addRepeated(app, flag, help,
                     [&target](const std::string& word) { target.push_back(word); });
}

CLI::Option* addPairs(CLI::App& app, const std::string& flag, StringMap& target,
                      const std::string& help, CheckPair check = nullptr) {
  const auto take = [&target, check](const std::string& pair) {
    const auto equals = pair.find('=');
    if (equals == 0 || equals == std::string::npos)
      throw CLI::ValidationError("expected KEY=VALUE");
    const auto key = pair.substr(0, equals);
    const auto value = pair.substr(equals + 1);
    if (const auto problem = check == nullptr ? std::nullopt : check(key, value)) {
      throw CLI::ValidationError(*problem);
    }
    if (target.try_emplace(key, value).first->second != value) {
      throw CLI::ValidationError(fmt::format("\"{}\" is given twice", key));
    }
  };
  return addRepeated(app, flag, help, take)->type_name("KEY=VALUE");
}

template <class Enum>
CLI::Option* addChoice(CLI::App& app, const std::string& flag, Enum& target,
                       const std::map<std::string, Enum>& choices, const std::string& help) {
  const auto take = [&target, flag, choices](const std::string& word) {
    if (!choices.contains(word)) {
      throw CLI::ValidationError(flag, "expected one of " + join(keysOf(choices)));
    }
    target = choices.at(word);
  };
  return app.add_option_function<std::string>(flag, take, help)
      ->type_name(join(keysOf(choices), "|"));
}

CommandSyntax syntaxOf(const CLI::App& app) {
  CommandSyntax command{app.get_name(), app.get_description(), app.get_footer()};
  for (const auto* option : app.get_options()) {
    OptionSyntax syntax{.help = option->get_description(),
                        .variable = option->get_envname(),
                        .required = option->get_required()};
    for (const auto& name : option->get_snames()) syntax.flags.push_back('-' + name);
    for (const auto& name : option->get_lnames()) syntax.flags.push_back("--" + name);
    if (option->get_items_expected_max() > 0) {
      syntax.value = syntax.flags.empty() ? option->get_name() : option->get_type_name();
      syntax.repeats = option->get_expected_max() > 1 ||
                       option->get_multi_option_policy() == CLI::MultiOptionPolicy::TakeAll;
    }
    command.options.push_back(std::move(syntax));
  }
  for (const auto* each : app.get_subcommands(nullptr)) {
    if (!each->get_group().empty()) command.commands.push_back(syntaxOf(*each));
  }
  return command;
}

class Parser {
 public:
  explicit Parser(Arguments& arguments) : args_(arguments) {
    app_.set_version_flag("--version", "bivy " BIVY_VERSION);
    app_.footer(kFooter);
    app_.require_subcommand(0, 1);
    app_.fallthrough();
    addCommonFlags();
    addMakingCommands();
    addReadingCommands();
    addRemovingCommands();
    addAmendingCommands();
    addVerifyCommand();
    addToolCommands();
  }

  CommandSyntax syntax() const { return syntaxOf(app_); }

  /// The exit status, unless there is a command to run.
  std::optional<int> parse(int argc, char** argv) {
    // CLI11 would read flags and subcommands into the command that `run` is given.
    char** const end = argv + argc;
    char** const dashes = std::find(argv, end, std::string_view("--"));
    if (dashes != end) args_.commandLine.assign(dashes + 1, end);
    try {
      app_.parse(static_cast<int>(dashes - argv), argv);
      check();
      return std::nullopt;
    } catch (const CLI::Success& helpOrVersion) {
      return app_.exit(helpOrVersion);
    } catch (const CLI::ParseError& error) {
      const auto chosen = app_.get_subcommands();
      fmt::print(stderr, "bivy: {}\nSee `bivy {}--help`.\n", printable(explain(error)),
                 chosen.empty() ? "" : chosen.front()->get_name() + ' ');
      return app_.got_subcommand("run") ? kRunFailed : kRefused;
    }
  }

 private:
  std::string explain(const CLI::ParseError& error) const {
    const auto extra = app_.remaining(true);
    if (extra.empty()) return error.what();
    std::vector<std::string> known;
    const auto chosen = app_.get_subcommands();
    for (const CLI::App* each : {&app_, chosen.empty() ? &app_ : chosen.front()}) {
      for (const auto* option : each->get_options()) known.push_back(option->get_name());
    }
    if (chosen.empty()) {
      for (const auto* each : app_.get_subcommands(nullptr)) known.push_back(each->get_name());
    }
    const auto word = extra.front().substr(0, extra.front().find('='));
    return fmt::format("unexpected \"{}\"{}", word,
                       app_.got_subcommand("run") && !word.starts_with('-')
                           ? "; put -- before the command"
                           : didYouMean(word, known));
  }

  void check() {
    const auto require = [](bool holds, const char* message) {
      if (!holds) throw CLI::ValidationError(message);
    };
    require(args_.command != nullptr, "a command is required");
    const bool isRun = args_.command == runCommand;
    require(!isRun || !args_.commandLine.empty(), "run needs a command after --");
    require(isRun || args_.command == completeCommand || args_.command == superviseCommand ||
                args_.commandLine.empty(),
            "only run takes words after --");
    require(!args_.markdown || args_.format == Format::Text, "give --markdown or -o, not both");
    require(args_.format != Format::Env || args_.command == outputsCommand,
            "only outputs takes -o env");
    // Kubernetes shows it with dashes, and a mark has none.
    if (args_.uid) std::erase(*args_.uid, '-');
    require(
        !args_.uid || shortUid(*args_.uid) != *args_.uid,
        "--uid takes a whole uid, not the twelve digits in a name; a sweep without it lists them");
    if (const auto problem = checkStateDirectory(args_.state);
        problem && app_.count("--state") > 0) {
      throw CLI::ValidationError(*problem);
    }
    args_.namespaceTyped = std::ranges::count(app_.parse_order(), app_.get_option("-n")) > 0;
    if (const auto problem = checkName(args_.namespaceName.value_or("default"))) {
      throw CLI::ValidationError("--namespace", *problem);
    }
    if (args_.command == destroyCommand) {
      const std::array ways{!args_.names.empty(), !args_.files.empty(), !args_.labels.empty(),
                            args_.all};
      require(std::ranges::count(ways, true) == 1,
              "say what to destroy in one way: by NAME, -f FILE, -l KEY=VALUE or --all");
    }
    if (isRun) {
      args_.refusedStatus = kRunFailed;
      args_.mayRemainStatus = kRunMayRemain;
    }
  }

  CLI::App& command(CLI::App& parent, const std::string& name, int (*function)(App&),
                    const std::string& summary, const std::string& examples) {
    auto& added = *parent.add_subcommand(name, summary);
    added.footer(
        fmt::format("Examples:\n  {}\n\nSee `bivy --help` for the common flags.", examples));
    added.callback([this, function] { args_.command = function; });
    return added;
  }

  CLI::App& named(CLI::App& app) {
    app.add_option("NAME", args_.name, "The resource, as NAME or NAMESPACE/NAME")->required();
    return app;
  }

  CLI::Option* addFiles(CLI::App& app) {
    addPairs(app, "--var", args_.vars, "The value of ${var.KEY}");
    app.add_flag("--ignore-unsupported", args_.ignoreUnsupported,
                 "Only warn of eksctl and TestSys fields that bivy cannot honour");
    app.add_flag("--unique-names", args_.uniqueNames, "Add the start of the uid to cluster names");
    return addList(app, "-f,--file", args_.files,
                   "A manifest, eksctl or TestSys file; - is standard input")
        ->type_name("FILE");
  }

  CLI::App& withManifests(CLI::App& app) {
    addFiles(app)->required();
    addTtl(app, args_.ttl, "In place of each resource's ttl; a duration, or never");
    addPairs(app, "-l,--label", args_.labels, "A label for every resource", checkLabel);
    return app;
  }

  void addCommonFlags() {
    app_.add_option("--state", args_.state, "Where the store is (default: $XDG_STATE_HOME/bivy)")
        ->envname("BIVY_STATE")
        ->type_name("DIR");
    app_.add_option("-n,--namespace", args_.namespaceName, "The namespace (default: default)")
        ->envname("BIVY_NAMESPACE")
        ->type_name("NAMESPACE");
    app_.add_flag("-A,--all-namespaces", args_.allNamespaces, "Look in every namespace");
    addList(app_, "--plugin-dir", args_.pluginDirectories,
            "Look for plugins here, before $BIVY_PLUGIN_PATH")
        ->type_name("DIR");
    addDuration(app_, "--settle", args_.settle, "How long a call may take to show in the cloud", 0s)
        ->envname("BIVY_SETTLE");
    addDuration(app_, "--timeout", args_.timeout, "When to give up (default: 30m)");
    addChoice(app_, "-o,--output", args_.format,
              {{"text", Format::Text}, {"json", Format::JsonText}, {"env", Format::Env}},
              "The form of results");
    app_.add_flag("-v,--verbose", args_.verbose, "Log each request");
    addChoice(app_, "--log-format", args_.logFormat,
              {{"text", LogFormat::Text}, {"json", LogFormat::JsonLines}},
              "The form of progress, errors and logs")
        ->envname("BIVY_LOG_FORMAT");
  }

  void addMakingCommands() {
    withManifests(command(app_, "validate", validateCommand, "Check manifests, with no network",
                          "bivy validate -f eks.yaml -o json"))
        .add_flag("--show-secrets", args_.showSecrets, "With -o json, do not mask secret values");
    withManifests(command(app_, "plan", planCommand, "Show the parts and their order",
                          "bivy plan -f eks.yaml --var size=3"))
        .add_flag("--check", args_.check, "Ask the cloud too; exit 2 if the create would fail");
    addFiles(command(app_, "convert", convertCommand,
                     "Print an eksctl or TestSys file as a manifest",
                     "bivy convert -f cluster.yaml > manifest.yaml"))
        ->required();

    auto& create = withManifests(
        command(app_, "create", createCommand, "Make resources, or resume them",
                "bivy create -f eks.yaml --ttl 2h --label job=1234\n"
                "  bivy create -f eks.yaml --replace      after a change to a part that is ready"));
    create.add_flag("--replace", args_.replace, "Allow ready parts to be replaced or dropped");

    auto& run = withManifests(
        command(app_, "run", runCommand, "Create in a fresh namespace, run a command, destroy",
                "bivy run -f eks.yaml --heartbeat 15m -- kubectl get nodes\n\n"
                "The command gets each output as BIVY_<RESOURCE>_<OUTPUT>, and KUBECONFIG.\n"
                "Exit status: 123 if something may be left; else 125 if bivy failed; else the "
                "command's."));
    addDuration(run, "--heartbeat", args_.heartbeat, "Keep the expiry only this far ahead", 1s);
    for (auto* each : {&create, &run}) {
      each->add_flag("--keep-on-failure", args_.keepOnFailure, "Do not roll a failed create back");
    }
  }

  void addReadingCommands() {
    auto& status =
        command(app_, "status", statusCommand, "Show one resource, or all that are alive",
                "bivy status -A\n  bivy status cluster --refresh -o json");
    status.add_option("NAME", args_.name, "The resource, as NAME or NAMESPACE/NAME");
    status.add_flag("--refresh", args_.refresh, "Ask the cloud, and report drift");

    auto& outputs = named(command(app_, "outputs", outputsCommand, "Print a resource's outputs",
                                  "eval \"$(bivy outputs cluster -o env)\"\n"
                                  "  bivy outputs cluster kubeconfig > kubeconfig"));
    outputs.add_option("OUTPUT", args_.key, "Print only this one, as it is");
    outputs.add_flag("--show-secrets", args_.showSecrets, "Include secret outputs");

    named(command(app_, "events", eventsCommand, "Print a resource's history",
                  "bivy events cluster"));
  }

  void addRemovingCommands() {
    auto& destroy =
        command(app_, "destroy", destroyCommand, "Remove resources, however far they got",
                "bivy destroy cluster --cascade\n  bivy destroy -A -l job=1234");
    destroy.add_option("NAME", args_.names, "The resources, each as NAME or NAMESPACE/NAME");
    addFiles(destroy);
    addPairs(destroy, "-l,--label", args_.labels, "Those with all of these labels", checkLabel);
    destroy.add_flag("--all", args_.all, "All in the namespace");
    destroy.add_flag("--cascade", args_.cascade, "Take their dependents too");
    destroy.add_flag("--ignore-not-found", args_.ignoreNotFound,
                     "Exit 0 even if this store has never seen them");

    command(app_, "resume", resumeCommand,
            "Finish what dead processes left; destroy dead runs and what has expired",
            "bivy resume      in every namespace, unless -n names one");

    auto& sweep = command(app_, "sweep", sweepCommand, "Find garbage by its marks, and remove it",
                          "bivy sweep --provider eks --scope region=us-west-2\n"
                          "  bivy sweep --provider eks -l job=1234 --delete");
    addList(sweep, "--provider", args_.providers, "Whose marks to look for")
        ->type_name("PROVIDER")
        ->required();
    addPairs(sweep, "--scope", args_.scope, "Where to look, in the config's own keys");
    auto* uid =
        sweep.add_option("--uid", args_.uid, "Only this life of a resource, expired or not");
    sweep.add_flag("--force", args_.force, "Even if it is protected or released")->needs(uid);
    addPairs(sweep, "-l,--label", args_.labels, "Only those with these labels, expired or not",
             checkLabel);
    sweep.add_flag("--delete", args_.remove, "Remove the garbage; without this it is only listed");
  }

  void addAmendingCommands() {
    addTtl(named(command(app_, "extend", extendCommand, "Move a resource's expiry",
                         "bivy extend cluster --ttl 2h")),
           args_.ttl, "The new expiry, from now; or never")
        ->required();
    named(command(app_, "protect", protectCommand,
                  "Shield a resource from destroy, expiry and sweep", "bivy protect cluster"));
    named(command(app_, "unprotect", unprotectCommand, "Take that shield away",
                  "bivy unprotect cluster"));
    named(command(app_, "release", releaseCommand, "Keep a resource in the cloud, and forget it",
                  "bivy release cluster"))
        .add_flag("--force", args_.force, "With no cloud call; prints the ids that are abandoned");

    auto& finalizer = *app_.add_subcommand("finalizer", "Make destroy wait for someone else");
    finalizer.footer("Examples:\n  bivy finalizer add cluster example.com/backup");
    finalizer.require_subcommand(1);
    for (auto* each : {&command(finalizer, "add", addFinalizerCommand, "Destroy will wait for it",
                                "bivy finalizer add cluster example.com/backup"),
                       &command(finalizer, "remove", removeFinalizerCommand, "Let destroy go on",
                                "bivy finalizer remove cluster example.com/backup")}) {
      named(*each).add_option("FINALIZER", args_.key, "Its name")->required();
    }
  }

  void addVerifyCommand() {
    auto& verify = withManifests(command(
        app_, "verify", verifyCommand, "Check a provider under crashes; it makes real resources",
        "bivy verify -f eks.yaml --dry-run      say what it would make\n"
        "  bivy verify -f eks.yaml --sample 3 --junit verify.xml"));
    verify.add_flag("--dry-run", args_.dryRun,
                    "Count the creates and list the checks; make nothing");
    auto* sample =
        verify.add_option("--sample", args_.sample, "Run only N of the checks that inject faults")
            ->type_name("N")
            ->check(CLI::Range(0, 1'000'000).description(""));
    verify.add_option("--seed", args_.seed, "Choose another sample")->type_name("N")->needs(sample);
    addList(verify, "--only", args_.only, "Of the checks that inject faults, run only this one")
        ->type_name("CHECK");
    verify.add_option("--junit", args_.junit, "Write the results as JUnit XML")->type_name("FILE");
  }

  void addToolCommands() {
    auto& doctor = command(app_, "doctor", doctorCommand,
                           "Check credentials, permissions, clock and quotas; it changes nothing",
                           "bivy doctor                  every installed provider\n"
                           "  bivy doctor -f eks.yaml      those of a file, where it would live\n"
                           "  bivy doctor --provider eks --scope region=us-west-2");
    auto* files = addFiles(doctor);
    addList(doctor, "--provider", args_.providers, "Check only this one")
        ->type_name("PROVIDER")
        ->excludes(files);
    addPairs(doctor, "--scope", args_.scope, "Where to look, in the config's own keys");
    doctor.get_option("--scope")->excludes(files);

    auto& token =
        command(app_, "token", tokenCommand, "Print the EKS credential that kubectl asks for",
                "bivy token --cluster demo --region us-west-2");
    token.add_option("--cluster,--cluster-name", args_.cluster, "The cluster's name")->required();
    token.add_option("--region", args_.region, "Its region (default: the environment's)");
    token.add_option("--assume-role", args_.assumeRole, "Sign as this role")->type_name("ARN");

    auto& plugins =
        command(app_, "plugins", pluginsCommand, "List the providers, or print one's reference",
                "bivy plugins eks\n  bivy plugins --schema > manifest.schema.json");
    auto* provider = plugins.add_option("PROVIDER", args_.name, "The provider");
    auto* markdown =
        plugins.add_flag("--markdown", args_.markdown, "Print it as Markdown")->needs(provider);
    plugins.add_flag("--schema", args_.schema, "Print a JSON Schema of manifests, for editors")
        ->excludes(markdown);

    auto& sdk = *app_.add_subcommand("sdk", "Write a provider");
    sdk.footer("Examples:\n  bivy sdk new acme");
    sdk.require_subcommand(1);
    command(sdk, "new", sdkNewCommand, "Make a project with a working provider and its tests",
            "bivy sdk new acme")
        .add_option("NEW-NAME", args_.name, "Of the provider, and of the directory to make")
        ->required();

    command(app_, "manual", manualCommand, "Print the manual page", "").group("");
    command(app_, "complete", completeCommand, "Complete the words after --", "").group("");
    command(app_, "guard", guardCommand, "Clean up after a `bivy run` that is killed", "")
        .group("");
    command(app_, "supervise", superviseCommand, "Run the command of a `bivy run`", "")
        .group("")
        ->add_option("DESCRIPTOR", args_.descriptors, "For a failure to start it; the guardian's");
  }

  Arguments& args_;
  CLI::App app_{"bivy makes short-lived test environments, and leaves nothing behind.", "bivy"};
};

}  // namespace

CommandSyntax commandLineSyntax() {
  Arguments unused;
  return Parser(unused).syntax();
}

std::variant<Arguments, int> parseArguments(int argc, char** argv) {
  Arguments arguments;
  if (const auto status = Parser(arguments).parse(argc, argv)) return *status;
  return arguments;
}

}  // namespace bivy::cli
