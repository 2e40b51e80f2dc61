#pragma once

#include "core/host/provider.hpp"
#include "core/host/virtual_runtime.hpp"

#include <deque>
#include <functional>
#include <set>
#include <string>
#include <vector>

namespace bivy::sim {

inline constexpr Duration kSettle = 10s;

/// A cloud and its provider in one. The config is the plan: `parts`, as in the ABI.
///
/// Kinds: `plain` makes a new object on every create, `token` honours the token, `named` has its
/// key as its id, `log` comes back, `link` joins what it needs, and nobody plans `debris`.
/// A spec may hold `fails`, and `inside` to vanish with what it needs. Its `size` is updated in
/// place, and a negative one is refused.
class ModelCloud final : public Provider, public Providers {
 public:
  struct Object {
    std::string kind;
    std::string id;
    /// A stranger's has no uid.
    Mark mark;
    std::string token;
    std::vector<ObjectRef> uses;
    /// It goes with what it uses, instead of holding that.
    bool inside = false;
    bool fails = false;
    /// On the runtime's `elapsed`. Before it shows, only a create is sure to run into it.
    Duration showsAt{};
    bool deleted = false;
    /// Listings still show it until then.
    Duration lingersUntil{};
    /// Terms that were replaced, and until when listings show each.
    std::vector<std::pair<std::optional<Terms>, Duration>> staleTerms;
    /// For debris.
    std::optional<ObjectRef> maker;
    /// The callers that have sent a delete for it.
    std::set<std::int64_t> deleters;
    std::int64_t size = 0;
    /// Sizes that were replaced, and until when reads show each.
    std::vector<std::pair<std::int64_t, Duration>> staleSizes;
  };

  struct Call {
    std::string verb;
    /// The part, or for `destroy` the id.
    std::string subject;
    Duration at;
  };

  enum class Fate {
    Normal,
    Throttled,
    Denied,
    Dropped,    ///< No effect and no answer.
    ReplyLost,  ///< An effect, but no answer.
    Late,       ///< No answer, and an effect up to a settle later.
    Partial,    ///< A listing fails for one kind.
  };

  explicit ModelCloud(VirtualRuntime& runtime);

  std::function<Fate(const Call&)> fate = [](const Call&) { return Fate::Normal; };
  /// How long a change takes to show. Less than a settle.
  std::function<Duration()> lag = [] { return 0s; };
  /// Whether a read sees an object before its lag is over.
  std::function<bool()> glimpse = [] { return false; };
  /// Told of each mutating call, whatever becomes of it: its verb, uid, and the part's key or id.
  std::function<void(const Call&, const std::string& uid)> onMutation = [](auto&, auto&) {};
  std::function<void(Object&)> onMade = [](Object&) {};
  std::function<void(const Object&)> onRemoved = [](const Object&) {};

  /// Whether its replies say what time it is.
  bool tellsTime = false;
  /// Where the next call's credentials lead, and who makes it.
  std::string account = "ours";
  std::int64_t caller = 0;

  std::deque<Object> objects;
  std::vector<Call> calls;
  /// Broken promises.
  std::vector<std::string> violations;

  /// Lets the late calls land whose time has come.
  void catchUp();
  /// Has `maker` make something by itself, which holds what `maker` uses.
  void litter(const Object& maker);

  /// Of the objects that exist, shown yet or not.
  std::vector<std::string> ids() const;
  Object* existing(const std::string& id);
  Object& partOf(const std::string& key);
  std::vector<Duration> timesOf(const std::string& verb, const std::string& subject = "") const;

  Result<Provider*> find(const std::string& /*name*/) override { return this; }
  const Description& description() const override { return description_; }
  const Schema& configSchema() const override { return anything_; }
  const Schema& outputsSchema() const override { return anything_; }
  std::optional<Time> cloudTime(const Scope& /*scope*/) const override {
    return tellsTime ? std::optional(runtime_.now().wall) : std::nullopt;
  }

  Result<Scope> call(const ScopeRequest& request, const CallLimits& limits) override;
  Result<Plan> call(const PlanRequest& request, const CallLimits& limits) override;
  Result<Observation> call(const CreateRequest& request, const CallLimits& limits) override;
  Result<Observation> call(const StatusRequest& request, const CallLimits& limits) override;
  Result<Removal> call(const DestroyRequest& request, const CallLimits& limits) override;
  Result<Discovery> call(const DiscoverRequest& request, const CallLimits& limits) override;
  Result<Retagged> call(const RetagRequest& request, const CallLimits& limits) override;
  Result<UpdateStep> call(const UpdateRequest& request, const CallLimits& limits) override;

 private:
  Fate receive(std::string verb, std::string subject);
  template <class Reply>
  Result<Reply> read(Fate chosen, const std::function<Reply()>& answer);
  template <class Reply>
  Result<Reply> mutate(Fate chosen, const std::string& uid, std::function<Result<Reply>()> effect);

  Result<Observation> make(const CreateRequest& request);
  Result<Removal> remove(const Object& seen);
  void erase(Object& object);
  Found describe(const Object& object) const;
  std::int64_t shownSize(const Object& object) const;
  bool shows(const Object& object) const;
  Object* visible(const std::function<bool(const Object&)>& matches);
  Duration whenShown() const;

  VirtualRuntime& runtime_;
  Description description_;
  Schema anything_;
  std::multimap<Duration, std::function<void()>> late_;
  /// A late call has used its settle up, so it shows at once.
  bool landing_ = false;
};

}  // namespace bivy::sim
