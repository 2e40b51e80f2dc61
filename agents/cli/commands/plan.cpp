#include "agents/cli/commands/commands.hpp"
#include "agents/cli/commands/create.hpp"

namespace bivy::cli {
namespace {

struct PlanView {
  std::string name;
  std::string namespace_;
  std::string provider;
  std::vector<std::string> dependsOn;
  /// The parts are absent until the outputs that shape them are known.
  std::optional<std::vector<PartChange>> parts;
  std::vector<std::string> warnings;
};
BOOST_DESCRIBE_STRUCT(PlanView, (), (name, namespace_, provider, dependsOn, parts, warnings))

/// Parts with the same step number are made at once.
void printSteps(const std::vector<PartChange>& changes) {
  std::map<std::string, int> stepOf;
  std::multimap<int, Row> byStep;
  for (const auto& [key, kind, needs, change, destructive] : changes) {
    int step = 1;
    for (const auto& need : needs) step = std::max(step, stepOf[need] + 1);
    if (change == Change::Remove) step = 0;
    stepOf[key] = step;
    byStep.emplace(step, Row{std::to_string(step), enumName(change), key, kind, join(needs)});
  }
  std::vector<Row> rows{{"STEP", "ACTION", "PART", "KIND", "AFTER"}};
  for (auto& [step, row] : byStep) rows.push_back(std::move(row));
  printTable(rows, "  ");
  if (const auto allowed = refuseDestructive(changes); !allowed) {
    printLine("  " + printable(allowed.error().message));
  }
}

}  // namespace

int validateCommand(App& app) {
  const CheckedManifests checked(app, app.overrides());
  // Sorting by the manifests that the previews point to restores the order written.
  auto previews = checked.previews;
  std::ranges::sort(previews, {}, &Preview::manifest);
  JsonArray documents;
  for (const auto& each : previews) {
    documents.push_back(toJson(app.args.showSecrets ? each.normalised : maskedDocument(each)));
    if (app.args.format == Format::Text) printLine(each.normalised.metadata.name + ": valid");
  }
  if (app.args.format == Format::JsonText) printJson(documents);
  return kDone;
}

int planCommand(App& app) {
  const CheckedManifests checked(app, app.overrides());
  std::vector<PlanView> plans;
  for (const auto& each : checked.previews) {
    const auto& [apiVersion, kind, metadata, spec] = each.normalised;
    plans.push_back({metadata.name, metadata.namespace_, spec.provider, spec.dependsOn,
                     each.changes, each.warnings});
    for (const auto& warning : each.warnings) app.console.warning(metadata.name + ": " + warning);
  }
  if (app.args.format == Format::JsonText) {
    printJson(toJson(plans));
    return kDone;
  }
  for (const auto& plan : plans) {
    printLine(fmt::format("{} ({}){}", plan.name, plan.provider,
                          plan.dependsOn.empty() ? "" : ", after " + join(plan.dependsOn)));
    if (plan.parts) printSteps(*plan.parts);
    if (!plan.parts) printLine("  its parts depend on outputs that are not known yet");
  }
  return kDone;
}

}  // namespace bivy::cli
