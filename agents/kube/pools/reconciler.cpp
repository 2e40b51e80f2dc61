// One conditional write of a Pool's status decides every claim and every new member. All other
// writes follow from what it says, so they can be repeated after a crash.

#include "agents/kube/pools/claim.hpp"
#include "agents/kube/pools/declaration.hpp"
#include "core/manifest/names.hpp"
#include "core/model/text.hpp"
#include "core/policy/claims.hpp"

namespace bivy::pods {
namespace {

using Condition = policy::Sighting::Condition;

/// This key of `Pool::annotations` has a digest of what was last applied.
constexpr const char* kApplied = "applied";
/// A waiter lives as long as its Claim, and not with any process.
constexpr WorkerId kNoWorker = 0;

/// packaging/helm/bivy/crds/pools.yaml describes each field.
struct PoolStatus {
  PoolState phase = PoolState::Filling;
  std::int64_t observedGeneration = 0;
  int max = 0;
  int ready = 0;
  int filling = 0;
  int claimed = 0;
  int leaving = 0;
  int waiting = 0;
  int failures = 0;
  kube::Conditions conditions;
  /// The template's resources are left out, since they may hold secrets.
  Pool record;
};
BOOST_DESCRIBE_STRUCT(PoolStatus, (),
                      (phase, observedGeneration, max, ready, filling, claimed, leaving, waiting,
                       failures, conditions, record))

/// Timestamps are whole seconds. Within one, the version of a new object shows the order.
auto arrivalOf(const Json& claim) {
  auto metadata = kube::metadataOf(claim);
  const auto digits = metadata.resourceVersion.size();
  return std::tuple(metadata.creationTimestamp, digits, std::move(metadata.resourceVersion));
}

class PoolReconciliation {
 public:
  PoolReconciliation(const PoolContext& context, kube::Key key)
      : context_(context), client_(context.client), key_(std::move(key)) {}

  Result<Recheck> run() {
    BIVY_TRY(read());
    if (object_ && !metadata().deletionTimestamp) BIVY_TRY(setFinalizer(true));
    takeSpec();
    observeMembers();
    serveQueue();
    resize();
    BIVY_TRY(commit());

    // Claims come first, since someone waits for them. One that is in trouble holds up no other.
    for (auto& claim : claims_) keepFirstError(follow(claim));
    for (const auto& member : pool_.members) keepFirstError(tend(member));
    for (const auto& member : broken_) policy::revoke(pool_, member, kNoWorker);
    for (const auto& [member, error] : refused_) {
      policy::observe(pool_, member, {Condition::Broken, false, error}, now_);
    }
    BIVY_TRY(commit());
    if (error_) return Failure(*error_);

    const bool onlyClaims = std::ranges::all_of(
        pool_.members, [](const Member& each) { return each.state == MemberState::Claimed; });
    if (object_ && pool_.deleted && onlyClaims) BIVY_TRY(setFinalizer(false));
    if (const auto delay = policy::nextChange(pool_, now_)) recheckAt(now_ + *delay);
    return recheckAt_ ? Recheck(*recheckAt_ - context_.runtime.now().wall) : Recheck();
  }

 private:
  kube::Metadata metadata() const { return kube::metadataOf(object_.value()); }

  /// The Claims are read last, so one that a member names and that is not among them is gone.
  Result<> read() {
    object_ = BIVY_TRY(findIfServed(client_, kPools, key_));
    if (object_) status_ = readAt<PoolStatus>(*object_, "/status");
    // A backup may have restored the object with the status of an earlier uid.
    if (object_ && status_.record.lockId == metadata().uid) pool_ = status_.record;
    pool_.id = {key_.namespace_, key_.name};
    members_ = BIVY_TRY(listMembers(client_, key_));
    if (!object_ && members_.empty() && !BIVY_TRY(client_.discover(kApiVersion, kClaims.kind))) {
      return {};
    }
    std::multimap<decltype(arrivalOf(Json())), Json> claims;
    BIVY_TRY(client_.forEach(kClaims, {key_.namespace_}, [&](const Json& claim) {
      if (kube::textAt(claim, "/spec/pool") == key_.name) claims.emplace(arrivalOf(claim), claim);
    }));
    for (auto& [arrival, claim] : claims) claims_.emplace_back(context_, std::move(claim));
    return {};
  }

  void takeSpec() {
    if (object_) pool_.lockId = metadata().uid;
    if (!object_ || metadata().deletionTimestamp) {
      policy::remove(pool_);
      return;
    }
    auto declaration = readDeclaration(context_, *object_);
    if (!declaration) {
      invalid_ = declaration.error().message;
      return;
    }
    declaration_ = *std::move(declaration);
    const auto& [spec, template_, agents] = *declaration_;
    const auto digest =
        digestOf({toJson(spec), template_.revision, metadata().annotation(kRetryAnnotation)});
    if (std::exchange(pool_.annotations[kApplied], digest) != digest) {
      policy::apply(pool_, spec, template_, now_);
    }
    pool_.template_ = template_;
  }

  void observeMembers() {
    for (const auto& [name, resources] : members_) {
      if (pool_.member(name) == nullptr) adopt(name, resources);
    }
    for (const auto& member : std::vector(pool_.members)) {
      const auto& resources = members_[member.name];
      policy::observe(pool_, member.name, sight(member, resources), now_);
      for (const auto& [name, resource] : resources) {
        if (isTrue(resource.status.conditions, kDrifted)) policy::retireMember(pool_, member.name);
      }
    }
  }

  /// Lists a member that has outlived its Pool, or a record of it. It then counts towards `max`,
  /// and stays only if it is claimed.
  void adopt(const std::string& name, const MemberResources& resources) {
    Member member{.name = name, .state = MemberState::Leaving, .resources = keysOf(resources)};
    for (const auto& resource : std::views::values(resources)) {
      if (!resource.claim) continue;
      member.state = MemberState::Claimed;
      member.claim = resource.claim;
    }
    pool_.members.push_back(std::move(member));
  }

  Member* memberOf(const ClaimObject& claim) {
    const auto& id = claim.id();
    const auto found = std::ranges::find_if(
        pool_.members, [&](const Member& each) { return each.claim && each.claim->id == id; });
    return found == pool_.members.end() ? nullptr : &*found;
  }

  ClaimObject* liveClaim(const std::string& id) {
    const auto found = std::ranges::find(claims_, id, &ClaimObject::id);
    return found == claims_.end() || found->ended() ? nullptr : &*found;
  }

  void serveQueue() {
    std::vector<ClaimObject*> inOrder;
    for (const auto& waiter : std::vector(pool_.waiters)) {
      auto* claim = liveClaim(waiter.id);
      if (claim != nullptr) inOrder.push_back(claim);
      if (claim == nullptr) policy::leaveQueue(pool_, waiter.id);
    }
    for (auto& claim : claims_) {
      if (!claim.ended() && std::ranges::count(inOrder, &claim) == 0) inOrder.push_back(&claim);
    }
    for (auto* claim : inOrder) {
      if (auto* member = memberOf(*claim)) {
        if (claim->spec() && claim->spec()->ttl) member->claim->ttl = claim->spec()->ttl;
      } else if (auto refusal = takeTurn(*claim)) {
        policy::leaveQueue(pool_, claim->id());
        refusals_.emplace(claim->id(), *std::move(refusal));
      }
    }
  }

  /// Returns why a claim that has no member will never get one.
  std::optional<Cause> takeTurn(const ClaimObject& claim) {
    if (claim.served()) return Cause{"MemberLost", "its member is gone"};
    if (!claim.spec()) return Cause{"Invalid", claim.spec().error().summary()};
    // Objects are applied in any order, so a Pool that is missing may yet come.
    if (object_ && !invalid_) {
      const auto turn = policy::claim(pool_, claim.request(), kNoWorker, now_);
      if (!turn) {
        const auto& error = turn.error();
        return Cause{error.code.empty() ? "Invalid" : error.code, error.message};
      }
      if (!turn->member.empty()) return std::nullopt;
    }
    const auto deadline = claim.deadline();
    if (deadline && *deadline <= now_) return Cause{"TimedOut", whyWaiting().message};
    recheckAt(deadline);
    return std::nullopt;
  }

  Cause whyWaiting() const {
    if (!object_) return {policy::kNoPool, fmt::format("there is no Pool \"{}\"", key_.name)};
    if (invalid_) return {"PoolInvalid", fmt::format("the Pool \"{}\" is invalid", key_.name)};
    return {"Waiting", fmt::format("the Pool \"{}\" has no member ready for it", key_.name)};
  }

  void resize() {
    policy::retire(pool_, now_);
    if (!declaration_) return;
    for (int count = policy::membersToStart(pool_, policy::Duty::Full, now_); count > 0; --count) {
      policy::addMember(pool_, newMemberName(key_.name, context_.runtime.random()), now_);
    }
  }

  Result<> commit() {
    if (!object_) return {};
    const auto generation = metadata().generation;
    const auto summary = policy::summarize(pool_, now_);
    PoolStatus status{summary.state,
                      generation,
                      summary.max,
                      summary.ready,
                      summary.filling,
                      summary.claimed,
                      summary.leaving,
                      summary.waiting,
                      summary.failures,
                      status_.conditions,
                      pool_};
    status.record.template_.resources.clear();
    const auto cause =
        invalid_ ? Cause{"Invalid", *invalid_} : Cause{enumName(summary.state), summary.failure};
    const auto set = [&](const char* type, bool holds) {
      kube::setCondition(
          status.conditions,
          {type, holds ? "True" : "False", cause.reason, cause.message, std::nullopt, generation},
          now_);
    };
    set("Ready", !invalid_ && summary.state == PoolState::Full);
    set("Failed", invalid_ || summary.state == PoolState::Stopped);

    auto json = toJson(status);
    if (json == toJson(status_)) return {};
    object_->as_object()["status"] = std::move(json);
    object_ = BIVY_TRY(client_.update(kPools, *object_, kube::Section::Status));
    status_ = std::move(status);
    return {};
  }

  Result<> follow(ClaimObject& claim) {
    if (!claim.ended()) BIVY_TRY(advance(claim));
    return claim.ended() ? claim.cleanUp() : Result<>();
  }

  Result<> advance(ClaimObject& claim) {
    if (const auto refusal = refusals_.find(claim.id()); refusal != refusals_.end()) {
      return claim.fail(refusal->second);
    }
    const auto* member = memberOf(claim);
    if (member == nullptr) return claim.wait(whyWaiting());
    if (BIVY_TRY(claim.serve(*member, members_[member->name]))) {
      recheckAt(claim.recheckAt());
    } else if (pool_.deleted) {
      return claim.fail({policy::kNoPool, "its member broke, and its Pool has been deleted"});
    } else {
      broken_.push_back(member->name);
    }
    return {};
  }

  Result<> tend(const Member& member) {
    const auto& resources = members_[member.name];
    const bool givenUp = member.claim && liveClaim(member.claim->id) == nullptr;
    if (member.state == MemberState::Leaving || givenUp) {
      for (const auto& resource : std::views::values(resources)) {
        if (resource.deleted()) continue;
        BIVY_TRY(client_.remove(kResources, resource.key(), {resource.metadata.uid}));
      }
      return {};
    }
    if (member.claim || !declaration_) return {};
    BIVY_TRY(annotate(client_, resources, kCheckAnnotation, formatDuration(pool_.spec.checkEvery)));
    if (member.state != MemberState::Filling) return {};
    return resources.size() < member.resources.size() ? createMissing(member) : Result<>();
  }

  Result<> createMissing(const Member& member) {
    for (auto& [metadata, spec] : resourcesFor(pool_.id, *declaration_, member.name)) {
      if (members_[member.name].contains(metadata.name.substr(member.name.size() + 1))) continue;
      if (auto refusal = BIVY_TRY(createOrRefusal(client_, kResources, metadata, spec))) {
        refused_.emplace(member.name, *std::move(refusal));
        break;
      }
    }
    return {};
  }

  Result<> setFinalizer(bool present) {
    auto current = BIVY_TRY(bivy::setFinalizer(client_, kPools, metadata(), kFinalizer, present));
    if (current) object_ = std::move(current);
    return {};
  }

  void keepFirstError(const Result<>& outcome) {
    if (!outcome && !error_) error_ = outcome.error();
  }
  void recheckAt(std::optional<Time> time) { recheckAt_ = earliest(recheckAt_, time); }

  const PoolContext& context_;
  const kube::Client& client_;
  kube::Key key_;
  Time now_ = context_.runtime.now().wall;

  std::optional<Json> object_;
  /// The status as it is stored, and the pool as this reconciliation changes it.
  PoolStatus status_;
  Pool pool_;
  /// A Pool that is not deleted has one of these two.
  std::optional<Declaration> declaration_;
  std::optional<std::string> invalid_;
  std::map<std::string, MemberResources> members_;
  /// In order of arrival.
  std::vector<ClaimObject> claims_;

  /// Why claims fail, by their ids.
  std::map<std::string, Cause> refusals_;
  /// The members that broke before they were handed over.
  std::vector<std::string> broken_;
  /// The members whose Resources the API server refuses.
  std::map<std::string, Error> refused_;
  std::optional<Error> error_;
  std::optional<Time> recheckAt_;
};

}  // namespace

Result<Recheck> reconcilePool(const PoolContext& context, const kube::Key& pool) {
  // The name may come from any Resource's label.
  if (!checkName(pool.name)) return Recheck();
  return PoolReconciliation(context, pool).run();
}

}  // namespace bivy::pods
