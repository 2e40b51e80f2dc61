// RDS instances and clusters, with their groups and snapshots. None gets a final snapshot.

#include "plugins/aws/marked/services/table.hpp"

namespace bivy::aws::services {
namespace {

/// How RDS spells one type of object.
struct RdsType {
  const char* describeAction;
  const char* deleteAction;
  const char* setElement;
  /// The element and the parameter that name an object.
  const char* name;
  const char* arnElement;
  /// The other members are null for the groups, whose listings have no tags either.
  const char* createdElement = nullptr;
  const char* statusElement = nullptr;
  /// The AWS CLI's command that changes a database, up to its name.
  const char* modifyCommand = nullptr;
};

// clang-format off
constexpr RdsType
    kInstances{"DescribeDBInstances", "DeleteDBInstance", "DBInstances", "DBInstanceIdentifier",
               "DBInstanceArn", "InstanceCreateTime", "DBInstanceStatus",
               "modify-db-instance --db-instance-identifier"},
    kClusters{"DescribeDBClusters", "DeleteDBCluster", "DBClusters", "DBClusterIdentifier",
              "DBClusterArn", "ClusterCreateTime", "Status",
              "modify-db-cluster --db-cluster-identifier"},
    kSnapshots{"DescribeDBSnapshots", "DeleteDBSnapshot", "DBSnapshots", "DBSnapshotIdentifier",
               "DBSnapshotArn", "SnapshotCreateTime", "Status"},
    kClusterSnapshots{"DescribeDBClusterSnapshots", "DeleteDBClusterSnapshot", "DBClusterSnapshots",
                      "DBClusterSnapshotIdentifier", "DBClusterSnapshotArn", "SnapshotCreateTime",
                      "Status"},
    kSubnetGroups{"DescribeDBSubnetGroups", "DeleteDBSubnetGroup", "DBSubnetGroups",
                  "DBSubnetGroupName", "DBSubnetGroupArn"},
    kParameterGroups{"DescribeDBParameterGroups", "DeleteDBParameterGroup", "DBParameterGroups",
                     "DBParameterGroupName", "DBParameterGroupArn"},
    kClusterParameterGroups{"DescribeDBClusterParameterGroups", "DeleteDBClusterParameterGroup",
                            "DBClusterParameterGroups", "DBClusterParameterGroupName",
                            "DBClusterParameterGroupArn"};
// clang-format on

bool isSnapshot(const RdsType& type) { return &type == &kSnapshots || &type == &kClusterSnapshots; }

/// The instances of a Multi-AZ cluster, unlike Aurora's, can only be deleted with the cluster.
bool deletesItsInstances(const std::string& clusterEngine) {
  return clusterEngine == "mysql" || clusterEngine == "postgres";
}

Object objectOf(const RdsType& type, const Xml& item) {
  Object object{.id = item.text(type.arnElement)};
  if (type.statusElement == nullptr) return object;
  object.tags = tagsIn(item.at("TagList"));
  object.created = parseTime(item.text(type.createdElement));
  object.deleting = item.text(type.statusElement) == "deleting";
  if (type.modifyCommand != nullptr && item.text("DeletionProtection") == "true") {
    object.unprotect = fmt::format("aws rds {} {} --no-deletion-protection", type.modifyCommand,
                                   item.text(type.name));
  }
  return object;
}

Result<Objects> listAll(Session& session, const RdsType& type) {
  // Automated snapshots may have a copy of the mark, and go with their database.
  const auto params = isSnapshot(type) ? Params{{"SnapshotType", "manual"}} : Params{};
  Objects objects;
  for (const auto& item :
       BIVY_TRY(session.client.queryAll(kRds, type.describeAction, params, type.setElement))) {
    const auto& name = item.text(type.name);
    if (name.starts_with("default.") || (&type == &kSubnetGroups && name == "default")) continue;
    if (&type == &kInstances && !item.text(kClusters.name).empty() &&
        deletesItsInstances(item.text("Engine"))) {
      continue;
    }
    objects.push_back(objectOf(type, item));
  }
  return objects;
}

/// Gives an element with no name if RDS lists none.
Result<Xml> readOne(Session& session, const RdsType& type, const std::string& nameOrArn) {
  auto items = BIVY_TRY(session.client.queryAll(
      kRds, type.describeAction, {{type.name, lastPart(nameOrArn, ':')}}, type.setElement));
  return items.empty() ? Xml{} : std::move(items.front());
}

Result<MaybeObject> describeOne(Session& session, const RdsType& type, const std::string& arn) {
  const auto item = BIVY_TRY(readOne(session, type, arn));
  if (item.name.empty()) return std::nullopt;
  auto object = objectOf(type, item);
  // A cluster's protection and keep tag are meant for its instances too.
  if (&type == &kInstances && !item.text(kClusters.name).empty() && !object.deleting) {
    const auto cluster =
        objectOf(kClusters, BIVY_TRY(readOne(session, kClusters, item.text(kClusters.name))));
    if (cluster.tags &&
        valueOf(*cluster.tags, kUidTag) == valueOf(object.tags.value_or(Tags{}), kUidTag)) {
      if (!cluster.unprotect.empty()) object.unprotect = cluster.unprotect;
      if (object.tags && cluster.tags->contains(kKeepTag)) object.tags->emplace(kKeepTag, "");
    }
  }
  return object;
}

Result<Tags> groupTags(Session& session, const std::string& arn) {
  return tagsIn(BIVY_TRY(session.client.query(kRds, "ListTagsForResource", {{"ResourceName", arn}}))
                    .at("TagList"));
}

Result<Removal> startDelete(Session& session, const RdsType& type, const std::string& nameOrArn) {
  Params params{{type.name, lastPart(nameOrArn, ':')}};
  if (type.modifyCommand != nullptr) {
    params.insert({{"SkipFinalSnapshot", "true"}, {"DeleteAutomatedBackups", "true"}});
  }
  auto reply = session.client.query(kRds, type.deleteAction, std::move(params));
  // RDS has a code such as InvalidDBSubnetGroupStateFault for each type that is busy or in use.
  if (!reply && reply.error().code.starts_with("InvalidDB") &&
      reply.error().code.find("State") != std::string::npos) {
    reply.error().class_ = ErrorClass::InUse;
  }
  return type.statusElement == nullptr ? removedBy(reply) : startedBy(reply);
}

Result<Removal> removeCluster(Session& session, const DestroyRequest& request) {
  const auto cluster = BIVY_TRY(readOne(session, kClusters, request.id));
  const auto& members = cluster.items("DBClusterMembers");
  if (members.empty() || deletesItsInstances(cluster.text("Engine"))) {
    return startDelete(session, kClusters, request.id);
  }
  const TimeSlice slice(session);
  for (const auto& member : members) {
    const auto& name = member.text(kInstances.name);
    const auto instance = objectOf(kInstances, BIVY_TRY(readOne(session, kInstances, name)));
    if (instance.deleting) continue;
    BIVY_TRY(requireRemovable(request, {kDbInstance, instance.id}, instance.tags.value_or(Tags{})));
    BIVY_TRY(startDelete(session, kInstances, name));
    if (slice.isOver()) break;
  }
  return emptying("instances");
}

template <const RdsType& kType>
Row rowOf(const char* kind, const std::vector<const char*>& before, Duration typicalTime = {}) {
  return {
      .kind = kind,
      .list = [](Session& session, const UidFilter& /*uid*/) { return listAll(session, kType); },
      .tags = groupTags,
      .describe = [](Session& session,
                     const std::string& arn) { return describeOne(session, kType, arn); },
      .remove =
          [](Session& session, const DestroyRequest& request) {
            return &kType == &kClusters ? removeCluster(session, request)
                                        : startDelete(session, kType, request.id);
          },
      .before = before,
      .typicalTime = typicalTime};
}

}  // namespace

Kinds databaseKinds() {
  const std::vector used{kDbSubnetGroup, kDbParameterGroup, kDbClusterParameterGroup,
                         kKmsKey,        "subnet",          "security-group",
                         "role",         "internet-gateway"};
  auto usedByInstances = used;
  usedByInstances.push_back(kDbCluster);
  return kindsOf({rowOf<kInstances>(kDbInstance, usedByInstances, 4min),
                  rowOf<kClusters>(kDbCluster, used, 2min),
                  rowOf<kSnapshots>(kDbSnapshot, {kKmsKey}, 10s),
                  rowOf<kClusterSnapshots>(kDbClusterSnapshot, {kKmsKey}, 10s),
                  rowOf<kSubnetGroups>(kDbSubnetGroup, {"subnet"}),
                  rowOf<kParameterGroups>(kDbParameterGroup, {}),
                  rowOf<kClusterParameterGroups>(kDbClusterParameterGroup, {})});
}

}  // namespace bivy::aws::services
