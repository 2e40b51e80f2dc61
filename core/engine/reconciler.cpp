#include "core/engine/reconciler.hpp"

#include "core/engine/apply_policy.hpp"
#include "core/engine/config.hpp"
#include "core/engine/environment.hpp"
#include "core/engine/outputs.hpp"
#include "core/engine/programs.hpp"
#include "core/engine/trust.hpp"
#include "core/host/log.hpp"
#include "core/manifest/manifest.hpp"
#include "core/policy/admission.hpp"

#include <filesystem>

namespace bivy {
namespace {

constexpr Duration kProcessPoll = 20ms;

Error takenOver() { return {ErrorClass::Conflict, "another bivy process has taken it over"}; }

/// A hook's program such as `./x.sh` that is not in its working directory is beside the manifest.
std::string locateProgram(const std::string& program, const Requests& requests) {
  namespace fs = std::filesystem;
  if (!requests.manifestDirectory || program.find('/') == std::string::npos) return program;
  std::error_code ignored;
  const auto beside = fs::path(*requests.manifestDirectory) / program;
  const bool isHere = fs::exists(fs::path(requests.directory) / program, ignored);
  return !isHere && fs::exists(beside, ignored) ? beside.string() : program;
}

StringMap secretAccessOf(const ResolvedConfig& config, const Provider& provider) {
  const auto& fields = provider.configSchema().properties;
  auto access = accessOf(config.value.get_object(), provider.description());
  std::erase_if(access, [&](const auto& entry) {
    return !fields.contains(entry.first) || !fields.at(entry.first).holdsSecret() ||
           config.expansion.symbolic.contains(memberPath(kConfigPath, entry.first));
  });
  return access;
}

}  // namespace

struct Reconciler::Work {
  Lease lease;
  Status saved;
  LifecycleContext context;
  /// The provider is null if the work needs no call.
  Provider* provider = nullptr;
  std::optional<Dispatcher> dispatcher;
  std::optional<Lifecycle> lifecycle;
  /// This machine had written the document when the work began.
  bool ownDocument = false;
  /// This turn has set the marker, and with it the expiry in the requests.
  bool started = false;
};

Reconciler::Reconciler(const Services& services, std::string uid, bool creates, Runner& runner)
    : services_(services),
      runner_(runner),
      creates_(creates),
      since_(services.runtime.now().boot),
      record_{std::move(uid)} {}

Reconciler::~Reconciler() = default;

bool Reconciler::needsTurn(Instant now) {
  const bool news = work_ && work_->dispatcher && work_->dispatcher->poll();
  if (aborted_) {
    if (work_ && !work_->context.agenda.idle()) return false;
    if (!std::exchange(restarting_, false)) {
      outcome_ = {Ending::Halted, aborted_};
      return false;
    }
    work_.reset();
    aborted_.reset();
    createBegun_ = createDropped_ = termsChanged_ = false;
    return stale_ = true;
  }
  if (work_) return news || stale_ || work_->context.agenda.wakeAt.value_or(Instant::max()) <= now;
  // A holder's death changes nothing in the store.
  return stale_ || !services_.store.heldByOther(record_.uid) ||
         now >= since_ + services_.limits.timeout.value_or(kDefaultTimeout);
}

void Reconciler::wake() {
  stale_ = true;
  runner_.requeue(*this);
}

void Reconciler::onDependentEnded() {
  // Reading all the dependents again after each one would cost the square of their number.
  if (++endedSincePeers_ * 10 >= dependents_) wake();
}

int Reconciler::callsOut() const {
  if (!work_ || !work_->dispatcher) return 0;
  return work_->context.agenda.outstanding - work_->dispatcher->processes();
}

Instant Reconciler::wakeAt(Instant now) const {
  if (!aborted_ && stale_) return now;
  if (!work_) return aborted_ ? now : now + kPoll;
  if (work_->dispatcher && work_->dispatcher->processes() > 0) return now + kProcessPoll;
  return aborted_ ? Instant::max() : work_->context.agenda.wakeAt.value_or(Instant::max());
}

std::vector<Event> Reconciler::advance() {
  const bool stale = std::exchange(stale_, false) || !work_;
  if (!work_) {
    awaitLease();
  } else if (stale) {
    auto stored = services_.store.get(record_.uid).value();
    record_.requests = std::move(stored.requests);
    // A reconciler that only waits writes nothing, and so would not learn that it has been fenced.
    if (record_.status.live() && !stored.status.live()) abort(takenOver());
    // What the work may run was decided for the document that it began with.
    if (work_->ownDocument && !aborted_ && !services_.store.authorship(record_.uid).document)
      restart();
  }
  if (work_ && !aborted_) {
    const auto now = services_.runtime.now();
    auto& lifecycle = *work_->lifecycle;
    work_->context.agenda.now = now;
    work_->context.agenda.wakeAt.reset();
    if (halt_) lifecycle.halt(*halt_);
    if (creating() && !createBegun_ && !record_.leaving() && !failure_) beginCreate();
    if (failure_) lifecycle.failCreate(*failure_);
    if (stale) {
      const auto neighbours = neighboursOf(services_.store, record_);
      peers_ = peersOf(neighbours, now.wall);
      dependents_ = neighbours.dependents.size();
      endedSincePeers_ = 0;
    }
    // Until its dependencies are ready, only a request or a stop gives the lifecycle work.
    if (!creating() || createBegun_ || record_.leaving() || lifecycle.stopping()) {
      lifecycle.advance(peers_);
    }
    save();
  }
  return std::exchange(events_, {});
}

void Reconciler::awaitLease() {
  auto& store = services_.store;
  record_ = store.get(record_.uid).value();
  const auto now = services_.runtime.now();
  const bool held = store.heldByOther(record_.uid);
  const bool holderSuffices = held && !creates_ && !record_.leaving() &&
                              !marksOutdated(record_, neighboursOf(store, record_), now.wall);
  if (!record_.status.live() || holderSuffices) {
    outcome_.emplace();
  } else if (!held) {
    takeOver(store.acquire(record_.uid).value());
  } else if (halt_ || failure_) {
    outcome_ = {Ending::Halted, halt_ ? halt_ : failure_};
  } else if (now.boot >= since_ + services_.limits.timeout.value_or(kDefaultTimeout)) {
    outcome_ = {Ending::Halted,
                Error{ErrorClass::Transient, "timed out: another bivy process is still at work"}};
  } else if (!std::exchange(waitNoted_, true)) {
    note(EventType::Waiting, "another bivy process is at work on it");
  }
}

void Reconciler::takeOver(const Lease& lease) {
  work_ = std::make_unique<Work>(lease, record_.status,
                                 LifecycleContext{.agenda = {services_.runtime.now()}});
  auto& status = record_.status;
  auto& context = work_->context;
  StringMap secretAccess;
  if (record_.goal() != Goal::Abandoned && (status.scope || creating())) {
    if (const auto provider = providerFor(services_, record_)) {
      work_->provider = *provider;
      context = services_.contextFor(**provider);
      work_->dispatcher.emplace(services_.runtime, **provider, context, asOwner(**provider));
      // Resolving the config also registers its secrets, which a cloud's errors may quote.
      secretAccess = secretAccessOf(
          resolveConfig(record_, **provider, storedOutputs(services_.store, record_)), **provider);
    } else {
      halt_ = provider.error();
      failure_ = provider.error();
    }
  }
  context.journal = services_.store.journal(record_.uid);
  context.directory = configDirectory(record_);
  const auto bootId = services_.runtime.bootId();
  inherit(context.journal, {lease.fenced, bootId.empty() || bootId != status.bootId},
          services_.runtime.now().boot);
  status.bootId = bootId;
  if (status.lockId.empty()) status.lockId = services_.store.lockId();
  context.copied = status.lockId != services_.store.lockId();
  work_->ownDocument = services_.store.authorship(record_.uid).document;
  context.mayRunHooks = mayRunHooks(services_, record_);
  work_->lifecycle.emplace(context, record_, limits());
  work_->lifecycle->useSecretAccess(std::move(secretAccess));
}

Dispatcher::Owner Reconciler::asOwner(const Provider& provider) {
  auto owner = programOwner(services_, record_, provider);
  owner.hookCommand = [this](const Hook& hook) { return hookCommand(hook); };
  owner.onOutcome = [this] { runner_.requeue(*this); };
  owner.leaseEnd = [this]() -> std::optional<Instant> {
    // The clock is read first, so that a stall between the two lines only brings the end closer.
    const auto now = services_.runtime.now().boot;
    const auto left = services_.store.timeLeft(work_->lease);
    return left ? std::optional(now + *left) : std::nullopt;
  };
  return owner;
}

/// A command's timeout must not fail a member of a pool, which the next command can finish.
Limits Reconciler::limits() const {
  auto limits = services_.limits;
  const auto& requests = record_.requests;
  if (creates_ && requests.flags.labels.contains(kPoolLabel) && requests.run.empty() &&
      requests.claim.empty()) {
    limits.timeout.reset();
  }
  return limits;
}

Result<bool> Reconciler::mayStart(const policy::Neighbours& neighbours) {
  const auto objections = policy::checkStart(record_, neighbours);
  if (objections.empty()) return true;
  const auto& [reason, message, advice, field, name] = objections.front();
  const auto other = services_.store.latest(record_.namespaceName(), name);
  if (reason == policy::Reason::WaitingForDependency) {
    return runner_.beingCreated(other->uid) ? Result<bool>(false) : awaitOtherProcess(name);
  }
  const Error error{ErrorClass::Conflict, message, true};
  if (!other || other->requests.batch != record_.requests.batch) return Failure(error);
  // Whether the batch is rolled back was decided when that one stopped.
  createDropped_ = !other->status.live() || !other->createPending();
  work_->lifecycle->halt(error);
  return false;
}

Result<bool> Reconciler::awaitOtherProcess(const std::string& dependency) {
  auto& agenda = work_->context.agenda;
  if (agenda.reached(since_ + limits().timeout.value_or(record_.spec().timeout))) {
    return refuse(ErrorClass::Fatal, "timed out, waiting for \"{}\"", dependency);
  }
  if (!std::exchange(waitNoted_, true))
    note(EventType::Waiting, fmt::format("for \"{}\"", dependency));
  // That process may die, which changes nothing in the store.
  agenda.reached(agenda.now.boot + 1s);
  return false;
}

void Reconciler::beginCreate() {
  const auto begin = [this]() -> Result<> {
    const auto neighbours = neighboursOf(services_.store, record_, [this](const Record& other) {
      return runner_.beingCreated(other.uid);
    });
    if (!BIVY_TRY(mayStart(neighbours))) return {};
    const auto& provider = *work_->provider;
    auto config = resolveConfig(record_, provider, storedOutputs(services_.store, record_));
    if (!config.findings.empty()) {
      return invalidField(config.findings.front().field, config.findings.front().message);
    }
    auto allowed = checkFiles(services_, record_, config, provider);
    if (allowed && record_.spec().hooks.postCreate)
      allowed = checkHooksPermitted(services_, record_);
    if (!allowed) {
      work_->lifecycle->halt(allowed.error());
      return {};
    }
    if (!record_.status.startedAt) {
      policy::start(record_, neighbours, services_.runtime.now().wall);
      work_->started = true;
    }

    auto access = accessOf(config.value.get_object(), provider.description());
    work_->lifecycle->create(std::move(config.value.get_object()), std::move(access));
    createBegun_ = true;
    // A create that was dropped, and is taken up again, is pending again.
    record_.status.observedGeneration = record_.requests.generation - 1;
    return {};
  };
  if (const auto begun = begin(); !begun) failure_ = begun.error();
}

Result<Command> Reconciler::hookCommand(const Hook& hook) const {
  BIVY_TRY(checkHooksPermitted(services_, record_));
  auto argv = toJson(hook.command);
  Expansion expansion{lookupFor(record_.requests.document, record_.requests.vars, record_.uid,
                                storedOutputs(services_.store, record_))};
  expansion.expand(argv, "command");
  if (!expansion.findings.empty()) {
    return invalidField(expansion.findings.front().field, expansion.findings.front().message);
  }
  auto variables = BIVY_TRY(variablesFor(services_, record_));
  variables.try_emplace(kArtifactsVariable, artifactsFolder(services_.scratch, record_.uid));
  // A hook that cleans up must run even if it has nowhere to leave its logs.
  std::ignore = makeArtifactsFolder(variables.at(kArtifactsVariable));
  Command command{{}, std::move(variables), record_.requests.directory, true};
  std::ranges::transform(argv.get_array(), std::back_inserter(command.argv), plainText);
  if (!command.argv.empty()) command.argv[0] = locateProgram(command.argv[0], record_.requests);
  return command;
}

void Reconciler::save() {
  auto& [lease, saved, context, provider, dispatcher, lifecycle, ownDocument, started] = *work_;
  auto& status = record_.status;
  // A part that was made anew may give the same outputs, and call others of them secret.
  const bool turnsReady = status.phase == Phase::Ready && saved.phase != Phase::Ready;
  if (provider != nullptr && (turnsReady || status.outputs != saved.outputs)) {
    status.secretOutputs = secretOutputsOf(status, context.journal, *provider);
    keepOutputsSecret(status);
  }
  if (status.failure) status.failure->message = redact(status.failure->message);
  for (auto& blocker : status.blockers) blocker.reason = redact(std::move(blocker.reason));
  if (const auto& outcome = lifecycle->outcome(); outcome && creating()) {
    // A create that has halted, or that a withdrawn deletion has cut short, is still pending.
    const bool ended = outcome->ending == Ending::Done     ? status.phase == Phase::Ready
                       : outcome->ending == Ending::Halted ? createDropped_
                                                           : true;
    if (ended) status.observedGeneration = record_.requests.generation;
  }

  const bool changed = status != saved;
  if (changed || !context.journal.edited().empty()) {
    if (!services_.store.saveProgress(lease, status, context.journal)) {
      abort(takenOver());
      return;
    }
    termsChanged_ |= saved.startedAt && status.terms != saved.terms;
    if (changed) saved = status;
    context.journal.markSaved();
  }
  // The requests come second, so that a fenced holder changes none. A tombstone has been scrubbed,
  // and must not get its secrets back.
  const bool edited = lifecycle->takeRequestsEdited();
  if ((std::exchange(started, false) || edited) && status.live())
    services_.store.saveRequests(record_);
  for (auto& event : std::exchange(context.agenda.events, {})) {
    event.resource = record_.name();
    event.namespaceName = record_.namespaceName();
    event.message = redact(std::move(event.message));
    services_.store.append(record_.uid, event);
    events_.push_back(std::move(event));
  }
  outcome_ = lifecycle->outcome();
  if (!outcome_) return;
  services_.store.giveUp(lease);
  if (status.live()) return;
  CommandEnvironment::removeFiles(services_.scratch, record_.uid);
  if (provider != nullptr) removeWorkspaces(services_, record_, *provider);
}

void Reconciler::note(EventType type, std::string message) {
  events_.push_back({services_.runtime.now().wall, type, record_.name(), "", std::move(message),
                     record_.namespaceName()});
}

void Reconciler::dispatch(Instant began) {
  if (!work_ || !work_->dispatcher || aborted_) return;
  work_->dispatcher->dispatch(began);
  stale_ |= work_->dispatcher->poll();
}

void Reconciler::abort(const Error& error) {
  if (work_ && work_->dispatcher) work_->dispatcher->abort();
  outcome_.reset();
  restarting_ = false;
  if (!aborted_) aborted_ = error;
  runner_.requeue(*this);
}

void Reconciler::restart() {
  abort(takenOver());
  restarting_ = true;
}

void Reconciler::failCreate(Error error) {
  failure_ = std::move(error);
  wake();
}

void Reconciler::halt(Error error) {
  halt_ = std::move(error);
  wake();
}

}  // namespace bivy
