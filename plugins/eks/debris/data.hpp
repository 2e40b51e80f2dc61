#pragma once

// Debris that holds data: EBS volumes, their snapshots and EFS file systems. It goes in two steps:
// the cluster is asked what is to become of each object, and its answer is written on that as a
// tag; then each is deleted, or is kept under a mark of its own. Either step can be repeated from
// the tags alone.

#include "plugins/aws/eks/objects.hpp"
#include "plugins/eks/debris.hpp"

#include <span>

namespace bivy::eks {

/// An object's tag: `kDelete`, `kRetain`, or else why the cluster gave neither answer.
inline constexpr const char* kAnswerTag = "eks.bivy.dev/reclaim";
inline constexpr const char* kDelete = "delete";
inline constexpr const char* kRetain = "retain";
/// A tag of the instance profile, which outlasts all debris: `kDelete` for `volumes: delete`.
inline constexpr const char* kPolicyTag = "eks.bivy.dev/volumes";

inline const kube::Type kPersistentVolumes{"v1", "PersistentVolume", "persistentvolumes", false};

struct DataObject {
  std::string id;
  aws::Tags tags;
  std::optional<Time> created;
  bool deleting = false;
  /// EC2 deletes it along with its instance.
  bool goesWithInstance = false;
  /// The zone is empty for a type that is in none.
  std::string zone;
  /// Why it stays whatever the cluster says, as in `Suspect`.
  std::string whyLeft;
  /// The objects that are using this one.
  aws::Holders users;
};
using DataObjects = std::vector<DataObject>;

/// How one type of data is read, judged and deleted. It has no state.
class DataType {
 public:
  virtual ~DataType() = default;

  virtual const char* kind() const = 0;

  /// At least those that are tagged as a cluster's or have a mark, less the deleted ones.
  virtual Result<DataObjects> list(aws::Session& session) const = 0;
  /// Returns nothing if the object is gone.
  virtual Result<std::optional<DataObject>> read(aws::Session& session,
                                                 const std::string& id) const = 0;
  virtual Result<> putTags(aws::Session& session, std::span<const std::string> ids,
                           const aws::Tags& tags) const = 0;
  virtual Result<Removal> remove(aws::Session& session, const std::string& id) const = 0;

  /// `kDelete` or `kRetain` by id, for the objects that the cluster has a policy for.
  virtual Result<StringMap> policiesIn(const ClusterConnection& connection) const = 0;
  /// The value of `kAnswerTag` for one that it has none for.
  virtual const char* answerWithoutPolicy(const DataObject& object) const = 0;

  /// Adds the evidence that costs a call.
  virtual Result<> locate(aws::Session& /*session*/, const DataObject& /*object*/,
                          Suspect& /*suspect*/) const {
    return {};
  }
  /// Takes it out of the cluster's network, whether or not it stays. Returns true once it is out.
  virtual Result<bool> disconnect(aws::Session& /*session*/, const std::string& /*id*/) const {
    return true;
  }
};

const DataType& volumeType();
const DataType& snapshotType();
const DataType& fileSystemType();

/// Notes a policy of Kubernetes for the object `id`. Of several, one that keeps it wins.
inline void addPolicy(StringMap& policies, const std::string& id, const std::string& policy) {
  auto& answer = policies[id];
  if (answer != kRetain) answer = policy == "Delete" ? kDelete : kRetain;
}

/// Whether the resource that the profile is a part of has `volumes: delete`.
inline bool deletesAll(const aws::Xml& profile) {
  return aws::valueOf(aws::iamTags(profile), kPolicyTag) == kDelete;
}

}  // namespace bivy::eks
