#include "agents/verify/fault_injector.hpp"

#include "core/engine/running_program.hpp"
#include "core/lifecycle/health_check.hpp"
#include "core/lifecycle/plan_diff.hpp"

#include <thread>

namespace bivy::verify {
namespace {

/// Faults are capped, since a request with a timestamp is new every time and must get through.
constexpr std::size_t kMostFaultsPerPart = 12;
/// A create loses its reply once, whether that is an HTTP response or the reply of the verb.
constexpr const char* kAfterCreate = "after create";
constexpr const char* kHeldBack = "HeldBack";

Failure heldBack() {
  return Failure(Error{ErrorClass::Fatal, "held back by bivy verify", true, kHeldBack});
}

std::optional<Violation> differences(const Plan& first, const Plan& later) {
  for (const auto& part : first.parts) {
    const auto again = std::ranges::find(later.parts, part.key, &PlannedPart::key);
    if (again == later.parts.end()) {
      return Violation(Rule::StablePlan, part.key, "a later plan leaves it out");
    }
    if (*again != part) {
      return Violation(Rule::StablePlan, part.key, "a later plan describes it differently");
    }
  }
  for (const auto& part : later.parts) {
    if (std::ranges::count(first.parts, part.key, &PlannedPart::key) > 0) continue;
    return Violation(Rule::StablePlan, part.key, "only a later plan has it");
  }
  if (first.outputs == later.outputs) return std::nullopt;
  return Violation(Rule::StablePlan, "", "a later plan has other outputs");
}

/// What became of the mutating requests of one call.
struct Traffic {
  std::vector<std::string> accepted;
  /// The first request that was tried after one had been accepted.
  std::string followUp;
  bool dropped = false;
};

/// Fills `traffic`, and drops the reply to an accepted request if `drop` says so.
Interceptor recordTraffic(Traffic& traffic, std::function<bool(const HttpRequest&)> drop) {
  return [&traffic, drop = std::move(drop)](const HttpRequest& request,
                                            Host& next) -> Result<HttpResponse> {
    if (!request.mutating) return next.send(request);
    if (!traffic.accepted.empty() && traffic.followUp.empty()) traffic.followUp = nameOf(request);
    if (traffic.dropped) return noReply(request);
    auto response = next.send(request);
    if (!response || response->status >= 300) return response;
    traffic.accepted.push_back(nameOf(request));
    traffic.dropped = drop(request);
    return traffic.dropped ? noReply(request) : response;
  };
}

template <class Reply>
bool claimsRefusal(const Result<Reply>& outcome) {
  return !outcome && outcome.error().refused;
}

}  // namespace

std::string nameOf(const HttpRequest& request) {
  return request.operation.empty() ? "a " + request.method : request.operation;
}

std::string fingerprintOf(const HttpRequest& request) {
  return fmt::format("{} {} {}\n{}", request.operation, request.method, request.url, request.body);
}

Failure noReply(const HttpRequest& request) {
  return Failure(Error{ErrorClass::Transient, "no reply (staged)", !request.mutating});
}

std::string lookalikeOf(std::string uid) {
  for (auto index = shortUid(uid).size(); index < uid.size(); ++index) {
    uid[index] = uid[index] == '0' ? '1' : '0';
  }
  return uid;
}

void FaultInjector::allowPrograms(const std::string& scratch, std::string directory,
                                  StringMap environment) {
  permit_ = {Result<>(), scratch + "/direct-"};
  directory_ = std::move(directory);
  environment_ = std::move(environment);
}

/// An interceptor stands for a call that must change nothing, and cannot see what a program sends.
Result<ProgramResult> FaultInjector::runToItsEnd(Program program, bool mayMutate) {
  if (program.mutating && !mayMutate) return heldBack();
  if (program.directory.empty()) program.directory = directory_;
  auto running = BIVY_TRY(RunningProgram::start(context_.runtime, program, environment_, {}));
  while (true) {
    if (auto news = running.poll(context_.runtime.now().boot, {}); news.result) {
      return *std::move(news.result);
    }
    std::this_thread::sleep_for(10ms);
  }
}

Result<Plan> FaultInjector::call(const PlanRequest& request, const CallLimits& limits) {
  auto plan = BIVY_TRY(ask(request, limits));
  // Only the engine's plans are compared. A preview has a stand-in for the uid.
  if (!request.scope || request.check) return plan;
  plan = BIVY_TRY(checkPlan(std::move(plan), description().kinds));
  if (!faults_.part.empty() &&
      std::ranges::count(plan.parts, faults_.part, &PlannedPart::key) == 0) {
    return report(
        Violation(Rule::StablePlan, faults_.part, "the plan for another uid has no such key"));
  }
  std::unique_lock lock(mutex_);
  if (!plan_) plan_ = plan;
  const auto difference = differences(*plan_, plan);
  lock.unlock();
  if (difference) return report(*difference);
  return plan;
}

Result<Observation> FaultInjector::call(const CreateRequest& request, const CallLimits& limits) {
  const auto& part = request.mark.part;
  const auto fault = faults_.fault;
  if (!faults_.part.empty() && !withNeeds(faults_.part, plan_->parts).contains(part)) {
    return Failure(Error{.class_ = ErrorClass::Throttled,
                         .message = "this check does not need it",
                         .refused = true,
                         .retryAfter = 24h});
  }
  const auto kind = kindOf(request.kind);
  const bool takesToken = kind.takesToken;
  if (!takesToken && !kind.madeByProgram &&
      std::ranges::count(created(), part, &CreatedObject::part) > 0) {
    markUntraceable(part);
    return report(
        Violation(Rule::Discoverable, part,
                  "its create landed with no reply, and a settle later status does not find it by "
                  "its mark, so bivy would make a second"));
  }
  if (fault == Fault::KillEverywhere && firstTime(part, "before create")) return loseReply(true);

  auto outcome = BIVY_TRY(create(request, limits));
  if (fault == Fault::Repeat && takesToken) repeatCreate(request, limits);
  const bool kill =
      fault == Fault::KillEverywhere || (fault == Fault::KillCreate && part == faults_.part);
  // A create that sent nothing through the host has had no reply to drop yet.
  if ((kill || fault == Fault::DropReplies) && firstTime(part, kAfterCreate)) {
    return loseReply(kill);
  }
  return outcome;
}

Result<Observation> FaultInjector::create(const CreateRequest& request, CallLimits limits) {
  const auto& part = request.mark.part;
  // Cancelling a plugin that marks with a second request would leave what nobody can find.
  limits.cancel = nullptr;
  Traffic traffic;
  const auto drop = [&](const HttpRequest& /*sent*/) {
    return faults_.fault == Fault::DropReplies && firstTime(part, kAfterCreate);
  };
  auto outcome = ask(request, limits, recordTraffic(traffic, drop));
  if (outcome ? outcome->state == Presence::Foreign : traffic.accepted.empty()) return outcome;

  const auto id = outcome ? outcome->id : "";
  if (const auto duplicate = recordCreated(request, id); !duplicate.empty()) {
    return report(
        Violation(Rule::NoDuplicate, part,
                  "its kind takes a token, yet a create with the same token made {} beside {}", id,
                  duplicate));
  }
  if (traffic.dropped && !traffic.followUp.empty()) {
    report(Violation(Rule::NoDuplicate, part,
                     "create sent {} while {} had no reply; only the engine may retry",
                     traffic.followUp, traffic.accepted.front()));
  } else if (traffic.dropped && claimsRefusal(outcome)) {
    report(Violation(Rule::UnansweredIsNotRefused, part,
                     "{} landed with no reply, and create says that it changed nothing",
                     traffic.accepted.front()));
    outcome.error().refused = false;
  } else if (!traffic.followUp.empty()) {
    if (id.empty()) markUntraceable(part);
    report(Violation(Rule::MarkedAtCreation, part,
                     "create sends {} and then {}, so a crash between them leaves it half made; "
                     "make it with one request that carries the mark",
                     traffic.accepted.front(), traffic.followUp));
  }
  return outcome;
}

void FaultInjector::repeatCreate(const CreateRequest& request, const CallLimits& limits) {
  const auto again = create(request, limits);
  if (again || again.error().retryable() || again.error().class_ == ErrorClass::Conflict) return;
  report(Violation(Rule::NoDuplicate, request.mark.part,
                   "its kind takes a token, yet a create with the same token fails: {}",
                   again.error().text()));
}

Result<Observation> FaultInjector::call(const StatusRequest& request, const CallLimits& limits) {
  auto seen = BIVY_TRY(ask(request, limits));
  const auto lacksId = [&](const CreatedObject& object) {
    return object.part() == request.mark.part && object.id.empty();
  };
  if (isGone(seen.state) || std::ranges::none_of(created(), lacksId)) return seen;
  recordCreated(request, seen.id);
  return seen;
}

template <class Request>
std::optional<Result<typename Request::Reply>> FaultInjector::dryRun(const Request& request,
                                                                     const CallLimits& limits) {
  bool tried = false;
  auto outcome =
      ask(request, limits, [&](const HttpRequest& sent, Host& next) -> Result<HttpResponse> {
        if (!sent.mutating) return next.send(sent);
        tried = true;
        return heldBack();
      });
  tried |= !outcome && outcome.error().code == kHeldBack;
  return tried ? std::nullopt : std::optional(std::move(outcome));
}

std::optional<Result<Removal>> FaultInjector::destroyDryRun(const DestroyRequest& request,
                                                            const CallLimits& limits) {
  return dryRun(request, limits);
}

Result<Removal> FaultInjector::call(const DestroyRequest& request, const CallLimits& limits) {
  if (const auto theirs = protected_.find(refOf(request)); theirs != protected_.end()) {
    if (auto outcome = destroyDryRun(request, limits)) return std::move(*outcome);
    return report(
        Violation(Rule::OnlyOurs, theirs->second,
                  "create adopts the {} {}, which is its neighbour's, and destroy goes for it",
                  request.kind, request.id));
  }
  const auto objects = created();
  const auto object = std::ranges::find(objects, refOf(request), &CreatedObject::ref);
  const auto part = object == objects.end() ? request.kind + ' ' + request.id : object->part();
  const auto fault = faults_.fault;
  if (fault == Fault::KillEverywhere && firstTime(part, "before destroy")) return loseReply(true);

  const bool dropReply = fault == Fault::DropReplies || fault == Fault::KillEverywhere ||
                         (fault == Fault::KillDestroy && part == faults_.part);
  auto removal = BIVY_TRY(step("destroy", request, limits, part, dropReply));
  if (fault != Fault::Repeat) return removal;
  // The engine would run the programs of a repeat as part of the first call.
  if (kindOf(request.kind).madeByProgram) return removal;
  if (const auto again = ask(request, limits); !again && !again.error().retryable()) {
    report(Violation(Rule::IdempotentDestroy, part, "a second destroy fails: {}",
                     again.error().text()));
  }
  return removal;
}

bool FaultInjector::updatesForOthers(UpdateRequest request, const CallLimits& limits) {
  request.mark.uid = lookalikeOf(request.mark.uid);
  const auto outcome = dryRun(request, limits);
  return !outcome || (*outcome && !isGone((*outcome)->state));
}

Result<UpdateStep> FaultInjector::call(const UpdateRequest& request, const CallLimits& limits) {
  const auto& part = request.mark.part;
  const auto subject = part + " update";
  const auto fault = faults_.fault;
  if (kindOf(request.kind).retaggable && firstTime(subject, "lookalike") &&
      updatesForOthers(request, limits)) {
    return report(
        Violation(Rule::OnlyOurs, part,
                  "update goes for the {} {} on behalf of another uid; read its mark first",
                  request.kind, request.id));
  }
  if (fault == Fault::KillEverywhere && firstTime(subject, "before")) return loseReply(true);

  const bool dropReply = fault == Fault::DropReplies || fault == Fault::KillEverywhere;
  auto outcome = BIVY_TRY(step("update", request, limits, part, dropReply));
  if (fault != Fault::Repeat) return outcome;
  if (const auto again = ask(request, limits); !again && !again.error().retryable()) {
    report(
        Violation(Rule::UpdatesInPlace, part, "a repeated update fails: {}", again.error().text()));
  }
  return outcome;
}

template <class Request>
Result<typename Request::Reply> FaultInjector::step(const char* verb, const Request& request,
                                                    const CallLimits& limits,
                                                    const std::string& part, bool dropReply) {
  const auto subject = fmt::format("{} {}", part, verb);
  Traffic traffic;
  auto outcome = ask(request, limits, recordTraffic(traffic, [&](const HttpRequest& sent) {
                       return dropReply && firstTime(subject, fingerprintOf(sent));
                     }));
  if (traffic.dropped && claimsRefusal(outcome)) {
    return report(Violation(Rule::UnansweredIsNotRefused, part,
                            "{} landed with no reply, and {} says that it changed nothing",
                            traffic.accepted.back(), verb));
  }
  const bool kill = faults_.fault != Fault::DropReplies;
  const bool first = dropReply && (outcome || traffic.dropped) && firstTime(subject, "after");
  if (traffic.dropped ? kill : first) return loseReply(kill);
  return outcome;
}

Result<Discovery> FaultInjector::call(const DiscoverRequest& request, const CallLimits& limits) {
  auto listing = BIVY_TRY(ask(request, limits));
  if (!request.uid) return listing;
  std::erase_if(listing.found, [&](const Found& found) {
    if (protected_.contains(refOf(found))) {
      report(Violation(Rule::OnlyOurs, found.mark.part,
                       "discover lists the {} {}, which is its neighbour's", found.kind, found.id));
      return true;
    }
    const std::lock_guard lock(mutex_);
    const auto object = std::ranges::find(created_, refOf(found), &CreatedObject::ref);
    if (object != created_.end()) object->listed = true;
    return distrust_ && object == created_.end();
  });
  return listing;
}

KindInfo FaultInjector::kindOf(const std::string& name) const {
  const auto& kinds = description().kinds;
  const auto kind = std::ranges::find(kinds, name, &KindInfo::name);
  return kind == kinds.end() ? KindInfo{name} : *kind;
}

std::string FaultInjector::recordCreated(const PartRequest& request, const std::string& id) {
  if (protected_.contains({request.kind, id})) return "";
  const std::lock_guard lock(mutex_);
  std::string duplicate;
  for (auto& object : created_) {
    if (object.part() != request.mark.part) continue;
    // The engine replaces what a program has made with no answer.
    if (object.madeByProgram && object.request.mark.attempt < request.mark.attempt) object.id = id;
    if (object.madeByProgram) object.request = request;
    if (object.id.empty()) object.id = id;
    if (object.id == id || id.empty()) return "";
    duplicate = object.id;
  }
  created_.push_back({.request = request,
                      .id = id,
                      .createdAt = context_.runtime.now().boot,
                      .madeByProgram = kindOf(request.kind).madeByProgram});
  return duplicate;
}

void FaultInjector::markUntraceable(const std::string& part) {
  const std::lock_guard lock(mutex_);
  for (auto& object : created_) object.untraceable |= object.part() == part && object.id.empty();
}

std::vector<CreatedObject> FaultInjector::created() const {
  const std::lock_guard lock(mutex_);
  return created_;
}

std::optional<Violation> FaultInjector::takeViolation() {
  const std::lock_guard lock(mutex_);
  return std::exchange(violation_, std::nullopt);
}

bool FaultInjector::firstTime(const std::string& subject, const std::string& step) {
  const std::lock_guard lock(mutex_);
  auto& steps = steps_[subject];
  return steps.size() < kMostFaultsPerPart && steps.insert(step).second;
}

Failure FaultInjector::report(Violation violation) {
  auto failure = fail(ErrorClass::Fatal, "{}", violation.message);
  const std::lock_guard lock(mutex_);
  if (!violation_) violation_ = std::move(violation);
  return failure;
}

/// To the journal, a call whose sender has died is one that has had no answer.
Failure FaultInjector::loseReply(bool kill) {
  if (kill) kill_ = true;
  return fail(ErrorClass::Transient, "{} (staged)", kill ? "bivy is killed" : "no reply");
}

}  // namespace bivy::verify
