#include "agents/verify/life.hpp"

#include "core/engine/admission.hpp"
#include "core/engine/amendments.hpp"
#include "core/engine/sweep.hpp"
#include "core/lifecycle/health_check.hpp"
#include "core/store/sqlite_store.hpp"

namespace bivy::verify {
namespace {

/// How often a call of our own is tried.
constexpr int kTries = 5;

std::optional<Error> gapIn(const Discovery& listing) {
  if (listing.unlisted.empty()) return std::nullopt;
  auto [kind, error, unaffected] = listing.unlisted.front();
  error.message = fmt::format("cannot list {}: {}", kind, error.message);
  return error;
}

template <class Reply>
std::optional<Error> gapIn(const Reply& /*reply*/) {
  return std::nullopt;
}

void throwOn(const Problems& problems) {
  if (!problems.empty()) throw Violation{Rule::Works, "", problems.front().text()};
}

}  // namespace

Life::Life(const Bench& bench, const Manifest& manifest, const std::list<Life>& bases)
    : bench_(bench),
      manifests_{manifest},
      probes_(bench),
      probe_(*probes_.probe(manifest.resource.spec.provider).value()),
      store_(openMemoryStore()),
      services_{.store = *store_,
                .providers = probes_,
                .runtime = bench.runtime,
                .onEvent =
                    [this](const Event& event) {
                      if (event.type == EventType::Ready) readyParts_.insert(event.part);
                      if (event.type == EventType::Failed && failedPart_.empty()) {
                        failedPart_ = event.part;
                      }
                      bench_.onEvent(event);
                    },
                .settle = bench.settle,
                .limits = bench.limits},
      engine_(services_) {
  for (const auto& base : bases) bases_.push_back(&base);
  copyBases();
}

void Life::copyBases() {
  for (const auto* base : bases_) {
    const auto copy = base->record();
    store_->saveRequests(copy);
    const auto lease = store_->acquire(copy.uid).value();
    std::ignore = store_->saveProgress(lease, copy.status, {});
    store_->release(lease);
  }
}

Preview Life::foresee() {
  Problems problems;
  auto previews = preview(services_, manifests_, problems, Depth::AskTheCloud);
  throwOn(problems);
  return std::move(previews.front());
}

void Life::begin(Script script) {
  probe_.follow(script_ = std::move(script));
  Problems problems;
  const auto previews = preview(services_, manifests_, problems);
  throwOn(problems);
  scope_ = read(ScopeRequest{previews.front().access}, "", "scope");
  throwOn(readmit());
  bench_.onDebt(sweepWords(true));
}

Problems Life::readmit() {
  auto admission = admit(services_, manifests_, {.keepOnFailure = true});
  if (!admission.uids.empty()) uid_ = admission.uids.front();
  if (!admission.leftovers.empty()) {
    throw Violation{Rule::Works, "", "it expired during the check; give it a longer --ttl"};
  }
  return std::move(admission.problems);
}

Words Life::sweepWords(bool wholeRun) const {
  const auto& description = probe_.description();
  Words words{"sweep", "--provider", description.name};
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

void Life::throwIfTroubled() {
  auto violation = probe_.takeViolation();
  if (cleaning_) return;
  if (violation) throw std::move(*violation);
  if (bench_.interrupted()) throw Interrupted{};
}

void Life::halt() {
  engine_.halt({ErrorClass::Transient, "stopped"});
  while (!engine_.idle()) engine_.step();
  probe_.takeKill();
}

bool Life::drive(const std::function<bool()>& enough) {
  while (!engine_.idle()) {
    engine_.step();
    throwIfTroubled();
    if (!probe_.takeKill() && !(enough && enough())) continue;
    halt();
    throwIfTroubled();
    return true;
  }
  return false;
}

std::optional<Error> Life::failure() const { return engine_.outcomes().at(uid_).error; }

void Life::create(const std::function<void()>& meanwhile) {
  const auto enough = [&] {
    if (meanwhile) meanwhile();
    return !script_.part.empty() && readyParts_.contains(script_.part);
  };
  while (true) {
    engine_.attend({uid_}, Goal::Create);
    const bool stopped = drive(enough);
    if (record().status.failure || (!stopped && failure())) {
      throw Violation{Rule::Works, failedPart_, "the create fails: " + failure()->text()};
    }
    if (!stopped || !script_.part.empty()) return;
  }
}

void Life::setExpiry(Duration fromNow) {
  copyBases();
  if (const auto asked = extend(*store_, uid_, {fromNow}, record().status.cloudTime(now().wall));
      !asked) {
    throw Violation{Rule::Works, "", asked.error().text() + "; give it a longer --ttl"};
  }
  engine_.attend({uid_});
  drive();
  if (const auto error = failure()) {
    throw Violation{Rule::ExpiryInMark, "", "its expiry cannot be moved: " + error->text()};
  }
}

void Life::renew() {
  const auto ttl = *manifests_.front().resource.spec.ttl->length;
  const auto status = record().status;
  if (*status.terms.expires - status.cloudTime(now().wall) < ttl / 2) setExpiry(ttl);
}

void Life::destroy() {
  std::ignore = requestDeletion(*store_, {uid_}, {}, now().wall);
  while (true) {
    engine_.attend({uid_});
    if (!drive()) break;
    if (script_.fault == Fault::KillDestroy) return;
  }
  if (record().status.live()) blame(record().status.blockers, "destroy");
}

void Life::sweep() {
  probe_.follow(script_ = {});
  swept_ = true;
  const auto blank = openMemoryStore();
  const Services services{*blank,         probes_,       bench_.runtime,
                          bench_.onEvent, bench_.settle, bench_.limits};
  Engine engine(services);
  Sweep sweeper(services, engine, probe_, {scope_.access, {.uid = uid_}, true});
  while (!sweeper.finished()) {
    if (bench_.interrupted()) sweeper.halt();
    sweeper.step();
    if (!sweeper.finished()) engine.step();
  }
  throwIfTroubled();
  if (!sweeper.blockers().empty()) blame(sweeper.blockers(), "sweep");
}

void Life::blame(const std::vector<Blocker>& blockers, const std::string& verb) {
  const auto ledger = probe_.ledger();
  const auto& first = blockers.at(0);
  const auto why = fmt::format("{} {}: {}", first.kind, first.id, first.reason);
  const auto stuck = std::ranges::find(ledger, ObjectRef{first.kind, first.id}, &Made::ref);
  if (stuck != ledger.end() && !exists(*stuck)) {
    throw Violation{Rule::IdempotentDestroy, stuck->part(),
                    "it is gone, and destroy does not say so: " + first.reason};
  }
  for (const auto& made : ledger) {
    if (!swept_ || made.listed || stuck == ledger.end()) continue;
    if (!made.request.needs.contains(stuck->part()) || !exists(made)) continue;
    throw Violation{Rule::Discoverable, made.part(),
                    "discover does not list it, and the sweep cannot remove the " + why};
  }
  throw Violation{Rule::NothingLeft, stuck == ledger.end() ? "" : stuck->part(),
                  fmt::format("the {} does not finish: {}", verb, why)};
}

void Life::expectGone() {
  const auto since = now().boot;
  for (const auto& made : probe_.ledger()) {
    eventually(since, [&]() -> std::optional<Violation> {
      if (!exists(made)) return std::nullopt;
      const auto what = fmt::format("the {} {}", made.request.kind, made.id);
      if (swept_ && !made.listed) {
        return Violation{Rule::Discoverable, made.part(),
                         fmt::format("discover does not list {}, so the sweep left it", what)};
      }
      return Violation{Rule::NothingLeft, made.part(),
                       fmt::format("bivy was told that all is gone, and status shows {}", what)};
    });
  }
  gone_ = true;
}

std::vector<Leftover> Life::cleanUp(bool trusted) {
  cleaning_ = true;
  halt();
  if (gone_ || uid_.empty()) return {};
  if (!trusted) probe_.distrustListings();
  const bool called = record().status.scope.has_value();
  probe_.follow(script_ = {});
  std::ignore = requestDeletion(*store_, {uid_}, {}, now().wall);
  engine_.attend({uid_});
  drive();
  if (!called) return {};

  // The engine has not waited out its doubts, so a create may still be on its way.
  if (record().status.live()) sleepUntil(now().boot + settle());
  if (survey().empty()) return {};
  removeByLedger();
  const auto deadline = now().boot + settle();
  while (true) {
    const bool last = now().boot >= deadline;
    auto leftovers = survey();
    if (leftovers.empty() || last) return leftovers;
    sleepUntil(now().boot + pollInterval());
  }
}

/// What the engine never heard of, or could not get to past a part that it gave up on.
void Life::removeByLedger() {
  const auto deadline = now().boot + bench_.limits.timeout.value_or(kDefaultTimeout);
  auto ledger = probe_.ledger();
  std::ranges::reverse(ledger);
  for (const auto& made : ledger) {
    for (int failures = 0; !made.id.empty() && failures < kTries;) {
      const auto removal = probe_.ask(removalOf(made), intent());
      if (removal ? removal->state == Presence::Absent : !removal.error().retryable()) break;
      if (!removal || now().boot >= deadline) ++failures;
      sleepUntil(now().boot + pollInterval());
    }
  }
}

std::vector<Leftover> Life::survey() {
  std::map<ObjectRef, std::string> reasons;
  for (const auto& blocker : record().status.blockers) {
    reasons.try_emplace({blocker.kind, blocker.id}, blocker.reason);
  }
  std::map<ObjectRef, std::string> left;
  const auto add = [&](const ObjectRef& object, const std::string& otherwise) {
    const auto reason = reasons.find(object);
    left.try_emplace(object, reason == reasons.end() ? otherwise : reason->second);
  };

  for (const auto& made : probe_.ledger()) {
    try {
      if (made.untraceable) {
        add({made.request.kind, fmt::format("for {} (id unknown)", made.part())},
            "it was made, and the plugin cannot find it; remove it by hand");
      } else if (exists(made)) {
        add(made.ref(), "status still shows it");
      }
    } catch (const Violation& unreadable) {
      add(made.ref(), unreadable.message);
    }
  }
  try {
    for (const auto& found : list(uid_)) add({found.kind, found.id}, "discover still lists it");
  } catch (const Violation& unreadable) {
    add({"everything", ""}, unreadable.message);
  }

  std::vector<Leftover> leftovers;
  leftovers.reserve(left.size());
  for (const auto& [object, reason] : left) {
    leftovers.push_back({uid_, object.kind, object.id, reason, sweepWords(false)});
  }
  return leftovers;
}

template <class Request>
typename Request::Reply Life::read(const Request& request, const std::string& part,
                                   const char* verb) {
  for (int tries = 1;; ++tries) {
    auto reply = probe_.call(request, {});
    throwIfTroubled();
    const auto error = reply ? gapIn(*reply) : reply.error();
    if (!error) return std::move(*reply);
    if (!error->retryable() || tries == kTries) {
      throw Violation{Rule::Works, part, fmt::format("{} fails: {}", verb, error->text())};
    }
    sleepUntil(now().boot + error->retryAfter.value_or(tries * pollInterval()));
  }
}

std::vector<Found> Life::list(const std::optional<std::string>& uid) {
  return read(DiscoverRequest{scope_, uid}, "", "discover").found;
}

Observation Life::observe(const StatusRequest& request) {
  return read(request, request.mark.part, "status");
}

bool Life::exists(const Made& made) {
  const auto state = observe({made.request, made.id}).state;
  if (state != Presence::Failed || made.id.empty()) {
    return !isGone(state);
  }
  // Some clouds go on showing the remains of what has ended, such as a terminated instance.
  const auto removal = probe_.destroyHarmlessly(removalOf(made), intent());
  return !removal || !*removal || (*removal)->state != Presence::Absent;
}

DestroyRequest Life::removalOf(const Made& made) const {
  const auto deletion = record().requests.deletion;
  return {scope_,
          uid_,
          made.request.kind,
          made.id,
          made.request.spec,
          deletion ? deletion->time : now().wall};
}

CallLimits Life::intent() const { return {.sendBy = now().boot + kSendWindow}; }

void Life::eventually(Instant since, const std::function<std::optional<Violation>()>& look) {
  const auto deadline = since + settle();
  while (true) {
    const bool last = now().boot >= deadline;
    auto violation = look();
    if (!violation) return;
    if (last) throw std::move(*violation);
    sleepUntil(std::min(deadline, now().boot + pollInterval()));
  }
}

void Life::sleepUntil(Instant instant) {
  while (now().boot < instant) {
    bench_.runtime.wait(std::min(instant, now().boot + Engine::kTick));
    throwIfTroubled();
  }
}

}  // namespace bivy::verify
