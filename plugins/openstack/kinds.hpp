#pragma once

#include "plugins/openstack/clusters.hpp"
#include "plugins/openstack/marks.hpp"
#include "plugins/openstack/session.hpp"

#include <bivy/sdk/kind.hpp>

#include <memory>

namespace bivy::openstack {

/// One resource, or with no value all of the provider's.
using UidFilter = std::optional<std::string>;
using Kinds = std::vector<std::unique_ptr<sdk::Removable<Session>>>;

void addNetworkKinds(Kinds& kinds);
void addAddressKinds(Kinds& kinds);
void addBalancerKinds(Kinds& kinds);
void addComputeKinds(Kinds& kinds);
void addStorageKinds(Kinds& kinds);
void addDataKinds(Kinds& kinds);
void addSecretKinds(Kinds& kinds);
Kinds allKinds();

/// The id of the part `key`, which `request` needs.
inline const std::string& idOf(const PartRequest& request, const std::string& key) {
  return request.needs.at(key).id;
}

inline std::string outputOf(const PartRequest& request, const std::string& key, const char* name) {
  return Object(request.needs.at(key).outputs).text(name);
}

/// Whether an object's description has the mark of `uid`.
bool isMarked(const std::optional<Object>& object, const std::string& uid);

/// The security group of `uid`. It goes after all debris, so with no value the resource has ended.
Result<std::optional<Object>> groupOf(Session& session, const std::string& uid);

/// Fails while volumes, backups or shares cannot be listed. The security group and its tag decide
/// what becomes of those, so neither may go before they have been seen.
Result<> requireStorageListed(Session& session);

/// An `InUse` error for something that was not even tried.
Failure heldBy(std::vector<ObjectRef> holders, std::string message);

/// Adds holders to an `InUse` error. If they cannot be listed, the error stands without them.
Result<Removal> namingHolders(Result<Removal> removal,
                              const std::function<Result<std::vector<ObjectRef>>()>& findHolders);

/// The subnet for a port or balancer. Empty leaves the choice to Neutron.
Result<std::string> subnetFor(Session& session, const std::optional<BorrowedNetwork>& borrowed,
                              const PartRequest& request);

/// Returns what the status of an object of Cinder or Manila means for its removal; no value if it
/// can be deleted now.
std::optional<Result<Removal>> obstacleIn(const Object& object);

/// Cinder and Manila answer a delete with 400, whatever stands in its way.
Result<Removal> refusalAsInUse(Result<Removal> removal);

/// Why debris stays, in words that follow its id. No value if it is to go.
using ReasonToLeave = Result<std::optional<std::string>>;

inline std::string usedByKept(const std::string& user) {
  return fmt::format("is used by {}, which has the tag {}", user, kKeepTag);
}

struct Traits {
  KindInfo info;
  Collection collection;
  /// Kubernetes makes such objects too, and writes its cluster's name on them.
  bool mayBeDebris = false;
  /// The cloud accepts a delete and takes its time.
  bool goesSlowly = false;
  /// The kinds that it must not outlast.
  std::vector<const char*> before;
};

/// All that objects with a mark have in common: how they are found, judged and removed.
class Marked {
 public:
  explicit Marked(Traits traits) : traits_(std::move(traits)) {}
  virtual ~Marked() = default;

 protected:
  const Traits& traits() const { return traits_; }

  virtual std::optional<Mark> markOn(const Session& session, const Object& object) const;
  /// Returns the reply of an earlier destroy for `uid` that kept the object under another mark.
  virtual std::optional<Removal> keptEarlier(const Session& /*session*/, const Object& /*object*/,
                                             const std::string& /*uid*/) const {
    return std::nullopt;
  }
  virtual std::string identify(const Object& object) const { return object.id(); }
  /// Returns the object's state and outputs.
  virtual Observation observe(const Object& object, const PartRequest& request) const;
  /// Adds what the object itself says about the order of removal.
  virtual void order(const Object& /*object*/, Found& /*found*/) const {}
  /// Fails if the cloud showed too little of it to tell whose it is.
  virtual Result<> checkWhole(const Object& /*object*/) const { return {}; }
  virtual Result<std::vector<Object>> listObjects(Session& session) const;
  /// Whether bivy made it, so that `kKeepTag` does not apply.
  virtual bool isPart(const Object& /*object*/, const Found& found) const {
    return !found.unmarked;
  }
  /// Says why to leave debris that names the cluster of `uid` and has no `kKeepTag` itself.
  virtual ReasonToLeave reasonToLeave(Session& /*session*/, const Object& /*debris*/,
                                      const std::string& /*uid*/) const {
    return std::nullopt;
  }
  /// One step towards the absence of an object that was just seen to be `uid`'s.
  virtual Result<Removal> remove(Session& session, const Object& object,
                                 const std::string& uid) const;

  /// The fields of a create request that hold the mark.
  virtual JsonObject markFields(const Mark& mark) const;

  Result<Observation> createMarked(Session& session, JsonObject fields, JsonObject envelope,
                                   const CreateRequest& request) const;
  Result<Observation> findMarked(Session& session, const StatusRequest& request) const;
  Result<std::vector<Found>> listMarked(Session& session, const UidFilter& uid) const;
  Result<Removal> destroyMarked(Session& session, const DestroyRequest& request) const;
  Result<Retagged> rewriteMark(Session& session, const RetagRequest& request) const;

 private:
  Result<std::optional<Object>> read(Session& session, const std::string& id) const;
  std::optional<Found> ownerOf(const Session& session, const Object& object) const;
  ReasonToLeave reasonToKeep(Session& session, const Object& object, const Found& found) const;
  Observation seen(const Object& object, const PartRequest& request) const;

  Traits traits_;
};

/// A kind of part that one POST makes. It says what goes in that request, and inherits the rest.
template <class Spec = sdk::NoSpec>
class MarkedKind : public sdk::Kind<Session, Spec>, public Marked {
 public:
  using Marked::Marked;

  /// All but the mark.
  virtual Result<JsonObject> fields(Session& /*session*/, const Spec& /*spec*/,
                                    const CreateRequest& /*request*/) const {
    return JsonObject{};
  }

  /// Returns what goes in the request besides the object.
  virtual JsonObject envelope(const Spec& /*spec*/, const CreateRequest& /*request*/) const {
    return {};
  }

  KindInfo info() const final { return traits().info; }

  Result<Observation> create(Session& session, const Spec& spec,
                             const CreateRequest& request) const final {
    return createMarked(session, BIVY_TRY(fields(session, spec, request)), envelope(spec, request),
                        request);
  }

  Result<Observation> status(Session& session, const Spec& /*spec*/,
                             const StatusRequest& request) const final {
    return findMarked(session, request);
  }

  Result<std::vector<Found>> list(Session& session, const UidFilter& uid) const final {
    return listMarked(session, uid);
  }

  Result<Removal> destroy(Session& session, const DestroyRequest& request) const final {
    return destroyMarked(session, request);
  }

  Result<Retagged> retag(Session& session, const RetagRequest& request) const final {
    return rewriteMark(session, request);
  }
};

/// A kind of object that only a cluster makes.
class DebrisKind : public sdk::Removable<Session>, public Marked {
 public:
  explicit DebrisKind(Traits traits) : Marked(asDebris(std::move(traits))) {}

  KindInfo info() const final { return traits().info; }

  Result<std::vector<Found>> list(Session& session, const UidFilter& uid) const final {
    return listMarked(session, uid);
  }

  Result<Removal> destroy(Session& session, const DestroyRequest& request) const final {
    return destroyMarked(session, request);
  }

 private:
  static Traits asDebris(Traits traits) {
    traits.mayBeDebris = true;
    return traits;
  }

  bool isPart(const Object& /*object*/, const Found& /*found*/) const final { return false; }
};

}  // namespace bivy::openstack
