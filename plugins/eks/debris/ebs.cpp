// EBS volumes and their snapshots, as types of data.

#include "plugins/aws/network.hpp"
#include "plugins/eks/debris/data.hpp"

#include <algorithm>

namespace bivy::eks {
namespace {

using aws::Session;
using aws::Xml;

constexpr std::size_t kMostTaggedAtOnce = 200;
constexpr aws::Ec2Type kSnapshots{kSnapshot,     "snapshot",   "DescribeSnapshots",
                                  "snapshotSet", "snapshotId", "snapshot-id"};

const kube::Type kSnapshotContents{"snapshot.storage.k8s.io/v1", "VolumeSnapshotContent",
                                   "volumesnapshotcontents", false};

class EbsType : public DataType {
 public:
  const char* kind() const final { return type_.kind; }

  Result<DataObjects> list(Session& session) const final {
    return describe(session, taggedForAnyCluster());
  }

  Result<std::optional<DataObject>> read(Session& session, const std::string& id) const final {
    for (auto& object : BIVY_TRY(
             describe(session, {{"Filter.1.Name", type_.idFilter}, {"Filter.1.Value.1", id}}))) {
      if (object.id == id) return std::move(object);
    }
    return std::nullopt;
  }

  Result<> putTags(Session& session, std::span<const std::string> ids,
                   const aws::Tags& tags) const final {
    aws::Params params;
    for (const auto& id : ids) {
      params.emplace(fmt::format("ResourceId.{}", params.size() + 1), id);
      if (params.size() < kMostTaggedAtOnce && &id != &ids.back()) continue;
      aws::addTags(params, "Tag", tags);
      BIVY_TRY(session.client.query(aws::kEc2, "CreateTags", std::exchange(params, {})));
    }
    return {};
  }

 protected:
  /// `always` goes into every listing.
  explicit EbsType(const aws::Ec2Type& type, aws::Params always = {})
      : type_(type), always_(std::move(always)) {}

  /// Adds what only this type has.
  virtual void complete(DataObject& object, const Xml& shown) const = 0;

 private:
  Result<DataObjects> describe(Session& session, aws::Params params) const {
    params.insert(always_.begin(), always_.end());
    DataObjects objects;
    for (const auto& shown : BIVY_TRY(aws::describeAll(session, type_, std::move(params)))) {
      if (shown.text("status") == "deleted") continue;
      objects.push_back({.id = shown.text(type_.idElement),
                         .tags = aws::ec2Tags(shown),
                         .deleting = shown.text("status") == "deleting"});
      complete(objects.back(), shown);
    }
    return objects;
  }

  const aws::Ec2Type& type_;
  aws::Params always_;
};

class Volumes final : public EbsType {
 public:
  Volumes() : EbsType(aws::kEbsVolume) {}

 private:
  void complete(DataObject& volume, const Xml& shown) const override {
    volume.created = parseTime(shown.text("createTime"));
    volume.zone = shown.text("availabilityZone");
    volume.goesWithInstance = shown.text("attachmentSet/item/deleteOnTermination") == "true";
    for (const auto& attachment : shown.items("attachmentSet")) {
      if (attachment.text("status") == "detached") continue;
      volume.users.push_back({"instance", attachment.text("instanceId")});
    }
  }

  Result<Removal> remove(Session& session, const std::string& id) const override {
    return aws::deleteVolume(session, id);
  }

  Result<StringMap> policiesIn(const ClusterConnection& connection) const override {
    StringMap policies;
    BIVY_TRY(connection.client.forEach(kPersistentVolumes, {}, [&](const Json& volume) {
      for (const char* field : {"/spec/csi/volumeHandle", "/spec/awsElasticBlockStore/volumeID"}) {
        // The in-tree driver writes aws://ZONE/ID.
        addPolicy(policies, aws::nameInArn(kube::textAt(volume, field)),
                  kube::textAt(volume, "/spec/persistentVolumeReclaimPolicy"));
      }
    }));
    return policies;
  }

  /// Deleting a PersistentVolume whose policy is Retain leaves a claim's volume without one.
  const char* answerWithoutPolicy(const DataObject& volume) const override {
    const bool isForClaim = volume.tags.contains("CSIVolumeName") ||
                            volume.tags.contains("kubernetes.io/created-for/pv/name");
    return isForClaim ? "it was made for a claim, but has no PersistentVolume" : kDelete;
  }
};

class Snapshots final : public EbsType {
 public:
  /// Without an owner, EC2 goes through every public snapshot too.
  Snapshots() : EbsType(kSnapshots, {{"Owner.1", "self"}}) {}

 private:
  /// Backup tools copy a volume's tags to its snapshots, and a snapshot's tags to its copies.
  static bool isDriversOwn(const DataObject& snapshot, const Xml& shown) {
    const auto isOfBackupService = [](const auto& tag) {
      return tag.first.starts_with("aws:backup:") || tag.first.starts_with("aws:dlm:");
    };
    const bool isCopy = shown.text("volumeId") == "vol-ffffffff";
    return snapshot.tags.contains("CSIVolumeSnapshotName") && !isCopy &&
           std::ranges::none_of(snapshot.tags, isOfBackupService);
  }

  void complete(DataObject& snapshot, const Xml& shown) const override {
    snapshot.created = parseTime(shown.text("startTime"));
    if (!isDriversOwn(snapshot, shown)) {
      snapshot.whyLeft = "is a backup or a copy that the EBS driver did not make";
    }
  }

  Result<Removal> remove(Session& session, const std::string& id) const override {
    const auto orKeep = fmt::format("or give the snapshot the tag {}", aws::kKeepTag);
    auto removal =
        aws::removalOf(session.client.query(aws::kEc2, "DeleteSnapshot", {{"SnapshotId", id}}));
    removal = stopIf("SnapshotLocked", std::move(removal), "unlock it, " + orKeep);
    return stopIf("InvalidSnapshot.InUse", std::move(removal), "deregister that image, " + orKeep);
  }

  Result<StringMap> policiesIn(const ClusterConnection& connection) const override {
    StringMap policies;
    for (const auto& content : BIVY_TRY(connection.list(kSnapshotContents))) {
      for (const char* field : {"/status/snapshotHandle", "/spec/source/snapshotHandle"}) {
        addPolicy(policies, kube::textAt(content, field),
                  kube::textAt(content, "/spec/deletionPolicy"));
      }
    }
    return policies;
  }

  /// Deleting a VolumeSnapshotContent whose policy is Retain leaves just such a snapshot.
  const char* answerWithoutPolicy(const DataObject& /*snapshot*/) const override {
    return "it was made for a VolumeSnapshot, but has no VolumeSnapshotContent";
  }
};

}  // namespace

const DataType& volumeType() {
  static const Volumes kType;
  return kType;
}

const DataType& snapshotType() {
  static const Snapshots kType;
  return kType;
}

}  // namespace bivy::eks
