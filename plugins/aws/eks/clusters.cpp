// Finds the clusters that bear our mark, with as few reads of strangers' as the marks allow.

#include "plugins/aws/eks/api.hpp"
#include "plugins/aws/scan.hpp"

#include <algorithm>

namespace bivy::eks::api {
namespace {

using aws::NameKind;
using aws::Session;

/// A VPC that bivy made names its cluster. If VPCs cannot be listed, their own kind says so.
void noteNamesOnVpcs(Session& session, const aws::UidFilter& uid) {
  const auto vpcs = aws::describeMarked(session, aws::kVpc, uid);
  if (!vpcs) return;
  for (const auto& vpc : *vpcs) {
    const auto tags = aws::ec2Tags(vpc.object);
    aws::noteName(session, NameKind::Cluster, tags, aws::valueOf(tags, kClusterNameTag));
  }
}

/// The names that the journal or the cloud gives for the cluster of `uid`.
std::set<std::string> knownNames(const Session& session, const std::string& uid) {
  auto names = aws::provenNames(session, NameKind::Cluster, uid);
  if (!session.hints.journal) return names;
  for (const auto& part : *session.hints.journal) {
    if (part.kind != kCluster) continue;
    const auto* planned = part.spec.if_contains("name");
    if (planned != nullptr && planned->is_string()) names.emplace(planned->get_string());
    if (!part.id.empty()) names.insert(part.id);
  }
  return names;
}

Result<std::vector<MarkedCluster>> markedAmong(Session& session, const std::set<std::string>& names,
                                               const aws::UidFilter& uid) {
  std::vector<MarkedCluster> marked;
  for (const auto& name : names) {
    const auto cluster = BIVY_TRY(describeCluster(session, name));
    const auto mark = cluster ? session.markIn(cluster->tags, uid) : std::nullopt;
    if (mark) marked.push_back({*cluster, *mark});
  }
  return marked;
}

/// A journal may be a copy, whose original has since made a cluster under another name. Such a
/// resource still has its instance profile.
bool mayHaveAnotherName(Session& session, const std::string& uid) {
  if (!aws::provenNames(session, NameKind::Cluster, uid).empty()) return false;
  if (!session.hints.journal) return true;
  const auto& journal = *session.hints.journal;
  const bool borrowsCluster =
      !journal.empty() && std::ranges::count(journal, kCluster, &KnownPart::kind) == 0;
  if (borrowsCluster) return false;
  const auto profiles = aws::markedProfiles(session, uid);
  return profiles && !profiles->empty();
}

Result<std::vector<MarkedCluster>> scanClusters(Session& session, const aws::UidFilter& uid) {
  const auto names = BIVY_TRY(aws::clusterNames(session));
  std::vector<aws::ListedObject> listed;
  std::set<std::string> withUid;
  for (const auto& name : names) {
    listed.push_back({name});
    if (uid && !isUserNamed(name, *uid)) withUid.insert(name);
  }
  auto marked = BIVY_TRY(markedAmong(session, withUid, uid));
  if (!marked.empty()) return marked;

  const auto readTags = [&](const std::string& name) -> Result<std::optional<aws::Tags>> {
    const auto cluster = BIVY_TRY(describeCluster(session, name));
    return cluster ? std::optional(cluster->tags) : std::nullopt;
  };
  std::set<std::string> ours;
  for (const auto& [name, tags] :
       BIVY_TRY(aws::scan(session, {kCluster, NameKind::Cluster}, listed, uid, readTags))) {
    if (session.markIn(tags, uid)) ours.insert(name);
  }
  return markedAmong(session, ours, uid);
}

}  // namespace

Result<std::optional<Cluster>> describeCluster(Session& session, const std::string& name) {
  auto cluster = BIVY_TRY(aws::ifFound(
      send<Cluster>(session, {"DescribeCluster", "GET", {"clusters", name}, "cluster"})));
  if (!cluster) return cluster;
  aws::noteName(session, NameKind::Cluster, cluster->tags, name);
  if (const auto& issuer = cluster->identity.oidc.issuer; !issuer.empty()) {
    aws::noteName(session, NameKind::OidcProvider, cluster->tags,
                  oidcProviderArn(session.client.identity(), issuer));
  }
  return cluster;
}

Result<std::vector<MarkedCluster>> markedClusters(Session& session, const aws::UidFilter& uid) {
  noteNamesOnVpcs(session, uid);
  if (uid) {
    auto marked = BIVY_TRY(markedAmong(session, knownNames(session, *uid), uid));
    if (!mayHaveAnotherName(session, *uid)) return marked;
  }
  return scanClusters(session, uid);
}

std::optional<std::set<std::string>> possibleClusterNames(Session& session,
                                                          const std::string& uid) {
  // This adds to the known names. If it fails, the cluster's own kind says so.
  std::ignore = markedClusters(session, uid);
  auto names = knownNames(session, uid);
  if (names.empty() && !session.hints.journal) return std::nullopt;
  return names;
}

}  // namespace bivy::eks::api
