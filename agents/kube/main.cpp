#include "agents/kube/agent.hpp"
#include "agents/kube/controller/controller.hpp"
#include "agents/kube/controller/credentials.hpp"
#include "core/host/call_host.hpp"
#include "core/host/installation.hpp"
#include "core/model/text.hpp"
#include "core/store/sqlite_store.hpp"

#include <CLI/CLI.hpp>

#include <csignal>

namespace bivy::pods {
namespace {

constexpr int kRefused = 2;

std::atomic<bool> interrupted = false;

struct Arguments {
  Settings settings;
  std::string kubeconfig;
  bool verbose = false;
  std::string identity;
  AgentOptions options;
  std::vector<std::string> pluginDirectories;
  std::string state;
};

template <class Target>
CLI::Option* addDuration(CLI::App& app, const char* name, Target& target, Duration least,
                         const char* help) {
  const auto read = [&target, name, least](const std::string& text) {
    const auto duration = parseDuration(text);
    if (!duration || *duration < least) {
      throw CLI::ValidationError(
          name, "takes a duration such as 90s, and at least " + formatDuration(least));
    }
    target = *duration;
  };
  return app.add_option_function<std::string>(name, read, help);
}

template <class Target>
CLI::Option* addObject(CLI::App& app, const char* name, Target& target, const char* help) {
  const auto read = [&target, name](const std::string& text) {
    const auto object = fromJsonText<Target>(text);
    if (!object) throw CLI::ValidationError(name, "takes a JSON object: " + object.error().text());
    target = *object;
  };
  return app.add_option_function<std::string>(name, read, help);
}

void describeController(CLI::App& app, Arguments& args) {
  auto& settings = args.settings;
  app.add_option("--image", settings.image, "The agents' image, unless a Resource names another")
      ->envname("BIVY_IMAGE")
      ->required();
  app.add_option("--agent-service-account", settings.serviceAccount, "Made in each namespace")
      ->envname("BIVY_AGENT_SERVICE_ACCOUNT");
  app.add_option("--agent-pull-secret", settings.pullSecrets, "For that image")
      ->envname("BIVY_AGENT_PULL_SECRETS")
      ->delimiter(',');
  addObject(app, "--agent-pod", settings.pod, "JSON members for the spec of agents' pods")
      ->envname("BIVY_AGENT_POD");
  addObject(app, "--agent-container", settings.container, "JSON members for their containers")
      ->envname("BIVY_AGENT_CONTAINER");
  addObject(app, "--agent-labels", settings.labels, "JSON labels for their Jobs and pods")
      ->envname("BIVY_AGENT_LABELS");
  addObject(app, "--agent-annotations", settings.annotations, "JSON annotations for the same")
      ->envname("BIVY_AGENT_ANNOTATIONS");
  app.add_option("--credential-variable", settings.credentialVariables,
                 "Also copy the variables with this prefix")
      ->envname("BIVY_CREDENTIAL_VARIABLES")
      ->delimiter(',');
  app.add_option("--identity", args.identity, "Unique among running controllers; by default random")
      ->envname("BIVY_POD_NAME");
}

void describeAgent(CLI::App& app, Arguments& args) {
  const auto readVerb = [&args](const std::string& verb) {
    args.options.destroys = verb == "destroy";
  };
  app.add_option_function<std::string>("verb", readVerb, "create, check or destroy")
      ->required()
      ->check(CLI::IsMember({"create", "check", "destroy"}));
  app.add_option("--uid", args.options.uid, "Of the resource")->required();
  app.add_option("--assignment", args.options.assignment, "The number of its Job")->required();
  app.add_option("--dependency", args.options.dependencies, "The uid of one that it depends on");
  app.add_flag("--confined", args.options.confined, "Start no program");
}

/// A sweep needs no more than the uids.
void copyTombstones(const std::vector<StoredRecord>& tombstones, Store& store) {
  store.commit([&] {
    for (const auto& stored : tombstones) {
      const bool garbage = stored.status.phase == Phase::Destroyed || stored.orphaned;
      if (!garbage || store.get(stored.uid)) continue;
      Record record{stored.uid};
      record.requests.document.metadata = {stored.uid, "tombstones"};
      store.saveRequests(record);
      const auto lease = store.acquire(stored.uid).value();
      const Status ended{.phase = Phase::Destroyed, .endedAt = stored.status.endedAt};
      if (store.saveProgress(lease, ended, {})) store.giveUp(lease);
    }
  });
}

Result<int> run(const std::string& command, Arguments& args) {
  configureLog({.level = args.verbose ? LogLevel::Debug : LogLevel::Info});
  if (args.options.confined) BIVY_TRY(forbidPrograms());
  // In an agent's pod, KUBECONFIG is for its provider.
  const auto cluster =
      BIVY_TRY(!args.kubeconfig.empty() ? kube::Cluster::fromKubeconfig(args.kubeconfig)
               : command == "agent"     ? kube::Cluster::inPod()
                                        : kube::Cluster::fromEnvironment());
  auto& settings = args.settings;
  if (settings.home.empty()) settings.home = cluster.endpoint().namespace_;
  const auto runtime = makeSystemRuntime();
  Http http(*runtime, {.requestInterval = 0ms});
  if (command == "controller") {
    if (args.identity.empty()) args.identity = randomHex([&] { return runtime->random(); }, 16);
    Catalog installed(pluginPath(args.pluginDirectories), http, *runtime);
    addProviderDeclarations(settings, installed);
    runController(cluster, http, *runtime, settings, installed, args.identity, interrupted);
  }

  CallHost host(http, *runtime, {.sendBy = Instant::max()});
  const kube::Client client(host, cluster);
  const RecordSecrets secrets(client, settings.home);
  if (command == "tombstones") {
    const auto tombstones = BIVY_TRY(secrets.tombstones());
    copyTombstones(tombstones, *openStore(args.state, StoreAccess::Create));
    return 0;
  }
  Http cloud(*runtime, {.caFile = variable("SSL_CERT_FILE")});
  Catalog catalog(pluginPath(args.pluginDirectories), cloud, *runtime);
  return runAgent(secrets, catalog, *runtime, settings, args.options, interrupted);
}

int parseAndRun(int argc, char** argv) {
  Arguments args;
  CLI::App app("Runs bivy's creates and destroys as Kubernetes Jobs.", "bivy-kube");
  app.set_version_flag("--version", BIVY_VERSION);
  app.require_subcommand(1)->fallthrough();
  app.add_option("--kubeconfig", args.kubeconfig, "In place of the pod's service account");
  app.add_option("-n,--namespace", args.settings.home, "The controller's; by default the current");
  app.add_option("--plugin-dir", args.pluginDirectories, "Where else to look for providers");
  app.add_flag("-v,--verbose", args.verbose, "Log every request");
  addDuration(app, "--settle", args.settings.settle, 0s,
              "In place of each provider's settle window")
      ->envname("BIVY_SETTLE");
  addDuration(app, "--lease", args.settings.lease, 2s,
              "How long a leader or an agent may be silent; by default 20s")
      ->envname("BIVY_LEASE");
  describeController(*app.add_subcommand("controller", "Serve the Resources of all namespaces"),
                     args);
  describeAgent(*app.add_subcommand("agent", "What the controller's Jobs run"), args);
  app.add_subcommand("tombstones", "Copy the tombstones into a store, for `bivy sweep --state`")
      ->add_option("state", args.state, "Its directory")
      ->required();
  try {
    app.parse(argc, argv);
  } catch (const CLI::ParseError& error) {
    return app.exit(error) == 0 ? 0 : kRefused;
  }
  const auto status = run(app.get_subcommands().front()->get_name(), args);
  if (!status) log(LogLevel::Warning, status.error().text());
  return status.value_or(kRefused);
}

}  // namespace
}  // namespace bivy::pods

int main(int argc, char** argv) try {
  std::signal(SIGPIPE, SIG_IGN);
  for (const int number : {SIGINT, SIGTERM}) {
    std::signal(number, [](int) { bivy::pods::interrupted = true; });
  }
  return bivy::pods::parseAndRun(argc, argv);
} catch (const std::exception& exception) {
  std::fprintf(stderr, "error: %s\n", exception.what());
  return bivy::pods::kRefused;
}
