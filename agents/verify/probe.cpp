#include "agents/verify/probe.hpp"

#include "core/lifecycle/health_check.hpp"
#include "core/lifecycle/revision.hpp"

namespace bivy::verify {
namespace {

/// A request with a timestamp in it is new every time, and must get through in the end.
constexpr std::size_t kMostStepsSpoilt = 12;

std::optional<Violation> differences(const Plan& first, const Plan& later) {
  const auto unstable = [](const std::string& part, const char* message) {
    return Violation{Rule::StablePlan, part, message};
  };
  for (const auto& part : first.parts) {
    const auto again = std::ranges::find(later.parts, part.key, &PlannedPart::key);
    if (again == later.parts.end()) return unstable(part.key, "a later plan leaves it out");
    if (*again != part) return unstable(part.key, "a later plan describes it differently");
  }
  for (const auto& part : later.parts) {
    if (std::ranges::count(first.parts, part.key, &PlannedPart::key) == 0) {
      return unstable(part.key, "only a later plan has it");
    }
  }
  if (first.outputs != later.outputs) return unstable("", "a later plan has other outputs");
  return std::nullopt;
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

Tap Probe::watch(Traffic& traffic, std::function<bool(const HttpRequest&)> drop) {
  return [&traffic, drop = std::move(drop)](const HttpRequest& request,
                                            Host& world) -> Result<HttpResponse> {
    if (!request.mutating) return world.send(request);
    if (!traffic.accepted.empty() && traffic.followUp.empty()) traffic.followUp = nameOf(request);
    if (traffic.dropped) return noReply(request);
    auto response = world.send(request);
    if (!response || response->status >= 300) return response;
    traffic.accepted.push_back(nameOf(request));
    traffic.dropped = drop(request);
    return traffic.dropped ? noReply(request) : response;
  };
}

Result<Scope> Probe::call(const ScopeRequest& request, const CallLimits& limits) {
  return ask(request, limits);
}

Result<Retagged> Probe::call(const RetagRequest& request, const CallLimits& limits) {
  return ask(request, limits);
}

Result<Plan> Probe::call(const PlanRequest& request, const CallLimits& limits) {
  auto plan = BIVY_TRY(ask(request, limits));
  // Only the engine's plans are compared. A preview has a stand-in for the uid.
  if (!request.scope || request.check) return plan;
  plan = BIVY_TRY(checkPlan(std::move(plan), description().kinds));
  if (!script_.part.empty() &&
      std::ranges::count(plan.parts, script_.part, &PlannedPart::key) == 0) {
    return flag({Rule::StablePlan, script_.part, "the plan for another uid has no such key"});
  }
  std::unique_lock lock(mutex_);
  if (!plan_) plan_ = plan;
  const auto difference = differences(*plan_, plan);
  lock.unlock();
  if (difference) return flag(*difference);
  return plan;
}

Result<Observation> Probe::call(const CreateRequest& request, const CallLimits& limits) {
  const auto& part = request.mark.part;
  const auto fault = script_.fault;
  if (!script_.part.empty() && !withNeeds(script_.part, plan_->parts).contains(part)) {
    return Failure(Error{.class_ = ErrorClass::Throttled,
                         .message = "this check does not need it",
                         .refused = true,
                         .retryAfter = 24h});
  }
  const bool takesToken = kindOf(request.kind).takesToken;
  if (!takesToken && find([&](const Made& made) { return made.part() == part; })) {
    loseTrackOf(part);
    return flag({Rule::Discoverable, part,
                 "its create landed with no reply, and a settle later status does not find it by "
                 "its mark, so bivy would make a second"});
  }
  if (fault == Fault::KillEverywhere && firstTime(part, "before")) return lose(true);

  auto outcome = BIVY_TRY(create(request, limits));
  if (fault == Fault::Repeat && takesToken) repeatCreate(request, limits);
  const bool kill =
      fault == Fault::KillEverywhere || (fault == Fault::KillCreate && part == script_.part);
  // A create that sent nothing through the host has had no reply to drop yet.
  if ((kill || fault == Fault::DropReplies) && firstTime(part, "after")) return lose(kill);
  return outcome;
}

Result<Observation> Probe::create(const CreateRequest& request, CallLimits limits) {
  const auto& part = request.mark.part;
  // Cut short, a plugin that marks with a second request would leave what nobody can find.
  limits.cancel = nullptr;
  Traffic traffic;
  auto outcome = ask(request, limits, watch(traffic, [&](const HttpRequest& /*request*/) {
                       return script_.fault == Fault::DropReplies && firstTime(part, "after");
                     }));
  if (outcome ? outcome->state == Presence::Foreign : traffic.accepted.empty()) return outcome;

  const auto id = outcome ? outcome->id : "";
  if (const auto twin = enter(request, id); !twin.empty()) {
    return flag({Rule::NoDuplicate, part,
                 fmt::format("its kind takes a token, yet a create with the same token made {} "
                             "beside {}",
                             id, twin)});
  }
  if (traffic.dropped && !traffic.followUp.empty()) {
    flag({Rule::NoDuplicate, part,
          fmt::format("create sent {} while {} had no reply; only the engine may retry",
                      traffic.followUp, traffic.accepted.front())});
  } else if (traffic.dropped && claimsRefusal(outcome)) {
    flag({Rule::UnansweredIsNotRefused, part,
          fmt::format("{} landed with no reply, and create says that it changed nothing",
                      traffic.accepted.front())});
    outcome.error().refused = false;
  } else if (!traffic.followUp.empty()) {
    if (id.empty()) loseTrackOf(part);
    flag({Rule::MarkedAtCreation, part,
          fmt::format("create sends {} and then {}, so a crash between them leaves it half made; "
                      "make it with one request that carries the mark",
                      traffic.accepted.front(), traffic.followUp)});
  }
  return outcome;
}

void Probe::repeatCreate(const CreateRequest& request, const CallLimits& limits) {
  const auto again = create(request, limits);
  if (again || again.error().retryable() || again.error().class_ == ErrorClass::Conflict) return;
  flag({Rule::NoDuplicate, request.mark.part,
        "its kind takes a token, yet a create with the same token fails: " + again.error().text()});
}

Result<Observation> Probe::call(const StatusRequest& request, const CallLimits& limits) {
  auto seen = BIVY_TRY(ask(request, limits));
  const bool nameless = find([&](const Made& made) {
                          return made.part() == request.mark.part && made.id.empty();
                        }).has_value();
  if (nameless && !isGone(seen.state)) {
    enter(request, seen.id);
  }
  return seen;
}

std::optional<Result<Removal>> Probe::destroyHarmlessly(const DestroyRequest& request,
                                                        const CallLimits& limits) {
  bool tried = false;
  auto outcome =
      ask(request, limits, [&](const HttpRequest& sent, Host& world) -> Result<HttpResponse> {
        if (!sent.mutating) return world.send(sent);
        tried = true;
        return refuse(ErrorClass::Fatal, "held back by bivy verify");
      });
  return tried ? std::nullopt : std::optional(std::move(outcome));
}

Result<Removal> Probe::call(const DestroyRequest& request, const CallLimits& limits) {
  if (const auto theirs = spared_.find({request.kind, request.id}); theirs != spared_.end()) {
    if (auto outcome = destroyHarmlessly(request, limits)) return std::move(*outcome);
    return flag({Rule::OnlyOurs, theirs->second,
                 fmt::format("create adopts the {} {}, which is its neighbour's, and destroy goes "
                             "for it",
                             request.kind, request.id)});
  }
  const auto made =
      find([&](const Made& each) { return each.ref() == ObjectRef{request.kind, request.id}; });
  const auto part = made ? made->part() : fmt::format("{} {}", request.kind, request.id);
  const auto fault = script_.fault;
  if (fault == Fault::KillEverywhere && firstTime(part, "before destroy")) return lose(true);

  const bool spoil = fault == Fault::DropReplies || fault == Fault::KillEverywhere ||
                     (fault == Fault::KillDestroy && part == script_.part);
  auto removal = BIVY_TRY(destroy(request, limits, part, spoil));
  if (fault != Fault::Repeat) return removal;
  if (const auto again = ask(request, limits); !again && !again.error().retryable()) {
    flag({Rule::IdempotentDestroy, part, "a second destroy fails: " + again.error().text()});
  }
  return removal;
}

Result<Removal> Probe::destroy(const DestroyRequest& request, const CallLimits& limits,
                               const std::string& part, bool spoil) {
  Traffic traffic;
  auto outcome = ask(request, limits, watch(traffic, [&](const HttpRequest& sent) {
                       return spoil && firstTime(part, fingerprintOf(sent));
                     }));
  if (traffic.dropped && claimsRefusal(outcome)) {
    return flag({Rule::UnansweredIsNotRefused, part,
                 fmt::format("{} landed with no reply, and destroy says that it changed nothing",
                             traffic.accepted.back())});
  }
  const bool kill = script_.fault != Fault::DropReplies;
  const bool first = spoil && (outcome || traffic.dropped) && firstTime(part, "after destroy");
  if (traffic.dropped ? kill : first) return lose(kill);
  return outcome;
}

Result<Discovery> Probe::call(const DiscoverRequest& request, const CallLimits& limits) {
  auto listing = BIVY_TRY(ask(request, limits));
  if (!request.uid) return listing;
  std::erase_if(listing.found, [&](const Found& found) {
    const ObjectRef object{found.kind, found.id};
    if (spared_.contains(object)) {
      flag({Rule::OnlyOurs, found.mark.part,
            fmt::format("discover lists the {} {}, which is its neighbour's", found.kind,
                        found.id)});
      return true;
    }
    const std::lock_guard lock(mutex_);
    const auto made = std::ranges::find(ledger_, object, &Made::ref);
    if (made != ledger_.end()) made->listed = true;
    return distrust_ && made == ledger_.end();
  });
  return listing;
}

KindInfo Probe::kindOf(const std::string& name) const {
  const auto& kinds = description().kinds;
  const auto kind = std::ranges::find(kinds, name, &KindInfo::name);
  return kind == kinds.end() ? KindInfo{name} : *kind;
}

std::string Probe::enter(const PartRequest& request, const std::string& id) {
  if (spared_.contains({request.kind, id})) return "";
  const std::lock_guard lock(mutex_);
  std::string twin;
  for (auto& made : ledger_) {
    if (made.part() != request.mark.part) continue;
    if (made.id.empty()) made.id = id;
    if (made.id == id || id.empty()) return "";
    twin = made.id;
  }
  ledger_.push_back({request, id, bench_.runtime.now().boot});
  return twin;
}

std::optional<Made> Probe::find(const std::function<bool(const Made&)>& matches) const {
  const std::lock_guard lock(mutex_);
  const auto made = std::ranges::find_if(ledger_, matches);
  return made == ledger_.end() ? std::nullopt : std::optional(*made);
}

void Probe::loseTrackOf(const std::string& part) {
  const std::lock_guard lock(mutex_);
  for (auto& made : ledger_) made.untraceable |= made.part() == part && made.id.empty();
}

std::vector<Made> Probe::ledger() const {
  const std::lock_guard lock(mutex_);
  return ledger_;
}

std::optional<Violation> Probe::takeViolation() {
  const std::lock_guard lock(mutex_);
  return std::exchange(violation_, std::nullopt);
}

bool Probe::firstTime(const std::string& subject, const std::string& step) {
  const std::lock_guard lock(mutex_);
  auto& steps = steps_[subject];
  return steps.size() < kMostStepsSpoilt && steps.insert(step).second;
}

Failure Probe::flag(Violation violation) {
  auto failure = fail(ErrorClass::Fatal, "{}", violation.message);
  const std::lock_guard lock(mutex_);
  if (!violation_) violation_ = std::move(violation);
  return failure;
}

/// To the journal, a call whose sender has died is one that has had no answer.
Failure Probe::lose(bool kill) {
  if (kill) kill_ = true;
  return fail(ErrorClass::Transient, "{} (staged)", kill ? "bivy is killed" : "no reply");
}

}  // namespace bivy::verify
