#pragma once

#include "agents/verify/context.hpp"
#include "core/host/program_call.hpp"

#include <map>
#include <mutex>
#include <set>
#include <string>
#include <vector>

namespace bivy::verify {

/// Handles the HTTP requests of one call, one at a time. `next` is where each would have gone.
using Interceptor = std::function<Result<HttpResponse>(const HttpRequest& request, Host& next)>;

class InterceptingHost final : public Host {
 public:
  InterceptingHost(std::unique_ptr<Host> next, Interceptor intercept, bool staged)
      : next_(std::move(next)), intercept_(std::move(intercept)), staged_(staged) {}

  Result<HttpResponse> send(const HttpRequest& request) override {
    const std::lock_guard lock(mutex_);
    return intercept_ ? intercept_(request, *next_) : next_->send(request);
  }

  void log(LogLevel level, std::string_view text) override {
    next_->log(staged_ ? LogLevel::Debug : level, text);
  }
  Time now() override { return next_->now(); }
  void pause(Duration duration) override { next_->pause(staged_ ? 0s : duration); }
  bool cancelled() override { return next_->cancelled(); }
  Result<ProgramResult> run(const Program& program) override { return next_->run(program); }
  Result<std::string> workspace() override { return next_->workspace(); }

 private:
  std::unique_ptr<Host> next_;
  Interceptor intercept_;
  /// The call's failures are staged, so the host neither pauses nor warns for them.
  bool staged_;
  std::mutex mutex_;
};

/// Names a request for a person. Its URL is left out, since that may hold a secret.
std::string nameOf(const HttpRequest& request);
/// Two requests that ask the same have the same fingerprint.
std::string fingerprintOf(const HttpRequest& request);
/// Returns what the host answers when a request has left, and no reply comes.
Failure noReply(const HttpRequest& request);

/// Returns the keys of a part and of all that it needs, however indirectly. `parts` are in
/// dependency order.
template <class Parts>
std::set<std::string> withNeeds(const std::string& key, const Parts& parts) {
  std::set<std::string> keys{key};
  for (auto part = parts.rbegin(); part != parts.rend(); ++part) {
    if (keys.contains(part->key)) keys.insert(part->needs.begin(), part->needs.end());
  }
  return keys;
}

/// Returns another uid that comes to the same names, since it has the same first twelve digits.
std::string lookalikeOf(std::string uid);

enum class Fault {
  None,
  Repeat,          ///< Each call that may be repeated is made twice.
  DropReplies,     ///< Each mutating request lands, and loses its reply once.
  KillEverywhere,  ///< bivy dies before and after each create, and each later step.
  KillCreate,      ///< bivy dies after the create of `FaultPlan::part`.
  KillDestroy,     ///< bivy dies after the first step in the destroy of `FaultPlan::part`.
};

struct FaultPlan {
  Fault fault = Fault::None;
  /// If this is set, nothing is made but this part and what it needs.
  std::string part;
};

/// An object that a create has made, whether or not the engine was told.
struct CreatedObject {
  PartRequest request;
  /// The id is empty until the plugin has named the object.
  std::string id;
  Instant createdAt;
  /// Some listing has shown the object.
  bool listed = false;
  /// The plugin has shown that it cannot find the object again.
  bool untraceable = false;
  bool madeByProgram = false;

  const std::string& part() const { return request.mark.part; }
  ObjectRef ref() const { return {request.kind, id}; }
  std::string text() const { return fmt::format("the {} {}", request.kind, id); }
};

template <class Object>
ObjectRef refOf(const Object& object) {
  return {object.kind, object.id};
}

/// A proxy between the engine and a plugin, for one resource. It injects faults, keeps its own list
/// of the objects that were created, and notes the rules that it sees broken.
class FaultInjector final : public Provider {
 public:
  FaultInjector(Provider& plugin, const Context& context) : plugin_(plugin), context_(context) {}

  const Description& description() const override { return plugin_.description(); }
  const Schema& configSchema() const override { return plugin_.configSchema(); }
  const Schema& outputsSchema() const override { return plugin_.outputsSchema(); }
  std::optional<Time> cloudTime(const Scope& scope) const override {
    return plugin_.cloudTime(scope);
  }

  Result<Scope> call(const ScopeRequest& request, const CallLimits& limits) override {
    return ask(request, limits);
  }
  Result<Plan> call(const PlanRequest& request, const CallLimits& limits) override;
  Result<Observation> call(const CreateRequest& request, const CallLimits& limits) override;
  Result<Observation> call(const StatusRequest& request, const CallLimits& limits) override;
  Result<Removal> call(const DestroyRequest& request, const CallLimits& limits) override;
  Result<Discovery> call(const DiscoverRequest& request, const CallLimits& limits) override;
  Result<Retagged> call(const RetagRequest& request, const CallLimits& limits) override {
    return ask(request, limits);
  }

  Result<UpdateStep> call(const UpdateRequest& request, const CallLimits& limits) override;

  /// Calls the plugin directly: no fault is injected, and nothing is recorded.
  template <class Request>
  Result<typename Request::Reply> ask(const Request& request, CallLimits limits = {},
                                      const Interceptor& intercept = {}, bool staged = false) {
    // A call from the engine brings its own way to run programs.
    ProgramCall programs(permit_, limits.sendBy.has_value());
    if (limits.programs == nullptr) limits.programs = &programs;
    while (true) {
      InterceptingHost host(context_.hostFor(limits), intercept, staged);
      limits.host = &host;
      auto reply = plugin_.call(request, limits);
      if (!programs.pending()) return reply;
      programs.finish(runToItsEnd(programs.pending().value(), !intercept));
      limits.sendBy.reset();
    }
  }

  /// Lets the programs of `ask` run as those of a resource do.
  void allowPrograms(const std::string& scratch, std::string directory, StringMap environment);

  /// Calls `destroy`, and lets it only read. Returns nothing if it tried to do more.
  std::optional<Result<Removal>> destroyDryRun(const DestroyRequest& request,
                                               const CallLimits& limits);

  KindInfo kindOf(const std::string& name) const;

  const FaultPlan& faults() const { return faults_; }

  // These four may be called only while no call is in flight.
  /// The config has changed, so the next plan need not be like the earlier ones.
  void expectNewPlan() { plan_.reset(); }
  void inject(FaultPlan faults) { faults_ = std::move(faults); }
  /// Shields another resource's objects, given with their parts: they are never listed, recorded
  /// or destroyed.
  void protect(std::map<ObjectRef, std::string> objects) { protected_ = std::move(objects); }
  /// From now on listings show only the objects in `created()`.
  void distrustListings() { distrust_ = true; }

  /// Returns the objects in the order that they were made.
  std::vector<CreatedObject> created() const;
  std::optional<Violation> takeViolation();
  /// Whether the fault plan has called for a kill since this was last asked.
  bool takeKill() { return kill_.exchange(false); }

 private:
  Result<ProgramResult> runToItsEnd(Program program, bool mayMutate);
  Result<Observation> create(const CreateRequest& request, CallLimits limits);
  void repeatCreate(const CreateRequest& request, const CallLimits& limits);
  /// Takes one step of a destroy or an update, which `verb` names.
  template <class Request>
  Result<typename Request::Reply> step(const char* verb, const Request& request,
                                       const CallLimits& limits, const std::string& part,
                                       bool dropReply);
  template <class Request>
  std::optional<Result<typename Request::Reply>> dryRun(const Request& request,
                                                        const CallLimits& limits);
  bool updatesForOthers(UpdateRequest request, const CallLimits& limits);
  /// Returns the id of an earlier object of the same part, if that differs.
  std::string recordCreated(const PartRequest& request, const std::string& id);
  void markUntraceable(const std::string& part);

  /// Returns true the first time that `subject` comes to `step`.
  bool firstTime(const std::string& subject, const std::string& step);
  /// Notes the first violation, and returns an error that fails the call.
  Failure report(Violation violation);
  Failure loseReply(bool kill);

  Provider& plugin_;
  const Context& context_;
  ProgramCall::Permit permit_;
  std::string directory_;
  StringMap environment_;
  FaultPlan faults_;
  std::map<ObjectRef, std::string> protected_;
  bool distrust_ = false;
  std::atomic<bool> kill_ = false;

  mutable std::mutex mutex_;
  std::optional<Plan> plan_;
  std::vector<CreatedObject> created_;
  std::map<std::string, std::set<std::string>> steps_;
  std::optional<Violation> violation_;
};

/// Puts a fault injector in front of each of the context's providers.
class FaultInjectors final : public Providers {
 public:
  explicit FaultInjectors(const Context& context) : context_(context) {}

  Result<Provider*> find(const std::string& name) override { return BIVY_TRY(injector(name)); }

  Result<FaultInjector*> injector(const std::string& name) {
    auto& plugin = *BIVY_TRY(context_.providers.find(name));
    return &injectors_.try_emplace(name, plugin, context_).first->second;
  }

 private:
  const Context& context_;
  std::map<std::string, FaultInjector> injectors_;
};

}  // namespace bivy::verify
