#include "agents/cli/commands/commands.hpp"
#include "agents/cli/timeline/picture.hpp"
#include "agents/cli/timeline/trace.hpp"

namespace bivy::cli {
namespace {

/// Returns the named resources, or else the latest life of each name in the namespace.
std::vector<Record> subjectsOf(App& app) {
  std::map<std::string, Record> subjects;
  for (const auto& name : app.args.names) {
    auto record = app.require(name);
    subjects[record.uid] = record;
  }
  if (subjects.empty()) {
    if (app.args.allNamespaces) throw refusal("with -A, name the resources");
    const auto space = app.namespaceName();
    for (auto& each : app.backend().list({space, kEndedPhases})) subjects[each.name()] = each;
    for (auto& each : app.listLive(space)) subjects[each.name()] = each;
    if (subjects.empty()) throw refusal("the namespace {} has no history", space);
  }
  std::vector<Record> records;
  records.reserve(subjects.size());
  for (auto& [key, record] : subjects) records.push_back(std::move(record));
  return records;
}

}  // namespace

int timelineCommand(App& app) {
  auto& backend = app.open(StoreAccess::Read);
  const auto records = subjectsOf(app);
  std::vector<timeline::Stage> stages;
  for (const auto& record : records) {
    std::ranges::move(timeline::stagesOf(record.uid, backend.events(record.uid)),
                      std::back_inserter(stages));
  }
  std::ranges::stable_sort(stages, {}, &timeline::Stage::start);

  if (app.args.format == Format::JsonText) {
    printJson(toJson(stages));
  } else if (app.args.format == Format::Svg) {
    printText(timeline::drawSvg(stages));
  } else if (stages.empty()) {
    app.console.notice("no work has started yet");
  } else {
    printText(timeline::drawText(stages, terminalColumns().value_or(100)));
  }
  const auto sent = sendTrace(app, records);
  if (!sent) app.console.warning(sent.error().text());
  return kDone;
}

}  // namespace bivy::cli
