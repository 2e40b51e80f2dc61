#include "agents/cli/eksctl_flags.hpp"

#include "agents/cli/commands/commands.hpp"
#include "core/model/text.hpp"

#include <bivy/yaml_writer.hpp>

#include <boost/algorithm/string.hpp>

#include <random>

namespace bivy::cli {
namespace {

constexpr const char* kWithoutFile = "In place of a file";

enum class Shape { Text, Number, Switch, List, Pairs, Subnets };

/// A flag that sets one field of a ClusterConfig, or of its node group.
struct Flag {
  const char* names;
  const char* pointer;
  Shape shape = Shape::Text;
};

constexpr std::array kNamingFlags{Flag{"-n,--name,NAME", "/metadata/name"},
                                  Flag{"-r,--region", "/metadata/region"}};

constexpr std::array kClusterFlags{
    Flag{"--version", "/metadata/version"},
    Flag{"--tags", "/metadata/tags", Shape::Pairs},
    Flag{"--zones", "/availabilityZones", Shape::List},
    Flag{"--with-oidc", "/iam/withOIDC", Shape::Switch},
    Flag{"--support-type", "/upgradePolicy/supportType"},
    Flag{"--enable-auto-mode", "/autoModeConfig/enabled", Shape::Switch},
    Flag{"--vpc-cidr", "/vpc/cidr"},
    Flag{"--vpc-nat-mode", "/vpc/nat/gateway"},
    Flag{"--vpc-private-subnets", "/vpc/subnets/private", Shape::Subnets},
    Flag{"--vpc-public-subnets", "/vpc/subnets/public", Shape::Subnets}};

constexpr std::array kGroupFlags{
    Flag{"--nodegroup-name", "/name"},
    Flag{"-t,--node-type", "/instanceType"},
    Flag{"--instance-types", "/instanceTypes", Shape::List},
    Flag{"-N,--nodes", "/desiredCapacity", Shape::Number},
    Flag{"-m,--nodes-min", "/minSize", Shape::Number},
    Flag{"-M,--nodes-max", "/maxSize", Shape::Number},
    Flag{"--spot", "/spot", Shape::Switch},
    Flag{"--node-volume-size", "/volumeSize", Shape::Number},
    Flag{"--node-volume-type", "/volumeType"},
    Flag{"--max-pods-per-node", "/maxPodsPerNode", Shape::Number},
    Flag{"--node-ami", "/ami"},
    Flag{"--node-ami-family", "/amiFamily"},
    Flag{"-P,--node-private-networking", "/privateNetworking", Shape::Switch},
    Flag{"--node-labels", "/labels", Shape::Pairs},
    Flag{"--node-zones", "/availabilityZones", Shape::List},
    Flag{"--node-security-groups", "/securityGroups/attachIDs", Shape::List},
    Flag{"--instance-prefix", "/instancePrefix"},
    Flag{"--instance-name", "/instanceName"},
    Flag{"--ssh-access", "/ssh/allow", Shape::Switch},
    Flag{"--disable-pod-imds", "/disablePodIMDS", Shape::Switch},
    Flag{"--enable-node-repair", "/nodeRepairConfig/enabled", Shape::Switch},
    Flag{"--instance-selector-vcpus", "/instanceSelector/vCPUs", Shape::Number},
    Flag{"--instance-selector-memory", "/instanceSelector/memory"},
    Flag{"--instance-selector-gpus", "/instanceSelector/gpus", Shape::Number},
    Flag{"--instance-selector-cpu-architecture", "/instanceSelector/cpuArchitecture"},
    Flag{"--asg-access", "/iam/withAddonPolicies/autoScaler", Shape::Switch},
    Flag{"--external-dns-access", "/iam/withAddonPolicies/externalDNS", Shape::Switch},
    Flag{"--full-ecr-access", "/iam/withAddonPolicies/imageBuilder", Shape::Switch},
    Flag{"--appmesh-access", "/iam/withAddonPolicies/appMesh", Shape::Switch},
    Flag{"--alb-ingress-access", "/iam/withAddonPolicies/awsLoadBalancerController",
         Shape::Switch}};

void set(JsonObject& object, std::string_view pointer, Json value) {
  const auto slash = pointer.find('/', 1);
  auto& member = object[pointer.substr(1, slash - 1)];
  if (slash == std::string_view::npos) {
    member = std::move(value);
  } else {
    set(member.is_object() ? member.get_object() : member.emplace_object(), pointer.substr(slash),
        std::move(value));
  }
}

Json toValue(std::vector<std::string> words, const Flag& flag) {
  std::erase(words, "");
  if (flag.shape == Shape::List) return toJson(words);
  JsonObject members;
  for (const auto& word : words) {
    const auto equals = word.find('=');
    if (flag.shape == Shape::Subnets) {
      members[word] = JsonObject{{"id", word}};
    } else if (equals == std::string::npos) {
      throw CLI::ValidationError(flag.names, "expected KEY=VALUE");
    } else {
      members[word.substr(0, equals)] = word.substr(equals + 1);
    }
  }
  return members;
}

CLI::Option* addFlag(CLI::App& app, const Flag& flag, JsonObject& target,
                     const std::string& owner) {
  const auto help =
      "Sets " + owner + boost::replace_all_copy(std::string(flag.pointer + 1), "/", ".");
  const auto take = [&target, flag](const auto& value) { set(target, flag.pointer, Json(value)); };
  if (flag.shape == Shape::Text)
    return app.add_option_function<std::string>(flag.names, take, help);
  if (flag.shape == Shape::Number)
    return app.add_option_function<int>(flag.names, take, help)
        ->check(CLI::NonNegativeNumber.description(""))
        ->type_name("N");
  if (flag.shape == Shape::Switch) {
    return app.add_flag_function(flag.names, [take](std::int64_t count) { take(count > 0); }, help);
  }
  const auto takeAll = [take, flag](const std::vector<std::string>& words) {
    take(toValue(words, flag));
  };
  return app.add_option_function<std::vector<std::string>>(flag.names, takeAll, help)
      ->delimiter(',')
      ->allow_extra_args(false)
      ->option_text(flag.shape == Shape::Pairs ? "KEY=VALUE,..." : "A,B,...");
}

void addSharedFlags(CLI::App& app, Arguments& args) {
  auto* file = app.add_option_function<std::string>(
      "-f,--config-file", [&args](const std::string& path) { args.files = {path}; },
      "A ClusterConfig, in place of the flags that set its fields; - is standard input");
  file->type_name("FILE")->check([&app](const std::string& /*path*/) {
    const auto given = app.get_options(
        [](CLI::Option* each) { return each->get_group() == kWithoutFile && each->count() > 0; });
    return given.empty() ? "" : "cannot come with " + given.front()->get_name();
  });
  app.add_flag("--envsubst", args.envsubst, "Fill ${NAME} in from the environment");
  for (const auto& flag : kNamingFlags)
    addFlag(app, flag, args.eksctl.cluster, "")->group(kWithoutFile);
  app.add_option("-p,--profile", args.eksctl.profile, "The AWS profile");
  app.add_option_function<int>(
         "-v,--verbose", [&args](int level) { args.verbose = level > 3; },
         "4 or more logs each request")
      ->type_name("N");
  app.add_option_function<std::string>(
      "-C,--color", [](const std::string&) {}, "Has no effect; see NO_COLOR");
}

}  // namespace

void addEksctlCreateFlags(CLI::App& app, Arguments& args) {
  auto& flags = args.eksctl;
  addSharedFlags(app, args);
  for (const auto& flag : kClusterFlags) addFlag(app, flag, flags.cluster, "")->group(kWithoutFile);
  for (const auto& flag : kGroupFlags)
    addFlag(app, flag, flags.group, "the group's ")->group(kWithoutFile);
  app.add_option("--ssh-public-key", flags.sshKey, "A key file, or the name of a key pair")
      ->group(kWithoutFile);
  app.add_flag_function(
         "--managed", [&flags](std::int64_t count) { flags.managed = count > 0; },
         "With =false, the group is self-managed")
      ->group(kWithoutFile);
  app.add_flag("--fargate", flags.fargate, "Run the namespaces default and kube-system on Fargate")
      ->group(kWithoutFile);
  app.add_flag("--without-nodegroup", flags.withoutGroup, "Make no node group, even with a file");
  app.add_flag("--dry-run", args.dryRun, "Check the ClusterConfig and print it, but make nothing")
      ->excludes("--envsubst");

  auto* kubeconfig = app.add_option("--kubeconfig", flags.kubeconfig,
                                    "Where to write (default: the file that kubectl reads)");
  kubeconfig->type_name("FILE");
  app.add_flag("--auto-kubeconfig", flags.autoKubeconfig, "Write to ~/.kube/eksctl/clusters/NAME")
      ->excludes(kubeconfig);
  app.add_flag("--write-kubeconfig", flags.writeKubeconfig, "With =false, write none");
  app.add_flag("--set-kubeconfig-context", flags.setContext,
               "With =false, keep the current context");
  app.add_flag("--enable-ssm")->description("Has no effect: EKS's images always run the agent");
  for (const char* flag : {"--install-nvidia-plugin", "--install-neuron-plugin"}) {
    const auto refuse = [flag](std::int64_t count) {
      if (count > 0)
        throw CLI::ValidationError(flag, "bivy installs no device plugin; use its chart");
    };
    app.add_flag_function(flag, refuse, "Only =false");
  }
  // As with eksctl, the last of several values counts.
  for (auto* option :
       app.get_options([](CLI::Option* each) { return each->get_items_expected_max() == 1; }))
    option->take_last();
}

void addEksctlDeleteFlags(CLI::App& app, Arguments& args) {
  addSharedFlags(app, args);
  for (const char* flag : {"-w,--wait", "--force", "--disable-nodegroup-eviction"}) {
    app.add_flag(flag)->description(
        "Has no effect: bivy always waits, and removes all that it can");
  }
  for (const char* option : {"--parallel", "--pod-eviction-wait-period"}) {
    app.add_option_function<std::string>(option, [](const std::string&) {}, "Has no effect");
  }
}

void finishEksctlFlags(Arguments& args) {
  auto& flags = args.eksctl;
  const bool creates = args.command == eksctlCreateCommand;
  args.commandName += creates ? " create cluster" : " delete cluster";
  args.cascade = true;
  if (!flags.profile.empty()) {
    // Credentials in the environment would win over the profile, and may lead to another account.
    for (const char* name : {"AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY", "AWS_SESSION_TOKEN",
                             "AWS_WEB_IDENTITY_TOKEN_FILE"})
      ::unsetenv(name);
    ::setenv("AWS_PROFILE", flags.profile.c_str(), 1);
  }
  // eksctl allows that long for each of the control plane, the nodes and the add-ons.
  if (args.timeout) *args.timeout *= 3;
  if (valueAt(flags.cluster, "/autoModeConfig/enabled") == true) {
    if (!flags.group.empty())
      throw CLI::ValidationError("--enable-auto-mode takes no flag of a node group");
    flags.withoutGroup = true;
  }
  flags.withoutGroup |= flags.fargate && !flags.managed.has_value();
  if (!args.files.empty() && args.dryRun && flags.withoutGroup) {
    throw CLI::ValidationError("--dry-run prints a file as it is; leave out --without-nodegroup");
  }
  if (!args.files.empty()) return;
  args.files = {kFlagsFile};
  if (!textAt(flags.cluster, "/metadata/name").empty()) return;
  if (!creates) throw CLI::ValidationError("--name or --config-file is required");
  set(flags.cluster, "/metadata/name", Json(fmt::format("cluster-{:08x}", std::random_device()())));
}

std::string eksctlFile(const EksctlArguments& flags) {
  JsonObject cluster{{"apiVersion", "eksctl.io/v1alpha5"}, {"kind", "ClusterConfig"}};
  cluster.insert(flags.cluster.begin(), flags.cluster.end());
  if (flags.fargate) {
    const std::vector<StringMap> selectors{{{"namespace", "default"}},
                                           {{"namespace", "kube-system"}}};
    cluster["fargateProfiles"] =
        JsonArray(1, JsonObject{{"name", "fp-default"}, {"selectors", toJson(selectors)}});
  }
  if (!flags.withoutGroup) {
    // eksctl's name is random, with which a second create would not find the group again.
    JsonObject group{{"name", "ng-1"}};
    for (const auto& [key, value] : flags.group) {
      if (value != "") group[key] = value;
    }
    if (const auto& key = flags.sshKey; !key.empty()) {
      const bool isFile = key.find('/') != std::string::npos || std::filesystem::exists(key);
      set(group, isFile ? "/ssh/publicKeyPath" : "/ssh/publicKeyName", Json(key));
    }
    cluster[flags.managed.value_or(true) ? "managedNodeGroups" : "nodeGroups"] =
        JsonArray(1, group);
  }
  return writeYaml(JsonArray(1, cluster));
}

}  // namespace bivy::cli
