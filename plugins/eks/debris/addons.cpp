// What add-ons make beside interfaces and data: the log groups of Container Insights, which name
// their cluster, and objects that name none.

#include "plugins/aws/eks/api.hpp"
#include "plugins/eks/debris.hpp"
#include "plugins/eks/logs.hpp"

namespace bivy::eks {
namespace {

using aws::Session;

/// This prefix is followed by `<cluster>/application`, `<cluster>/performance` and so on.
constexpr std::string_view kInsightsPrefix = "/aws/containerinsights/";

struct LogGroup {
  std::string logGroupName;
  std::int64_t creationTime = 0;

  /// The date tells it from the next group of that name. No name has an `@`.
  std::string id() const { return fmt::format("{}@{}", logGroupName, creationTime); }
};
BOOST_DESCRIBE_STRUCT(LogGroup, (), (logGroupName, creationTime))

Result<std::vector<LogGroup>> describeGroups(Session& session, const JsonObject& filter) {
  const auto listed =
      BIVY_TRY(session.client.jsonAll(aws::kLogs, "DescribeLogGroups", filter, "logGroups"));
  return api::decode<std::vector<LogGroup>>("logs:DescribeLogGroups", listed);
}

/// Returns the cluster of a Container Insights group, and empty text for any other group.
std::string clusterOf(const LogGroup& group) {
  if (!group.logGroupName.starts_with(kInsightsPrefix)) return {};
  const auto [cluster, rest] = aws::splitId(group.logGroupName.substr(kInsightsPrefix.size()));
  return rest.empty() ? "" : cluster;
}

/// This costs a call, which reads the group's tags.
Result<std::optional<Suspect>> suspectGroup(Session& session, const LogGroup& group) {
  const auto tags = BIVY_TRY(logGroupTags(session, group.logGroupName));
  if (!tags) return std::nullopt;
  OriginTags claims(*tags);
  if (claims.untouchable) return std::nullopt;
  claims.clusters.insert(clusterOf(group));
  // The agents give a group no tags.
  return Suspect{.id = group.id(),
                 .clusters = claims.clusters,
                 .created = Time(Duration(group.creationTime)),
                 .needsUid = !tags->empty(),
                 .keep = claims.keep};
}

JsonObject filterFor(const Owners& owners) {
  if (const auto cluster = owners.soleCluster()) {
    return {{"logGroupNamePrefix", fmt::format("{}{}/", kInsightsPrefix, *cluster)}};
  }
  if (owners.all.size() > 1) return {{"logGroupNamePrefix", kInsightsPrefix}};
  // With the cluster gone, only a name with the uid in it proves anything.
  return {{"logGroupNamePattern", shortUid(owners.all.front().mark.uid)}};
}

class InsightsLogGroup final : public Debris {
  KindInfo info() const override { return {kInsightsLogGroup}; }

  Result<Removal> destroy(Session& session, const DestroyRequest& request) const override {
    const auto name = request.id.substr(0, request.id.find('@'));
    const auto groups = BIVY_TRY(describeGroups(session, {{"logGroupNamePrefix", name}}));
    const auto group = std::ranges::find(groups, request.id, &LogGroup::id);
    if (group == groups.end()) return sdk::notFound();
    const auto suspect = BIVY_TRY(suspectGroup(session, *group));
    if (!suspect) return sdk::notFound();
    if (suspect->keep) return aws::keptByTag();
    const auto accepted = BIVY_TRY(
        aws::ifFound(session.client.json(aws::kLogs, "DeleteLogGroup", {{"logGroupName", name}})));
    return accepted ? sdk::removed() : sdk::notFound();
  }
};

}  // namespace

Result<Suspects> findInsightsLogGroups(Session& session, const Owners& owners) {
  Suspects suspects;
  for (const auto& group : BIVY_TRY(describeGroups(session, filterFor(owners)))) {
    if (!owners.mayBeNamedBy({clusterOf(group)})) continue;
    if (auto suspect = BIVY_TRY(suspectGroup(session, group))) suspects.push_back(*suspect);
  }
  return suspects;
}

Names noticesOfAddons(Session& session, const std::string& clusterName) {
  static const StringMap kUntraceable{
      {"aws-efs-csi-driver", "EFS access points (tagged efs.csi.aws.com/cluster)"},
      {"aws-fsx-csi-driver", "FSx file systems (tagged CSIVolumeName)"},
      {"external-dns", "DNS records (beside TXT records with heritage=external-dns)"}};
  Names notices;
  // Nothing is removed on the strength of this listing, so a failure holds nothing up.
  for (const auto& addon : addonsIn(session, clusterName).value_or(Names{})) {
    if (!kUntraceable.contains(addon)) continue;
    notices.push_back(fmt::format(
        "the add-on {} of {} may have made {}; they name no cluster, and are left alone", addon,
        clusterName, kUntraceable.at(addon)));
  }
  return notices;
}

aws::Kinds addonDebrisKinds() { return aws::makeKinds<InsightsLogGroup>(); }

}  // namespace bivy::eks
