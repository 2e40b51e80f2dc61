#include "plugins/aws/marked/anchor.hpp"

#include "plugins/aws/tag_list.hpp"

namespace bivy::aws::marked {
namespace {

/// The host takes a local clock for the cloud's if it is this near.
constexpr Duration kClockTolerance = 30s;

struct Parameter {
  std::string Name;
  std::string Value;
  /// In seconds. A change of tags does not count as a modification.
  double LastModifiedDate = 0;
  int Version = 0;
};
BOOST_DESCRIBE_STRUCT(Parameter, (), (Name, Value, LastModifiedDate, Version))

struct Outputs {
  Tags tags;
  std::string region;
};
BOOST_DESCRIBE_STRUCT(Outputs, (), (tags, region))

template <class T>
Result<T> decode(const Json& value) {
  auto decoded = fromJson<T>(value);
  if (decoded) return decoded;
  return refuse(ErrorClass::Transient, "ssm: in the reply, {}", decoded.error().text());
}

Json tagList(const Tags& tags) {
  TagList list;
  for (const auto& [key, value] : tags) list.push_back({key, value});
  return toJson(list);
}

std::string folderOf(const Session& session) { return "/bivy/" + session.provider; }

/// Sends a call about a parameter's tags. These calls have a code of their own for "not found".
Result<JsonObject> sendAboutTags(Session& session, const std::string& action,
                                 const std::string& name, JsonObject body,
                                 const std::string& member = {}) {
  body["ResourceType"] = "Parameter";
  body["ResourceId"] = name;
  auto reply = session.client.json(kSsm, action, body, member);
  if (!reply && reply.error().code == "InvalidResourceId") reply.error().code = "ParameterNotFound";
  return reply;
}

Result<std::optional<Anchor>> anchorOf(Session& session, const Parameter& parameter,
                                       const std::string& uid) {
  const auto reply = BIVY_TRY(
      ifFound(sendAboutTags(session, "ListTagsForResource", parameter.Name, {}, "TagList")));
  if (!reply) return std::nullopt;
  Anchor anchor{.id = parameter.Name, .firstExpiry = parseTime(parameter.Value)};
  anchor.tags = byKey(BIVY_TRY(decode<TagList>(reply->at("TagList"))));
  auto mark = session.markIn(anchor.tags, uid);
  if (!mark) return std::nullopt;
  anchor.mark = *std::move(mark);
  anchor.since = parseTime(valueOf(anchor.tags, kSinceTag));
  // The first anchor's own date is more exact than its tag.
  if (anchor.mark.attempt == 1 && parameter.Version == 1 && parameter.LastModifiedDate > 0) {
    anchor.since =
        Time(std::chrono::seconds(static_cast<std::int64_t>(parameter.LastModifiedDate)));
  }
  return anchor;
}

Outputs outputsOf(const Session& session, const Anchor& anchor) {
  auto mark = anchor.mark;
  mark.part = kHandedOutPart;
  mark.terms = Terms{.expires = anchor.firstExpiry};
  // An object in a bucket takes only ten tags, and the user needs some of them.
  mark.origin.reset();
  Outputs outputs{tagsOf(mark), session.client.identity().region};
  outputs.tags[kRegionTag] = outputs.region;
  if (anchor.since) outputs.tags[kSinceTag] = formatTime(*anchor.since);
  return outputs;
}

class AnchorKind final : public sdk::Kind<Session> {
 public:
  KindInfo info() const override { return {.name = kAnchor, .retaggable = true}; }

  Result<Observation> create(Session& session, const sdk::NoSpec& spec,
                             const CreateRequest& request) const override {
    const auto name = anchorName(session, request.mark.uid);
    const auto expires = request.mark.terms.value_or(Terms{}).expires;
    auto tags = tagsOf(request.mark);
    if (request.startedAt) {
      tags[kSinceTag] = formatTime(
          std::chrono::floor<std::chrono::seconds>(*request.startedAt - kClockTolerance));
    }
    // The value keeps the first expiry, as the tags are rewritten. An account's default tier may
    // be one that costs money.
    const auto reply = session.client.json(
        kSsm, "PutParameter",
        {{"Name", name},
         {"Description", "Holds the expiry of a bivy resource. Do not change or delete it."},
         {"Type", "String"},
         {"Tier", "Standard"},
         {"Value", expires ? formatTime(*expires) : "never"},
         {"Tags", tagList(tags)}});
    if (reply) return Observation{Presence::Pending, name};
    if (reply.error().class_ != ErrorClass::Conflict) return Failure(reply.error());
    return resolveNameClash(reply.error(), status(session, spec, {request, {}}), "delete it");
  }

  Result<Observation> status(Session& session, const sdk::NoSpec& /*spec*/,
                             const StatusRequest& request) const override {
    const auto anchor = BIVY_TRY(readAnchor(session, request.mark.uid));
    if (!anchor) return Observation{Presence::Absent};
    return judgeByMark(session, anchor->tags, request,
                       {Presence::Ready, anchor->id, sdk::toObject(outputsOf(session, *anchor))});
  }

  Result<std::vector<Found>> list(Session& session, const UidFilter& uid) const override {
    std::vector<Found> found;
    if (uid) {
      if (const auto anchor = BIVY_TRY(readAnchor(session, *uid)))
        found.push_back(foundOf(*anchor));
      return found;
    }
    const auto listed = BIVY_TRY(session.client.jsonAll(
        kSsm, "GetParametersByPath", {{"Path", folderOf(session)}}, "Parameters"));
    for (const auto& parameter : BIVY_TRY(decode<std::vector<Parameter>>(listed))) {
      const auto owner = parameter.Name.substr(parameter.Name.rfind('/') + 1);
      if (session.hints.ignore.contains(owner)) continue;
      const auto anchor = BIVY_TRY(anchorOf(session, parameter, owner));
      if (anchor) found.push_back(foundOf(*anchor));
    }
    return found;
  }

  Result<Removal> destroy(Session& session, const DestroyRequest& request) const override {
    const auto anchor = BIVY_TRY(readAnchor(session, request.uid));
    if (!anchor) return sdk::notFound();
    const auto deleted =
        BIVY_TRY(ifFound(session.client.json(kSsm, "DeleteParameter", {{"Name", anchor->id}})));
    return deleted ? sdk::removed() : sdk::notFound();
  }

  Result<Retagged> retag(Session& session, const RetagRequest& request) const override {
    const auto anchor = BIVY_TRY(readAnchor(session, request.mark.uid));
    if (!anchor) return Retagged{.absent = true};
    const auto put = [&](const Tags& tags) {
      return withoutValue(
          sendAboutTags(session, "AddTagsToResource", anchor->id, {{"Tags", tagList(tags)}}));
    };
    const auto remove = [&](const std::vector<std::string>& keys) {
      return withoutValue(sendAboutTags(session, "RemoveTagsFromResource", anchor->id,
                                        {{"TagKeys", toJson(keys)}}));
    };
    return rewriteTerms(session, anchor->tags, request, {put, remove});
  }
};

}  // namespace

PlannedPart anchorPart() {
  // A part with a user's name is removed only after a listing that began once its predecessors had
  // gone. So the anchor outlasts objects that arrive during the teardown.
  return {.key = kAnchor, .kind = kAnchor, .userNamed = true};
}

std::string anchorName(const Session& session, const std::string& uid) {
  return fmt::format("{}/{}", folderOf(session), uid);
}

Result<std::optional<Anchor>> readAnchor(Session& session, const std::string& uid) {
  const auto reply = BIVY_TRY(ifFound(session.client.json(
      kSsm, "GetParameter", {{"Name", anchorName(session, uid)}}, "Parameter")));
  if (!reply) return std::nullopt;
  return anchorOf(session, BIVY_TRY(decode<Parameter>(reply->at("Parameter"))), uid);
}

Found foundOf(const Anchor& anchor) {
  return {.kind = kAnchor, .id = anchor.id, .mark = anchor.mark, .userNamed = true};
}

std::unique_ptr<sdk::Removable<Session>> anchorKind() { return std::make_unique<AnchorKind>(); }

}  // namespace bivy::aws::marked
