#include "agents/cli/commands/commands.hpp"
#include "agents/cli/commands/create.hpp"

#include <bivy/yaml_writer.hpp>

namespace bivy::cli {

int convertCommand(App& app) {
  const CheckedManifests checked(app, app.overrides());
  // As translated rather than normalised, so that the provider's defaults are not spelt out.
  JsonArray documents;
  const Document* previous = nullptr;
  for (const auto& manifest : checked.manifests) {
    if (std::exchange(previous, manifest.document.get()) == manifest.document.get()) continue;
    const auto& root = manifest.document->root;
    const auto& items = manifest.root.empty() ? JsonArray(1, root)
                        : root.is_array()     ? root.get_array()
                                              : root.at("items").as_array();
    documents.insert(documents.end(), items.begin(), items.end());
  }
  if (app.args.format == Format::JsonText) {
    printJson(documents);
  } else {
    auto text = writeYaml(documents);
    text.pop_back();
    printLine(text);
  }
  return kDone;
}

}  // namespace bivy::cli
