#include "agents/cli/app.hpp"
#include "agents/cli/commands/commands.hpp"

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

void addFields(std::vector<Row>& rows, const Schema& schema, const std::string& path) {
  for (const auto& [name, field] : schema.properties) {
    std::vector<std::string> notes{field.description};
    if (contains(schema.required, name)) notes.emplace_back("Required.");
    if (field.secret) notes.emplace_back("Secret.");
    if (!field.allowed.empty())
      notes.push_back(fmt::format("One of {}.", serialize(field.allowed)));
    if (field.fallback && *field.fallback != JsonObject() && *field.fallback != JsonArray()) {
      notes.push_back(fmt::format("Default: {}.", plainText(*field.fallback)));
    }
    rows.push_back({memberPath(path, name), join(notes, " ")});
    addFields(rows, field, memberPath(path, name));
  }
  if (!schema.elements) return;
  const auto inner = schema.type == Schema::Type::Array ? path + "[]" : memberPath(path, "*");
  if (!schema.elements->description.empty()) rows.push_back({inner, schema.elements->description});
  addFields(rows, *schema.elements, inner);
}

void printFields(std::string_view title, const Schema& schema) {
  std::vector<Row> rows;
  addFields(rows, schema, "");
  printLine(fmt::format("\n{}:", title));
  printTable(rows, "  ");
}

void describeOne(App& app) {
  const auto& provider = *orRefuse(app.catalog.find(app.args.name));
  const auto& description = provider.description();
  if (app.args.format == Format::JsonText) return printJson(toJson(description));
  printLine(printable(
      fmt::format("{} {}: {}", description.name, description.version, description.summary)));
  printLine(printable(fmt::format("Scope keys: {}. Settle window: {}.", join(description.scopeKeys),
                                  formatDuration(description.settle))));
  printFields("Config", provider.configSchema());
  printFields("Outputs", provider.outputsSchema());
}

void listAll(App& app) {
  std::vector<PluginView> plugins;
  std::vector<Row> rows{{"NAME", "VERSION", "SUMMARY"}};
  for (const auto& [name, path] : app.catalog.files()) {
    auto& view = plugins.emplace_back(name, path);
    if (const auto provider = app.catalog.find(name)) {
      view.version = (*provider)->description().version;
      view.summary = (*provider)->description().summary;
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
  app.args.name.empty() ? listAll(app) : describeOne(app);
  return kDone;
}

}  // namespace bivy::cli
