// What concerns all kinds at once.

#include "plugins/aws/marked/services/table.hpp"

#include <array>

namespace bivy::aws::services {
namespace {

/// How the ARNs of what bivy removes begin, as `<service>:<resource>`. Objects that go with another
/// are here too, since the tagging API lists them for a while after they have gone.
// clang-format off
constexpr std::array kRemovedByBivy = std::to_array<std::string_view>({
    "autoscaling:", "cloudformation:stack/", "cloudformation:changeSet/", "dynamodb:table/",
    "ec2:egress-only-internet-gateway/", "ec2:elastic-ip/", "ec2:image/", "ec2:instance/",
    "ec2:internet-gateway/", "ec2:key-pair/", "ec2:launch-template/", "ec2:natgateway/",
    "ec2:network-acl/", "ec2:network-interface/", "ec2:route-table/", "ec2:security-group/",
    "ec2:security-group-rule/", "ec2:snapshot/", "ec2:subnet/", "ec2:volume/", "ec2:vpc/",
    "ec2:vpc-endpoint/", "ecr:repository/", "ecs:cluster/", "ecs:container-instance/",
    "ecs:service/", "ecs:task/", "ecs:task-definition/", "ecs:task-set/", "eks:",
    "elasticfilesystem:", "elasticloadbalancing:listener", "elasticloadbalancing:loadbalancer/",
    "elasticloadbalancing:targetgroup/", "events:event-bus/", "events:rule/",
    "iam:instance-profile/", "iam:oidc-provider/", "iam:policy/", "iam:role/", "kms:key/",
    "lambda:event-source-mapping:", "lambda:function:", "logs:log-group:", "rds:cluster:",
    "rds:cluster-endpoint:", "rds:cluster-pg:", "rds:cluster-snapshot:", "rds:db:", "rds:pg:",
    "rds:snapshot:", "rds:subgrp:", "route53:hostedzone/", "secretsmanager:secret:", "sns:", "sqs:",
    "ssm:parameter"});
// clang-format on

bool isRemovedByBivy(std::string_view arn) {
  // The fields are "arn", partition, service, region, account and resource.
  std::array<std::string_view, 5> fields;
  for (auto& field : fields) {
    field = arn.substr(0, arn.find(':'));
    arn.remove_prefix(std::min(field.size() + 1, arn.size()));
  }
  if (fields[2] == "s3") return arn.find('/') == std::string_view::npos;
  const auto typed = fmt::format("{}:{}", fields[2], arn);
  return std::ranges::any_of(kRemovedByBivy, [&](auto start) { return typed.starts_with(start); });
}

/// A stack's resources have its mark, and CloudFormation needs them and its role to delete it.
void putStacksFirst(Discovery& discovery) {
  std::set<std::string> withStacks;
  for (const auto& found : discovery.found) {
    if (found.kind == kStack) withStacks.insert(found.mark.uid);
  }
  for (auto& found : discovery.found) {
    if (found.kind != kStack && withStacks.contains(found.mark.uid)) {
      found.after.push_back({.kind = kStack});
    }
  }
}

Result<std::optional<Tags>> tagsOfOne(Session& session, const Row& row, const std::string& id) {
  const auto object = BIVY_TRY(readObject(session, row, id));
  return object ? object->tags : std::nullopt;
}

}  // namespace

Kinds serviceKinds() {
  Kinds all;
  for (const auto make : {storeKinds, messagingKinds, dataKinds, databaseKinds, computeKinds,
                          zoneKinds, stackKinds}) {
    std::ranges::move(make(), std::back_inserter(all));
  }
  return all;
}

Result<std::map<std::string, Tags>> taggedObjects(Session& session, const UidFilter& uid) {
  const JsonObject filter{{"Key", uid ? kUidTag : kProviderTag},
                          {"Values", JsonArray{Json(uid.value_or(session.provider))}}};
  const JsonObject request{{"TagFilters", JsonArray{Json(filter)}}, {"ResourcesPerPage", 100}};
  std::map<std::string, Tags> all;
  for (const auto& each : BIVY_TRY(
           session.client.jsonAll(kTagging, "GetResources", request, "ResourceTagMappingList"))) {
    auto tags = tagsIn(memberOf(each, "Tags"));
    if (session.markIn(tags, uid)) all[textOf(each, "ResourceARN")] = std::move(tags);
  }
  return all;
}

void addOthers(Discovery& discovery, Session& session, const UidFilter& uid) {
  putStacksFirst(discovery);
  const auto tagged = taggedObjects(session, uid);
  if (!tagged) {
    discovery.notices.push_back(
        fmt::format("cannot look for marked objects of other kinds: {}", tagged.error().summary()));
    return;
  }
  for (const auto& [arn, tags] : *tagged) {
    if (isRemovedByBivy(arn) || tags.contains(kKeepTag)) continue;
    discovery.notices.push_back(fmt::format(
        "{} has the tags of {}, but bivy cannot remove its kind; if it still exists, delete it by "
        "hand",
        arn, session.markIn(tags, uid).value_or(Mark{}).name));
  }
}

Result<std::optional<Tags>> tagsOfNamed(Session& session, std::string_view kind,
                                        const std::string& name) {
  if (kind == kQueue) {
    const auto reply =
        BIVY_TRY(ifFound(session.client.json(kSqs, "GetQueueUrl", {{"QueueName", name}})));
    if (!reply) return std::nullopt;
    return tagsOfOne(session, queueRow(), textOf(*reply, "QueueUrl"));
  }
  if (kind == kTopic) return tagsOfOne(session, topicRow(), arnOf(session, "sns", name));
  if (kind == kEventRule) {
    // The ARN of a rule on the default bus does not name the bus.
    const auto path = name.starts_with("default/") ? lastPart(name, '/') : name;
    return tagsOfOne(session, ruleRow(), arnOf(session, "events", "rule/" + path));
  }
  for (const auto row : {ecsClusterRow, bucketRow, parameterRow, logGroupRow}) {
    if (kind == row().kind) return tagsOfOne(session, row(), name);
  }
  return refuse(ErrorClass::Fatal, "a {} cannot be looked up by name", kind);
}

}  // namespace bivy::aws::services
