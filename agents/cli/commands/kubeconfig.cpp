#include "agents/cli/commands/commands.hpp"
#include "agents/cli/kubeconfig_file.hpp"

namespace bivy::cli {

int kubeconfigCommand(App& app) {
  app.open(StoreAccess::Read);
  const auto record = app.requireLive(app.args.name);
  if (!app.args.merge) {
    const auto text = kubeconfigText(app, record);
    printLine(text.ends_with('\n') ? text.substr(0, text.size() - 1) : text);
    return kDone;
  }
  const auto added = kubeconfigOf(app, record);
  const auto file = fileToMerge(*app.args.merge);
  std::string current;
  editKubeconfig(file, [&](JsonObject& config) {
    mergeKubeconfig(config, added);
    current = plainText(config["current-context"]);
  });
  app.console.notice(fmt::format("{} now has {} as its current context", file.string(), current));
  return kDone;
}

}  // namespace bivy::cli
