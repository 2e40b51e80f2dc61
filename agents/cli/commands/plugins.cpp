#include "agents/cli/app.hpp"
#include "agents/cli/commands/commands.hpp"
#include "agents/cli/reference.hpp"

namespace bivy::cli {
namespace {

struct PluginView {
  std::string name;
  std::string path;
  std::optional<std::string> version;
  std::optional<std::string> summary;
  std::optional<std::string> error;
};
BOOST_DESCRIBE_STRUCT(PluginView, (), (name, path, version, summary, error))

void describeOne(App& app) {
  const auto provider = orRefuse(app.backend().describe(app.args.name));
  if (app.args.format == Format::JsonText) return printJson(toJson(provider));
  printText(app.args.markdown ? markdownReference(provider) : textReference(provider));
}

void printEditorSchema(App& app) {
  std::vector<Description> providers;
  for (const auto& name :
       app.args.name.empty() ? keysOf(app.backend().providerFiles()) : std::vector{app.args.name}) {
    providers.push_back(orRefuse(app.backend().describe(name)));
  }
  printJson(editorSchema(providers));
}

void listAll(App& app) {
  std::vector<PluginView> plugins;
  std::vector<Row> rows{{"NAME", "VERSION", "SUMMARY"}};
  for (const auto& [name, path] : app.backend().providerFiles()) {
    auto& view = plugins.emplace_back(name, path);
    if (const auto provider = app.backend().describe(name)) {
      view.version = provider->version;
      view.summary = provider->summary;
      rows.push_back({name, *view.version, *view.summary});
    } else {
      view.error = provider.error().text();
      app.console.error(*view.error);
    }
  }
  app.args.format == Format::JsonText ? printJson(toJson(plugins)) : printTable(rows);
}

}  // namespace

int pluginsCommand(App& app) {
  if (app.args.schema) {
    printEditorSchema(app);
  } else {
    app.args.name.empty() ? listAll(app) : describeOne(app);
  }
  return kDone;
}

}  // namespace bivy::cli
