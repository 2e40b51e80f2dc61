#pragma once

// The kinds of EC2, IAM, EKS, ELB and EFS that others make with a handed-out mark. Each id is one
// that Terraform's state holds too. order.cpp says which kind goes first.

#include "plugins/aws/marked/marked.hpp"

namespace bivy::aws::marked {

inline constexpr const char* kGroupRule = "security-group-rule";
inline constexpr const char* kImage = "image";
inline constexpr const char* kListener = "listener";
inline constexpr const char* kListenerRule = "listener-rule";
inline constexpr const char* kAccessPoint = "access-point";
inline constexpr const char* kPolicy = "policy";

/// One read of an object, whoever's it is.
struct Object {
  std::string id;
  Tags tags;
  std::optional<Time> created;
  /// AWS is removing it.
  bool deleting = false;
  /// AWS's description, for the kinds that have one in XML.
  Xml shown;
};
using Objects = std::vector<Object>;

/// A kind that bivy only lists and removes. It decides with `claim` and `spare`.
class MarkedKind : public sdk::Removable<Session> {
 public:
  struct Traits {
    const char* name;
    Duration typicalTime{};
    /// The object is deleted by a name that a stranger may take next.
    bool userNamed = false;
    Reach reach = Reach::Regional;
  };

  explicit MarkedKind(Traits traits) : traits_(traits) {}

  KindInfo info() const final { return {.name = traits_.name, .typicalTime = traits_.typicalTime}; }
  Result<std::vector<Found>> list(Session& session, const UidFilter& uid) const final;
  Result<Removal> destroy(Session& session, const DestroyRequest& request) const final;

 protected:
  /// Returns at least the objects that bear a mark which `uid` lets through.
  virtual Result<Objects> candidates(Session& session, const UidFilter& uid) const = 0;
  /// Returns no value if the object is gone.
  virtual Result<std::optional<Object>> read(Session& session, const std::string& id) const = 0;
  /// Takes one step in removing an object that is ours. By default the eks provider's kind of the
  /// same name does that.
  virtual Result<Removal> remove(Session& session, const Object& object,
                                 const DestroyRequest& request) const;

 private:
  Traits traits_;
};

/// Returns the eks provider's kind of that name, whose `destroy` also serves other providers.
const sdk::Removable<Session>& eksKind(std::string_view name);

/// An entry in a listing that omits tags.
struct Listed {
  std::string id;
  std::optional<Time> created;
  /// Tells it from an earlier object with that id, if the listing can.
  std::string version;
  /// As `services::Denials::add` takes it.
  std::string arn;
};

using ObjectReader = std::function<Result<std::optional<Object>>(const std::string& id)>;

/// Reads the listed objects of a kind. It skips those that are older than the resource, and those
/// that were someone else's when they were read earlier in the same teardown or sweep. A denial
/// never fails it; to judge one, it may read `unusedId`, which no object has.
Result<Objects> readEach(Session& session, std::string_view kind, const std::vector<Listed>& listed,
                         const UidFilter& uid, const ObjectReader& read,
                         const std::string& unusedId);

/// Returns true if `tags` are those of an object that is to be removed with `uid`, as far as tags
/// can tell.
inline bool isOurs(const Session& session, const Tags& tags, const std::string& uid) {
  return session.markIn(tags, uid) && !tags.contains(kKeepTag);
}

/// A VPC and what lies in it.
Kinds networkKinds();
/// Instances, what is attached to them, Auto Scaling groups, and what they are launched from.
Kinds computeKinds();
/// Images, snapshots and EFS.
Kinds storageKinds();
Kinds balancerKinds();
Kinds identityKinds();
/// EKS clusters and their members.
Kinds clusterKinds();

/// Reads the region's clusters that may bear a mark which `uid` lets through.
Result<Objects> readClusters(Session& session, const UidFilter& uid);

/// The eks provider's kinds of debris, each under the name `unmarked-<kind>`.
Kinds debrisKinds();
/// Adds what the listed clusters and VPCs have made or hold, and has no mark.
void addDebris(Discovery& discovery, Session& session, const UidFilter& uid);

/// Returns the kinds that an object of `kind` may use, and so is removed before.
std::vector<ObjectRef> kindsUsedBy(const std::string& kind);

}  // namespace bivy::aws::marked
