#include "agents/cli/commands/commands.hpp"
#include "agents/cli/commands/create.hpp"

#include <bivy/yaml_writer.hpp>

namespace bivy::cli {

int convertCommand(App& app) {
  const CheckedManifests checked(app, app.overrides());
  // The documents are printed as translated, so that the provider's defaults are not spelt out.
  JsonArray documents;
  for (const auto& manifest : checked.manifests) documents.push_back(*manifest.source);
  app.args.format == Format::JsonText ? printJson(documents) : printText(writeYaml(documents));
  return kDone;
}

}  // namespace bivy::cli
