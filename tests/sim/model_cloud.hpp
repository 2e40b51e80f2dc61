#pragma once

#include "core/host/provider.hpp"
#include "core/host/virtual_runtime.hpp"
#include "core/store/store.hpp"

#include <deque>
#include <functional>
#include <string>
#include <vector>

namespace bivy::sim {

inline constexpr Duration kSettle = 10s;

/// A cloud and its provider in one. The config is the plan: `parts`, as in the ABI.
///
/// Kinds: `plain` makes a new object on every create, `token` honours the token, `named` has its
/// key as its id, and `log` comes back. A spec may hold `fails: true`.
class ModelCloud final : public Provider, public Providers {
 public:
  struct Object {
    std::string kind;
    std::string id;
    Mark mark;
    std::string token;
    std::vector<ObjectRef> uses;
    bool fails = false;
    /// On the runtime's `elapsed`. Before it shows, only a create can run into it.
    Duration showsAt{};
    bool deleted = false;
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
  };

  explicit ModelCloud(VirtualRuntime& runtime);

  std::function<Fate(const Call&)> fate = [](const Call&) { return Fate::Normal; };
  /// How long a new object takes to show.
  std::function<Duration()> lag = [] { return 0s; };
  std::string account = "ours";
  /// To check each mutation against, if set.
  Store* store = nullptr;

  std::deque<Object> objects;
  std::vector<Call> calls;
  /// Broken promises.
  std::vector<std::string> violations;

  /// Of the objects that exist, shown yet or not.
  std::vector<std::string> ids() const;
  Object& partOf(const std::string& key);
  std::vector<Duration> timesOf(const std::string& verb, const std::string& subject = "") const;

  Result<Provider*> find(const std::string& /*name*/) override { return this; }
  const Description& description() const override { return description_; }
  const Schema& configSchema() const override { return anything_; }
  const Schema& outputsSchema() const override { return anything_; }

  Result<Scope> call(const ScopeRequest& request, const CallLimits& limits) override;
  Result<Plan> call(const PlanRequest& request, const CallLimits& limits) override;
  Result<Observation> call(const CreateRequest& request, const CallLimits& limits) override;
  Result<Observation> call(const StatusRequest& request, const CallLimits& limits) override;
  Result<Removal> call(const DestroyRequest& request, const CallLimits& limits) override;
  Result<Discovery> call(const DiscoverRequest& request, const CallLimits& limits) override;
  Result<Retagged> call(const RetagRequest& request, const CallLimits& limits) override;

 private:
  template <class Reply>
  Result<Reply> serve(std::string verb, std::string subject,
                      const std::function<Result<Reply>()>& effect);
  Result<Observation> make(const CreateRequest& request);
  void checkIntent(const std::string& uid, const std::function<bool(const Part&)>& isIntended);
  Object* visible(const std::function<bool(const Object&)>& matches);

  VirtualRuntime& runtime_;
  Description description_;
  Schema anything_;
};

}  // namespace bivy::sim
