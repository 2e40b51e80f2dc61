// EFS file systems, as a type of data. No controller makes one, so it is the cluster's only if its
// maker has tagged it so.

#include "plugins/aws/tag_list.hpp"
#include "plugins/eks/debris/data.hpp"

#include <algorithm>
#include <cctype>
#include <cmath>
#include <cstring>

namespace bivy::eks {
namespace {

using aws::Session;

// These are named as in the EFS API.
struct FileSystem {
  std::string FileSystemId;
  std::string LifeCycleState;
  double CreationTime = 0;
  aws::TagList Tags;
};
BOOST_DESCRIBE_STRUCT(FileSystem, (), (FileSystemId, LifeCycleState, CreationTime, Tags))

struct MountTarget {
  std::string MountTargetId;
  std::string LifeCycleState;
  std::string VpcId;
};
BOOST_DESCRIBE_STRUCT(MountTarget, (), (MountTargetId, LifeCycleState, VpcId))

Names pathOf(Names segments) {
  segments.emplace(segments.begin(), aws::kEfs.version);
  return segments;
}

/// Without the deleted ones. Empty if `query` names a file system that does not exist.
template <class T>
Result<std::vector<T>> describe(Session& session, const char* action, const char* collection,
                                const char* member, const aws::Params& query) {
  const auto listed = BIVY_TRY(aws::ifFound(
      session.client.restAll(aws::kEfs, {action, "GET", pathOf({collection}), member, query})));
  auto items = BIVY_TRY(api::decode<std::vector<T>>(action, listed.value_or(JsonArray{})));
  std::erase_if(items, [](const T& item) { return item.LifeCycleState == "deleted"; });
  return items;
}

Result<DataObjects> describeFileSystems(Session& session, const aws::Params& query) {
  DataObjects objects;
  for (const auto& shown : BIVY_TRY(describe<FileSystem>(session, "DescribeFileSystems",
                                                         "file-systems", "FileSystems", query))) {
    DataObject object{.id = shown.FileSystemId,
                      .created = Time(Duration(std::llround(shown.CreationTime * 1000))),
                      .deleting = shown.LifeCycleState == "deleting"};
    object.tags = aws::byKey(shown.Tags);
    objects.push_back(std::move(object));
  }
  return objects;
}

Result<std::vector<MountTarget>> mountTargetsOf(Session& session, const std::string& id) {
  return describe<MountTarget>(session, "DescribeMountTargets", "mount-targets", "MountTargets",
                               {{"FileSystemId", id}});
}

Result<Removal> sendDelete(Session& session, const char* action, Names path) {
  const auto accepted = BIVY_TRY(
      aws::ifFound(session.client.rest(aws::kEfs, {action, "DELETE", pathOf(std::move(path))})));
  return accepted ? sdk::removing() : sdk::notFound();
}

/// EFS takes fewer characters in a tag than EC2 does.
std::string asTagValue(std::string text) {
  constexpr std::string_view kPunctuation = " _.:/=+-@";
  std::erase_if(text, [&](char c) {
    return std::isalnum(static_cast<unsigned char>(c)) == 0 &&
           kPunctuation.find(c) == std::string_view::npos;
  });
  return text;
}

/// The id of a file system in a volume's handle or in a host name. Empty if there is none.
std::string fileSystemIn(const std::string& text) {
  const auto start = text.find("fs-");
  if (start == std::string::npos) return {};
  return text.substr(start, text.find_first_of(":.", start) - start);
}

/// Whether a PersistentVolume names a directory or an access point outside its handle.
bool isNarrowed(const Json& volume) {
  const auto attributes = fromJson<StringMap>(kube::valueAt(volume, "/spec/csi/volumeAttributes"));
  for (const auto& [key, value] : attributes.value_or(StringMap{})) {
    if (::strcasecmp(key.c_str(), "path") == 0 && value != "/") return true;
  }
  return std::ranges::any_of(kube::itemsAt(volume, "/spec/mountOptions"), [](const Json& option) {
    return option.is_string() && option.get_string().starts_with("accesspoint=");
  });
}

class FileSystems final : public DataType {
  const char* kind() const override { return kFileSystem; }

  /// EFS has no filters, but shows tags in its listing.
  Result<DataObjects> list(Session& session) const override {
    return describeFileSystems(session, {{"MaxItems", "100"}});
  }

  Result<std::optional<DataObject>> read(Session& session, const std::string& id) const override {
    auto objects = BIVY_TRY(describeFileSystems(session, {{"FileSystemId", id}}));
    if (objects.empty()) return std::nullopt;
    return std::move(objects.front());
  }

  Result<> putTags(Session& session, std::span<const std::string> ids,
                   const aws::Tags& tags) const override {
    aws::TagList listed;
    for (const auto& [key, value] : tags) listed.push_back({key, asTagValue(value)});
    for (const auto& id : ids) {
      BIVY_TRY(session.client.rest(aws::kEfs, {"TagResource",
                                               "POST",
                                               pathOf({"resource-tags", id}),
                                               {},
                                               {},
                                               {{"Tags", toJson(listed)}}}));
    }
    return {};
  }

  Result<Removal> remove(Session& session, const std::string& id) const override {
    return aws::namingHolders(sendDelete(session, "DeleteFileSystem", {"file-systems", id}),
                              [&]() -> Result<aws::Holders> {
                                aws::Holders holders;
                                for (const auto& target : BIVY_TRY(mountTargetsOf(session, id))) {
                                  holders.push_back({"mount-target", target.MountTargetId});
                                }
                                return holders;
                              });
  }

  /// `Delete` on a volume that is only a directory or an access point says nothing of the rest.
  Result<StringMap> policiesIn(const ClusterConnection& connection) const override {
    StringMap policies;
    BIVY_TRY(connection.client.forEach(kPersistentVolumes, {}, [&](const Json& volume) {
      const auto policy = kube::textAt(volume, "/spec/persistentVolumeReclaimPolicy");
      for (const char* field : {"/spec/csi/volumeHandle", "/spec/nfs/server"}) {
        const auto source = kube::textAt(volume, field);
        const auto id = fileSystemIn(source);
        const bool isWhole = source.ends_with(id) && !isNarrowed(volume);
        if (policy != "Delete" || isWhole) addPolicy(policies, id, policy);
      }
    }));
    return policies;
  }

  const char* answerWithoutPolicy(const DataObject& /*object*/) const override {
    return "no PersistentVolume stands for the whole of it";
  }

  /// Once it has an answer it was judged to be ours, and its mount targets may have gone.
  Result<> locate(Session& session, const DataObject& object, Suspect& suspect) const override {
    if (object.tags.contains(kAnswerTag)) return {};
    const auto targets = BIVY_TRY(mountTargetsOf(session, object.id));
    suspect.needsUid = targets.empty();
    // All of them lie in one VPC.
    if (!targets.empty()) suspect.vpc = targets.front().VpcId;
    return {};
  }

  /// Mount targets hold no data, but do hold subnets and security groups.
  Result<bool> disconnect(Session& session, const std::string& id) const override {
    const auto targets = BIVY_TRY(mountTargetsOf(session, id));
    for (const auto& target : targets) {
      if (target.LifeCycleState == "deleting") continue;
      BIVY_TRY(sendDelete(session, "DeleteMountTarget", {"mount-targets", target.MountTargetId}));
    }
    return targets.empty();
  }
};

}  // namespace

const DataType& fileSystemType() {
  static const FileSystems kType;
  return kType;
}

}  // namespace bivy::eks
