// SQS queues, SNS topics, and EventBridge's rules and buses.

#include "plugins/aws/marked/services/table.hpp"

namespace bivy::aws::services {
namespace {

Result<Objects> listQueues(Session& session, const UidFilter& /*uid*/) {
  // Without `MaxResults`, SQS stops at a thousand and gives no token.
  auto queues = BIVY_TRY(
      objectsOf(session.client.jsonAll(kSqs, "ListQueues", {{"MaxResults", 1000}}, "QueueUrls")));
  for (auto& queue : queues) queue.arn = arnOf(session, "sqs", lastPart(queue.id, '/'));
  return queues;
}

Result<Tags> queueTags(Session& session, const std::string& url) {
  return jsonTags(session, kSqs, "ListQueueTags", {{"QueueUrl", url}}, "Tags");
}

Result<MaybeObject> describeQueue(Session& session, const std::string& url) {
  auto reply = BIVY_TRY(
      session.client.json(kSqs, "GetQueueAttributes",
                          {{"QueueUrl", url}, {"AttributeNames", JsonArray{"CreatedTimestamp"}}}));
  const auto seconds = parseJson(textOf(reply["Attributes"], "CreatedTimestamp")).value_or(Json());
  return Object{.id = url, .created = timeOf(JsonObject{{"seconds", seconds}}, "seconds")};
}

Result<Removal> removeQueue(Session& session, const DestroyRequest& request) {
  return removedBy(session.client.json(kSqs, "DeleteQueue", {{"QueueUrl", request.id}}));
}

Result<Objects> listTopics(Session& session, const UidFilter& /*uid*/) {
  Objects topics;
  for (const auto& topic : BIVY_TRY(session.client.queryAll(kSns, "ListTopics", {}, "Topics"))) {
    topics.push_back({.id = topic.text("TopicArn")});
  }
  return topics;
}

Result<Tags> topicTags(Session& session, const std::string& arn) {
  return tagsIn(BIVY_TRY(session.client.query(kSns, "ListTagsForResource", {{"ResourceArn", arn}}))
                    .at("Tags"));
}

Result<Removal> removeTopic(Session& session, const DestroyRequest& request) {
  return removedBy(session.client.query(kSns, "DeleteTopic", {{"TopicArn", request.id}}));
}

Result<Tags> eventTags(Session& session, const std::string& arn) {
  return jsonTags(session, kEvents, "ListTagsForResource", {{"ResourceARN", arn}}, "Tags");
}

/// What follows the type in an ARN, such as `<bus>/<rule>`.
std::string pathIn(const std::string& arn) { return arn.substr(arn.find('/') + 1); }

Result<JsonArray> allBuses(Session& session) {
  return session.client.jsonAll(kEvents, "ListEventBuses", {{"Limit", 100}}, "EventBuses");
}

/// Another service's rules are left out, as it removes them itself.
Result<Objects> rulesOn(Session& session, const std::string& bus) {
  const auto listed = BIVY_TRY(ifFound(session.client.jsonAll(
      kEvents, "ListRules", {{"EventBusName", bus}, {"Limit", 100}}, "Rules")));
  Objects rules;
  for (const auto& rule : listed.value_or(JsonArray{})) {
    if (textOf(rule, "ManagedBy").empty()) rules.push_back({.id = textOf(rule, "Arn")});
  }
  return rules;
}

Result<Objects> listRules(Session& session, const UidFilter& /*uid*/) {
  Objects rules;
  for (const auto& bus : BIVY_TRY(allBuses(session))) {
    std::ranges::copy(BIVY_TRY(rulesOn(session, textOf(bus, "Name"))), std::back_inserter(rules));
  }
  return rules;
}

Result<> deleteRule(Session& session, const std::string& arn) {
  const auto path = pathIn(arn);
  const auto slash = path.rfind('/');
  const auto bus = slash == std::string::npos ? "default" : path.substr(0, slash);
  const auto name = lastPart(path, '/');
  JsonObject which{{"Rule", name}, {"EventBusName", bus}};
  JsonArray ids;
  for (const auto& target :
       BIVY_TRY(session.client.jsonAll(kEvents, "ListTargetsByRule", which, "Targets"))) {
    ids.push_back(memberOf(target, "Id"));
  }
  if (!ids.empty()) {
    which["Ids"] = std::move(ids);
    const Json reply = BIVY_TRY(session.client.json(kEvents, "RemoveTargets", which));
    if (const auto& failed = itemsOf(reply, "FailedEntries"); !failed.empty()) {
      return fail(ErrorClass::Transient, "events:RemoveTargets: {}",
                  textOf(failed.front(), "ErrorMessage"));
    }
  }
  return withoutValue(
      session.client.json(kEvents, "DeleteRule", {{"Name", name}, {"EventBusName", bus}}));
}

Result<Removal> removeRule(Session& session, const DestroyRequest& request) {
  return removedBy(deleteRule(session, request.id));
}

/// The default bus takes tags too, and cannot be deleted.
Result<Objects> listBuses(Session& session, const UidFilter& /*uid*/) {
  Objects buses;
  for (const auto& bus : BIVY_TRY(allBuses(session))) {
    if (textOf(bus, "Name") == "default" || !textOf(bus, "ManagedBy").empty()) continue;
    buses.push_back({.id = textOf(bus, "Arn"), .created = timeOf(bus, "CreationTime")});
  }
  return buses;
}

Result<Removal> removeBus(Session& session, const DestroyRequest& request) {
  const TimeSlice slice(session);
  const auto name = pathIn(request.id);
  for (const auto& rule : BIVY_TRY(rulesOn(session, name))) {
    const auto tags = BIVY_TRY(eventTags(session, rule.id));
    BIVY_TRY(requireRemovable(request, {kEventRule, rule.id}, tags));
    BIVY_TRY(deleteRule(session, rule.id));
    if (slice.isOver()) return emptying("rules");
  }
  return removedBy(session.client.json(kEvents, "DeleteEventBus", {{"Name", name}}));
}

}  // namespace

Row queueRow() {
  return {.kind = kQueue,
          .list = listQueues,
          .tags = queueTags,
          .describe = describeQueue,
          .remove = removeQueue,
          .before = {kKmsKey}};
}

Row topicRow() {
  return {.kind = kTopic,
          .list = listTopics,
          .tags = topicTags,
          .remove = removeTopic,
          .before = {kKmsKey},
          .interval = 100ms};
}

Row ruleRow() {
  // A rule that stays could start what has just been removed.
  return {.kind = kEventRule,
          .list = listRules,
          .tags = eventTags,
          .remove = removeRule,
          .before = {kEventBus, kFunction, kEcsCluster, "role"}};
}

Kinds messagingKinds() {
  return kindsOf({queueRow(),
                  topicRow(),
                  ruleRow(),
                  {.kind = kEventBus,
                   .list = listBuses,
                   .tags = eventTags,
                   .remove = removeBus,
                   .before = {kKmsKey}}});
}

}  // namespace bivy::aws::services
