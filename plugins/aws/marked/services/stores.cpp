// S3 buckets and ECR repositories, which a config can also ask for.

#include "plugins/aws/marked/services/table.hpp"

#include <charconv>

namespace bivy::aws::services {
namespace {

constexpr std::string_view kS3Namespace = "http://s3.amazonaws.com/doc/2006-03-01/";

/// Bucket names are global, so each call says in whose account the bucket must be.
Result<Xml> callBucket(Session& session, XmlCall call) {
  call.headers["x-amz-expected-bucket-owner"] = session.client.identity().account;
  return session.client.xml(kS3, call);
}

std::string bucketArn(const Session& session, const std::string& name) {
  return fmt::format("arn:{}:s3:::{}", session.client.identity().partition, name);
}

/// A region dates each of its buckets by the last change, such as that of its tags. A listing for
/// all regions goes to the partition's first, which has the true dates and takes no other's name.
Result<Objects> listBuckets(Session& session, const std::string& prefix,
                            marked::Reach reach = marked::Reach::Regional) {
  XmlCall call{"ListBuckets", "GET", {}, "ListAllMyBucketsResult", {{"max-buckets", "10000"}}};
  if (reach == marked::Reach::Regional) {
    call.query.emplace("bucket-region", session.client.identity().region);
  }
  if (!prefix.empty()) call.query.emplace("prefix", prefix);
  Objects buckets;
  for (const auto& bucket : BIVY_TRY(session.client.xmlAll(kS3, call, "Buckets"))) {
    buckets.push_back({.id = bucket.text("Name"),
                       .created = parseTime(bucket.text("CreationDate")),
                       .arn = bucketArn(session, bucket.text("Name"))});
  }
  return buckets;
}

/// A bucket of another account or region has no tags, as it cannot be ours.
Result<Tags> bucketTags(Session& session, const std::string& name) {
  const auto reply =
      callBucket(session, {"GetBucketTagging", "GET", {name}, "Tagging", {{"tagging", ""}}});
  if (reply) return tagsIn(reply->at("TagSet"));
  const auto& code = reply.error().code;
  if (code == "NoSuchTagSet" || code == "PermanentRedirect" ||
      code == "AuthorizationHeaderMalformed" || code == "IllegalLocationConstraintException") {
    return Tags{};
  }
  if (reply.error().deniedByPolicy()) {
    const auto own = BIVY_TRY(listBuckets(session, name));
    if (std::ranges::find(own, name, &Object::id) == own.end()) return Tags{};
  }
  return Failure(reply.error());
}

/// Gives the true creation date wherever that can save the bucket.
Result<MaybeObject> describeBucket(Session& session, const std::string& name) {
  const auto tags = BIVY_TRY(bucketTags(session, name));
  Object bucket{.id = name, .tags = tags};
  // A name with the uid in it cannot be older than the resource.
  if (!tags.contains(marked::kSinceTag) || tags.contains(kKeepTag) ||
      name.find(shortUid(valueOf(tags, kUidTag))) != std::string::npos) {
    return bucket;
  }
  auto listed = listBuckets(session, name, marked::Reach::Global);
  if (!listed) {
    listed.error().message.insert(
        0,
        "cannot tell whether the bucket is older than the resource, which only the partition's "
        "first region (such as us-east-1) knows: ");
    return Failure(std::move(listed).error());
  }
  // A bucket that does not show there yet is new.
  const auto shown = std::ranges::find(*listed, name, &Object::id);
  if (shown != listed->end()) bucket.created = shown->created;
  return bucket;
}

/// Reads the key of an entry in `listing`.
std::string keyOf(const Xml& entry, const Xml& listing) {
  const auto& text = entry.text("Key");
  if (listing.text("EncodingType") != "url") return text;
  std::string key;
  for (std::size_t at = 0; at < text.size(); ++at) {
    if (text[at] == '%' && at + 2 < text.size()) {
      unsigned char byte = 0;
      std::from_chars(text.data() + at + 1, text.data() + at + 3, byte, 16);
      key += static_cast<char>(byte);
      at += 2;
    } else {
      key += text[at] == '+' ? ' ' : text[at];
    }
  }
  return key;
}

std::vector<std::string> pathOf(const std::string& bucket, const std::string& key) {
  std::vector<std::string> path{bucket, ""};
  for (const char sign : key) {
    if (sign == '/') {
      path.emplace_back();
    } else {
      path.back() += sign;
    }
  }
  return path;
}

/// XML has no way to write most control characters.
bool fitsXml(const std::string& key) {
  return std::ranges::none_of(key, [](unsigned char sign) { return sign < ' '; }) &&
         key.find("\uFFFE") == std::string::npos && key.find("\uFFFF") == std::string::npos;
}

Result<> deleteBatch(Session& session, const std::string& bucket, Xml batch) {
  batch.children.push_back({"Quiet", "true"});
  const auto reply = BIVY_TRY(callBucket(session, {"DeleteObjects",
                                                   "POST",
                                                   {bucket},
                                                   "DeleteResult",
                                                   {{"delete", ""}},
                                                   writeXml(batch, kS3Namespace)}));
  const auto& error = reply.at("Error");
  if (error.name.empty()) return {};
  const auto problem =
      fmt::format("S3 does not delete the object {}: {}", error.text("Key"), error.text("Message"));
  if (error.text("Code") != "AccessDenied") return fail(ErrorClass::Transient, "{}", problem);
  return stopWithAdvice(problem, "lift the object lock or the policy that protects it");
}

/// Deletes one page of versions and delete markers. Returns false if there were none.
Result<bool> deleteVersions(Session& session, const std::string& bucket, const TimeSlice& slice) {
  const auto page = BIVY_TRY(callBucket(session, {"ListObjectVersions",
                                                  "GET",
                                                  {bucket},
                                                  "ListVersionsResult",
                                                  {{"versions", ""}, {"encoding-type", "url"}}}));
  Xml batch{"Delete"};
  bool any = false;
  for (const auto& entry : page.children) {
    if (entry.name != "Version" && entry.name != "DeleteMarker") continue;
    any = true;
    const auto key = keyOf(entry, page);
    const auto& version = entry.text("VersionId");
    if (fitsXml(key)) {
      batch.children.push_back({"Object", "", {{"Key", key}, {"VersionId", version}}});
    } else if (!slice.isOver()) {
      BIVY_TRY(callBucket(
          session, {"DeleteObject", "DELETE", pathOf(bucket, key), "", {{"versionId", version}}}));
    }
  }
  if (!batch.children.empty()) BIVY_TRY(deleteBatch(session, bucket, std::move(batch)));
  return any;
}

/// Aborts one page of multipart uploads. Returns false if there were none.
Result<bool> abortUploads(Session& session, const std::string& bucket, const TimeSlice& slice) {
  const auto page = BIVY_TRY(callBucket(session, {"ListMultipartUploads",
                                                  "GET",
                                                  {bucket},
                                                  "ListMultipartUploadsResult",
                                                  {{"uploads", ""}, {"encoding-type", "url"}}}));
  for (const auto& entry : page.children) {
    if (entry.name != "Upload") continue;
    BIVY_TRY(callBucket(session, {"AbortMultipartUpload",
                                  "DELETE",
                                  pathOf(bucket, keyOf(entry, page)),
                                  "",
                                  {{"uploadId", entry.text("UploadId")}}}));
    if (slice.isOver()) break;
  }
  return !page.at("Upload").name.empty();
}

Result<Removal> removeBucket(Session& session, const DestroyRequest& request) {
  const TimeSlice slice(session);
  for (const auto step : {abortUploads, deleteVersions}) {
    while (BIVY_TRY(step(session, request.id, slice))) {
      if (slice.isOver()) return emptying("objects");
    }
  }
  return removedBy(callBucket(session, {"DeleteBucket", "DELETE", {request.id}}));
}

Xml tagList(const Tags& tags) {
  Xml list{"Tags"};
  for (const auto& [key, value] : tags) {
    list.children.push_back({"Tag", "", {{"Key", key}, {"Value", value}}});
  }
  return list;
}

/// A planned part whose name has the uid in it.
class Store : public RowKind<sdk::Kind<Session, StoreSpec>> {
 public:
  using RowKind::RowKind;

  Result<Observation> create(Session& session, const StoreSpec& spec,
                             const CreateRequest& request) const final {
    auto made = make(session, spec.name, marked::handedOutTags(request));
    if (made || made.error().class_ != ErrorClass::Conflict) return made;
    return resolveNameClash(std::move(made).error(), status(session, spec, {request, ""}),
                            "give it another name");
  }

 protected:
  virtual Result<Observation> make(Session& session, const std::string& name,
                                   const Tags& tags) const = 0;

  static Observation ready(const std::string& name, const std::string& arn,
                           const std::string& uri) {
    return {Presence::Ready, name, {{"name", name}, {"arn", arn}, {"uri", uri}}};
  }
};

class Bucket final : public Store {
 public:
  Bucket() : Store(bucketRow()) {}

  Result<Observation> status(Session& session, const StoreSpec& spec,
                             const StatusRequest& request) const override {
    const auto tags = BIVY_TRY(ifFound(bucketTags(session, spec.name)));
    if (!tags) return Observation{Presence::Absent};
    return judgeByMark(session, *tags, request, observe(session, spec.name));
  }

 private:
  static Observation observe(const Session& session, const std::string& name) {
    return ready(name, bucketArn(session, name), "s3://" + name);
  }

  Result<Observation> make(Session& session, const std::string& name,
                           const Tags& tags) const override {
    Xml config{"CreateBucketConfiguration"};
    // S3 refuses its first region as a location.
    if (const auto& region = session.client.identity().region; region != "us-east-1") {
      config.children.push_back({"LocationConstraint", region});
    }
    config.children.push_back(tagList(tags));
    BIVY_TRY(session.client.xml(
        kS3, {"CreateBucket", "PUT", {name}, "", {}, writeXml(config, kS3Namespace)}));
    return observe(session, name);
  }
};

Result<Objects> listRepositories(Session& session, const UidFilter& /*uid*/) {
  Objects repositories;
  for (const auto& each : BIVY_TRY(session.client.jsonAll(
           kEcr, "DescribeRepositories", {{"maxResults", 1000}}, "repositories"))) {
    repositories.push_back({.id = textOf(each, "repositoryName"),
                            .created = timeOf(each, "createdAt"),
                            .arn = textOf(each, "repositoryArn")});
  }
  return repositories;
}

Result<Tags> repositoryTags(Session& session, const std::string& name) {
  return jsonTags(session, kEcr, "ListTagsForResource",
                  {{"resourceArn", arnOf(session, "ecr", "repository/" + name)}}, "tags");
}

Result<Removal> removeRepository(Session& session, const DestroyRequest& request) {
  return removedBy(session.client.json(kEcr, "DeleteRepository",
                                       {{"repositoryName", request.id}, {"force", true}}));
}

class Repository final : public Store {
 public:
  Repository()
      : Store({.kind = kRepository,
               .list = listRepositories,
               .tags = repositoryTags,
               .remove = removeRepository,
               .before = {kKmsKey}}) {}

  Result<Observation> status(Session& session, const StoreSpec& spec,
                             const StatusRequest& request) const override {
    const auto listed = BIVY_TRY(ifFound(
        session.client.jsonAll(kEcr, "DescribeRepositories",
                               {{"repositoryNames", JsonArray{Json(spec.name)}}}, "repositories")));
    if (!listed || listed->empty()) return Observation{Presence::Absent};
    return judgeByMark(session, BIVY_TRY(repositoryTags(session, spec.name)), request,
                       observe(listed->front()));
  }

 private:
  static Observation observe(const Json& repository) {
    return ready(textOf(repository, "repositoryName"), textOf(repository, "repositoryArn"),
                 textOf(repository, "repositoryUri"));
  }

  Result<Observation> make(Session& session, const std::string& name,
                           const Tags& tags) const override {
    JsonArray list;
    for (const auto& [key, value] : tags)
      list.push_back(JsonObject{{"Key", key}, {"Value", value}});
    auto reply = BIVY_TRY(session.client.json(
        kEcr, "CreateRepository", {{"repositoryName", name}, {"tags", list}}, "repository"));
    return observe(reply["repository"]);
  }
};

PlannedPart storePart(const char* kind, const std::string& uid, const std::string& name) {
  return {.key = fmt::format("{}-{}", kind, name),
          .kind = kind,
          .spec = sdk::toObject(StoreSpec{storeName(uid, name)}),
          .needs = {marked::kAnchor}};
}

}  // namespace

std::string storeName(const std::string& uid, const std::string& name) {
  return fmt::format("bivy-{}-{}", shortUid(uid), name);
}

PlannedPart bucketPart(const std::string& uid, const std::string& name) {
  return storePart(kBucket, uid, name);
}

PlannedPart repositoryPart(const std::string& uid, const std::string& name) {
  return storePart(kRepository, uid, name);
}

Row bucketRow() {
  return {
      .kind = kBucket,
      .list = [](Session& session, const UidFilter& /*uid*/) { return listBuckets(session, ""); },
      .tags = bucketTags,
      .describe = describeBucket,
      .remove = removeBucket,
      .before = {kKmsKey}};
}

Kinds storeKinds() { return makeKinds<Bucket, Repository>(); }

}  // namespace bivy::aws::services
