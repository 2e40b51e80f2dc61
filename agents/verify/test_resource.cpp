#include "agents/verify/test_resource.hpp"

#include "core/engine/admission.hpp"
#include "core/engine/programs.hpp"
#include "core/engine/sweep.hpp"
#include "core/lifecycle/health_check.hpp"
#include "core/store/sqlite_store.hpp"

namespace bivy::verify {
namespace {

/// A call that verify makes itself, outside the engine, is tried this often.
constexpr int kTries = 5;

/// Returns the error of a call, and counts an incomplete listing as one.
template <class Reply>
std::optional<Error> errorOf(const Result<Reply>& reply) {
  if (!reply) return reply.error();
  if constexpr (std::is_same_v<Reply, Discovery>) {
    if (reply->unlisted.empty()) return std::nullopt;
    auto [kind, error, unaffected] = reply->unlisted.front();
    error.message = fmt::format("cannot list {}: {}", kind, error.message);
    return error;
  }
  return std::nullopt;
}

void throwOn(const Problems& problems) {
  if (!problems.empty()) throw Violation(Rule::Works, "", "{}", problems.front().text());
}

}  // namespace

TestResource::TestResource(const Context& context, const Manifest& manifest,
                           const std::list<TestResource>& dependencies)
    : context_(context),
      manifests_{manifest},
      dependencies_(dependencies),
      injectors_(context),
      injector_(*injectors_.injector(manifest.resource.spec.provider).value()),
      store_(openMemoryStore()),
      services_{*store_,         injectors_,
                context.runtime, std::bind_front(&TestResource::onEvent, this),
                context.settle,  context.limits},
      engine_(services_) {
  copyDependencies();
  if (!injector_.description().runsPrograms.value_or(false)) return;
  auto scratch = (std::filesystem::temp_directory_path() / "bivy-verify-XXXXXX").string();
  if (::mkdtemp(scratch.data()) != nullptr) services_.scratch = scratch;
}

TestResource::~TestResource() {
  std::error_code ignored;
  if (!services_.scratch.empty()) std::filesystem::remove_all(services_.scratch, ignored);
}

bool writesMarks(const Description& provider) {
  return !std::ranges::all_of(provider.kinds, &KindInfo::madeByProgram);
}

TestResource& TestResource::addNeighbour() {
  neighbour = std::make_unique<TestResource>(context_, manifests_.front(), dependencies_);
  return *neighbour;
}

void TestResource::onEvent(const Event& event) {
  if (event.type == EventType::Ready) readyParts_.insert(event.part);
  if (event.type == EventType::Failed && failedPart_.empty()) failedPart_ = event.part;
  context_.onEvent(event);
}

void TestResource::copyDependencies() {
  for (const auto& dependency : dependencies_) {
    if (&dependency == this) break;  // A dependency itself needs only those before it.
    const auto copy = dependency.record();
    store_->saveRequests(copy);
    const auto lease = store_->acquire(copy.uid).value();
    std::ignore = store_->saveProgress(lease, copy.status, {});
    store_->giveUp(lease);
  }
}

Preview TestResource::plan(Depth depth) {
  Problems problems;
  auto previews = preview(services_, manifests_, problems, depth);
  throwOn(problems);
  return std::move(previews.front());
}

void TestResource::start(FaultPlan faults) {
  injector_.inject(std::move(faults));
  scope_ = read(ScopeRequest{plan(Depth::Offline).access}, "", "scope");
  throwOn(submit());
  if (!services_.scratch.empty()) {
    const auto stored = record();
    injector_.allowPrograms(services_.scratch, configDirectory(stored),
                            variablesFor(services_, stored).value_or(StringMap{}));
  }
  if (hasMarks()) context_.beforeCreate(sweepCommand(true));
}

void TestResource::useChangedFile() {
  manifests_ = {*changed};
  injector_.expectNewPlan();
}

Problems TestResource::submit() {
  auto admission = admit(services_, manifests_, {.keepOnFailure = true});
  if (!admission.admitted.empty()) uid_ = admission.admitted.front().uid;
  if (!admission.leftovers.empty()) {
    throw Violation(Rule::Works, "", "it expired during the check; give it a longer --ttl");
  }
  return std::move(admission.problems);
}

CommandArgs TestResource::sweepCommand(bool wholeRun) const {
  const auto& description = injector_.description();
  CommandArgs words{"sweep", "--provider", description.name};
  for (const auto& [key, value] : scope_.access) {
    if (value.empty() || !contains(description.scopeKeys, key)) continue;
    words.insert(words.end(), {"--scope", fmt::format("{}={}", key, value)});
  }
  const auto& labels = manifests_.front().resource.metadata.labels;
  if (const auto label = labels.find(kRunLabel); wholeRun && label != labels.end()) {
    words.insert(words.end(), {"-l", fmt::format("{}={}", kRunLabel, label->second), "--delete"});
  } else {
    words.insert(words.end(), {"--uid", uid_, "--delete"});
  }
  return words;
}

void TestResource::throwIfStopped() {
  auto violation = injector_.takeViolation();
  if (cleaning_) return;
  if (violation) throw std::move(*violation);
  if (context_.interrupted()) throw Interrupted{};
}

void TestResource::halt() {
  engine_.halt({ErrorClass::Transient, "stopped"});
  while (!engine_.idle()) engine_.step();
  injector_.takeKill();
}

bool TestResource::drive(const std::function<bool()>& enough) {
  while (!engine_.idle()) {
    engine_.step();
    throwIfStopped();
    if (!injector_.takeKill() && !(enough && enough())) continue;
    halt();
    throwIfStopped();
    return true;
  }
  return false;
}

std::optional<Error> TestResource::failure() const { return engine_.outcomes().at(uid_).error; }

void TestResource::create(const std::function<void()>& meanwhile) {
  const auto& lastPart = injector_.faults().part;
  const auto enough = [&] {
    if (meanwhile) meanwhile();
    return !lastPart.empty() && readyParts_.contains(lastPart);
  };
  while (true) {
    engine_.create({uid_});
    const bool stopped = drive(enough);
    if (record().status.failure || (!stopped && failure())) {
      throw Violation(Rule::Works, failedPart_, "the create fails: {}", failure()->text());
    }
    if (!stopped || !lastPart.empty()) return;
  }
}

void TestResource::setExpiry(Duration fromNow) {
  copyDependencies();
  const auto asked =
      amend(*store_, uid_, policy::Extend{{fromNow}}, record().status.cloudTime(now().wall));
  if (!asked) throw Violation(Rule::Works, "", "{}; give it a longer --ttl", asked.error().text());
  engine_.attend({uid_});
  drive();
  if (const auto error = failure()) {
    throw Violation(Rule::ExpiryInMark, "", "its expiry cannot be moved: {}", error->text());
  }
}

void TestResource::renew() {
  const auto ttl = *manifests_.front().resource.spec.ttl->length;
  const auto status = record().status;
  if (*status.terms.expires - status.cloudTime(now().wall) < ttl / 2) setExpiry(ttl);
}

void TestResource::destroy() {
  std::ignore = requestDeletion(*store_, {uid_}, {}, now().wall);
  while (true) {
    engine_.attend({uid_});
    if (!drive()) break;
    if (injector_.faults().fault == Fault::KillDestroy) return;
  }
  if (record().status.live()) throwBlocked(record().status.blockers, "destroy");
}

void TestResource::sweep() {
  injector_.inject({});
  swept_ = true;
  const auto blank = openMemoryStore();
  const Services services{*blank,           injectors_,      context_.runtime,
                          context_.onEvent, context_.settle, context_.limits};
  Engine engine(services);
  Sweep sweeper(services, engine, injector_, {scope_.access, {.uid = uid_}, true});
  while (!sweeper.finished()) {
    if (context_.interrupted()) sweeper.halt();
    sweeper.step();
    if (!sweeper.finished()) engine.step();
  }
  throwIfStopped();
  if (!sweeper.blockers().empty()) throwBlocked(sweeper.blockers(), "sweep");
}

void TestResource::throwBlocked(const std::vector<Blocker>& blockers, const std::string& verb) {
  const auto objects = created();
  const auto& first = blockers.at(0);
  const auto why = fmt::format("{} {}: {}", first.kind, first.id, first.reason);
  const auto stuck = std::ranges::find(objects, refOf(first), &CreatedObject::ref);
  if (stuck != objects.end() && !exists(*stuck)) {
    throw Violation(Rule::IdempotentDestroy, stuck->part(),
                    "it is gone, and destroy does not say so: {}", first.reason);
  }
  for (const auto& object : objects) {
    if (!swept_ || object.listed || stuck == objects.end()) continue;
    if (!object.request.needs.contains(stuck->part()) || !exists(object)) continue;
    throw Violation(Rule::Discoverable, object.part(),
                    "discover does not list it, and the sweep cannot remove the {}", why);
  }
  throw Violation(Rule::NothingLeft, stuck == objects.end() ? "" : stuck->part(),
                  "the {} does not finish: {}", verb, why);
}

void TestResource::expectGone() {
  const auto since = now().boot;
  for (const auto& object : created()) {
    eventually(since, [&]() -> std::optional<Violation> {
      if (!exists(object)) return std::nullopt;
      if (swept_ && !object.listed) {
        return Violation(Rule::Discoverable, object.part(),
                         "discover does not list {}, so the sweep left it", object.text());
      }
      return Violation(Rule::NothingLeft, object.part(),
                       "bivy was told that all is gone, and status shows {}", object.text());
    });
  }
  gone_ = true;
}

std::vector<Leftover> TestResource::cleanUp(bool trusted) {
  cleaning_ = true;
  halt();
  if (gone_ || uid_.empty()) return {};
  if (!trusted) injector_.distrustListings();
  const bool called = record().status.scope.has_value();
  injector_.inject({});
  std::ignore = requestDeletion(*store_, {uid_}, {}, now().wall);
  engine_.attend({uid_});
  drive();
  if (!called) return {};

  // The engine has not waited out its doubts, so a create may still be on its way.
  if (record().status.live()) sleepUntil(now().boot + settle());
  if (findLeftovers().empty()) return {};
  destroyById();
  std::vector<Leftover> leftovers;
  waitUntil(now().boot, [&] { return (leftovers = findLeftovers()).empty(); });
  return leftovers;
}

/// Destroys what the engine never heard of, or could not reach behind a part that it gave up on.
void TestResource::destroyById() {
  const auto deadline = now().boot + context_.limits.timeout.value_or(kDefaultTimeout);
  auto objects = created();
  std::ranges::reverse(objects);
  for (const auto& object : objects) {
    for (int failures = 0; !object.id.empty() && failures < kTries;) {
      const auto removal = injector_.ask(destroyRequest(object), mutatingLimits());
      if (removal ? removal->state == Presence::Absent : !removal.error().retryable()) break;
      if (!removal || now().boot >= deadline) ++failures;
      sleepUntil(now().boot + pollInterval());
    }
  }
}

std::vector<Leftover> TestResource::findLeftovers() {
  std::map<ObjectRef, std::string> left;
  for (const auto& object : created()) {
    try {
      if (object.untraceable) {
        left.try_emplace({object.request.kind, fmt::format("for {} (id unknown)", object.part())},
                         "it was made, and the plugin cannot find it; remove it by hand");
      } else if (exists(object)) {
        left.emplace(object.ref(), "status still shows it");
      }
    } catch (const Violation& unreadable) {
      left.emplace(object.ref(), unreadable.message);
    }
  }
  try {
    for (const auto& found : list(uid_)) left.emplace(refOf(found), "discover still lists it");
  } catch (const Violation& unreadable) {
    left.try_emplace({kEverything, ""}, unreadable.message);
  }

  const auto blockers = record().status.blockers;
  std::vector<Leftover> leftovers;
  for (const auto& [ref, reason] : left) {
    // The engine's reason, if it has one, says more.
    const auto blocker = std::ranges::find(blockers, ref, refOf<Blocker>);
    leftovers.push_back({uid_, ref.kind, ref.id,
                         blocker == blockers.end() ? reason : blocker->reason,
                         sweepCommand(false)});
  }
  return leftovers;
}

template <class Request>
typename Request::Reply TestResource::read(const Request& request, const std::string& part,
                                           const char* verb) {
  for (int tries = 1;; ++tries) {
    auto reply = injector_.call(request, {});
    throwIfStopped();
    const auto error = errorOf(reply);
    if (!error) return std::move(*reply);
    if (!error->retryable() || tries == kTries) {
      throw Violation(Rule::Works, part, "{} fails: {}", verb, error->text());
    }
    sleepUntil(now().boot + error->retryAfter.value_or(tries * pollInterval()));
  }
}

std::vector<Found> TestResource::list(const std::optional<std::string>& uid) {
  return read(DiscoverRequest{scope_, uid}, "", "discover").found;
}

JsonObject TestResource::savedBy(const std::string& key) const {
  const auto parts = journal();
  const auto* part = parts.find(key);
  // A sweep goes past the journal, which then tells of what is no more.
  return part == nullptr || swept_ ? JsonObject{} : part->saved.value_or(JsonObject{});
}

Observation TestResource::observe(const StatusRequest& request) {
  auto withSaved = request;
  withSaved.saved = savedBy(request.mark.part);
  return read(withSaved, request.mark.part, "status");
}

bool TestResource::exists(const CreatedObject& object) {
  const auto state = observe({object.request, object.id}).state;
  if (state != Presence::Failed || object.id.empty()) return !isGone(state);
  // Some clouds go on showing the remains of what has ended, such as a terminated instance.
  const auto removal = injector_.destroyDryRun(destroyRequest(object), mutatingLimits());
  return !removal || !*removal || (*removal)->state != Presence::Absent;
}

DestroyRequest TestResource::destroyRequest(const CreatedObject& object) const {
  const auto deletion = record().deletion();
  const auto since = deletion ? deletion->time : now().wall;
  return {.scope = scope_,
          .uid = uid_,
          .kind = object.request.kind,
          .id = object.id,
          .spec = object.request.spec,
          .since = since,
          .saved = savedBy(object.part()),
          .directory = object.request.directory};
}

bool TestResource::waitUntil(Instant since, const std::function<bool()>& done) {
  const auto deadline = since + settle();
  while (true) {
    const bool last = now().boot >= deadline;
    if (done()) return true;
    if (last) return false;
    sleepUntil(std::min(deadline, now().boot + pollInterval()));
  }
}

void TestResource::eventually(Instant since,
                              const std::function<std::optional<Violation>()>& check) {
  std::optional<Violation> violation;
  if (!waitUntil(since, [&] { return !(violation = check()); })) throw std::move(*violation);
}

void TestResource::sleepUntil(Instant instant) {
  while (now().boot < instant) {
    context_.runtime.wait(std::min(instant, now().boot + Engine::kTick));
    throwIfStopped();
  }
}

}  // namespace bivy::verify
