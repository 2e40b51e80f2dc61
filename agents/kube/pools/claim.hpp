#pragma once

// A Claim object. packaging/helm/bivy/crds/claims.yaml describes each field.

#include "agents/kube/pools/members.hpp"
#include "agents/kube/pools/pools.hpp"

namespace bivy::pods {

struct ClaimSpec {
  std::optional<Ttl> ttl;
  std::optional<Duration> timeout;
  std::string owner;
  StringMap labels;
};
BOOST_DESCRIBE_STRUCT(ClaimSpec, (), (ttl, timeout, owner, labels))

enum class ClaimPhase { Pending, Ready, Failed };
BOOST_DESCRIBE_ENUM(ClaimPhase, Pending, Ready, Failed)

struct ClaimStatus {
  ClaimPhase phase = ClaimPhase::Pending;
  /// The member is named once it has been handed over. From then on the claim gets no other.
  std::optional<std::string> member;
  std::optional<Time> expires;
  std::vector<std::string> resources;
  std::vector<std::string> secrets;
  /// The policy of its resources that keeps the most after a test, for the gates.
  DestructionPolicy destructionPolicy = DestructionPolicy::OnDeletion;
  kube::Conditions conditions;

  bool operator==(const ClaimStatus&) const = default;
};
BOOST_DESCRIBE_STRUCT(ClaimStatus, (),
                      (phase, member, expires, resources, secrets, destructionPolicy, conditions))

class ClaimObject {
 public:
  ClaimObject(const PoolContext& context, Json object);

  const kube::Metadata& metadata() const { return metadata_; }
  const Result<ClaimSpec>& spec() const { return spec_; }
  /// The object's uid without its dashes.
  const std::string& id() const { return id_; }
  /// Returns what it asks of its pool. The spec must be valid.
  Claim request() const;

  bool served() const { return status_.member.has_value(); }
  /// It has failed, or is deleted and has no users. Its member is then to be destroyed.
  bool ended() const;
  /// When it stops waiting for a member, if it does.
  std::optional<Time> deadline() const;

  Result<> wait(const Cause& cause);
  Result<> fail(const Cause& cause);
  /// Hands `member` over, or follows it from then on. Returns false if the member broke before it
  /// could be handed over.
  Result<bool> serve(const Member& member, const MemberResources& resources);
  /// When `serve` is due again, even if nothing changes.
  std::optional<Time> recheckAt() const { return recheckAt_; }
  /// Removes the Secrets and the finalizer of a claim that has ended.
  Result<> cleanUp();

 private:
  Result<bool> handOver(const Member& member, const MemberResources& resources);
  kube::Metadata secretFor(const std::string& resource) const;
  /// `generation` is the one that the `Ready` condition answers to.
  Result<> publish(ClaimStatus status, const Cause& cause, std::int64_t generation);
  Result<> setFinalizer(bool present);
  std::int64_t readyGeneration() const;

  const PoolContext& context_;
  Json object_;
  kube::Metadata metadata_;
  std::string id_;
  Result<ClaimSpec> spec_;
  ClaimStatus status_;
  Time now_;
  std::optional<Time> recheckAt_;
};

}  // namespace bivy::pods
