// The queue from which Karpenter hears that an instance is about to go, and the rules that fill it.
// The id of either is its name.

#include "plugins/aws/network.hpp"
#include "plugins/aws/tag_list.hpp"
#include "plugins/karpenter/kinds.hpp"

namespace bivy::karpenter {
namespace {

using aws::kEvents;
using aws::kSqs;
using aws::Session;

constexpr const char* kTargetId = "bivy";

std::string arnOf(const Session& session, const aws::Service& service, const std::string& path) {
  const auto& identity = session.client.identity();
  return fmt::format("arn:{}:{}:{}:{}:{}", identity.partition, service.name, identity.region,
                     identity.account, path);
}

std::string namePrefix(const aws::UidFilter& uid) { return uid ? nameOfPart(*uid, "") : "bivy-"; }

Result<Removal> removalOf(Result<JsonObject> reply) {
  return BIVY_TRY(aws::ifFound(std::move(reply))) ? sdk::removed() : sdk::notFound();
}

/// A kind whose create would succeed on a stranger's object, so the name is read first.
template <class Spec>
class Named : public sdk::Kind<Session, Spec> {
 protected:
  virtual Result<eks::Names> names(Session& session, const std::string& prefix) const = 0;
  /// A "not found" error if there is no such object.
  virtual Result<aws::Tags> tagsOn(Session& session, const std::string& name) const = 0;
  virtual Result<> make(Session& session, const Spec& spec, const Mark& mark,
                        const aws::Tags& tags) const = 0;
  virtual Result<Removal> remove(Session& session, const std::string& name) const = 0;
  virtual aws::TagWriter tagWriter(Session& session, const std::string& name) const = 0;

 private:
  Result<Observation> create(Session& session, const Spec& spec,
                             const CreateRequest& request) const final {
    const auto name = aws::nameOf(request.mark);
    if (BIVY_TRY(aws::ifFound(tagsOn(session, name)))) {
      return aws::resolveNameClash({ErrorClass::Conflict, name + " still exists", true},
                                   status(session, spec, {request}),
                                   "destroy this resource and create it again");
    }
    BIVY_TRY(
        make(session, spec, request.mark, eks::tagsOf(eks::withoutTerms(request.mark), spec.tags)));
    return Observation{Presence::Pending, name};
  }

  Result<Observation> status(Session& session, const Spec& spec,
                             const StatusRequest& request) const final {
    const auto name = aws::nameOf(request.mark);
    const auto tags = BIVY_TRY(aws::ifFound(tagsOn(session, name)));
    if (!tags) return Observation{Presence::Absent};
    return aws::withTagDrift(aws::judgeByMark(session, *tags, request, {Presence::Ready, name}),
                             spec.tags, *tags);
  }

  bool canUpdate(const Spec& from, const Spec& to) const final {
    return aws::differOnlyInTags(from, to);
  }

  Result<UpdateStep> update(Session& session, const sdk::SpecChange<Spec>& change,
                            const UpdateRequest& request) const final {
    const auto tags = BIVY_TRY(aws::ifFound(tagsOn(session, request.id)));
    if (!tags) return aws::absent();
    return aws::updateTags(session, *tags, change, request, tagWriter(session, request.id));
  }

  Result<std::vector<Found>> list(Session& session, const aws::UidFilter& uid) const final {
    std::vector<Found> found;
    for (const auto& name : BIVY_TRY(names(session, namePrefix(uid)))) {
      const auto tags = BIVY_TRY(aws::ifFound(tagsOn(session, name)));
      if (const auto mark = tags ? session.markIn(*tags, uid) : std::nullopt) {
        found.push_back({.kind = this->info().name, .id = name, .mark = eks::withoutTerms(*mark)});
      }
    }
    return found;
  }

  Result<Removal> destroy(Session& session, const DestroyRequest& request) const final {
    const auto tags = BIVY_TRY(aws::ifFound(tagsOn(session, request.id)));
    if (!tags || !session.markIn(*tags, request.uid)) return sdk::notFound();
    return remove(session, request.id);
  }
};

class Queue final : public Named<aws::TagsSpec> {
  KindInfo info() const override { return {kQueue}; }

  /// A call on the queue, which goes by its URL.
  static Result<JsonObject> callOn(Session& session, const char* action, const std::string& name,
                                   JsonObject body = {}) {
    auto found = BIVY_TRY(session.client.json(kSqs, "GetQueueUrl", {{"QueueName", name}}));
    body["QueueUrl"] = found["QueueUrl"];
    return session.client.json(kSqs, action, body);
  }

  aws::TagWriter tagWriter(Session& session, const std::string& name) const override {
    const auto send = [&session, name](const char* action, const char* field, const Json& value) {
      return aws::withoutValue(callOn(session, action, name, {{field, value}}));
    };
    return {[send](const aws::Tags& tags) { return send("TagQueue", "Tags", toJson(tags)); },
            [send](const eks::Names& keys) { return send("UntagQueue", "TagKeys", toJson(keys)); }};
  }

  Result<eks::Names> names(Session& session, const std::string& prefix) const override {
    // Without a limit, SQS stops at 1,000 and gives no token.
    const JsonObject query{{"QueueNamePrefix", prefix}, {"MaxResults", 1000}};
    const auto listed = BIVY_TRY(session.client.jsonAll(kSqs, "ListQueues", query, "QueueUrls"));
    auto urls = BIVY_TRY(eks::api::decode<eks::Names>("sqs:ListQueues", listed));
    for (auto& url : urls) url.erase(0, url.rfind('/') + 1);
    return urls;
  }

  Result<aws::Tags> tagsOn(Session& session, const std::string& name) const override {
    auto reply = BIVY_TRY(callOn(session, "ListQueueTags", name));
    reply.emplace("Tags", JsonObject{});
    return eks::api::decode<aws::Tags>("sqs:ListQueueTags", reply["Tags"]);
  }

  Result<> make(Session& session, const aws::TagsSpec& /*spec*/, const Mark& mark,
                const aws::Tags& tags) const override {
    const auto name = aws::nameOf(mark);
    JsonObject statement{{"Effect", "Allow"},
                         {"Action", "sqs:SendMessage"},
                         {"Resource", arnOf(session, kSqs, name)}};
    eks::api::setMember(statement, "Principal.Service", "events.amazonaws.com");
    eks::api::setMember(statement, "Condition.ArnLike.aws:SourceArn",
                        Json(arnOf(session, kEvents, "rule/" + namePrefix(mark.uid) + '*')));
    const JsonObject policy{{"Version", "2012-10-17"}, {"Statement", JsonArray(1, statement)}};
    const StringMap attributes{{"MessageRetentionPeriod", "300"},
                               {"SqsManagedSseEnabled", "true"},
                               {"Policy", bivy::serialize(policy)}};
    return aws::withoutValue(session.client.json(
        kSqs, "CreateQueue",
        {{"QueueName", name}, {"Attributes", toJson(attributes)}, {"tags", toJson(tags)}}));
  }

  Result<Removal> remove(Session& session, const std::string& name) const override {
    return removalOf(callOn(session, "DeleteQueue", name));
  }
};

Result<aws::Tags> tagsOfRule(Session& session, const std::string& name) {
  // Only this call is documented to say that there is no such rule.
  auto rule = BIVY_TRY(session.client.json(kEvents, "DescribeRule", {{"Name", name}}));
  const Json reply =
      BIVY_TRY(session.client.json(kEvents, "ListTagsForResource", {{"ResourceARN", rule["Arn"]}}));
  aws::Tags tags;
  for (const auto& tag : kube::itemsAt(reply, "/Tags")) {
    tags[kube::textAt(tag, "/Key")] = kube::textAt(tag, "/Value");
  }
  return tags;
}

Result<JsonArray> targetIds(Session& session, const std::string& rule) {
  const auto targets = BIVY_TRY(aws::ifFound(
      session.client.jsonAll(kEvents, "ListTargetsByRule", {{"Rule", rule}}, "Targets")));
  JsonArray ids;
  for (const auto& target : targets.value_or(JsonArray{})) {
    ids.push_back(kube::valueAt(target, "/Id"));
  }
  return ids;
}

/// These calls succeed even where they have done nothing.
Result<> changeTargets(Session& session, const char* action, const JsonObject& body) {
  const Json reply = BIVY_TRY(session.client.json(kEvents, action, body));
  if (kube::itemsAt(reply, "/FailedEntries").empty()) return {};
  return fail(ErrorClass::Transient, "events:{}: {}", action,
              kube::textAt(reply, "/FailedEntries/0/ErrorMessage"));
}

class EventRule final : public Named<EventRuleSpec> {
  KindInfo info() const override { return {kEventRule}; }

  Result<eks::Names> names(Session& session, const std::string& prefix) const override {
    eks::Names all;
    for (const auto& rule : BIVY_TRY(
             session.client.jsonAll(kEvents, "ListRules", {{"NamePrefix", prefix}}, "Rules"))) {
      all.push_back(kube::textAt(rule, "/Name"));
    }
    return all;
  }

  Result<aws::Tags> tagsOn(Session& session, const std::string& name) const override {
    return tagsOfRule(session, name);
  }

  Result<> make(Session& session, const EventRuleSpec& spec, const Mark& mark,
                const aws::Tags& tags) const override {
    return aws::withoutValue(session.client.json(kEvents, "PutRule",
                                                 {{"Name", aws::nameOf(mark)},
                                                  {"EventPattern", bivy::serialize(spec.pattern)},
                                                  {"Tags", listed(tags)}}));
  }

  static Json listed(const aws::Tags& tags) {
    aws::TagList list;
    for (const auto& [key, value] : tags) list.push_back({key, value});
    return toJson(list);
  }

  aws::TagWriter tagWriter(Session& session, const std::string& name) const override {
    const auto send = [&session, arn = arnOf(session, kEvents, "rule/" + name)](
                          const char* action, const char* field, const Json& value) {
      return aws::withoutValue(
          session.client.json(kEvents, action, {{"ResourceARN", arn}, {field, value}}));
    };
    return {
        [send](const aws::Tags& tags) { return send("TagResource", "Tags", listed(tags)); },
        [send](const eks::Names& keys) { return send("UntagResource", "TagKeys", toJson(keys)); }};
  }

  Result<Removal> remove(Session& session, const std::string& name) const override {
    if (const auto ids = BIVY_TRY(targetIds(session, name)); !ids.empty()) {
      BIVY_TRY(changeTargets(session, "RemoveTargets", {{"Rule", name}, {"Ids", ids}}));
    }
    return removalOf(session.client.json(kEvents, "DeleteRule", {{"Name", name}}));
  }
};

/// A target's id is that of its rule.
class EventTarget final : public aws::Link<EventTargetSpec> {
  KindInfo info() const override { return {.name = kEventTarget, .takesToken = true}; }

  Result<Observation> create(Session& session, const EventTargetSpec& spec,
                             const CreateRequest& request) const override {
    const auto& rule = aws::idOf(request, spec.eventRule);
    const JsonObject target{{"Id", kTargetId},
                            {"Arn", arnOf(session, kSqs, aws::idOf(request, kQueue))}};
    BIVY_TRY(
        changeTargets(session, "PutTargets", {{"Rule", rule}, {"Targets", JsonArray(1, target)}}));
    return seen(true, rule);
  }

  Result<Observation> status(Session& session, const EventTargetSpec& spec,
                             const StatusRequest& request) const override {
    const auto& rule = aws::idOf(request, spec.eventRule);
    const auto ids = BIVY_TRY(targetIds(session, rule));
    const auto queue = BIVY_TRY(aws::ifFound(
        session.client.json(kSqs, "GetQueueUrl", {{"QueueName", aws::idOf(request, kQueue)}})));
    return seen(queue && std::count(ids.begin(), ids.end(), Json(kTargetId)) > 0, rule);
  }
};

}  // namespace

aws::Kinds eventKinds() { return aws::makeKinds<Queue, EventRule, EventTarget>(); }

}  // namespace bivy::karpenter
