#include "agents/cli/command_line.hpp"

#include "agents/cli/commands/commands.hpp"
#include "agents/cli/eksctl_flags.hpp"
#include "core/engine/environment.hpp"
#include "core/manifest/names.hpp"
#include "core/model/text.hpp"

namespace bivy::cli {
namespace {

constexpr const char* kFooter = R"(Examples:
  bivy init eks                         write eks.yaml
  bivy create -f eks.yaml               make it, or go on where an earlier try stopped
  bivy run -f eks.yaml -- ./test.sh     make it, run a test, destroy it
  bivy run --pool small -- ./test.sh    the same, with one that a pool has ready
  bivy destroy -f eks.yaml
  bivy list --all-regions               what is alive, whose it is and what it costs
  bivy sweep --all-regions --delete     remove what has expired, with or without the state

Exit status:
  0  done                          2  bad usage or input, or refused; nothing was touched
  1  failed, and nothing is left   3  something may still exist, and it is named)";

using CheckPair = Result<> (*)(std::string_view, std::string_view);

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

/// Adds a flag that may be repeated and takes one word each time, whatever that word looks like.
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
    if (equals == 0 || equals == std::string::npos) {
      throw CLI::ValidationError("expected KEY=VALUE");
    }
    const auto key = pair.substr(0, equals);
    const auto value = pair.substr(equals + 1);
    if (const auto valid = check == nullptr ? Result<>() : check(key, value); !valid) {
      throw CLI::ValidationError(valid.error().message);
    }
    if (target.try_emplace(key, value).first->second != value) {
      throw CLI::ValidationError(fmt::format("\"{}\" is given twice", key));
    }
  };
  return addRepeated(app, flag, help, take)->type_name("KEY=VALUE");
}

/// Adds the commands and flags to a command line.
class Builder {
 public:
  Builder(CommandLine& line, Arguments& arguments)
      : app_(line.app), completions_(line.completions), args_(arguments) {}

  void addAll() {
    app_.set_version_flag("--version", "bivy " BIVY_VERSION);
    app_.footer(kFooter);
    app_.require_subcommand(0, 1);
    app_.fallthrough();
    addCommonFlags();
    addServerFlags();
    addCreatingCommands();
    addEksctlCommands();
    addPoolCommands();
    addReadingCommands();
    addRemovingCommands();
    addAmendingCommands();
    addVerifyCommand();
    addToolCommands();
  }

 private:
  CLI::Option* completes(Completion::Kind kind, CLI::Option* option) {
    completions_[option].kind = kind;
    return option;
  }

  template <class Enum>
  CLI::Option* addChoice(const std::string& flag, Enum& target,
                         const std::map<std::string, Enum>& choices, const std::string& help) {
    const auto take = [&target, flag, choices](const std::string& word) {
      if (!choices.contains(word)) {
        throw CLI::ValidationError(flag, "expected one of " + join(keysOf(choices)));
      }
      target = choices.at(word);
    };
    auto* option = app_.add_option_function<std::string>(flag, take, help);
    completions_[option].choices = keysOf(choices);
    return option->type_name(join(keysOf(choices), "|"));
  }

  /// Adds a command that only holds other commands.
  CLI::App& group(const std::string& name, const std::string& summary, const std::string& example) {
    auto* added = app_.add_subcommand(name, summary);
    return *added->footer("Examples:\n  " + example)->require_subcommand(1);
  }

  CLI::App& command(CLI::App& parent, const std::string& name, int (*function)(App&),
                    const std::string& summary, const std::string& examples) {
    auto& added = *parent.add_subcommand(name, summary);
    added.footer(fmt::format("Examples:\n  {}{}", examples, kHelpEnding));
    added.callback([&args = args_, function] { args.command = function; });
    return added;
  }

  CLI::App& named(CLI::App& app, bool required = true) {
    auto* name = app.add_option("NAME", args_.name, "The resource, as NAME or NAMESPACE/NAME");
    completes(Completion::Resources, name)->required(required);
    return app;
  }

  CLI::Option* addProviders(CLI::App& app, const std::string& help) {
    auto* providers = addList(app, "--provider", args_.providers, help)->type_name("PROVIDER");
    addPairs(app, "--scope", args_.scope, "Where to look, in the config's own keys");
    return completes(Completion::Providers, providers);
  }

  /// Adds the flags that say where to look for marks.
  void addSearch(CLI::App& app, const std::string& regionsHelp) {
    addProviders(app, "Only this one (default: all that have credentials)");
    app.add_flag("--all-regions", args_.allRegions, regionsHelp);
  }

  void addReplaceFlag(CLI::App& app) {
    app.add_flag("--replace", args_.replace, "Allow ready parts to be replaced or dropped");
  }

  void addIgnoreNotFoundFlag(CLI::App& app) {
    app.add_flag("--ignore-not-found", args_.ignoreNotFound,
                 "Exit 0 even if this store has never seen them");
  }

  void addImportFlags(CLI::App& app) {
    app.add_flag("--ignore-unsupported", args_.ignoreUnsupported,
                 "Only warn of eksctl and TestSys fields that a test can do without");
    app.add_flag("--unique-names", args_.uniqueNames,
                 "Add the start of the uid to cluster and role names");
  }

  CLI::Option* addFiles(CLI::App& app) {
    addPairs(app, "--var", args_.vars, "The value of ${var.KEY}");
    addImportFlags(app);
    app.add_flag("--envsubst", args_.envsubst, "Fill ${NAME} in from the environment");
    auto* files = addList(app, "-f,--file", args_.files,
                          "A manifest, eksctl or TestSys file; - is standard input");
    return completes(Completion::Files, files)->type_name("FILE");
  }

  CLI::App& withManifests(CLI::App& app) {
    addFiles(app)->required();
    return withTerms(app);
  }

  CLI::App& withTerms(CLI::App& app) {
    addTtl(app, args_.ttl, "In place of each resource's ttl; a duration, or never");
    addPairs(app, "-l,--label", args_.labels, "A label for every resource", checkLabel);
    return app;
  }

  CLI::Option* addPool(CLI::App& app, const std::string& name, const std::string& help) {
    return completes(Completion::Pools, app.add_option(name, args_.pool, help));
  }

  CLI::Option* addNoWait(CLI::App& app) {
    return app.add_flag("--no-wait", args_.noWait, "Fail at once if the pool has no member ready");
  }

  void addAllow() {
    auto& allowed = args_.allowed;
    const std::map<std::string, bool*> powers{{"hooks", &allowed.hooks}, {"files", &allowed.files}};
    // The names of providers are checked once the plugins have been found.
    const auto take = [powers, &allowed](const std::string& word) {
      if (powers.contains(word)) {
        *powers.at(word) = true;
      } else {
        allowed.providers.push_back(word);
      }
    };
    auto* option =
        addRepeated(app_, "--allow", "What a record from another machine may use here", take);
    completions_[option].choices = keysOf(powers);
    option->delimiter(',')->envname("BIVY_ALLOW")->type_name("hooks|files|PROVIDER");
  }

  void addCommonFlags() {
    auto* state = app_.add_option("--state", args_.state,
                                  "A folder or s3://BUCKET/PREFIX (default: $XDG_STATE_HOME/bivy)");
    completes(Completion::Directories, state)->envname("BIVY_STATE")->type_name("STORE");
    addAllow();
    addDuration(app_, "--lease", args_.lease,
                "In a bucket, how long a process may be silent (default: 20s)", 2s)
        ->envname("BIVY_LEASE");
    auto* space =
        app_.add_option("-n,--namespace", args_.namespaceName, "The namespace (default: default)");
    completes(Completion::Namespaces, space)->envname("BIVY_NAMESPACE")->type_name("NAMESPACE");
    app_.add_flag("-A,--all-namespaces", args_.allNamespaces, "Look in every namespace");
    auto* plugins = addList(app_, "--plugin-dir", args_.pluginDirectories,
                            "Look for plugins here, before $BIVY_PLUGIN_PATH");
    completes(Completion::Directories, plugins)->type_name("DIR");
    addDuration(app_, "--settle", args_.settle, "How long a call may take to show in the cloud", 0s)
        ->envname("BIVY_SETTLE");
    addDuration(app_, "--timeout", args_.timeout, "When to give up (default: 30m)");
    addChoice("-o,--output", args_.format,
              {{"text", Format::Text},
               {"json", Format::JsonText},
               {"env", Format::Env},
               {"svg", Format::Svg}},
              "The form of results");
    auto* artifacts = app_.add_option("--artifacts", args_.artifacts,
                                      "The folder in which hooks and commands may leave files");
    completes(Completion::Directories, artifacts)->envname(kArtifactsVariable)->type_name("DIR");
    app_.add_flag("-v,--verbose", args_.verbose, "Log each request");
    addChoice("--log-format", args_.logFormat,
              {{"text", LogFormat::Text}, {"json", LogFormat::JsonLines}},
              "The form of progress, errors and logs")
        ->envname("BIVY_LOG_FORMAT");
  }

  void addServerFlags() {
    constexpr const char* kGroup = "With a server";
    app_.add_option("--context", args_.context, "A server in $XDG_CONFIG_HOME/bivy/config.yaml")
        ->envname("BIVY_CONTEXT")
        ->type_name("NAME")
        ->group(kGroup);
    for (const auto& each : kServerFlags) {
      auto* option = app_.add_option(each.flag, args_.serverFlags.*each.member, each.help);
      option->envname(each.variable)->type_name(std::string(each.type))->group(kGroup);
      if (each.namesFile()) completes(Completion::Files, option);
    }
  }

  void addCreatingCommands() {
    auto& init = command(app_, "init", initCommand, "Write a short manifest to start from",
                         "bivy init eks      writes eks.yaml\n  bivy init pool -f -");
    completes(Completion::Providers,
              init.add_option("PROVIDER", args_.name, "A provider, or pool")->required());
    auto* target =
        init.add_option("-f,--file", args_.target,
                        "Where to write it (default: PROVIDER.yaml); - is standard output");
    completes(Completion::Files, target)->type_name("FILE");

    withManifests(command(app_, "validate", validateCommand, "Check manifests, with no network",
                          "bivy validate -f eks.yaml -o json"))
        .add_flag("--show-secrets", args_.showSecrets, "With -o json, do not mask secret values");
    withManifests(command(app_, "plan", planCommand, "Show the parts, their order and the cost",
                          "bivy plan -f eks.yaml --var size=3"))
        .add_flag("--check", args_.check, "Ask the cloud too; exit 2 if the create would fail");
    addFiles(command(app_, "convert", convertCommand,
                     "Print an eksctl or TestSys file as a manifest",
                     "bivy convert -f cluster.yaml > manifest.yaml"))
        ->required();

    auto& create = withManifests(command(
        app_, "create", createCommand, "Make, resume or update resources; store a pool and fill it",
        "bivy create -f eks.yaml --ttl 2h --label job=1234\n"
        "  bivy create -f eks.yaml --replace      after a change that cannot be made in place"));
    addReplaceFlag(create);

    auto& run = withTerms(
        command(app_, "run", runCommand, "Create in a fresh namespace, run a command, destroy",
                "bivy run -f eks.yaml --heartbeat 15m -- kubectl get nodes\n"
                "  bivy run --pool small -- ./test.sh\n\n"
                "The command gets each output as BIVY_<RESOURCE>_<OUTPUT>, and KUBECONFIG.\n"
                "Exit status: 123 if something may be left; else 125 if bivy failed; else the "
                "command's."));
    addDuration(run, "--heartbeat", args_.heartbeat, "Keep the expiry only this far ahead", 1s);
    addDuration(run, "--keep-failed", args_.keepFailed,
                "If the command fails, keep the environment this long", 1s);
    for (auto* each : {&create, &run}) {
      each->add_flag("--keep-on-failure", args_.keepOnFailure, "Do not roll a failed create back");
    }
    run.add_option("--retries", args_.retries, "Try a create that was rolled back N more times")
        ->type_name("N")
        ->check(CLI::Range(0, 100).description(""))
        ->excludes("--keep-on-failure");
    auto* junit =
        run.add_option("--junit", args_.junit, "Report create, test and destroy as JUnit XML");
    completes(Completion::Files, junit)->type_name("FILE");
    addFiles(run);
    auto* pool = addPool(run, "--pool", "Claim a member of this pool, in place of -f");
    for (const char* flag : {"-f", "--var", "--ignore-unsupported", "--unique-names", "--envsubst",
                             "--keep-on-failure", "--retries"}) {
      pool->type_name("POOL")->excludes(flag);
    }
    addNoWait(run)->needs(pool);
  }

  void addEksctlCommands() {
    constexpr const char* kCreate =
        "bivy eksctl create cluster --name demo --region us-west-2 --nodes 3";
    constexpr const char* kDelete = "bivy eksctl delete cluster --name demo --region us-west-2";
    auto& eksctl = group("eksctl", "Create or delete a cluster with eksctl's own flags", kCreate);
    const auto cluster = [&](const char* verb, int (*function)(App&), const char* summary,
                             const char* example) -> CLI::App& {
      auto& parent = *eksctl.add_subcommand(verb, summary)->require_subcommand(1);
      parent.footer(fmt::format("Examples:\n  {}", example));
      return command(parent, "cluster", function, summary, example);
    };
    auto& create =
        cluster("create", eksctlCreateCommand, "Make a cluster, and write its kubeconfig", kCreate);
    addEksctlCreateFlags(create, args_);
    addImportFlags(withTerms(create));
    addReplaceFlag(create);
    auto& remove = cluster("delete", eksctlDeleteCommand,
                           "Remove a cluster, and take it out of the kubeconfig", kDelete);
    addEksctlDeleteFlags(remove, args_);
    addIgnoreNotFoundFlag(remove);
    for (auto* each : {&create, &remove}) completes(Completion::Files, each->get_option("-f"));
  }

  void addPoolCommands() {
    auto& claim =
        withTerms(command(app_, "claim", claimCommand, "Take a ready environment from a pool",
                          "bivy claim small -o json\n"
                          "  bivy destroy --all -n NAMESPACE      gives it up\n\n"
                          "Exit status: 1 if no member was to be had."));
    addPool(claim, "POOL", "The pool, as NAME or NAMESPACE/NAME")->required();
    addNoWait(claim);
    claim.add_option("--request-id", args_.requestId, "A repeat with this id gets the same member")
        ->type_name("ID");
    claim.add_flag("--show-secrets", args_.showSecrets, "Include secret outputs");

    addPool(command(app_, "pools", poolsCommand, "Show how full the pools are", "bivy pools -A"),
            "POOL", "Only this one");
  }

  void addReadingCommands() {
    auto& list = command(app_, "list", listCommand,
                         "Show what is alive in the clouds, whose it is and what it costs",
                         "bivy list --all-regions\n  bivy ls --owner \"$USER\" --older-than 1d\n\n"
                         "Exit status: 3 if a region could not be read.");
    list.alias("ls");
    addSearch(list, "Look in every region that is enabled");
    addPairs(list, "-l,--label", args_.labels, "Only those with all of these labels", checkLabel);
    list.add_option("--owner", args_.owner, "Only those of this owner")->type_name("OWNER");
    addDuration(list, "--older-than", args_.olderThan, "Only those created before then");
    addDuration(list, "--newer-than", args_.newerThan, "Only those created since then");

    auto& status =
        named(command(app_, "status", statusCommand, "Show one resource, or all that are alive",
                      "bivy status -A -l job=1234\n  bivy status cluster --refresh -o json"),
              /*required=*/false);
    status.add_flag("--refresh", args_.refresh, "Ask the cloud, and report drift");
    addPairs(status, "-l,--label", args_.labels, "Only those with all of these labels", checkLabel)
        ->excludes(status.get_option("NAME"));

    auto& exec =
        command(app_, "exec", execCommand, "Run a command against resources that exist",
                "bivy exec cluster -- kubectl get nodes\n"
                "  bivy exec -n run-0123456789ab -- bash      with all of that namespace\n\n"
                "The command gets the variables of `bivy run`, for these and what they depend on.\n"
                "Exit status: 125 if bivy failed; else the command's.");
    completes(
        Completion::Resources,
        exec.add_option("NAME", args_.names, "The resources (default: all in the namespace)"));

    auto& kubeconfig =
        named(command(app_, "kubeconfig", kubeconfigCommand,
                      "Print a cluster's kubeconfig, or merge it into a file",
                      "bivy kubeconfig cluster > kubeconfig\n  bivy kubeconfig cluster --merge"));
    auto* merge = kubeconfig.add_option_function<std::string>(
        "--merge", [&args = args_](const std::string& file) { args.merge = file; },
        "Add it to this file (default: the one that kubectl reads)");
    completes(Completion::Files, merge)->expected(0, 1)->type_name("FILE");

    auto& outputs = named(command(app_, "outputs", outputsCommand, "Print a resource's outputs",
                                  "eval \"$(bivy outputs cluster -o env)\"\n"
                                  "  bivy outputs cluster kubeconfig > kubeconfig"));
    outputs.add_option("OUTPUT", args_.key, "Print only this one, as it is");
    outputs.add_flag("--show-secrets", args_.showSecrets, "Include secret outputs");

    named(command(app_, "events", eventsCommand, "Print a resource's history",
                  "bivy events cluster"));
    auto& timeline = command(
        app_, "timeline", timelineCommand, "Draw where the time of a create and a destroy went",
        "bivy timeline cluster\n  bivy timeline cluster -o svg > timeline.svg\n\n"
        "With OTEL_EXPORTER_OTLP_ENDPOINT set, it is also sent as a trace.");
    completes(
        Completion::Resources,
        timeline.add_option("NAME", args_.names, "The resources (default: all in the namespace)"));
  }

  void addRemovingCommands() {
    auto& destroy =
        command(app_, "destroy", destroyCommand, "Remove resources, however far they got",
                "bivy destroy cluster --cascade\n  bivy destroy -A -l job=1234\n"
                "  bivy destroy --uid 9777531      one that `bivy list` shows");
    auto* names =
        destroy.add_option("NAME", args_.names, "The resources, each as NAME or NAMESPACE/NAME");
    completes(Completion::Resources, names);
    addFiles(destroy);
    addPairs(destroy, "-l,--label", args_.labels, "Those with all of these labels", checkLabel);
    destroy.add_flag("--all", args_.all, "All in the namespace");
    addPool(destroy, "--pool", "This pool and its unclaimed members")->type_name("POOL");
    destroy.add_flag("--cascade", args_.cascade, "Take their dependents too");
    addIgnoreNotFoundFlag(destroy);
    auto* start = destroy.add_option(
        "--uid", args_.uid, "The one whose uid starts so, even if this store never saw it");
    start->type_name("PREFIX");
    addSearch(destroy, "Look in every region, which is the default without --scope region");
    destroy.add_flag("--force", args_.force,
                     "Even if its marks say that it is protected or released");
    for (const char* flag : {"--provider", "--scope", "--all-regions", "--force"}) {
      destroy.get_option(flag)->needs(start);
    }

    command(app_, "resume", resumeCommand,
            "Finish what dead processes left; destroy dead runs and what has expired; fill pools",
            "bivy resume      in every namespace, unless -n names one");

    auto& sweep =
        command(app_, "sweep", sweepCommand, "Find garbage by its marks, and remove it",
                "bivy sweep --all-regions --delete\n"
                "  bivy sweep --provider eks --scope region=us-west-2 -l job=1234 --delete");
    addSearch(sweep, "Sweep every region that is enabled");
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

    auto& finalizer = group("finalizer", "Make destroy wait for someone else",
                            "bivy finalizer add cluster example.com/backup");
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
    auto* changed = addList(verify, "--update", args_.changedFiles,
                            "The same resources with changes, to check updates in place");
    completes(Completion::Files, changed)->type_name("FILE");
    auto* junit = verify.add_option("--junit", args_.junit, "Write the results as JUnit XML");
    completes(Completion::Files, junit)->type_name("FILE");
  }

  void addToolCommands() {
    auto& doctor = command(app_, "doctor", doctorCommand,
                           "Check credentials, permissions, clock and quotas; it changes nothing",
                           "bivy doctor                  every installed provider\n"
                           "  bivy doctor -f eks.yaml      those of a file, where it would live\n"
                           "  bivy doctor --provider eks --scope region=us-west-2");
    auto* files = addFiles(doctor);
    addProviders(doctor, "Check only this one")->excludes(files);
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
    completes(Completion::Providers, provider);
    auto* markdown =
        plugins.add_flag("--markdown", args_.markdown, "Print it as Markdown")->needs(provider);
    plugins.add_flag("--schema", args_.schema, "Print a JSON Schema of manifests, for editors")
        ->excludes(markdown);

    auto& state =
        group("state", "Move a store", "bivy state copy ~/.local/state/bivy s3://team-state/bivy");
    auto& copy = command(state, "copy", stateCopyCommand,
                         "Copy a folder's records to a bucket, and close the folder",
                         "bivy state copy ~/.local/state/bivy s3://team-state/bivy");
    completes(Completion::Directories,
              copy.add_option("FROM", args_.source, "A folder")->required());
    copy.add_option("TO", args_.destination, "s3://BUCKET/PREFIX, or another folder")->required();

    auto& sdk = group("sdk", "Write a provider", "bivy sdk new acme");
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

  CLI::App& app_;
  std::map<const CLI::Option*, Completion>& completions_;
  Arguments& args_;
};

}  // namespace

CommandLine::CommandLine(Arguments& arguments) { Builder(*this, arguments).addAll(); }

}  // namespace bivy::cli
