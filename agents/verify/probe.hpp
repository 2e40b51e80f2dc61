#pragma once

#include "agents/verify/bench.hpp"

#include <map>
#include <mutex>
#include <set>
#include <string>
#include <vector>

namespace bivy::verify {

/// Takes each request of one call, one at a time. `world` is where it would have gone.
using Tap = std::function<Result<HttpResponse>(const HttpRequest& request, Host& world)>;

/// A host whose requests go through a tap.
class TappedHost final : public Host {
 public:
  TappedHost(std::unique_ptr<Host> world, Tap tap, bool hurried)
      : world_(std::move(world)), tap_(std::move(tap)), hurried_(hurried) {}

  Result<HttpResponse> send(const HttpRequest& request) override {
    const std::lock_guard lock(mutex_);
    return tap_ ? tap_(request, *world_) : world_->send(request);
  }

  void log(LogLevel level, std::string_view text) override {
    world_->log(hurried_ ? LogLevel::Debug : level, text);
  }
  Time now() override { return world_->now(); }
  void pause(Duration duration) override { world_->pause(hurried_ ? 0s : duration); }
  bool cancelled() override { return world_->cancelled(); }

 private:
  std::unique_ptr<Host> world_;
  Tap tap_;
  /// Its troubles are staged, so they are neither waited out nor warned of.
  bool hurried_;
  std::mutex mutex_;
};

/// A request's name for a person. Its URL is left out, since that may hold a secret.
std::string nameOf(const HttpRequest& request);
/// The same for two requests that ask the same.
std::string fingerprintOf(const HttpRequest& request);
/// What the host answers when a request has left, and no reply comes.
Failure noReply(const HttpRequest& request);

/// The keys of a part and of all that it needs, however indirectly. `parts` are in dependency
/// order.
template <class Parts>
std::set<std::string> withNeeds(const std::string& key, const Parts& parts) {
  std::set<std::string> keys{key};
  for (auto part = parts.rbegin(); part != parts.rend(); ++part) {
    if (keys.contains(part->key)) keys.insert(part->needs.begin(), part->needs.end());
  }
  return keys;
}

enum class Fault {
  None,
  Repeat,          ///< Each call that may be repeated is.
  DropReplies,     ///< Each mutating request lands, and loses its reply once.
  KillEverywhere,  ///< bivy dies before and after each create, and each step of a destroy.
  KillCreate,      ///< bivy dies after the create of `Script::part`.
  KillDestroy,     ///< bivy dies after the first step in the destroy of `Script::part`.
};

struct Script {
  Fault fault = Fault::None;
  /// If set, nothing is made but this part and what it needs.
  std::string part;
};

/// Something that a create has made, whether or not the engine was told.
struct Made {
  PartRequest request;
  /// Empty until the plugin has named it.
  std::string id;
  /// When its create returned.
  Instant at;
  /// Some listing has shown it.
  bool listed = false;
  /// The plugin has shown that it cannot find it again.
  bool untraceable = false;

  const std::string& part() const { return request.mark.part; }
  ObjectRef ref() const { return {request.kind, id}; }
};

/// Stands between the engine and a plugin for one life of a resource. It injects the faults of a
/// script, keeps its own ledger of what was made, and notes the rules that it sees broken.
class Probe final : public Provider {
 public:
  Probe(Provider& plugin, const Bench& bench) : plugin_(plugin), bench_(bench) {}

  const Description& description() const override { return plugin_.description(); }
  const Schema& configSchema() const override { return plugin_.configSchema(); }
  const Schema& outputsSchema() const override { return plugin_.outputsSchema(); }
  std::optional<Time> cloudTime(const Scope& scope) const override {
    return plugin_.cloudTime(scope);
  }

  Result<Scope> call(const ScopeRequest& request, const CallLimits& limits) override;
  Result<Plan> call(const PlanRequest& request, const CallLimits& limits) override;
  Result<Observation> call(const CreateRequest& request, const CallLimits& limits) override;
  Result<Observation> call(const StatusRequest& request, const CallLimits& limits) override;
  Result<Removal> call(const DestroyRequest& request, const CallLimits& limits) override;
  Result<Discovery> call(const DiscoverRequest& request, const CallLimits& limits) override;
  Result<Retagged> call(const RetagRequest& request, const CallLimits& limits) override;

  /// Calls the plugin past the script and the ledger.
  template <class Request>
  Result<typename Request::Reply> ask(const Request& request, CallLimits limits = {}, Tap tap = {},
                                      bool hurried = false) {
    TappedHost host(bench_.hostFor(limits), std::move(tap), hurried);
    limits.host = &host;
    return plugin_.call(request, limits);
  }

  /// Calls `destroy`, and lets it only read. Nothing if it tried to do more.
  std::optional<Result<Removal>> destroyHarmlessly(const DestroyRequest& request,
                                                   const CallLimits& limits);

  KindInfo kindOf(const std::string& name) const;

  // These three are for when no call is out.
  void follow(Script script) { script_ = std::move(script); }
  /// Another resource's objects, with their parts. They are kept out of listings and the ledger,
  /// and from harm.
  void spare(std::map<ObjectRef, std::string> objects) { spared_ = std::move(objects); }
  /// From now on listings show nothing but what the ledger has.
  void distrustListings() { distrust_ = true; }

  /// In the order that they were made.
  std::vector<Made> ledger() const;
  std::optional<Violation> takeViolation();
  /// Whether the script wants bivy dead.
  bool takeKill() { return kill_.exchange(false); }

 private:
  /// What became of the mutating requests of one call.
  struct Traffic {
    std::vector<std::string> accepted;
    /// The first that was tried after one of those.
    std::string followUp;
    bool dropped = false;
  };

  /// Fills `traffic`, and drops the reply to an accepted request if `drop` says so.
  static Tap watch(Traffic& traffic, std::function<bool(const HttpRequest&)> drop);

  Result<Observation> create(const CreateRequest& request, CallLimits limits);
  void repeatCreate(const CreateRequest& request, const CallLimits& limits);
  Result<Removal> destroy(const DestroyRequest& request, const CallLimits& limits,
                          const std::string& part, bool spoil);
  /// Enters an object into the ledger. Returns the id of an earlier one of that part, if it
  /// differs.
  std::string enter(const PartRequest& request, const std::string& id);
  std::optional<Made> find(const std::function<bool(const Made&)>& matches) const;
  void loseTrackOf(const std::string& part);

  /// True the first time that `subject` comes to `step`.
  bool firstTime(const std::string& subject, const std::string& step);
  Failure flag(Violation violation);
  Failure lose(bool kill);

  Provider& plugin_;
  const Bench& bench_;
  Script script_;
  std::map<ObjectRef, std::string> spared_;
  bool distrust_ = false;
  std::atomic<bool> kill_ = false;

  mutable std::mutex mutex_;
  std::optional<Plan> plan_;
  std::vector<Made> ledger_;
  std::map<std::string, std::set<std::string>> steps_;
  std::optional<Violation> violation_;
};

/// A probe in front of each of the bench's providers.
class Probes final : public Providers {
 public:
  explicit Probes(const Bench& bench) : bench_(bench) {}

  Result<Provider*> find(const std::string& name) override { return BIVY_TRY(probe(name)); }

  Result<Probe*> probe(const std::string& name) {
    auto& plugin = *BIVY_TRY(bench_.providers.find(name));
    return &probes_.try_emplace(name, plugin, bench_).first->second;
  }

 private:
  const Bench& bench_;
  std::map<std::string, Probe> probes_;
};

}  // namespace bivy::verify
