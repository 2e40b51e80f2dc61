// Looks for an object that a planned create would take over.

#include "plugins/aws/iam.hpp"
#include "plugins/aws/marked/services/services.hpp"
#include "plugins/eks/debris.hpp"
#include "plugins/terraform/review/review.hpp"
#include "plugins/terraform/review/types.hpp"

#include <algorithm>

namespace bivy::terraform {
namespace {

using aws::Tags;
/// No value: nothing has the name.
using Holder = Result<std::optional<Tags>>;

constexpr aws::Service kCloudWatch{"monitoring", "2010-08-01", "cloudwatch"};
constexpr aws::Service kStepFunctions{"states",    "2016-11-23",       "sfn", "nextToken",
                                      "nextToken", "AWSStepFunctions", "1.0"};

/// A kind whose `ListTagsForResource` fails if there is no such object.
struct ArnKind {
  std::string_view kind;
  const aws::Service& service;
  std::string_view resourceType;
};

constexpr ArnKind kArnKinds[] = {{kStateMachine, kStepFunctions, "stateMachine"},
                                 {kActivity, kStepFunctions, "activity"},
                                 {kLogDestination, aws::kLogs, "destination"},
                                 {kDeliverySource, aws::kLogs, "delivery-source"},
                                 {kDeliveryDestination, aws::kLogs, "delivery-destination"}};

Holder tagsByArn(aws::Session& session, const ArnKind& kind, const std::string& name) {
  const auto& identity = session.client.identity();
  const auto arn = fmt::format("arn:{}:{}:{}:{}:{}:{}", identity.partition, kind.service.name,
                               identity.region, identity.account, kind.resourceType, name);
  auto reply = BIVY_TRY(aws::ifFound(
      session.client.json(kind.service, "ListTagsForResource", {{"resourceArn", arn}})));
  if (!reply) return std::nullopt;
  // Logs gives a map, and Step Functions a list of pairs.
  const Object shown{.values = *std::move(reply)};
  auto tags = shown.map("tags");
  for (const auto* pair : valuesAt(shown.values, "tags")) {
    tags.emplace(textAt(*pair, "key"), textAt(*pair, "value"));
  }
  return tags;
}

Holder tagsOfAlarm(aws::Session& session, const std::string& name) {
  const auto reply = BIVY_TRY(session.client.query(kCloudWatch, "DescribeAlarms",
                                                   {{"AlarmNames.member.1", name},
                                                    {"AlarmTypes.member.1", "MetricAlarm"},
                                                    {"AlarmTypes.member.2", "CompositeAlarm"}}));
  for (const auto* set : {"MetricAlarms", "CompositeAlarms"}) {
    if (reply.items(set).empty()) continue;
    const auto& arn = reply.items(set).front().text("AlarmArn");
    return aws::iamTags(
        BIVY_TRY(session.client.query(kCloudWatch, "ListTagsForResource", {{"ResourceARN", arn}})));
  }
  return std::nullopt;
}

Holder tagsOfClassicBalancer(aws::Session& session, const std::string& name) {
  const auto reply = BIVY_TRY(aws::ifFound(
      session.client.query(aws::kElb, "DescribeTags", {{"LoadBalancerNames.member.1", name}})));
  if (!reply) return std::nullopt;
  return aws::iamTags(reply->at("TagDescriptions/member"));
}

Holder tagsOf(aws::Session& session, const NameToCheck& name) {
  if (name.kind == kAlarm) return tagsOfAlarm(session, name.name);
  if (name.kind == eks::kClassicBalancer) return tagsOfClassicBalancer(session, name.name);
  const auto* kind = std::ranges::find(kArnKinds, name.kind, &ArnKind::kind);
  if (kind != std::end(kArnKinds)) return tagsByArn(session, *kind, name.name);
  return aws::services::tagsOfNamed(session, name.kind, name.name);
}

}  // namespace

Result<std::optional<std::string>> checkName(aws::Session& session, const NameToCheck& name,
                                             const std::string& uid) {
  const auto tags = BIVY_TRY(tagsOf(session, name));
  if (!tags || session.markIn(*tags, uid)) return std::nullopt;
  // The name is left out, as it may come from a sensitive value.
  return fmt::format(
      "{}: its name is taken in {} by an object without this resource's mark, which the create "
      "would take over; choose another name",
      name.address, name.region);
}

}  // namespace bivy::terraform
