#include "core/lifecycle/creation.hpp"

#include "core/lifecycle/doubt.hpp"
#include "core/lifecycle/plan_diff.hpp"

namespace bivy {
namespace {

std::string describe(const std::vector<Blocker>& blockers) {
  std::vector<std::string> lines;
  lines.reserve(blockers.size());
  for (const auto& each : blockers) {
    lines.push_back(fmt::format("{} {} ({})", each.kind, each.id, each.reason));
  }
  return join(lines);
}

std::set<std::string> keysToRemove(const std::vector<PartChange>& changes) {
  std::set<std::string> going;
  for (const auto& each : changes) {
    if (each.change == Change::Replace || each.change == Change::Remove) going.insert(each.key);
  }
  return going;
}

}  // namespace

bool Creation::advance(const Terms& terms, bool marksSettled) {
  if (stage_ == Stage::Plan) plan();
  if (stage_ == Stage::CheckHealth) checkHealth();
  if (build_.interrupted() && context_.agenda.idle()) {
    build_.restart();
    stage_ = Stage::SelectOutdated;
  }
  if (stage_ == Stage::SelectOutdated && marksSettled && context_.agenda.idle()) {
    selectOutdatedParts(terms);
  }
  if (stage_ == Stage::RemoveOutdated && removeSelected()) {
    adopt(context_, record_, plan_);
    selectUnsavedObjects();
    stage_ = Stage::RemoveUnsaved;
  }
  if (stage_ == Stage::RemoveUnsaved && removeSelected()) {
    context_.journal.eraseIf([](const Part& part) { return part.discovered; });
    stage_ = Stage::Build;
  }
  if (stage_ == Stage::Build && build_.advance(terms)) stage_ = Stage::RemoveDuplicates;
  return stage_ == Stage::RemoveDuplicates && removeDuplicates();
}

std::string Creation::waitingFor() const {
  if (teardown_) return "the removal of " + describe(teardown_->leftovers());
  if (stage_ == Stage::Plan) return "a plan";
  if (stage_ == Stage::CheckHealth) return "the state of its parts";
  return stage_ == Stage::SelectOutdated ? "its hooks and marks" : build_.waitingFor();
}

void Creation::plan() {
  if (!planBackoff_.ready(context_)) return;
  planBackoff_.begin(context_);
  context_.agenda.ask(PlanRequest{.uid = record_.uid,
                                  .name = record_.name(),
                                  .config = config_,
                                  .scope = context_.scope,
                                  .knownParts = keysOf(context_.journal.parts()),
                                  .directory = context_.directory,
                                  .knownSpecs = context_.journal.specs()},
                      [this](const Result<Plan>& planned) {
                        auto checked = planned ? checkPlan(*planned, context_.kinds) : planned;
                        if (checked) {
                          plan_ = std::move(*checked);
                          stage_ = Stage::CheckHealth;
                        } else if (checked.error().retryable()) {
                          planBackoff_.backOff(context_, checked.error());
                        } else {
                          failure_ = checked.error();
                        }
                      });
}

void Creation::checkHealth() {
  const bool finished = health_.advance();
  failure_ = health_.failure();
  if (!finished) return;
  stage_ = Stage::SelectOutdated;
  const auto losses = health_.losses();
  if (losses.empty()) return;

  // A part that is dead may yet recover, so a refusal leaves the journal as it is.
  auto journal = context_.journal;
  health_.applyTo(journal);
  auto allowed = refuseDestructive(compare(journal, plan_),
                                   fmt::format("making {} again", join(keysOf(losses))));
  for (const auto& [key, reason] : losses) {
    if (!allowed || !record_.requests.desired.isProtected() || !journal.at(key).mayExist()) {
      continue;
    }
    allowed = refuse(ErrorClass::Invalid,
                     "it is protected, and making {} again would remove what is left of that; pass "
                     "--replace to allow it",
                     key);
  }
  for (const auto& [key, reason] : losses) context_.agenda.note(EventType::Notice, key, reason);
  if (!allowed && !record_.requests.replace) {
    failure_ = allowed.error();
    return;
  }
  health_.applyTo(context_.journal);
  record_.status.phase = Phase::Creating;
}

bool Creation::runHooks() {
  if (const auto& blocker = hooks_.blocker()) {
    failure_ = Error{ErrorClass::Fatal,
                     fmt::format("nothing was replaced: hook {} {}", blocker->id, blocker->reason)};
  }
  return hooks_.advance();
}

/// A part with no id cannot be retagged, so it is replaced if a sweep could otherwise take it.
void Creation::selectUntaggableParts(const Terms& wanted) {
  // A create that was refused made nothing, and a new attempt need not repeat its outdated mark.
  for (const auto& [key, part] : context_.journal.parts()) {
    if (part.state != PartState::Planned || part.mark.terms.value_or(wanted) == wanted) continue;
    context_.journal.edit(key).missing = true;
  }
  const auto changes = compare(context_.journal, plan_);
  if (!refuseDestructive(changes) && !record_.requests.replace) return;
  for (const auto& key :
       marks_.exposedWithout(keysToRemove(changes), wanted, record_.status.terms)) {
    if (context_.journal.at(key).id.empty()) context_.journal.edit(key).doomed = true;
  }
}

void Creation::selectOutdatedParts(const Terms& wanted) {
  selectUntaggableParts(wanted);
  for (const auto& [key, part] : context_.journal.parts()) {
    if (halfMade(part) && !context_.kindOf(part).resumes) context_.journal.edit(key).doomed = true;
  }
  const auto changes = compare(context_.journal, plan_);
  if (const auto allowed = refuseDestructive(changes); !allowed && !record_.requests.replace) {
    failure_ = allowed.error();
    return;
  }
  const auto going = keysToRemove(changes);
  // Without those parts, a sweep would judge the rest by terms that no longer hold.
  if (!marks_.exposedWithout(going, wanted, record_.status.terms).empty()) {
    failure_ = Error{ErrorClass::Conflict,
                     "only parts that would be replaced carry its expiry and hold; allow the marks "
                     "of the others to be rewritten, and try again"};
    return;
  }

  // A part that has died since the resource was ready may still hold what a hook is to save.
  const auto exists = [this](const std::string& key) {
    return context_.journal.at(key).mayExist();
  };
  const bool removesData = std::ranges::any_of(changes, &PartChange::destructive) ||
                           (record_.status.wasReady && std::ranges::any_of(going, exists));
  if (removesData && !runHooks()) return;
  stage_ = Stage::RemoveOutdated;
  for (const auto& warning : plan_.warnings) context_.agenda.note(EventType::Notice, "", warning);
  if (std::ranges::count(changes, Change::Keep, &PartChange::change) != std::ssize(changes)) {
    record_.status.phase = Phase::Creating;
  }
  if (going.empty()) return;

  for (const auto& key : going) context_.journal.edit(key).doomed = true;
  removeAllBut([this](const Found& found) {
    const auto* part = context_.journal.find(found.mark.part);
    return part == nullptr || !part->doomed;
  });
}

bool Creation::halfMade(const Part& part) const {
  return part.state == PartState::Sent && context_.kindOf(part).madeByProgram;
}

/// A program that goes on from what it has saved would make these objects a second time.
void Creation::selectUnsavedObjects() {
  std::optional<Instant> doubtUntil;
  for (const auto& [key, part] : context_.journal.parts()) {
    if (!halfMade(part)) continue;
    doubtUntil = std::max(doubtUntil.value_or(Instant::min()), doubtEnds(part, context_.settle));
  }
  if (!doubtUntil) return;
  const auto stays = [this](const Found& found) {
    const auto* part = context_.journal.find(found.mark.part);
    return part == nullptr || !halfMade(*part) || found.kind == part->plan.kind;
  };
  removeAllBut(stays, *doubtUntil);
}

void Creation::removeAllBut(const std::function<bool(const Found&)>& stays, Instant blindUntil) {
  teardown_.emplace(
      context_, Teardown::Options{
                    .uid = record_.uid,
                    .select = [stays](Discovery& listing) { std::erase_if(listing.found, stays); },
                    .since = context_.agenda.now.wall,
                    .blindUntil = blindUntil});
}

bool Creation::removeSelected() {
  const auto state = teardown_ ? teardown_->advance() : Teardown::State::Done;
  if (teardown_) teardown_->addKept(record_.status.kept);
  if (state == Teardown::State::Stuck) {
    failure_ = Error{ErrorClass::Fatal, "cannot remove " + describe(teardown_->leftovers())};
  }
  if (state == Teardown::State::Done) teardown_.reset();
  return state == Teardown::State::Done;
}

/// Rule 5: of two objects with one part and attempt, the journalled one stays.
bool Creation::removeDuplicates() {
  const auto repeated = [](const auto& entry) { return entry.second.repeated; };
  if (!teardown_ && std::ranges::none_of(context_.journal.parts(), repeated)) return true;
  if (!teardown_) {
    removeAllBut([this](const Found& found) {
      const auto* part = context_.journal.find(found.mark.part);
      return part == nullptr || !part->repeated || found.unmarked ||
             found.kind != part->plan.kind || found.id == part->id;
    });
  }
  // A duplicate that cannot go now does no harm, and the resource's destroy will find it.
  if (teardown_->advance() == Teardown::State::Working) return false;
  teardown_.reset();
  context_.journal.eraseIf([](const Part& part) { return part.discovered; });
  for (const auto& [key, part] : context_.journal.parts()) {
    if (part.repeated) context_.journal.edit(key).repeated = false;
  }
  return true;
}

}  // namespace bivy
