// The control plane's log group. bivy makes it before EKS would, so that it carries the mark.

#include "plugins/eks/logs.hpp"

#include "plugins/aws/eks/api.hpp"
#include "plugins/aws/scan.hpp"
#include "plugins/eks/debris.hpp"

#include <algorithm>

namespace bivy::eks {
namespace {

using aws::Session;

constexpr std::string_view kPrefix = "/aws/eks/";
constexpr std::string_view kSuffix = "/cluster";

struct Group {
  std::string logGroupName;
  std::int64_t creationTime = 0;
  std::optional<int> retentionInDays;
  aws::Tags tags;

  Time created() const { return Time(Duration(creationTime)); }
};
BOOST_DESCRIBE_STRUCT(Group, (), (logGroupName, creationTime, retentionInDays, tags))

std::string nameFor(const std::string& cluster) {
  return fmt::format("{}{}{}", kPrefix, cluster, kSuffix);
}

std::string clusterOf(const std::string& name) {
  return aws::splitId(name.substr(kPrefix.size())).first;
}

/// The clusters' groups whose names begin with `prefix`, without their tags.
Result<std::vector<Group>> listGroups(Session& session, std::string_view prefix) {
  const auto listed = BIVY_TRY(session.client.jsonAll(
      aws::kLogs, "DescribeLogGroups", {{"logGroupNamePrefix", prefix}}, "logGroups"));
  auto groups = BIVY_TRY(api::decode<std::vector<Group>>("logs:DescribeLogGroups", listed));
  std::erase_if(groups, [&](const Group& group) {
    const auto& name = group.logGroupName;
    return !name.starts_with(prefix) || name != nameFor(clusterOf(name));
  });
  return groups;
}

Result<std::optional<aws::Tags>> readTags(Session& session, const std::string& cluster) {
  auto tags = BIVY_TRY(logGroupTags(session, nameFor(cluster)));
  if (tags) aws::noteName(session, aws::NameKind::Cluster, *tags, cluster);
  return tags;
}

Result<std::optional<Group>> describeGroup(Session& session, const std::string& name) {
  auto groups = BIVY_TRY(listGroups(session, name));
  if (groups.empty()) return std::nullopt;
  auto tags = BIVY_TRY(readTags(session, clusterOf(name)));
  if (!tags) return std::nullopt;
  groups.front().tags = *std::move(tags);
  return groups.front();
}

Result<std::vector<Group>> scanGroups(Session& session, const aws::UidFilter& uid) {
  // AWS allows an account five ListTagsForResource calls a second, which others need too.
  constexpr aws::ScanType kGroups{kLogGroup, aws::NameKind::Cluster, 250ms};
  auto groups = BIVY_TRY(listGroups(session, kPrefix));
  std::vector<aws::ListedObject> listed;
  listed.reserve(groups.size());
  for (const auto& group : groups) {
    listed.push_back({clusterOf(group.logGroupName), std::to_string(group.creationTime)});
  }
  const auto tags = BIVY_TRY(aws::scan(session, kGroups, listed, uid, [&](const auto& cluster) {
    return readTags(session, cluster);
  }));
  std::erase_if(groups,
                [&](const Group& each) { return !tags.contains(clusterOf(each.logGroupName)); });
  for (auto& group : groups) group.tags = tags.at(clusterOf(group.logGroupName));
  return groups;
}

/// The groups that may be those of `uid`, with their tags.
Result<std::vector<Group>> describeGroups(Session& session, const aws::UidFilter& uid) {
  const auto clusters = uid ? api::possibleClusterNames(session, *uid) : std::nullopt;
  if (!clusters) return scanGroups(session, uid);
  std::vector<Group> groups;
  for (const auto& cluster : *clusters) {
    if (auto group = BIVY_TRY(describeGroup(session, nameFor(cluster)))) groups.push_back(*group);
  }
  return groups;
}

Result<Removal> deleteBy(Session& session, const std::string& action, const std::string& name) {
  const auto accepted =
      BIVY_TRY(aws::ifFound(session.client.json(aws::kLogs, action, {{"logGroupName", name}})));
  return accepted ? sdk::removed() : sdk::notFound();
}

/// Whether a group with no mark is one that EKS made for our cluster. Under a name that the user
/// chose, it must be as bare as EKS makes them, have come since the teardown began, and serve no
/// cluster.
Result<bool> isRemade(Session& session, const Group& group, const DestroyRequest& request) {
  if (group.tags.contains(aws::kUidTag)) return false;
  const auto cluster = clusterOf(group.logGroupName);
  if (!isUserNamed(cluster, request.uid)) return true;
  if (!group.tags.empty() || group.retentionInDays || group.created() < request.since) return false;
  return !BIVY_TRY(api::describeCluster(session, cluster));
}

aws::TagWriter tagWriter(Session& session, const std::string& name) {
  const auto send = [&session, arn = logGroupArn(session, name)](
                        const char* action, const char* field, const Json& value) {
    return aws::withoutValue(
        session.client.json(aws::kLogs, action, {{"resourceArn", arn}, {field, value}}));
  };
  return {[send](const aws::Tags& tags) { return send("TagResource", "tags", toJson(tags)); },
          [send](const Names& keys) { return send("UntagResource", "tagKeys", toJson(keys)); }};
}

class LogGroup final : public sdk::Kind<Session, LogGroupSpec> {
  KindInfo info() const override {
    return {.name = kLogGroup, .retaggable = true, .comesBack = true};
  }

  Result<Observation> create(Session& session, const LogGroupSpec& spec,
                             const CreateRequest& request) const override {
    const auto name = nameFor(spec.clusterName);
    const auto reply = session.client.json(
        aws::kLogs, "CreateLogGroup",
        {{"logGroupName", name}, {"tags", toJson(tagsOf(request.mark, spec.tags))}});
    if (reply) return Observation{Presence::Ready, name};
    if (reply.error().class_ != ErrorClass::Conflict) return Failure(reply.error());
    return aws::resolveNameClash(
        reply.error(), status(session, spec, {request}),
        fmt::format("delete it if an earlier cluster left it; else {}", kNameClashAdvice));
  }

  Result<Observation> status(Session& session, const LogGroupSpec& spec,
                             const StatusRequest& request) const override {
    const auto name = nameFor(spec.clusterName);
    const auto group = BIVY_TRY(describeGroup(session, name));
    if (!group) return Observation{Presence::Absent};
    return aws::withTagDrift(
        aws::judgeByMark(session, group->tags, request, {Presence::Ready, name}), spec.tags,
        group->tags);
  }

  Result<std::vector<Found>> list(Session& session, const aws::UidFilter& uid) const override {
    std::vector<Found> found;
    for (const auto& group : BIVY_TRY(describeGroups(session, uid))) {
      const auto mark = session.markIn(group.tags, uid);
      if (!mark) continue;
      found.push_back({.kind = kLogGroup,
                       .id = group.logGroupName,
                       .mark = *mark,
                       .userNamed = isUserNamed(group.logGroupName, mark->uid),
                       .after = aws::allOf({kCluster})});
    }
    return found;
  }

  Result<Removal> destroy(Session& session, const DestroyRequest& request) const override {
    const auto group = BIVY_TRY(describeGroup(session, request.id));
    if (!group) return sdk::notFound();
    if (group->tags.contains(aws::kKeepTag) && !group->tags.contains(aws::kUidTag)) {
      return aws::keptByTag();
    }
    if (!session.markIn(group->tags, request.uid) &&
        !BIVY_TRY(isRemade(session, *group, request))) {
      return sdk::notFound();
    }
    return deleteBy(session, "DeleteLogGroup", request.id);
  }

  Result<Retagged> retag(Session& session, const RetagRequest& request) const override {
    const auto group = BIVY_TRY(describeGroup(session, request.id));
    if (!group) return Retagged{.absent = true};
    return aws::rewriteTerms(session, group->tags, request, tagWriter(session, request.id));
  }

  bool canUpdate(const LogGroupSpec& from, const LogGroupSpec& to) const override {
    return aws::differOnlyInTags(from, to);
  }

  Result<UpdateStep> update(Session& session, const sdk::SpecChange<LogGroupSpec>& change,
                            const UpdateRequest& request) const override {
    const auto group = BIVY_TRY(describeGroup(session, request.id));
    if (!group) return aws::absent();
    return aws::updateTags(session, group->tags, change, request, tagWriter(session, request.id));
  }
};

class LogRetention final : public aws::Link<LogRetentionSpec> {
  KindInfo info() const override { return {kLogRetention}; }

  Result<Observation> create(Session& session, const LogRetentionSpec& spec,
                             const CreateRequest& request) const override {
    const auto& name = aws::idOf(request, spec.logGroup);
    BIVY_TRY(session.client.json(aws::kLogs, "PutRetentionPolicy",
                                 {{"logGroupName", name}, {"retentionInDays", spec.days}}));
    return seen(true, name);
  }

  Result<Observation> status(Session& session, const LogRetentionSpec& spec,
                             const StatusRequest& request) const override {
    const auto& name = aws::idOf(request, spec.logGroup);
    const auto group = BIVY_TRY(describeGroup(session, name));
    return seen(group && group->retentionInDays == spec.days, name);
  }

  Result<Removal> destroy(Session& session, const DestroyRequest& request) const override {
    const auto group = BIVY_TRY(describeGroup(session, request.id));
    if (!group || !session.markIn(group->tags, request.uid)) return sdk::notFound();
    return deleteBy(session, "DeleteRetentionPolicy", request.id);
  }
};

}  // namespace

std::string logGroupArn(const Session& session, const std::string& name) {
  const auto& identity = session.client.identity();
  return fmt::format("arn:{}:logs:{}:{}:log-group:{}", identity.partition, identity.region,
                     identity.account, name);
}

Result<std::optional<aws::Tags>> logGroupTags(Session& session, const std::string& name) {
  const auto reply = BIVY_TRY(aws::ifFound(session.client.json(
      aws::kLogs, "ListTagsForResource", {{"resourceArn", logGroupArn(session, name)}})));
  if (!reply) return std::nullopt;
  return BIVY_TRY(api::decode<Group>("logs:ListTagsForResource", *reply)).tags;
}

Result<Suspects> findLogGroups(Session& session, const Owners& owners) {
  Suspects suspects;
  for (const auto& group : BIVY_TRY(describeGroups(session, owners.uid))) {
    if (group.tags.contains(aws::kUidTag)) continue;
    suspects.push_back({.id = group.logGroupName,
                        .clusters = {clusterOf(group.logGroupName)},
                        .created = group.created(),
                        .needsUid = true,
                        .outlivesCluster = true,
                        .keep = group.tags.contains(aws::kKeepTag)});
  }
  return suspects;
}

aws::Kinds logKinds() { return aws::makeKinds<LogGroup, LogRetention>(); }

}  // namespace bivy::eks
