// Images, snapshots, EFS file systems and their access points.

#include "plugins/aws/marked/kinds.hpp"
#include "plugins/aws/marked/text_mark.hpp"
#include "plugins/aws/tag_list.hpp"
#include "plugins/eks/debris/data.hpp"

namespace bivy::aws::marked {
namespace {

constexpr Ec2Type kImages{kImage, "image", "DescribeImages", "imagesSet", "imageId", "image-id"};
constexpr Ec2Type kSnapshots{eks::kSnapshot, "snapshot",   "DescribeSnapshots",
                             "snapshotSet",  "snapshotId", "snapshot-id"};

/// Without an owner, EC2 goes through every public image and snapshot too.
Params ownWith(const std::string& filter, const std::string& value) {
  return {{"Owner.1", "self"}, {"Filter.1.Name", filter}, {"Filter.1.Value.1", value}};
}

class Image final : public MarkedKind {
 public:
  Image() : MarkedKind({kImage}) {}

 private:
  static Result<Objects> describeImages(Session& session, Params params) {
    params.emplace("IncludeDisabled", "true");
    Objects images;
    for (const auto& shown : BIVY_TRY(describeAll(session, kImages, std::move(params)))) {
      if (shown.text("imageState") == "deregistered") continue;
      images.push_back({shown.text(kImages.idElement),
                        withTextMark(ec2Tags(shown), shown.text("description")),
                        parseTime(shown.text("creationDate")), false, shown});
    }
    return images;
  }

  Result<Objects> candidates(Session& session, const UidFilter& uid) const override {
    const auto byTag = ownWith(fmt::format("tag:{}", uid ? kUidTag : kProviderTag),
                               uid.value_or(session.provider));
    auto images = BIVY_TRY(describeImages(session, byTag));
    if (session.provider != kTextMarkProvider) return images;
    // EC2 cannot filter by one thing or another.
    const auto byText =
        ownWith("description", fmt::format("*{}*", startOfTextMark(session.provider, uid)));
    for (auto& image : BIVY_TRY(describeImages(session, byText))) {
      if (std::ranges::count(images, image.id, &Object::id) == 0)
        images.push_back(std::move(image));
    }
    return images;
  }

  Result<std::optional<Object>> read(Session& session, const std::string& id) const override {
    for (auto& image : BIVY_TRY(describeImages(session, ownWith(kImages.idFilter, id)))) {
      if (image.id == id) return std::move(image);
    }
    return std::nullopt;
  }

  /// Returns the unmarked snapshots that EC2 made for the image, which it names in their
  /// description. An image that was registered from a stranger's snapshot has none.
  static Result<std::vector<std::string>> snapshotsMadeFor(Session& session, const Object& image) {
    std::vector<std::string> ids;
    for (const auto& disk : image.shown.items("blockDeviceMapping")) {
      const auto& id = disk.text("ebs/snapshotId");
      if (id.empty()) continue;
      for (const auto& snapshot :
           BIVY_TRY(describeAll(session, kSnapshots, ownWith(kSnapshots.idFilter, id)))) {
        if (snapshot.text(kSnapshots.idElement) == id && !ec2Tags(snapshot).contains(kUidTag) &&
            snapshot.text("description").find(image.id) != std::string::npos) {
          ids.push_back(id);
        }
      }
    }
    return ids;
  }

  /// The snapshots get the mark first, as nothing else leads to them once the image is gone.
  Result<Removal> remove(Session& session, const Object& image,
                         const DestroyRequest& /*request*/) const override {
    // An image shows its snapshots only when it is finished.
    if (image.shown.text("imageState") == "pending") return Removal{.reason = "it is being made"};
    auto mark = image.tags;
    std::erase_if(mark, [](const auto& tag) { return !tag.first.starts_with("bivy.dev/"); });
    const auto snapshots = BIVY_TRY(snapshotsMadeFor(session, image));
    BIVY_TRY(eks::snapshotType().putTags(session, snapshots, mark));
    const auto reply = session.client.query(kEc2, "DeregisterImage", {{"ImageId", image.id}});
    if (!reply && reply.error().code == "InvalidAMIID.Unavailable") return sdk::notFound();
    return removalOf(reply);
  }
};

/// A type that the eks provider knows as a cluster's data.
class Data : public MarkedKind {
 public:
  explicit Data(const eks::DataType& type) : MarkedKind({type.kind(), 5s}), type_(type) {}

 protected:
  Result<Removal> remove(Session& session, const Object& object,
                         const DestroyRequest& /*request*/) const override {
    if (!BIVY_TRY(type_.disconnect(session, object.id))) return Removal{};
    return type_.remove(session, object.id);
  }

 private:
  static Object objectOf(const eks::DataObject& data) {
    return {data.id, data.tags, data.created, data.deleting};
  }

  Result<Objects> candidates(Session& session, const UidFilter& uid) const final {
    Objects objects;
    for (const auto& data : BIVY_TRY(type_.list(session))) {
      if (!data.tags.contains("aws:backup:source-resource")) {
        objects.push_back(objectOf(data));
      } else if (session.markIn(data.tags, uid)) {
        // AWS Backup copies the tags of what it backs up, and lets nobody else delete a backup.
        session.notices.push_back(
            fmt::format("{} {} belongs to AWS Backup, and is left alone", type_.kind(), data.id));
      }
    }
    return objects;
  }

  Result<std::optional<Object>> read(Session& session, const std::string& id) const final {
    const auto data = BIVY_TRY(type_.read(session, id));
    return data ? std::optional(objectOf(*data)) : std::nullopt;
  }

  const eks::DataType& type_;
};

// These are named as in the EFS API.
struct ShownAccessPoint {
  std::string AccessPointId;
  std::string LifeCycleState;
  TagList Tags;
};
BOOST_DESCRIBE_STRUCT(ShownAccessPoint, (), (AccessPointId, LifeCycleState, Tags))

Result<Objects> describeAccessPoints(Session& session, const Params& query) {
  constexpr auto kService = kEfs.pagedBy("NextToken", "NextToken");
  const RestCall call{"DescribeAccessPoints",
                      "GET",
                      {std::string(kEfs.version), "access-points"},
                      "AccessPoints",
                      query};
  const auto listed = BIVY_TRY(ifFound(session.client.restAll(kService, call)));
  Objects points;
  for (const auto& shown : BIVY_TRY(eks::api::decode<std::vector<ShownAccessPoint>>(
           call.action, listed.value_or(JsonArray{})))) {
    if (shown.LifeCycleState == "deleted") continue;
    points.push_back({.id = shown.AccessPointId, .deleting = shown.LifeCycleState == "deleting"});
    points.back().tags = byKey(shown.Tags);
  }
  return points;
}

Result<Removal> deleteAccessPoint(Session& session, const std::string& id) {
  const auto accepted = BIVY_TRY(ifFound(session.client.rest(
      kEfs, {"DeleteAccessPoint", "DELETE", {std::string(kEfs.version), "access-points", id}})));
  return accepted ? sdk::removing() : sdk::notFound();
}

/// An access point has tags of its own, and may be in a stranger's file system.
class AccessPoint final : public MarkedKind {
 public:
  AccessPoint() : MarkedKind({kAccessPoint}) {}

 private:
  Result<Objects> candidates(Session& session, const UidFilter& /*uid*/) const override {
    return describeAccessPoints(session, {});
  }

  Result<std::optional<Object>> read(Session& session, const std::string& id) const override {
    const auto points = BIVY_TRY(describeAccessPoints(session, {{"AccessPointId", id}}));
    return points.empty() ? std::nullopt : std::optional(points.front());
  }

  Result<Removal> remove(Session& session, const Object& point,
                         const DestroyRequest& /*request*/) const override {
    return deleteAccessPoint(session, point.id);
  }
};

class FileSystem final : public Data {
 public:
  FileSystem() : Data(eks::fileSystemType()) {}

 private:
  Result<Removal> remove(Session& session, const Object& fileSystem,
                         const DestroyRequest& request) const override {
    for (const auto& point :
         BIVY_TRY(describeAccessPoints(session, {{"FileSystemId", fileSystem.id}}))) {
      if (!point.deleting) BIVY_TRY(deleteAccessPoint(session, point.id));
    }
    return Data::remove(session, fileSystem, request);
  }
};

}  // namespace

Kinds storageKinds() {
  auto kinds = makeKinds<Image, AccessPoint, FileSystem>();
  kinds.push_back(std::make_unique<Data>(eks::snapshotType()));
  return kinds;
}

}  // namespace bivy::aws::marked
