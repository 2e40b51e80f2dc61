// These two commands are `create` and `destroy`, with eksctl's handling of the kubeconfig.

#include "agents/cli/commands/commands.hpp"
#include "agents/cli/commands/create.hpp"
#include "agents/cli/kubeconfig_file.hpp"

namespace bivy::cli {
namespace {

namespace fs = std::filesystem;

/// Returns the name of the cluster's resource, as `NAMESPACE/NAME`.
std::string clusterResource(App& app) {
  Problems problems;
  const auto manifests = readManifests(app.readFiles(), app.overrides(Reading::Names), problems);
  refuseOn(std::move(problems));
  const auto isCluster = [](const Manifest& each) { return each.resource.spec.provider == "eks"; };
  if (std::ranges::count_if(manifests, isCluster) != 1) {
    throw refusal("{} must have just one ClusterConfig", app.args.files.front());
  }
  const auto& metadata = std::ranges::find_if(manifests, isCluster)->resource.metadata;
  return metadata.namespace_ + '/' + metadata.name;
}

/// The names that a cluster has in a kubeconfig that eksctl writes.
struct Entries {
  explicit Entries(const Record& record)
      : name(textAt(record.status.outputs, "/clusterName")),
        cluster(fmt::format("{}.{}.eksctl.io", name, textAt(record.status.outputs, "/region"))),
        context("bivy@" + cluster) {}

  fs::path ownFile() const { return fs::path(variable("HOME")) / ".kube/eksctl/clusters" / name; }

  std::string name;
  std::string cluster;
  std::string context;
};

void writeKubeconfig(App& app, const Record& record) {
  const auto& flags = app.args.eksctl;
  const Entries entries(record);
  Json added = kubeconfigOf(app, record);
  for (const char* pointer : {"/clusters/0/name", "/contexts/0/context/cluster"}) {
    added.at_pointer(pointer) = entries.cluster;
  }
  for (const char* pointer :
       {"/contexts/0/name", "/contexts/0/context/user", "/users/0/name", "/current-context"}) {
    added.at_pointer(pointer) = entries.context;
  }
  if (const auto profile = variable("AWS_PROFILE"); !profile.empty()) {
    added.at_pointer("/users/0/user/exec").as_object()["env"] =
        JsonArray(1, JsonObject{{"name", "AWS_PROFILE"}, {"value", profile}});
  }
  if (!flags.setContext) added.as_object().erase("current-context");
  const auto file =
      fileToMerge(flags.autoKubeconfig ? entries.ownFile().string() : flags.kubeconfig);
  editKubeconfig(file, [&](JsonObject& config) { mergeKubeconfig(config, added.as_object()); });
  app.console.notice(fmt::format("{} now has the context {}", file.string(), entries.context));
}

void forgetCluster(const Entries& entries, const fs::path& file) {
  if (readFile(file).value_or("").find(entries.context) == std::string::npos) return;
  editKubeconfig(file, [&](JsonObject& config) {
    for (const auto& [key, name] : {std::pair{"clusters", entries.cluster},
                                    {"contexts", entries.context},
                                    {"users", entries.context}}) {
      auto* list = config[key].if_array();
      if (list == nullptr) continue;
      const auto rest =
          std::ranges::remove(*list, name, [](const Json& each) { return textAt(each, "/name"); });
      list->erase(rest.begin(), rest.end());
    }
    if (config["current-context"] == Json(entries.context)) config["current-context"] = "";
  });
}

/// The cluster has been made or removed by now, so a failure here must not pass for a refusal.
void warnOnFailure(App& app, const std::function<void()>& step) {
  try {
    step();
  } catch (const Refusal& refusal) {
    app.console.warning("the kubeconfig was not written: " + join(refusal.messages));
  } catch (const fs::filesystem_error& error) {
    app.console.warning(fmt::format("the kubeconfig was not written: {}", error.what()));
  }
}

}  // namespace

int eksctlCreateCommand(App& app) {
  const auto name = clusterResource(app);
  if (app.args.dryRun) {
    const CheckedManifests checked(app, app.overrides());
    printText(app.readFiles().front().bytes);
    return kDone;
  }
  const int status = createCommand(app);
  if (status == kDone && app.args.eksctl.writeKubeconfig) {
    warnOnFailure(app, [&] { writeKubeconfig(app, app.requireLive(name)); });
  }
  return status;
}

int eksctlDeleteCommand(App& app) {
  const auto name = clusterResource(app);
  app.open(StoreAccess::Read);
  const auto record = app.lookUp(name);
  const int status = destroyCommand(app);
  if (status != kDone || !record || !record->status.outputs.contains("region")) return status;
  warnOnFailure(app, [&] {
    const Entries entries(*record);
    for (const auto& file : kubectlFiles()) forgetCluster(entries, fileToMerge(file));
    forgetCluster(entries, entries.ownFile());
  });
  return status;
}

}  // namespace bivy::cli
