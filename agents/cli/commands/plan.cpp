#include "agents/cli/amounts.hpp"
#include "agents/cli/commands/commands.hpp"
#include "agents/cli/commands/create.hpp"
#include "core/policy/admission.hpp"

namespace bivy::cli {
namespace {

/// Sums are in US dollars, and leave out the charges that have no price.
struct CostView {
  std::optional<double> perHour;
  std::optional<double> untilExpiry;
  std::vector<Charge> charges;
};
BOOST_DESCRIBE_STRUCT(CostView, (), (perHour, untilExpiry, charges))

struct PlanView {
  std::string name;
  std::string namespace_;
  std::string provider;
  std::vector<std::string> dependsOn;
  /// The parts are absent until the outputs that shape them are known.
  std::optional<std::vector<PartChange>> parts;
  std::vector<std::string> warnings;
  CostView cost;
};
BOOST_DESCRIBE_STRUCT(PlanView, (), (name, namespace_, provider, dependsOn, parts, warnings, cost))

/// Adds up what a plan's resources cost, an hour and until each expires.
class Bill {
 public:
  explicit Bill(App& app) : app_(app) {}

  /// Takes the previews in dependency order.
  CostView add(const Preview& preview) {
    const auto& name = preview.normalised.metadata.name;
    const auto& charges = preview.cost.charges;
    isPool_ |= preview.manifest->pool != nullptr;
    const auto expiry = expiries_[name] = isPool_ ? std::nullopt : expiryOf(preview.normalised);
    notices_.insert(preview.cost.notices.begin(), preview.cost.notices.end());
    hasCharges_ |= !charges.empty();
    perHour_.add(charges, name);
    Total own;
    own.add(charges, name);
    if (!expiry) {
      endless_ |= !charges.empty();
      return {own.dollars, {}, charges};
    }
    const auto left = std::max<Duration>(*expiry - now_, 0s);
    if (!charges.empty()) longest_ = std::max(longest_, left);
    untilExpiry_.add(charges, name, left);
    Total ownUntilExpiry;
    ownUntilExpiry.add(charges, name, left);
    return {own.dollars, ownUntilExpiry.dollars, charges};
  }

  void printNotices() const {
    for (const auto& notice : notices_) app_.console.notice(notice);
  }

  void printTotal() const {
    if (!hasCharges_) return;
    if (perHour_.dollars) {
      const auto until = isPool_    ? " for each member"
                         : endless_ ? ", with no expiry"
                                    : fmt::format("; until the expiry in {}, {}",
                                                  describeAge(longest_), untilExpiry_.about());
      printLine(fmt::format("cost: {} an hour{}", perHour_.rate(), until));
    }
    if (!perHour_.unpriced.empty())
      printLine(printable("no price for: " + join(perHour_.unpriced)));
  }

 private:
  std::optional<Time> expiryOf(const Resource& document) {
    const auto& [apiVersion, kind, metadata, spec] = document;
    if (spec.protected_) return std::nullopt;
    auto expiry = expiryAfter(now_, spec.ttl.value_or(kDefaultTtl));
    if (auto existing = app_.backend().latest(metadata.namespace_, metadata.name);
        existing && existing->status.live() && existing->status.startedAt && !existing->leaving()) {
      policy::editTtl(*existing, spec, now_);
      expiry = existing->requests.wantsHold() ? std::nullopt : existing->requests.expires;
    }
    for (const auto& name : spec.dependsOn) {
      if (!expiries_.contains(name)) {
        const auto stored = app_.backend().latest(metadata.namespace_, name);
        expiries_[name] = stored ? stored->status.expiry() : std::nullopt;
      }
      expiry = earliest(expiry, expiries_[name]);
    }
    return expiry;
  }

  App& app_;
  Time now_ = std::chrono::floor<std::chrono::seconds>(app_.now());
  std::map<std::string, std::optional<Time>> expiries_;
  std::set<std::string> notices_;
  Total perHour_;
  Total untilExpiry_;
  Duration longest_{};
  bool hasCharges_ = false;
  bool endless_ = false;
  bool isPool_ = false;
};

void printCharges(const std::vector<Charge>& charges) {
  if (charges.empty()) return;
  std::vector<Row> rows{{"COST/HOUR", "PART", "FOR"}};
  for (const auto& charge : charges) {
    rows.push_back({Total{charge.perHour}.rate(), charge.part, charge.what});
  }
  printLine("");
  printTable(rows, "  ");
}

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
  Bill bill(app);
  for (const auto& each : checked.previews) {
    const auto& [apiVersion, kind, metadata, spec] = each.normalised;
    plans.push_back({metadata.name, metadata.namespace_, spec.provider, spec.dependsOn,
                     each.changes, each.warnings, bill.add(each)});
    for (const auto& warning : each.warnings) app.console.warning(metadata.name + ": " + warning);
  }
  bill.printNotices();
  if (app.args.format == Format::JsonText) {
    printJson(toJson(plans));
    return kDone;
  }
  for (const auto& plan : plans) {
    printLine(fmt::format("{} ({}){}", plan.name, plan.provider,
                          plan.dependsOn.empty() ? "" : ", after " + join(plan.dependsOn)));
    if (plan.parts) printSteps(*plan.parts);
    if (!plan.parts) printLine("  its parts depend on outputs that are not known yet");
    printCharges(plan.cost.charges);
  }
  bill.printTotal();
  return kDone;
}

}  // namespace bivy::cli
