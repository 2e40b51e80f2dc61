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
    "ecs:service/", "ecs:task/", "ecs:task-definition/", "ecs:task-set/", "eks:access-entry/",
    "eks:addon/", "eks:capability/", "eks:cluster/", "eks:fargateprofile/", "eks:nodegroup/",
    "eks:podidentityassociation/", "elasticfilesystem:", "elasticloadbalancing:listener",
    "elasticloadbalancing:loadbalancer/", "elasticloadbalancing:targetgroup/", "events:event-bus/",
    "events:rule/", "iam:instance-profile/", "iam:oidc-provider/", "iam:policy/", "iam:role/",
    "kms:key/", "lambda:function:", "logs:log-group:", "rds:cluster:", "rds:cluster-pg:",
    "rds:cluster-snapshot:", "rds:db:", "rds:pg:", "rds:snapshot:", "rds:subgrp:",
    "route53:hostedzone/", "secretsmanager:secret:", "sns:", "sqs:", "ssm:parameter"});
// clang-format on

bool isRemovedByBivy(std::string_view arn) {
  const auto [service, resource] = splitArn(arn);
  if (service == "s3") return resource.find('/') == std::string_view::npos;
  const auto typed = fmt::format("{}:{}", service, resource);
  return std::ranges::any_of(kRemovedByBivy, [&](auto start) { return typed.starts_with(start); });
}

/// The function or cluster that an object belongs to, and is deleted with.
using Holder = std::optional<ObjectRef>;

Result<Holder> functionOfMapping(Session& session, const std::string& uuid) {
  const RestCall call{"ListEventSourceMappings",
                      "GET",
                      {"2015-03-31", "event-source-mappings"},
                      "EventSourceMappings"};
  for (const auto& mapping : BIVY_TRY(session.client.restAll(kLambda, call))) {
    if (textOf(mapping, "UUID") != uuid || textOf(mapping, "State") == "Deleting") continue;
    // The name may be followed by a version or an alias.
    const auto arn = textOf(mapping, "FunctionArn");
    return ObjectRef{kFunction,
                     arn.substr(0, arn.find(':', arnOf(session, "lambda", "function:").size()))};
  }
  return std::nullopt;
}

Result<Holder> clusterOfEndpoint(Session& session, const std::string& name) {
  for (const auto& cluster :
       BIVY_TRY(session.client.queryAll(kRds, "DescribeDBClusters", {}, "DBClusters"))) {
    const auto isIt = [&](const Xml& host) { return host.value.starts_with(name + '.'); };
    if (std::ranges::any_of(cluster.items("CustomEndpoints"), isIt)) {
      return ObjectRef{kDbCluster, cluster.text("DBClusterArn")};
    }
  }
  return std::nullopt;
}

/// Returns no value if the object has gone with its holder, and an empty one if it has no holder.
Result<Holder> holderOf(Session& session, const std::string& arn) {
  if (arn.starts_with(arnOf(session, "lambda", "event-source-mapping:"))) {
    return functionOfMapping(session, lastPart(arn, ':'));
  }
  if (arn.starts_with(arnOf(session, "rds", "cluster-endpoint:"))) {
    return clusterOfEndpoint(session, lastPart(arn, ':'));
  }
  if (!arn.starts_with(arnOf(session, "eks", "identityproviderconfig/"))) return ObjectRef{};
  const auto cluster = splitId(splitId(arn).second).first;
  if (std::ranges::count(BIVY_TRY(clusterNames(session)), cluster) == 0) return std::nullopt;
  return ObjectRef{"cluster", cluster};
}

/// Returns true if the object has gone with its holder, or is about to.
bool goesWithHolder(const Discovery& discovery, Session& session, const std::string& arn) {
  const auto holder = holderOf(session, arn).value_or(ObjectRef{});
  return !holder || std::ranges::any_of(discovery.found, [&](const Found& each) {
    return each.kind == holder->kind && each.id == holder->id;
  });
}

/// A stack's delete needs its role, and the handlers of its custom resources need what they use.
/// Other kinds do not wait, since they may be what keeps the stack from going.
constexpr std::array kNeededByStacks = std::to_array<std::string_view>(
    {"role", "policy", kFunction, kTopic, kQueue, kTable, kParameter, kSecret, kKmsKey});

void orderAfterStacks(Discovery& discovery) {
  std::set<std::string> withStacks;
  for (const auto& found : discovery.found) {
    if (found.kind == kStack) withStacks.insert(found.mark.uid);
  }
  for (auto& found : discovery.found) {
    if (std::ranges::count(kNeededByStacks, found.kind) > 0 &&
        withStacks.contains(found.mark.uid)) {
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
  orderAfterStacks(discovery);
  const auto tagged = taggedObjects(session, uid);
  if (!tagged) {
    discovery.notices.push_back(
        fmt::format("cannot look for marked objects of other kinds: {}", tagged.error().summary()));
    return;
  }
  for (const auto& [arn, tags] : *tagged) {
    if (isRemovedByBivy(arn) || tags.contains(kKeepTag)) continue;
    if (goesWithHolder(discovery, session, arn)) continue;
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
  if (kind == kBucket) return ifFound(bucketRow().tags(session, name));
  for (const auto row : {ecsClusterRow, parameterRow, logGroupRow}) {
    if (kind == row().kind) return tagsOfOne(session, row(), name);
  }
  return refuse(ErrorClass::Fatal, "a {} cannot be looked up by name", kind);
}

}  // namespace bivy::aws::services
