#include "agents/verify/checks.hpp"

#include "core/engine/config.hpp"
#include "core/lifecycle/health_check.hpp"

#include <deque>

namespace bivy::verify {
namespace {

const Found* findIn(const std::vector<Found>& listing, const ObjectRef& object) {
  const auto found = std::ranges::find(listing, object, refOf<Found>);
  return found == listing.end() ? nullptr : &*found;
}

/// A link, or something inside a container, may be left to go with what holds it. A program's part
/// may show only as the objects that the program has made.
bool mustBeListed(TestResource& resource, const Journal& journal, const CreatedObject& object) {
  return (journal.at(object.part()).plan.goesWith.empty() && !object.madeByProgram) ||
         resource.injector().kindOf(object.request.kind).retaggable;
}

/// Takes one listing, which must show each part that is older than a settle.
void expectListed(TestResource& resource, const std::optional<std::string>& uid) {
  const auto created = resource.created();
  const auto journal = resource.journal();
  const auto began = resource.now().boot;
  const auto listing = resource.list(uid);
  const auto* verb = uid ? "discover" : "discover with no uid";
  for (const auto& object : created) {
    const auto* found = findIn(listing, object.ref());
    if (found == nullptr) {
      if (object.id.empty() || began < object.createdAt + resource.settle()) continue;
      if (!mustBeListed(resource, journal, object)) continue;
      throw Violation(Rule::Discoverable, object.part(),
                      "{} does not list {} within {} of its create", verb, object.text(),
                      formatDuration(resource.settle()));
    }
    const auto& mark = object.request.mark;
    const bool samePart = found->mark.part == mark.part && found->mark.attempt == mark.attempt;
    if (found->mark.uid == mark.uid && (found->unmarked || samePart)) continue;
    throw Violation(Rule::Discoverable, object.part(),
                    "{} lists {} with another uid, part or attempt than its mark has", verb,
                    object.text());
  }
}

/// Expects that `uid` owns nothing. A plugin that fails this would have bivy delete what is already
/// in the account.
void expectNothingOf(TestResource& resource, const std::string& uid, const char* which) {
  const auto created = resource.created();
  const auto listing = resource.injector().ask(DiscoverRequest{resource.scope(), uid});
  for (const auto& found : listing.value_or(Discovery{}).found) {
    const auto object = std::ranges::find(created, refOf(found), &CreatedObject::ref);
    // Debris is known by the twelve digits in its maker's name, which a look-alike shares.
    if (found.unmarked && object == created.end() && !created.empty()) continue;
    throw Violation(Rule::OnlyOurs, object == created.end() ? "" : object->part(),
                    "discover lists the {} {} for {}", found.kind, found.id, which);
  }
}

CheckNote checkCreate(TestResource& resource) {
  resource.start();
  expectNothingOf(resource, resource.uid(), "a uid that has made nothing yet");
  auto judgedUpTo = Instant::min();
  resource.create([&] {
    const auto due = resource.now().boot - resource.settle();
    const auto overdue = [&](const CreatedObject& object) {
      return !object.listed && object.createdAt > judgedUpTo && object.createdAt <= due;
    };
    if (std::ranges::none_of(resource.created(), overdue)) return;
    judgedUpTo = due;
    expectListed(resource, resource.uid());
  });
  return {};
}

CheckNote checkDiscover(TestResource& resource) {
  const auto created = resource.created();
  // From here on no read may lag, so that each later check can go by a single one.
  if (!created.empty()) resource.sleepUntil(created.back().createdAt + resource.settle());
  expectListed(resource, resource.uid());
  expectListed(resource, std::nullopt);
  for (const auto& object : created) {
    for (const auto& id : {object.id, std::string()}) {
      if (id.empty() && object.madeByProgram) continue;
      const auto seen = resource.observe({object.request, id});
      const bool there = !isGone(seen.state);
      if (there && (seen.id == object.id || (seen.id.empty() && !id.empty()))) continue;
      throw Violation(Rule::Discoverable, object.part(), "status by {} answers {} {} for {}",
                      id.empty() ? "mark" : "id", enumName(seen.state), seen.id, object.text());
    }
  }
  return {};
}

CheckNote checkOutputs(TestResource& resource) {
  Json given = resource.record().status.outputs;
  SchemaCheck check;
  // Any output may be secret, so none is quoted.
  forEachText(given, "outputs",
              [&](Json& /*text*/, const std::string& path) { check.substituted.insert(path); });
  check.conform(given, resource.injector().outputsSchema(), "outputs");
  if (!check.findings.empty()) {
    const auto& [field, message] = check.findings.front();
    throw Violation(Rule::OutputsFitSchema, "", "{}: {}", field, message);
  }
  if (check.converted.empty()) return {};
  throw Violation(Rule::OutputsFitSchema, "", "{} has another type than the schema says",
                  check.converted.front());
}

CheckNote checkPlan(TestResource& resource) {
  const auto problems = resource.submit();
  if (problems.empty()) {
    resource.create();
    return {};
  }
  for (const auto& change : resource.plan().changes.value_or(std::vector<PartChange>{})) {
    if (!change.destructive) continue;
    throw Violation(Rule::StablePlan, change.key,
                    "a second create of the same file would replace it");
  }
  throw Violation(Rule::StablePlan, "", "a second create of the same file is refused: {}",
                  problems.front().message);
}

/// Makes the reads of a call fail, one at a time. The call is never allowed to change anything.
class ReadFaults {
 public:
  explicit ReadFaults(TestResource& resource) : resource_(resource) {}

  /// Makes the call once for real, and then again with each of its reads failing in each way. The
  /// other reads are replayed. `judge` gets each reply to a call that met a failure, the real
  /// reply, and what failed. Returns how many reads there are.
  template <class Request, class Judge>
  std::size_t tryEach(const Request& request, Judge judge) {
    recorded_.clear();
    const auto real = call(request, "", 0, true);
    if (real && !failed_.empty()) judge(*real, *real, failed_);
    const auto keys = keysOf(recorded_);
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
    if (resource_.context().interrupted()) throw Interrupted{};
    failed_.clear();
    auto replay = recorded_;
    const auto intercept = [&](const HttpRequest& sent, Host& next) -> Result<HttpResponse> {
      const auto key = fingerprintOf(sent);
      if (key == failing || sent.mutating) return failWith(key == failing ? status : 403, sent);
      if (auto& replies = replay[key]; !replies.empty()) {
        auto reply = std::move(replies.front());
        replies.pop_front();
        return reply;
      }
      auto reply = next.send(sent);
      if (recording) recorded_[key].push_back(reply);
      return reply;
    };
    return resource_.injector().ask(request, resource_.mutatingLimits(), intercept, true);
  }

  Result<HttpResponse> failWith(int status, const HttpRequest& request) {
    failed_ = fmt::format("{} gets {}", nameOf(request),
                          status == kNoReply ? "no reply" : fmt::format("a {}", status));
    if (status == kNoReply) return noReply(request);
    return HttpResponse{status, {{"content-type", "text/plain"}}, "staged by bivy verify"};
  }

  TestResource& resource_;
  std::map<std::string, std::deque<Result<HttpResponse>>> recorded_;
  std::string failed_;
};

CheckNote checkDenials(TestResource& resource) {
  ReadFaults faults(resource);
  const auto created = resource.created();
  auto reads = faults.tryEach(
      DiscoverRequest{resource.scope(), resource.uid()},
      [&](const Discovery& listing, const Discovery& real, const std::string& failed) {
        const bool noticed = listing.notices != real.notices;
        for (const auto& found : real.found) {
          // What lies in a container that cannot be entered need only be named.
          if (noticed && !resource.injector().kindOf(found.kind).retaggable) continue;
          if (!listing.unlisted.empty() || findIn(listing.found, refOf(found)) != nullptr) continue;
          throw Violation(Rule::DeniedIsNotAbsent, found.mark.part,
                          "when {}, discover leaves out the {} {} and does not say that its "
                          "listing is incomplete",
                          failed, found.kind, found.id);
        }
      });

  for (const auto& object : created) {
    const auto notAbsent = [&](const char* verb) {
      return [&object, verb](const auto& reply, const auto& /*real*/, const std::string& failed) {
        if (reply.state != Presence::Absent) return;
        throw Violation(Rule::DeniedIsNotAbsent, object.part(),
                        "when {}, {} says that {} is absent", failed, verb, object.text());
      };
    };
    const auto own = faults.tryEach(StatusRequest{object.request, object.id}, notAbsent("status")) +
                     faults.tryEach(StatusRequest{object.request}, notAbsent("status"));
    // Nothing could stop the destroy of a part that is not reached through the host.
    if (own == 0) continue;
    reads += own + faults.tryEach(resource.destroyRequest(object), notAbsent("destroy"));
  }
  if (reads == 0) return {"the plugin reads nothing through the host's HTTP", true};
  return {fmt::format("{} reads", reads)};
}

CheckNote checkLookalike(TestResource& resource) {
  const auto other = lookalikeOf(resource.uid());
  expectNothingOf(resource, other, "another uid that comes to the same names");

  const auto listing = resource.list(resource.uid());
  const auto journal = resource.journal();
  for (const auto& object : resource.created()) {
    const auto* found = findIn(listing, object.ref());
    auto request = object.request;
    request.mark.uid = other;
    const auto adopts = [&] {
      const auto seen = resource.injector().ask(StatusRequest{request});
      return seen && seen->id == object.id && !isGone(seen->state);
    };
    const bool byName = journal.at(object.part()).plan.userNamed;
    if (!byName && (found == nullptr || found->unmarked || !adopts())) continue;

    auto removal = resource.destroyRequest(object);
    removal.uid = other;
    const auto onlyRead = resource.injector().destroyDryRun(removal, resource.mutatingLimits());
    if (onlyRead && resource.exists(object)) continue;
    throw Violation(Rule::OnlyOurs, object.part(),
                    "{}destroy goes for {} on behalf of another uid; go by the mark, not the name",
                    byName ? "" : "status adopts it and ", object.text());
  }
  return {};
}

std::optional<Violation> violationInTerms(TestResource& resource) {
  const auto wanted = resource.record().status.terms;
  bool any = false;
  for (const auto& found : resource.list(resource.uid())) {
    if (found.unmarked || !resource.injector().kindOf(found.kind).retaggable) continue;
    any = true;
    if (found.mark.terms == wanted) continue;
    return Violation(Rule::ExpiryInMark, found.mark.part,
                     "discover shows its terms as {}, and they are {}",
                     serialize(toJson(found.mark.terms)), serialize(toJson(wanted)));
  }
  if (any) return std::nullopt;
  return Violation(Rule::ExpiryInMark, "",
                   "no part is of a retaggable kind, so no sweep can tell when it has expired");
}

CheckNote checkExpiry(TestResource& resource) {
  if (!resource.hasMarks()) return {"the provider writes no marks", true};
  if (auto violation = violationInTerms(resource)) throw std::move(*violation);
  // The expiry is moved closer, since a resource cannot outlast what it depends on.
  const auto status = resource.record().status;
  resource.setExpiry(*status.terms.expires - status.cloudTime(resource.now().wall) - 5s);
  resource.eventually(resource.now().boot, [&] { return violationInTerms(resource); });
  return {};
}

/// Two machines create the same file in one account, and one of them destroys its own.
CheckNote checkNeighbour(TestResource& resource) {
  auto& neighbour = resource.addNeighbour();
  std::map<ObjectRef, std::string> ours;
  for (const auto& object : resource.created()) ours.emplace(object.ref(), object.part());
  for (const auto& each : resource.list(resource.uid())) ours.emplace(refOf(each), each.mark.part);
  neighbour.injector().protect(std::move(ours));
  neighbour.start();

  CheckNote note;
  try {
    neighbour.create();
  } catch (const Violation& violation) {
    const auto failure = neighbour.record().status.failure;
    if (violation.rule != Rule::Works || !failure) throw;
    note = failure->class_ == ErrorClass::Conflict
               ? CheckNote{"a second one is refused, and harms nothing: " + failure->summary()}
               : CheckNote{"a second one cannot be made: " + failure->summary(), true};
  }
  const auto listing = resource.list(resource.uid());
  for (const auto& object : neighbour.created()) {
    if (findIn(listing, object.ref()) == nullptr) continue;
    throw Violation(Rule::OnlyOurs, object.part(), "discover lists {}, which is its neighbour's",
                    object.text());
  }
  neighbour.destroy();
  neighbour.expectGone();
  resource.sleepUntil(resource.now().boot + resource.settle());
  for (const auto& object : resource.created()) {
    const auto state = resource.observe({object.request, object.id}).state;
    if (state == Presence::Ready || state == Presence::Pending) continue;
    throw Violation(Rule::OnlyOurs, object.part(),
                    "{} is {} after the destroy of a neighbour with the same name", object.text(),
                    enumName(state));
  }
  return note;
}

/// Returns the parts that a create of the changed file would update, and refuses any other change.
std::vector<std::string> partsToUpdate(TestResource& resource) {
  std::vector<std::string> keys;
  for (const auto& part : resource.plan().changes.value_or(std::vector<PartChange>{})) {
    if (part.destructive) {
      throw Violation(Rule::UpdatesInPlace, part.key, "the changed file would {} it",
                      enumName(part.change));
    }
    if (part.change == Change::Update) keys.push_back(part.key);
  }
  return keys;
}

void expectNoDrift(TestResource& resource, const Part& part) {
  const auto created = resource.created();
  const auto object = std::ranges::find(created, part.plan.key, &CreatedObject::part);
  if (object == created.end()) return;
  StatusRequest request{object->request, part.id};
  request.spec = part.plan.spec;
  resource.eventually(resource.now().boot, [&]() -> std::optional<Violation> {
    const auto seen = resource.observe(request);
    if (!isLost(seen.state) && seen.drift.empty()) return std::nullopt;
    return Violation(Rule::UpdatesInPlace, part.plan.key,
                     "update says that it is done, and status says: {}",
                     seen.drift.empty() ? enumName(seen.state) : join(seen.drift));
  });
}

CheckNote checkUpdate(TestResource& resource) {
  resource.useChangedFile();
  const auto keys = partsToUpdate(resource);
  if (keys.empty()) throw Violation(Rule::Works, "", "the changed file updates no part");
  if (const auto problems = resource.submit(); !problems.empty()) {
    throw Violation(Rule::Works, "", "the changed file is refused: {}", problems.front().message);
  }
  resource.create();
  const auto journal = resource.journal();
  for (const auto& key : keys) expectNoDrift(resource, journal.at(key));
  if (const auto again = partsToUpdate(resource); !again.empty()) {
    throw Violation(Rule::StablePlan, again.front(), "a second create would update it again");
  }
  return {"updated " + join(keys)};
}

CheckNote checkDestroy(TestResource& resource) {
  resource.destroy();
  resource.expectGone();
  return {};
}

CheckNote checkDestroyAgain(TestResource& resource) {
  for (const auto& object : resource.created()) {
    auto request = resource.destroyRequest(object);
    const auto since = resource.now().boot;
    const auto expectAbsent = [&]() -> std::optional<Violation> {
      const auto removal = resource.injector().ask(request, resource.mutatingLimits());
      if (removal && removal->state == Presence::Absent) return std::nullopt;
      return Violation(Rule::IdempotentDestroy, object.part(),
                       "it is gone, and a further destroy{} answers: {}",
                       request.spec ? "" : " with no spec",
                       removal ? enumName(removal->state) : removal.error().text());
    };
    resource.eventually(since, expectAbsent);
    request.spec.reset();
    resource.eventually(since, expectAbsent);
  }
  return {};
}

void expectOneOfEach(TestResource& resource) {
  const auto journal = resource.journal();
  resource.eventually(resource.now().boot, [&]() -> std::optional<Violation> {
    for (const auto& found : resource.list(resource.uid())) {
      const auto* part = journal.find(found.mark.part);
      if (found.unmarked || part == nullptr || part->plan.kind != found.kind) continue;
      if (part->id == found.id) continue;
      return Violation(Rule::NoDuplicate, found.mark.part, "both {} and {} bear its mark", part->id,
                       found.id);
    }
    return std::nullopt;
  });
}

}  // namespace

std::vector<BasicCheck> basicChecks(bool hasChangedFile) {
  std::vector<BasicCheck> checks{{"create", checkCreate},   {"discover", checkDiscover},
                                 {"outputs", checkOutputs}, {"plan", checkPlan},
                                 {"denials", checkDenials}, {"lookalike", checkLookalike},
                                 {"expiry", checkExpiry},   {"neighbour", checkNeighbour}};
  if (hasChangedFile) checks.push_back({"update", checkUpdate});
  checks.insert(checks.end(), {{"destroy", checkDestroy}, {"destroy-again", checkDestroyAgain}});
  return checks;
}

void FaultCheck::run(TestResource& resource) const {
  resource.start(faults);
  resource.create();
  if (faults.part.empty() && !losesState) {
    if (resource.changed != nullptr) checkUpdate(resource);
    expectOneOfEach(resource);
  }
  if (!losesState || faults.fault == Fault::KillDestroy) resource.destroy();
  if (losesState) resource.sweep();
  resource.expectGone();
}

std::vector<FaultCheck> faultChecksFor(const std::vector<std::string>& parts) {
  std::vector<FaultCheck> checks{{"repeat", {Fault::Repeat}},
                                 {"drop-replies", {Fault::DropReplies}},
                                 {"kill-everywhere", {Fault::KillEverywhere}},
                                 {"lose-state", {}, true}};
  for (const auto& part : parts) {
    checks.push_back({"kill-create", {Fault::KillCreate, part}});
    checks.push_back({"kill-create-lose-state", {Fault::KillCreate, part}, true});
    checks.push_back({"kill-destroy-lose-state", {Fault::KillDestroy, part}, true});
  }
  return checks;
}

}  // namespace bivy::verify
