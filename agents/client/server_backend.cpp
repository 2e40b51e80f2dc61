#include "agents/client/server_backend.hpp"

#include "agents/cli/signals.hpp"
#include "agents/client/documents.hpp"
#include "agents/client/inventory.hpp"
#include "agents/client/progress.hpp"
#include "agents/client/server_pools.hpp"
#include "agents/server/cli_view.hpp"
#include "core/engine/environment.hpp"

#include <sys/stat.h>

#include <cstring>

namespace bivy::client {
namespace {

namespace fs = std::filesystem;
using cli::Refusal;
using ProtoUids = google::protobuf::RepeatedPtrField<std::string>;

/// Each refused Create is a line in the audit log, so one that waits asks ever more seldom.
constexpr Duration kLongestBusyPause = 5s;

Uids toUids(const ProtoUids& uids) { return {uids.begin(), uids.end()}; }

template <class Request>
Request requestWith(const Uids& uids) {
  Request request;
  request.mutable_uids()->Add(uids.begin(), uids.end());
  return request;
}

template <class Request>
Request requestAbout(const Record& record) {
  Request request;
  request.set_namespace_(record.namespaceName());
  request.set_name(record.name());
  request.set_uid(record.uid);
  return request;
}

template <class Request>
Request requestIn(const std::string& namespaceName) {
  Request request;
  request.set_namespace_(namespaceName);
  return request;
}

void refuseOn(const Answer& answer) {
  if (!answer.ok()) throw Refusal{{answer.message}};
}

fs::path runFolder(const std::string& namespaceName) {
  return fs::path(variable("TMPDIR", "/tmp")) / ("bivy-" + namespaceName);
}

Blocker toBlocker(const api::Blocker& message) {
  return {message.kind(), message.id(), message.reason(), message.advice()};
}

JudgedGroup toGroup(const api::SweptGroup& message) {
  Terms terms{.hold = message.held(), .labels = {message.labels().begin(), message.labels().end()}};
  if (message.has_expire_time()) terms.expires = toTime(message.expire_time());
  MarkGroup group{message.uid(), message.name(), std::move(terms)};
  group.origin.owner = message.owner();
  for (const auto& part : message.parts()) group.parts.push_back({part.kind(), part.id()});
  return {std::move(group), toCore<Verdict>(message.verdict()), message.removed()};
}

cli::SweepReport toReport(const std::string& provider, const api::SweepResponse& response) {
  cli::SweepReport report{provider, response.region()};
  std::ranges::transform(response.groups(), std::back_inserter(report.groups), toGroup);
  std::ranges::transform(response.blockers(), std::back_inserter(report.blockers), toBlocker);
  for (const auto& each : response.kept()) {
    report.kept.push_back(
        {{each.reason(), each.advice(), each.undecided()}, each.kind(), each.id()});
  }
  for (const auto& each : response.destroying()) report.delegated.push_back(each.metadata().uid());
  return report;
}

/// Adds the plans of the manifests that belong to `pool`, which may be null.
void addPreviews(const api::PlanResponse& response, const std::vector<Manifest>& manifests,
                 const PoolManifest* pool, std::vector<Preview>& previews) {
  for (const auto& plan : response.plans()) {
    auto view = readView<server::PreviewView>(plan.cli_view());
    const auto manifest = std::ranges::find_if(manifests, [&](const Manifest& each) {
      return each.pool.get() == pool && each.resource.metadata.name == plan.name();
    });
    view.normalised.metadata.namespace_ = manifest->resource.metadata.namespace_;
    previews.push_back({.manifest = &*manifest,
                        .normalised = std::move(view.normalised),
                        .changes = std::move(view.changes),
                        .warnings = std::move(view.warnings),
                        .cost = toCost(plan.cost())});
  }
}

/// Makes the call for each kind of amendment.
struct AmendingCall {
  Connection& connection;
  const Record& record;
  GiveUp giveUp;

  template <class Request>
  Answer send(Connection::Method<Request, api::Resource> method, const Request& request) const {
    api::Resource ignored;
    return connection.call(method, request, ignored, giveUp);
  }

  Answer operator()(const policy::Extend& extend) const {
    auto request = requestAbout<api::ExtendRequest>(record);
    setTtl(request, extend.ttl);
    return send(&Stub::AsyncExtend, request);
  }

  Answer setProtection(bool on) const {
    auto request = requestAbout<api::SetProtectionRequest>(record);
    request.set_protected_(on);
    return send(&Stub::AsyncSetProtection, request);
  }
  Answer operator()(policy::Protect /*unused*/) const { return setProtection(true); }
  Answer operator()(policy::Unprotect /*unused*/) const { return setProtection(false); }

  Answer release(bool force) const {
    auto request = requestAbout<api::ReleaseRequest>(record);
    request.set_force(force);
    return send(&Stub::AsyncRelease, request);
  }
  Answer operator()(policy::Release /*unused*/) const { return release(false); }
  Answer operator()(policy::Abandon /*unused*/) const { return release(true); }

  Answer operator()(const policy::AddFinalizer& finalizer) const {
    auto request = requestAbout<api::AddFinalizerRequest>(record);
    request.set_finalizer(finalizer.name);
    return send(&Stub::AsyncAddFinalizer, request);
  }

  Answer operator()(const policy::RemoveFinalizer& finalizer) const {
    auto request = requestAbout<api::RemoveFinalizerRequest>(record);
    request.set_finalizer(finalizer.name);
    return send(&Stub::AsyncRemoveFinalizer, request);
  }
};

class ServerBackend final : public cli::Backend {
 public:
  explicit ServerBackend(cli::App& app) : app_(app), args_(app.args) {}

  void open(StoreAccess access) override {
    writes_ = access != StoreAccess::Read;
    connection_.caller();
  }

  std::string defaultNamespace() override { return connection_.caller().namespace_(); }
  Words flagsForUser() override { return settings_.typedFlags; }
  Words flagsForProcess() override { return settings_.allFlags; }

  StringMap environment() override {
    auto variables = settings_.variables();
    // A kubeconfig calls `bivy`, and this program is in libexec/bivy.
    const auto prefix = ownExecutable().parent_path().parent_path().parent_path();
    variables["PATH"] = commandPath(prefix / "bin");
    return variables;
  }

  Result<std::string> folderForRun(const std::string& namespaceName) override {
    const auto folder = runFolder(namespaceName);
    if (::mkdir(folder.c_str(), S_IRWXU) == 0) return folder.string();
    return refuse(ErrorClass::Fatal, "cannot make {}: {}", folder.string(), std::strerror(errno));
  }

  std::string shareArtifacts(const std::string& namespaceName) override {
    return artifactsFolder(variable("TMPDIR", "/tmp"), "bivy-" + namespaceName);
  }

  StringMap providerFiles() override {
    StringMap files;
    for (const auto& provider : providers()) files[provider.name()];
    return files;
  }

  Result<Description> describe(const std::string& provider) override {
    for (const auto& each : providers()) {
      if (each.name() != provider) continue;
      if (!each.error().empty()) return refuse(ErrorClass::Fatal, "{}", each.error());
      return readView<Description>(each.cli_view());
    }
    return refuse(ErrorClass::Invalid, "the server has no provider \"{}\" for this account{}",
                  provider, didYouMean(provider, keysOf(providerFiles())));
  }

  std::vector<Preview> preview(const std::vector<Manifest>& manifests,
                               Problems& problems) override {
    // The server would stop at the mistakes that have been found here.
    if (!problems.empty()) return {};
    std::vector<Preview> previews;
    const auto declared = poolsIn(manifests);
    if (declared.empty()) {
      const auto response = plan(requestOf<api::PlanRequest>(manifests, args_.vars));
      problems = problemsOf(response.violations(), manifests);
      addPreviews(response, manifests, nullptr, previews);
    }
    for (const auto& pool : declared) {
      const auto response = plan(requestOf<api::PlanRequest>(pool, args_.vars));
      std::ranges::move(problemsOf(response.violations(), pool), std::back_inserter(problems));
      addPreviews(response, manifests, pool.head.get(), previews);
    }
    return previews;
  }

  std::vector<Cost> estimate(const std::vector<Record>& records) override {
    // A teardown waits for this, so a server that is slow or refuses only costs the estimate.
    const auto giveUp = app_.giveUpAfter(6s);
    std::vector<Cost> costs;
    for (const auto& record : records) {
      auto request = requestAbout<api::GetRequest>(record);
      request.set_cost(true);
      api::Resource response;
      const bool answered =
          !giveUp() && connection_.call(&Stub::AsyncGet, request, response, giveUp).ok();
      costs.push_back(answered ? toCost(response.cost()) : Cost{});
    }
    return costs;
  }

  Places findPlaces(const Search& search) override { return getInventory(search, true); }
  Listing takeInventory(const Search& search) override { return getInventory(search, false); }

  Result<cli::ClusterToken> clusterToken() override {
    auto request = requestIn<api::GetClusterTokenRequest>(args_.namespaceName.value_or(""));
    request.set_cluster(args_.cluster);
    request.set_region(args_.region);
    const auto response = connection_.ask(&Stub::AsyncGetClusterToken, request);
    return cli::ClusterToken{response.token(), toTime(response.expire_time())};
  }

  std::optional<Record> get(const std::string& uid) override { return records_.get(uid); }
  std::optional<Record> latest(const std::string& namespaceName, const std::string& name) override {
    return records_.latest(namespaceName, name);
  }
  std::vector<Record> list(const Query& query) override { return records_.list(query, writes_); }
  bool any(const Query& query) override {
    // The account of a pool may only read its members.
    return !records_.list(query, writes_ && !query.labels.contains(kPoolLabel), true).empty();
  }
  Journal journal(const std::string& uid) override { return records_.journal(uid); }
  std::vector<Event> events(const std::string& uid) override {
    return records_.events(app_.stored(uid));
  }
  Record withSecrets(Record record) override {
    return record.status.secretOutputs.empty() ? record : records_.withSecrets(record.uid);
  }
  Result<cli::Observed> observe(const Record& record) override {
    return records_.observe(record.uid);
  }
  Time cloudNow(const Record& record) override {
    return record.status.cloudTime(connection_.serverNow());
  }

  Result<Group> liveRun(const std::string& namespaceName) override {
    api::Run run;
    const auto answer =
        connection_.call(&Stub::AsyncGetRun, requestIn<api::GetRunRequest>(namespaceName), run);
    if (!answer.ok()) return refuse(ErrorClass::Conflict, "{}", answer.message);
    Group group{runIdOf(namespaceName)};
    if (run.has_heartbeat()) group.heartbeat = toDuration(run.heartbeat());
    return group;
  }

  Admission admit(const std::vector<Manifest>& manifests, const CreateOptions& options) override {
    const auto request = createRequest(manifests, options);
    pauseUntil(*app_.runtime, app_.runtime->now().boot + busyPause_, {});
    progress_.beforeRequest();
    // The server starts at once, so from here on a signal or a lost answer leaves work behind.
    Words destroy{"destroy"};
    for (const auto& each : manifests) {
      destroy.push_back(app_.nameOf({.requests = {.document = each.resource}}));
    }
    app_.beginWork(app_.commandLine(destroy));
    api::CreateResponse response;
    const auto answer = connection_.call(&Stub::AsyncCreate, request, response);

    Admission admission;
    if (answer.is(api::REASON_BUSY)) {
      busyPause_ = std::clamp<Duration>(busyPause_ * 2, Engine::kTick, kLongestBusyPause);
      admission.busy = recordsOf(answer.refusal->uids());
    } else if (answer.is(api::REASON_EARLIER_LIFE)) {
      admission.leftovers = recordsOf(answer.refusal->uids());
    } else if (answer.refusal && !answer.refusal->violations().empty() &&
               !answer.refusal->violations(0).source().empty()) {
      admission.problems = problemsOf(answer.refusal->violations(), manifests);
    } else {
      refuseOn(answer);
      for (const auto& each : response.resources())
        admission.admitted.push_back(records_.take(each));
    }
    return admission;
  }

  Uids requestDeletion(const Uids& uids) override {
    if (uids.empty()) return {};
    auto request = requestWith<api::DestroyRequest>(uids);
    request.set_cascade(args_.cascade);
    request.set_check_cloud(std::ranges::any_of(uids, [this](const std::string& uid) {
      return app_.stored(uid).spec().destructionPolicy == DestructionPolicy::Never;
    }));
    const auto finishing = app_.destroyCommandFor(uids);
    progress_.beforeRequest();
    app_.beginWork(finishing);
    api::DestroyResponse response;
    refuseOn(connection_.call(&Stub::AsyncDestroy, request, response));
    Uids going;
    for (const auto& each : response.resources()) going.push_back(each.metadata().uid());
    return going;
  }

  Uids requestRollback(const Record& record) override {
    auto request = requestWith<api::CancelRequest>({record.uid});
    request.set_roll_back_destroyed(true);
    return toUids(startWork(&Stub::AsyncCancel, request).rollback_uids());
  }

  Uids applyPolicy(const Uids& uids, std::optional<Time> /*cloudNow*/) override {
    const auto request = requestWith<api::ReconcileRequest>(uids);
    return toUids(startWork(&Stub::AsyncReconcile, request).other_uids());
  }

  Backlog takeBacklog(const std::optional<std::string>& namespaceName) override {
    const auto work = startWork(&Stub::AsyncReconcile,
                                requestIn<api::ReconcileRequest>(namespaceName.value_or("-")));
    return {toUids(work.create_uids()), toUids(work.other_uids()), toUids(work.busy_uids()),
            toUids(work.unknown_run_uids())};
  }

  Uids beat(const std::string& namespaceName) override {
    const auto request = requestIn<api::HeartbeatRequest>(namespaceName);
    return toUids(startWork(&Stub::AsyncHeartbeat, request).uids());
  }

  cli::RunEnd endRun(const std::string& namespaceName, GroupOutcome outcome,
                     std::optional<Duration> keepFor) override {
    std::error_code ignored;
    fs::remove_all(runFolder(namespaceName), ignored);
    auto request = requestIn<api::EndRunRequest>(namespaceName);
    request.set_outcome(server::toApi<api::RunOutcome>(outcome));
    if (keepFor) *request.mutable_keep_failed() = toMessage(*keepFor);
    const auto response = startWork(&Stub::AsyncEndRun, request);
    return {toUids(response.uids()), toUids(response.kept_uids())};
  }

  Result<> amend(const Record& record, const policy::Amendment& amendment) override {
    progress_.beforeRequest();
    app_.beginWork("the same command again");
    const auto answer =
        std::visit(AmendingCall{connection_, record, app_.whenOutOfPatience()}, amendment);
    if (answer.code == Code::CANCELLED) {
      return fail(ErrorClass::Transient, "{}; the server may still carry it out", whyGivenUp());
    }
    const bool gone = answer.is(api::REASON_GONE);
    if (!gone && !answer.is(api::REASON_CLOUD_FAILED)) refuseOn(answer);
    progress_.catchUp(record.uid);
    if (answer.ok()) return {};
    return Failure(Error{.message = answer.message, .code = gone ? kGone : ""});
  }

  std::vector<cli::SweepReport> sweep(const std::vector<ProviderScope>& scopes,
                                      const Selection& selection, bool removes) override {
    std::vector<cli::SweepReport> reports;
    const auto giveUp = app_.whenOutOfPatience();
    for (const auto& scope : scopes) {
      reports.push_back(sweepOne(scope, selection, removes, giveUp));
      progress_.follow(reports.back().delegated, false);
    }
    app_.drive(cli::App::OnInterrupt::Halt);
    // The server answers a sweep before the destroys that it has started have ended.
    for (auto& report : reports) {
      for (auto& each : report.groups) {
        if (!contains(report.delegated, each.group.uid)) continue;
        each.removed = app_.stored(each.group.uid).phase() == Phase::Destroyed;
      }
    }
    return reports;
  }

  cli::Pools& pools() override { return pools_; }

  void create(const Uids& uids, FullTimeoutFor fullTimeoutFor) override {
    progress_.fullTimeoutFor = fullTimeoutFor;
    progress_.follow(uids, true);
  }
  void attend(const Uids& uids) override { progress_.follow(uids, false); }
  void step() override {
    pools_.step();
    progress_.step();
  }
  bool idle() override { return progress_.idle(); }
  void halt(const Error& error) override { progress_.giveUp(error); }
  const std::map<std::string, Outcome>& outcomes() override { return progress_.outcomes(); }

  void failCreates(const Error& /*error*/) override {
    const auto uids = progress_.creates();
    if (uids.empty()) return;
    startWork(&Stub::AsyncCancel, requestWith<api::CancelRequest>(uids));
    progress_.follow(uids, true);
  }

 private:
  template <class Request, class Response>
  Response startWork(Connection::Method<Request, Response> method, const Request& request) {
    progress_.beforeRequest();
    return connection_.ask(method, request);
  }

  Listing getInventory(const Search& search, bool placesOnly) {
    connection_.caller();
    api::GetInventoryResponse response;
    const auto answer = connection_.call(&Stub::AsyncGetInventory, requestOf(search, placesOnly),
                                         response, app_.whenOutOfPatience());
    if (answer.code == Code::CANCELLED) return {{.gaps = {{search.providers, "", whyGivenUp()}}}};
    refuseOn(answer);
    return toListing(response);
  }

  api::PlanResponse plan(api::PlanRequest request) {
    request.set_check(args_.check);
    request.set_cost(args_.estimatesCost);
    request.set_show_secrets(args_.showSecrets);
    request.set_cli_view(true);
    api::PlanResponse response;
    refuseOn(connection_.call(&Stub::AsyncPlan, request, response));
    return response;
  }

  const google::protobuf::RepeatedPtrField<api::Provider>& providers() {
    if (!providers_) {
      api::ListProvidersRequest request;
      request.set_cli_view(true);
      connection_.caller();
      providers_ = connection_.ask(&Stub::AsyncListProviders, request);
    }
    return providers_->providers();
  }

  std::vector<Record> recordsOf(const ProtoUids& uids) {
    std::vector<Record> records;
    for (const auto& uid : uids) records.push_back(app_.stored(uid));
    return records;
  }

  api::CreateRequest createRequest(const std::vector<Manifest>& manifests,
                                   const CreateOptions& options) {
    auto request = requestOf<api::CreateRequest>(manifests, args_.vars);
    request.set_request_id(randomHex([this] { return app_.runtime->random(); }, 32));
    request.set_resume(true);
    if (options.origin) request.set_job(options.origin->job);
    request.set_replace(options.replace);
    request.set_keep_on_failure(options.keepOnFailure);
    setTtl(*request.mutable_default_lifetime(), options.defaultTtl);
    if (args_.timeout) *request.mutable_timeout() = toMessage(*args_.timeout);
    if (options.runRole == RunRole::None) return request;
    auto& run = *request.mutable_run();
    if (options.heartbeat) *run.mutable_heartbeat() = toMessage(*options.heartbeat);
    return request;
  }

  std::string whyGivenUp() const {
    if (cli::signals::interrupted()) return "interrupted";
    return "timed out after " + formatDuration(args_.timeout.value_or(kDefaultTimeout));
  }

  cli::SweepReport sweepOne(const ProviderScope& scope, const Selection& selection, bool removes,
                            const GiveUp& giveUp) {
    auto request = requestIn<api::SweepRequest>(selection.namespaceName.value_or(""));
    request.set_provider(scope.provider);
    request.mutable_scope()->insert(scope.access.begin(), scope.access.end());
    request.set_uid(selection.uid.value_or(""));
    request.set_force(selection.force);
    request.mutable_labels()->insert(selection.labels.begin(), selection.labels.end());
    request.set_delete_(removes);
    progress_.beforeRequest();
    api::SweepResponse response;
    const auto answer = connection_.call(&Stub::AsyncSweep, request, response, giveUp);
    if (answer.code == Code::CANCELLED) {
      return {.provider = scope.provider,
              .region = valueOf(scope.access, "region"),
              .blockers = {{kEverything, "", whyGivenUp() + "; the server may still be at work"}}};
    }
    refuseOn(answer);
    for (const auto& event : response.events()) app_.console.event(toEvent(event, scope.provider));
    return toReport(scope.provider, response);
  }

  cli::App& app_;
  const cli::Arguments& args_;
  const Settings settings_{args_};
  Connection connection_{app_, settings_.options};
  Records records_{*app_.runtime, connection_, settings_};
  Progress progress_{app_, connection_, records_};
  ServerPools pools_{app_, connection_, records_, progress_};
  std::optional<api::ListProvidersResponse> providers_;
  bool writes_ = false;
  Duration busyPause_{};
};

}  // namespace

std::unique_ptr<cli::Backend> makeServerBackend(cli::App& app) {
  return std::make_unique<ServerBackend>(app);
}

}  // namespace bivy::client
