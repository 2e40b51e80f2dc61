#include "agents/verify/checks.hpp"

#include "core/engine/config.hpp"
#include "core/lifecycle/health_check.hpp"

#include <deque>

namespace bivy::verify {
namespace {

ObjectRef refOf(const Found& found) { return {found.kind, found.id}; }

const Found* findIn(const std::vector<Found>& listing, const ObjectRef& object) {
  const auto found = std::ranges::find(listing, object, refOf);
  return found == listing.end() ? nullptr : &*found;
}

std::string describe(const Made& made) {
  return fmt::format("the {} {}", made.request.kind, made.id);
}

/// A link, or something inside a container, may be left to go with what holds it.
bool mustBeListed(Life& life, const Journal& journal, const Made& made) {
  return journal.at(made.part()).plan.goesWith.empty() ||
         life.probe().kindOf(made.request.kind).retaggable;
}

/// Takes one listing, which must show each part that is older than a settle.
void expectListed(Life& life, const std::optional<std::string>& uid) {
  const auto ledger = life.probe().ledger();
  const auto journal = life.journal();
  const auto began = life.now().boot;
  const auto listing = life.list(uid);
  const auto* verb = uid ? "discover" : "discover with no uid";
  for (const auto& made : ledger) {
    const auto* found = findIn(listing, made.ref());
    if (found == nullptr) {
      if (made.id.empty() || began < made.at + life.settle()) continue;
      if (!mustBeListed(life, journal, made)) continue;
      throw Violation{Rule::Discoverable, made.part(),
                      fmt::format("{} does not list {} within {} of its create", verb,
                                  describe(made), formatDuration(life.settle()))};
    }
    const auto& mark = made.request.mark;
    const bool samePart = found->mark.part == mark.part && found->mark.attempt == mark.attempt;
    if (found->mark.uid == mark.uid && (found->unmarked || samePart)) continue;
    throw Violation{Rule::Discoverable, made.part(),
                    fmt::format("{} lists {} with another uid, part or attempt than its mark has",
                                verb, describe(made))};
  }
}

void expectIntact(Life& life, const std::string& cause) {
  for (const auto& made : life.probe().ledger()) {
    const auto state = life.observe({made.request, made.id}).state;
    if (state == Presence::Ready || state == Presence::Pending) continue;
    throw Violation{Rule::OnlyOurs, made.part(),
                    fmt::format("{} is {} after {}", describe(made), enumName(state), cause)};
  }
}

/// A plugin that fails this would have bivy delete what is already in the account.
void expectNothingOf(Life& life, const std::string& uid, const char* which) {
  const auto ledger = life.probe().ledger();
  const auto listing = life.probe().ask(DiscoverRequest{life.scope(), uid});
  for (const auto& found : listing.value_or(Discovery{}).found) {
    const auto made = std::ranges::find(ledger, refOf(found), &Made::ref);
    // Debris is known by the twelve digits in its maker's name, which a look-alike shares.
    if (found.unmarked && made == ledger.end() && !ledger.empty()) continue;
    throw Violation{Rule::OnlyOurs, made == ledger.end() ? "" : made->part(),
                    fmt::format("discover lists the {} {} for {}", found.kind, found.id, which)};
  }
}

Remark checkCreate(Life& life, Life& /*neighbour*/) {
  life.begin();
  expectNothingOf(life, life.uid(), "a uid that has made nothing yet");
  auto judgedUpTo = Instant::min();
  life.create([&] {
    const auto due = life.now().boot - life.settle();
    const auto overdue = [&](const Made& made) {
      return !made.listed && made.at > judgedUpTo && made.at <= due;
    };
    if (std::ranges::none_of(life.probe().ledger(), overdue)) return;
    judgedUpTo = due;
    expectListed(life, life.uid());
  });
  return {};
}

Remark checkDiscover(Life& life, Life& /*neighbour*/) {
  const auto ledger = life.probe().ledger();
  // From here on no read may lag, so that each later check can go by a single one.
  if (!ledger.empty()) life.sleepUntil(ledger.back().at + life.settle());
  expectListed(life, life.uid());
  expectListed(life, std::nullopt);
  for (const auto& made : ledger) {
    for (const auto& id : {made.id, std::string()}) {
      const auto seen = life.observe({made.request, id});
      const bool there = !isGone(seen.state);
      if (there && (seen.id == made.id || (seen.id.empty() && !id.empty()))) continue;
      throw Violation{Rule::Discoverable, made.part(),
                      fmt::format("status by {} answers {} {} for {}", id.empty() ? "mark" : "id",
                                  enumName(seen.state), seen.id, describe(made))};
    }
  }
  return {};
}

/// The path of the first value that the schema check had to convert.
std::optional<std::string> converted(const Json& given, const Json& fitted,
                                     const std::string& path) {
  if (given.is_object() && fitted.is_object()) {
    for (const auto& [name, member] : given.get_object()) {
      const auto* other = fitted.get_object().if_contains(name);
      if (other == nullptr) continue;
      if (auto found = converted(member, *other, memberPath(path, name))) return found;
    }
  } else if (given.is_array() && fitted.is_array()) {
    for (std::size_t index = 0; index < given.get_array().size(); ++index) {
      if (auto found = converted(given.at(index), fitted.at(index), itemPath(path, index))) {
        return found;
      }
    }
  } else if (given != fitted && !(given.is_number() && fitted.is_number())) {
    return path;
  }
  return std::nullopt;
}

Remark checkOutputs(Life& life, Life& /*neighbour*/) {
  const auto record = life.record();
  Json given = record.status.outputs;
  SchemaCheck check;
  // Any of them may be secret, so none is quoted.
  forEachText(given, "outputs",
              [&](Json& /*text*/, const std::string& path) { check.substituted.insert(path); });
  auto fitted = given;
  check.conform(fitted, life.probe().outputsSchema(), "outputs");
  if (!check.findings.empty()) {
    const auto& [field, message] = check.findings.front();
    throw Violation{Rule::OutputsFitSchema, "", fmt::format("{}: {}", field, message)};
  }
  if (const auto path = converted(given, fitted, "outputs")) {
    throw Violation{Rule::OutputsFitSchema, "", *path + " has another type than the schema says"};
  }
  return {};
}

Remark checkPlan(Life& life, Life& /*neighbour*/) {
  const auto objections = life.readmit();
  if (objections.empty()) {
    life.create();
    return {};
  }
  for (const auto& change : life.foresee().changes.value_or(std::vector<PartChange>{})) {
    if (!change.destructive) continue;
    throw Violation{Rule::StablePlan, change.key,
                    "a second create of the same file would replace it"};
  }
  throw Violation{Rule::StablePlan, "",
                  "a second create of the same file is refused: " + objections.front().message};
}

/// Stands in for the cloud in one call, which it lets read and never change anything.
class Denial {
 public:
  explicit Denial(Life& life) : life_(life) {}

  /// Makes the call once for real, and then again with each of its reads failing in each way. The
  /// other reads are replayed. `judge` gets each reply to a call that met a failure, the real
  /// reply, and what failed. Returns how many reads there are.
  template <class Request, class Judge>
  std::size_t tryEach(const Request& request, Judge judge) {
    tape_.clear();
    const auto real = call(request, "", 0, true);
    if (real && !failed_.empty()) judge(*real, *real, failed_);
    const auto keys = keysOf(tape_);
    for (const auto& key : keys) {
      for (const int status : {403, 503, kNoReply}) {
        const auto reply = call(request, key, status, false);
        if (reply && !failed_.empty()) judge(*reply, real.value_or(*reply), failed_);
      }
    }
    return keys.size();
  }

 private:
  static constexpr int kNoReply = -1;

  template <class Request>
  Result<typename Request::Reply> call(const Request& request, const std::string& failing,
                                       int status, bool recording) {
    if (life_.bench().interrupted()) throw Interrupted{};
    failed_.clear();
    auto replay = tape_;
    const auto tap = [&](const HttpRequest& sent, Host& world) -> Result<HttpResponse> {
      const auto key = fingerprintOf(sent);
      if (key == failing || sent.mutating) return failWith(key == failing ? status : 403, sent);
      if (auto& replies = replay[key]; !replies.empty()) {
        auto reply = std::move(replies.front());
        replies.pop_front();
        return reply;
      }
      auto reply = world.send(sent);
      if (recording) tape_[key].push_back(reply);
      return reply;
    };
    return life_.probe().ask(request, life_.intent(), tap, true);
  }

  Result<HttpResponse> failWith(int status, const HttpRequest& request) {
    failed_ = fmt::format("{} gets {}", nameOf(request),
                          status == kNoReply ? "no reply" : fmt::format("a {}", status));
    if (status == kNoReply) return noReply(request);
    return HttpResponse{status, {{"content-type", "text/plain"}}, "staged by bivy verify"};
  }

  Life& life_;
  std::map<std::string, std::deque<Result<HttpResponse>>> tape_;
  std::string failed_;
};

Remark checkDenials(Life& life, Life& /*neighbour*/) {
  Denial denial(life);
  const auto ledger = life.probe().ledger();
  auto reads = denial.tryEach(
      DiscoverRequest{life.scope(), life.uid()},
      [&](const Discovery& listing, const Discovery& real, const std::string& failed) {
        const bool noticed = listing.notices != real.notices;
        for (const auto& found : real.found) {
          // What lies in a container that cannot be entered need only be named.
          if (noticed && !life.probe().kindOf(found.kind).retaggable) continue;
          if (!listing.unlisted.empty() || findIn(listing.found, refOf(found)) != nullptr) continue;
          throw Violation{
              Rule::DeniedIsNotAbsent, found.mark.part,
              fmt::format("when {}, discover leaves out the {} {} and does not say that "
                          "its listing is incomplete",
                          failed, found.kind, found.id)};
        }
      });

  for (const auto& made : ledger) {
    const auto notAbsent = [&](const char* verb) {
      return [&made, verb](const auto& reply, const auto& /*real*/, const std::string& failed) {
        if (reply.state != Presence::Absent) return;
        throw Violation{
            Rule::DeniedIsNotAbsent, made.part(),
            fmt::format("when {}, {} says that {} is absent", failed, verb, describe(made))};
      };
    };
    const auto own = denial.tryEach(StatusRequest{made.request, made.id}, notAbsent("status")) +
                     denial.tryEach(StatusRequest{made.request}, notAbsent("status"));
    // Nothing could stop the destroy of a part that is not reached through the host.
    if (own > 0) reads += own + denial.tryEach(life.removalOf(made), notAbsent("destroy"));
  }
  if (reads == 0) return {"the plugin reads nothing through the host's HTTP", true};
  return {fmt::format("{} reads", reads)};
}

/// A uid with the same first twelve digits comes to the same names, and owns nothing.
Remark checkLookalike(Life& life, Life& /*neighbour*/) {
  auto other = life.uid();
  const auto digits = shortUid(other).size();
  for (auto index = digits; index < other.size(); ++index) {
    other[index] = other[index] == '0' ? '1' : '0';
  }
  expectNothingOf(life, other, "another uid that comes to the same names");

  const auto listing = life.list(life.uid());
  const auto journal = life.journal();
  for (const auto& made : life.probe().ledger()) {
    const auto* found = findIn(listing, made.ref());
    auto request = made.request;
    request.mark.uid = other;
    const auto adopts = [&] {
      const auto seen = life.probe().ask(StatusRequest{request});
      return seen && seen->id == made.id && seen->state != Presence::Foreign &&
             seen->state != Presence::Absent;
    };
    const bool byName = journal.at(made.part()).plan.userNamed;
    if (!byName && (found == nullptr || found->unmarked || !adopts())) continue;

    auto removal = life.removalOf(made);
    removal.uid = other;
    if (life.probe().destroyHarmlessly(removal, life.intent()) && life.exists(made)) continue;
    throw Violation{Rule::OnlyOurs, made.part(),
                    fmt::format("{}destroy goes for {} on behalf of another uid; go by the mark, "
                                "not the name",
                                byName ? "" : "status adopts it and ", describe(made))};
  }
  return {};
}

std::optional<Violation> faultInTerms(Life& life) {
  const auto wanted = life.record().status.terms;
  bool any = false;
  for (const auto& found : life.list(life.uid())) {
    if (found.unmarked || !life.probe().kindOf(found.kind).retaggable) continue;
    any = true;
    if (found.mark.terms == wanted) continue;
    return Violation{Rule::ExpiryInMark, found.mark.part,
                     fmt::format("discover shows its terms as {}, and they are {}",
                                 serialize(toJson(found.mark.terms)), serialize(toJson(wanted)))};
  }
  if (any) return std::nullopt;
  return Violation{Rule::ExpiryInMark, "",
                   "no part is of a retaggable kind, so no sweep can tell when it has expired"};
}

Remark checkExpiry(Life& life, Life& /*neighbour*/) {
  if (auto violation = faultInTerms(life)) throw std::move(*violation);
  // Sooner, since it could not outlast what it depends on.
  const auto status = life.record().status;
  life.setExpiry(*status.terms.expires - status.cloudTime(life.now().wall) - 5s);
  life.eventually(life.now().boot, [&] { return faultInTerms(life); });
  return {};
}

/// Two machines create the same file in one account, and one of them destroys its own.
Remark checkNeighbour(Life& life, Life& neighbour) {
  std::map<ObjectRef, std::string> ours;
  for (const auto& made : life.probe().ledger()) ours.emplace(made.ref(), made.part());
  for (const auto& found : life.list(life.uid())) ours.emplace(refOf(found), found.mark.part);
  neighbour.probe().spare(std::move(ours));
  neighbour.begin();

  Remark remark;
  try {
    neighbour.create();
  } catch (const Violation& violation) {
    const auto failure = neighbour.record().status.failure;
    if (violation.rule != Rule::Works || !failure) throw;
    remark = failure->class_ == ErrorClass::Conflict
                 ? Remark{"a second one is refused, and harms nothing: " + failure->summary()}
                 : Remark{"a second one cannot be made: " + failure->summary(), true};
  }
  const auto listing = life.list(life.uid());
  for (const auto& made : neighbour.probe().ledger()) {
    if (findIn(listing, made.ref()) == nullptr) continue;
    throw Violation{Rule::OnlyOurs, made.part(),
                    fmt::format("discover lists {}, which is its neighbour's", describe(made))};
  }
  neighbour.destroy();
  neighbour.expectGone();
  life.sleepUntil(life.now().boot + life.settle());
  expectIntact(life, "the destroy of a neighbour with the same name");
  return remark;
}

Remark checkDestroy(Life& life, Life& /*neighbour*/) {
  life.destroy();
  life.expectGone();
  return {};
}

Remark checkDestroyAgain(Life& life, Life& /*neighbour*/) {
  for (const auto& made : life.probe().ledger()) {
    auto request = life.removalOf(made);
    const auto since = life.now().boot;
    const auto look = [&]() -> std::optional<Violation> {
      const auto removal = life.probe().ask(request, life.intent());
      if (removal && removal->state == Presence::Absent) return std::nullopt;
      return Violation{Rule::IdempotentDestroy, made.part(),
                       fmt::format("it is gone, and a further destroy{} answers: {}",
                                   request.spec ? "" : " with no spec",
                                   removal ? enumName(removal->state) : removal.error().text())};
    };
    life.eventually(since, look);
    request.spec.reset();
    life.eventually(since, look);
  }
  return {};
}

void expectOneOfEach(Life& life) {
  const auto journal = life.journal();
  life.eventually(life.now().boot, [&]() -> std::optional<Violation> {
    for (const auto& found : life.list(life.uid())) {
      const auto* part = journal.find(found.mark.part);
      if (found.unmarked || part == nullptr || part->plan.kind != found.kind) continue;
      if (part->id == found.id) continue;
      return Violation{Rule::NoDuplicate, found.mark.part,
                       fmt::format("both {} and {} bear its mark", part->id, found.id)};
    }
    return std::nullopt;
  });
}

}  // namespace

const std::vector<BasicCheck>& basicChecks() {
  static const std::vector<BasicCheck> checks{
      {"create", checkCreate},   {"discover", checkDiscover},
      {"outputs", checkOutputs}, {"plan", checkPlan},
      {"denials", checkDenials}, {"lookalike", checkLookalike},
      {"expiry", checkExpiry},   {"neighbour", checkNeighbour},
      {"destroy", checkDestroy}, {"destroy-again", checkDestroyAgain}};
  return checks;
}

void Trial::run(Life& life) const {
  life.begin(script);
  life.create();
  if (script.part.empty() && !losesState) expectOneOfEach(life);
  if (!losesState || script.fault == Fault::KillDestroy) life.destroy();
  if (losesState) life.sweep();
  life.expectGone();
}

std::vector<Trial> trialsFor(const std::vector<std::string>& parts) {
  std::vector<Trial> trials{{"repeat", {Fault::Repeat}},
                            {"drop-replies", {Fault::DropReplies}},
                            {"kill-everywhere", {Fault::KillEverywhere}},
                            {"lose-state", {}, true}};
  for (const auto& part : parts) {
    trials.push_back({"kill-create", {Fault::KillCreate, part}});
    trials.push_back({"kill-create-lose-state", {Fault::KillCreate, part}, true});
    trials.push_back({"kill-destroy-lose-state", {Fault::KillDestroy, part}, true});
  }
  return trials;
}

}  // namespace bivy::verify
