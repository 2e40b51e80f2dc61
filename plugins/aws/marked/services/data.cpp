// DynamoDB tables, log groups, secrets, parameters, and the KMS keys that encrypt them.

#include "plugins/aws/marked/services/table.hpp"

#include <bivy/encoding.hpp>

namespace bivy::aws::services {
namespace {

/// The shortest wait that KMS allows.
constexpr std::chrono::days kKeyDeletionDelay{7};

Result<Objects> listTables(Session& session, const UidFilter& /*uid*/) {
  constexpr auto kByName = kDynamoDb.pagedBy("ExclusiveStartTableName", "LastEvaluatedTableName");
  auto tables =
      BIVY_TRY(objectsOf(session.client.jsonAll(kByName, "ListTables", {}, "TableNames")));
  for (auto& table : tables) table.arn = arnOf(session, "dynamodb", "table/" + table.id);
  return tables;
}

Result<Json> readTable(Session& session, const std::string& name) {
  return BIVY_TRY(
      session.client.json(kDynamoDb, "DescribeTable", {{"TableName", name}}, "Table"))["Table"];
}

Result<MaybeObject> describeTable(Session& session, const std::string& name) {
  const auto table = BIVY_TRY(readTable(session, name));
  Object object{.id = name,
                .created = timeOf(table, "CreationDateTime"),
                .deleting = textOf(table, "TableStatus") == "DELETING"};
  if (isTrue(table, "DeletionProtectionEnabled")) {
    object.unprotect = fmt::format(
        "aws dynamodb update-table --table-name {} --no-deletion-protection-enabled", name);
  }
  return object;
}

Result<Tags> tableTags(Session& session, const std::string& name) {
  const auto read = [&]() -> Result<Tags> {
    return tagsIn(BIVY_TRY(session.client.jsonAll(
        kDynamoDb.omittingEmptyLists(), "ListTagsOfResource",
        {{"ResourceArn", arnOf(session, "dynamodb", "table/" + name)}}, "Tags")));
  };
  auto tags = read();
  if (tags || !isNotFound(tags.error())) return tags;
  // DynamoDB gives this error for a table that it is still creating, and for good once it has
  // archived one.
  const auto status = textOf(BIVY_TRY(readTable(session, name)), "TableStatus");
  if (status == "CREATING") {
    return refuse(ErrorClass::Transient, "the tags of the new table {} do not show yet", name);
  }
  // The table may have become active since the first read.
  return status == "ACTIVE" ? read() : tags;
}

Result<Removal> removeTable(Session& session, const DestroyRequest& request) {
  return startedBy(session.client.json(kDynamoDb, "DeleteTable", {{"TableName", request.id}}));
}

Object logGroupOf(const Session& session, const Json& group) {
  const auto name = textOf(group, "logGroupName");
  Object object{.id = name, .arn = arnOf(session, "logs", "log-group:" + name)};
  if (const auto* created = memberOf(group, "creationTime").if_int64()) {
    object.created = Time(Duration(*created));
  }
  if (isTrue(group, "deletionProtectionEnabled")) {
    object.unprotect = fmt::format(
        "aws logs put-log-group-deletion-protection --log-group-identifier {} "
        "--no-deletion-protection-enabled",
        shellQuote(name));
  }
  return object;
}

Result<Objects> logGroupsWith(Session& session, const JsonObject& filter) {
  Objects groups;
  for (const auto& group :
       BIVY_TRY(session.client.jsonAll(kLogs, "DescribeLogGroups", filter, "logGroups"))) {
    groups.push_back(logGroupOf(session, group));
  }
  return groups;
}

Result<Objects> listLogGroups(Session& session, const UidFilter& /*uid*/) {
  return logGroupsWith(session, {});
}

Result<MaybeObject> describeLogGroup(Session& session, const std::string& name) {
  for (auto& group : BIVY_TRY(logGroupsWith(session, {{"logGroupNamePrefix", name}}))) {
    if (group.id == name) return std::move(group);
  }
  return std::nullopt;
}

Result<Tags> logGroupTags(Session& session, const std::string& name) {
  // A name may have this sign and an ARN may not, which leaves only the older call.
  if (name.find('#') != std::string::npos) {
    return jsonTags(session, kLogs, "ListTagsLogGroup", {{"logGroupName", name}}, "tags");
  }
  return jsonTags(session, kLogs, "ListTagsForResource",
                  {{"resourceArn", arnOf(session, "logs", "log-group:" + name)}}, "tags");
}

Result<Removal> removeLogGroup(Session& session, const DestroyRequest& request) {
  return removedBy(session.client.json(kLogs, "DeleteLogGroup", {{"logGroupName", request.id}}));
}

Object secretOf(const Json& secret) {
  return {.id = textOf(secret, "ARN"),
          .tags = tagsIn(memberOf(secret, "Tags")),
          .created = timeOf(secret, "CreatedDate")};
}

/// A replica goes with its primary, and a secret that another service owns goes with what it was
/// made for.
bool goesWithAnother(const Session& session, const Json& secret) {
  const auto primary = textOf(secret, "PrimaryRegion");
  return (!primary.empty() && primary != session.client.identity().region) ||
         !textOf(secret, "OwningService").empty();
}

/// A secret in its recovery window is listed, as it still has its name.
Result<Objects> listSecrets(Session& session, const UidFilter& uid) {
  const JsonObject filter{{"Key", uid ? "tag-value" : "tag-key"},
                          {"Values", JsonArray{Json(uid.value_or(kUidTag))}}};
  const JsonObject request{
      {"Filters", JsonArray{Json(filter)}}, {"IncludePlannedDeletion", true}, {"MaxResults", 100}};
  Objects secrets;
  for (const auto& secret :
       BIVY_TRY(session.client.jsonAll(kSecretsManager, "ListSecrets", request, "SecretList"))) {
    secrets.push_back(secretOf(secret));
  }
  // ListSecrets may lag five minutes, so the tagging API adds candidates for `describeSecret`.
  // `addOthers` says so if that API fails.
  const auto start = arnOf(session, "secretsmanager", "secret:");
  for (const auto& [arn, tags] :
       taggedObjects(session, uid).value_or(std::map<std::string, Tags>{})) {
    if (arn.starts_with(start) && std::ranges::count(secrets, arn, &Object::id) == 0) {
      secrets.push_back({arn, tags});
    }
  }
  return secrets;
}

Result<JsonObject> readSecret(Session& session, const std::string& arn) {
  return session.client.json(kSecretsManager, "DescribeSecret", {{"SecretId", arn}});
}

Result<MaybeObject> describeSecret(Session& session, const std::string& arn) {
  const Json secret = BIVY_TRY(readSecret(session, arn));
  return goesWithAnother(session, secret) ? MaybeObject() : secretOf(secret);
}

Result<Removal> removeSecret(Session& session, const DestroyRequest& request) {
  const Json secret = BIVY_TRY(readSecret(session, request.id));
  JsonArray regions;
  for (const auto& replica : itemsOf(secret, "ReplicationStatus")) {
    regions.push_back(memberOf(replica, "Region"));
  }
  if (!regions.empty()) {
    BIVY_TRY(session.client.json(kSecretsManager, "RemoveRegionsFromReplication",
                                 {{"SecretId", request.id}, {"RemoveReplicaRegions", regions}}));
    return emptying("replicas");
  }
  return startedBy(
      session.client.json(kSecretsManager, "DeleteSecret",
                          {{"SecretId", request.id}, {"ForceDeleteWithoutRecovery", true}}));
}

Result<Tags> parameterTags(Session& session, const std::string& name) {
  auto tags = jsonTags(session, kSsm, "ListTagsForResource",
                       {{"ResourceType", "Parameter"}, {"ResourceId", name}}, "TagList");
  if (!tags && tags.error().code == "InvalidResourceId") tags.error().code = "ParameterNotFound";
  return tags;
}

/// The server filters by tag, so the tags are read here and a denial is about an object of ours.
Result<Objects> listParameters(Session& session, const UidFilter& uid) {
  const JsonObject filter{{"Key", fmt::format("tag:{}", uid ? kUidTag : kProviderTag)},
                          {"Values", JsonArray{Json(uid.value_or(session.provider))}}};
  const JsonObject request{{"ParameterFilters", JsonArray{Json(filter)}}, {"MaxResults", 50}};
  Objects parameters;
  for (const auto& parameter :
       BIVY_TRY(session.client.jsonAll(kSsm, "DescribeParameters", request, "Parameters"))) {
    const auto name = textOf(parameter, "Name");
    if (auto tags = BIVY_TRY(ifFound(parameterTags(session, name)))) {
      parameters.push_back({name, std::move(tags), timeOf(parameter, "LastModifiedDate")});
    }
  }
  return parameters;
}

Result<Removal> removeParameter(Session& session, const DestroyRequest& request) {
  return removedBy(session.client.json(kSsm, "DeleteParameter", {{"Name", request.id}}));
}

/// AWS's own keys are left out: nobody can tag them, and some refuse to be asked.
Result<Objects> listKeys(Session& session, const UidFilter& /*uid*/) {
  const auto listed = BIVY_TRY(session.client.jsonAll(kKms, "ListKeys", {{"Limit", 1000}}, "Keys"));
  if (listed.empty()) return {};
  std::set<std::string> ofAws;
  for (const auto& alias :
       BIVY_TRY(session.client.jsonAll(kKms, "ListAliases", {{"Limit", 100}}, "Aliases"))) {
    if (textOf(alias, "AliasName").starts_with("alias/aws/")) {
      ofAws.insert(textOf(alias, "TargetKeyId"));
    }
  }
  Objects keys;
  for (const auto& key : listed) {
    const auto id = textOf(key, "KeyId");
    if (!ofAws.contains(id)) keys.push_back({.id = id, .arn = textOf(key, "KeyArn")});
  }
  return keys;
}

Result<Tags> keyTags(Session& session, const std::string& id) {
  return tagsIn(BIVY_TRY(session.client.jsonAll(kKms.omittingEmptyLists(), "ListResourceTags",
                                                {{"KeyId", id}}, "Tags")));
}

/// A key that is scheduled for deletion counts as gone.
Result<MaybeObject> describeKey(Session& session, const std::string& id) {
  auto reply = BIVY_TRY(session.client.json(kKms, "DescribeKey", {{"KeyId", id}}, "KeyMetadata"));
  const auto& key = reply["KeyMetadata"];
  const auto state = textOf(key, "KeyState");
  if (state != "PendingDeletion" && state != "PendingReplicaDeletion") {
    return Object{.id = id, .created = timeOf(key, "CreationDate")};
  }
  // Sweeps go on seeing the key for days, and need not all say so.
  const auto date = timeOf(key, "DeletionDate");
  if (!date || *date > session.client.now() + kKeyDeletionDelay - 1h) {
    session.notices.push_back(
        fmt::format("{} {} cannot be used any more, and AWS deletes it {}", kKmsKey, id,
                    date ? "at " + formatTime(std::chrono::floor<std::chrono::seconds>(*date))
                         : "after its replicas"));
  }
  return std::nullopt;
}

Result<Removal> removeKey(Session& session, const DestroyRequest& request) {
  const TimeSlice slice(session);
  // An alias would keep its name for as long as the key waits.
  for (const auto& alias :
       BIVY_TRY(session.client.jsonAll(kKms, "ListAliases", {{"KeyId", request.id}}, "Aliases"))) {
    if (textOf(alias, "TargetKeyId") != request.id) continue;
    BIVY_TRY(session.client.json(kKms, "DeleteAlias", {{"AliasName", textOf(alias, "AliasName")}}));
    if (slice.isOver()) return emptying("aliases");
  }
  return removedBy(session.client.json(
      kKms, "ScheduleKeyDeletion",
      {{"KeyId", request.id}, {"PendingWindowInDays", kKeyDeletionDelay.count()}}));
}

}  // namespace

Row logGroupRow() {
  // Whatever still writes to a group may make it again, without the mark.
  return {.kind = kLogGroup,
          .list = listLogGroups,
          .tags = logGroupTags,
          .describe = describeLogGroup,
          .remove = removeLogGroup,
          .before = {kKmsKey},
          .after = {"cluster", "instance", kFunction, kEcsService, kEcsCluster, kDbInstance,
                    kDbCluster},
          .interval = 250ms};
}

Row parameterRow() {
  return {.kind = kParameter,
          .list = listParameters,
          .tags = parameterTags,
          .remove = removeParameter,
          .before = {kKmsKey}};
}

Kinds dataKinds() {
  return kindsOf({logGroupRow(),
                  parameterRow(),
                  {.kind = kTable,
                   .list = listTables,
                   .tags = tableTags,
                   .describe = describeTable,
                   .remove = removeTable,
                   .before = {kKmsKey},
                   .typicalTime = 10s,
                   .interval = 100ms},
                  {.kind = kSecret,
                   .list = listSecrets,
                   .describe = describeSecret,
                   .remove = removeSecret,
                   .before = {kKmsKey},
                   .typicalTime = 10s,
                   .userNamed = false},
                  {.kind = kKmsKey,
                   .list = listKeys,
                   .tags = keyTags,
                   .describe = describeKey,
                   .remove = removeKey,
                   .after = {"cluster", "instance", "volume", "file-system"},
                   .userNamed = false}});
}

}  // namespace bivy::aws::services
