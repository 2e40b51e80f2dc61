#include "agents/server/views.hpp"
#include "core/host/log.hpp"
#include "core/manifest/secrets.hpp"

namespace bivy::server {

std::string cliViewOf(const Record& record, const Journal& journal, bool showSecrets,
                      std::optional<Observed> observed) {
  RecordView view{
      record.uid, withoutSecrets(record.requests), record.status, {}, std::move(observed)};
  view.requests.directory.clear();
  view.requests.manifestDirectory.reset();
  view.status.outputTemplate.clear();
  view.status.postCreateDone.clear();
  for (const auto& name : record.status.secretOutputs) {
    auto* value = view.status.outputs.if_contains(name);
    if (value != nullptr && !showSecrets) *value = nullptr;
  }
  for (const auto& [key, part] : journal.parts()) {
    view.parts[key] = {
        .plan = {key, part.plan.kind}, .state = part.state, .id = part.id, .doomed = part.doomed};
  }
  return serialize(toJson(view));
}

std::string cliViewOf(const Preview& preview, bool showSecrets) {
  PreviewView view{showSecrets ? preview.normalised : maskedDocument(preview), preview.changes};
  std::ranges::transform(preview.warnings, std::back_inserter(view.warnings), redact);
  return serialize(toJson(view));
}

std::string cliViewOf(const Description& description) { return serialize(toJson(description)); }

}  // namespace bivy::server
