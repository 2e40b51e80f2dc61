#include "plugins/ec2/access.hpp"

#include "plugins/aws/compute.hpp"
#include "plugins/aws/sharing.hpp"

#include <set>

namespace bivy::ec2 {
namespace {

using aws::describeAccessEntry;
using aws::kEks;
using aws::kTakesNoEntries;
using aws::Session;

/// The role of a spec, and the entry that it has. With no role, the id is empty.
struct LookupResult {
  std::string id;
  std::optional<aws::AccessEntry> entry;
  /// The entry was made for an earlier role with the same ARN.
  bool outdated = false;
};

Result<LookupResult> look(Session& session, const NodeAccessSpec& spec) {
  const auto role = BIVY_TRY(aws::roleInProfile(session, spec.instanceProfile));
  if (role.text("Arn").empty()) return {};
  LookupResult seen{aws::joinId(spec.cluster, role.text("Arn"))};
  seen.entry = BIVY_TRY(describeAccessEntry(session, seen.id));
  seen.outdated = seen.entry && aws::postdatesEntry(role, seen.entry->createdAt);
  return seen;
}

Result<std::vector<std::string>> listNames(Session& session, const aws::RestCall& call) {
  return fromJson<std::vector<std::string>>(BIVY_TRY(session.client.restAll(kEks, call)));
}

Result<> listIn(Session& session, const std::string& cluster, const aws::UidFilter& uid,
                std::vector<Found>& found) {
  const auto roles = listNames(
      session,
      {"ListAccessEntries", "GET", {"clusters", cluster, "access-entries"}, "accessEntries"});
  if (!roles) {
    if (aws::isNotFound(roles.error()) || roles.error().code == kTakesNoEntries) return {};
    return Failure(roles.error());
  }
  for (const auto& role : *roles) {
    const auto id = aws::joinId(cluster, role);
    const auto entry = BIVY_TRY(describeAccessEntry(session, id));
    const auto mark = entry ? session.markIn(entry->tags, uid) : std::nullopt;
    if (!mark) continue;
    found.push_back({.kind = kNodeAccess,
                     .id = id,
                     .mark = *mark,
                     .userNamed = true,
                     .before = aws::allOf({aws::kInstanceKind})});
  }
  return {};
}

/// Ignores a denied listing, since someone who uses no access entries needs no right to list them.
Result<> unlessDenied(Session& session, Result<> listing) {
  if (listing) return {};
  const auto& error = listing.error();
  if (!error.deniedByPolicy()) return listing;
  session.client.host().log(LogLevel::Warning,
                            "not looking for stray access entries: " + error.summary());
  return {};
}

/// What the marked instances say of entries.
struct Nodes {
  /// The clusters in which an entry was planned.
  std::set<std::string> planned;
  /// The clusters in which an entry may have been handed over.
  std::set<std::string> joined;
  std::set<std::string> liveUids;
};

Result<Nodes> surveyNodes(Session& session, const aws::UidFilter& uid) {
  Nodes nodes;
  for (const auto& [instance, mark] : BIVY_TRY(aws::markedInstances(session, uid))) {
    if (instance.text("instanceState/name") != "terminated") nodes.liveUids.insert(mark.uid);
    for (const auto& [key, value] : aws::ec2Tags(instance)) {
      if (key == kNodeAccessTag) nodes.planned.insert(value);
      if (key.starts_with(aws::kClusterTagPrefix) && value == "owned") {
        nodes.joined.insert(key.substr(aws::kClusterTagPrefix.size()));
      }
    }
  }
  return nodes;
}

/// Anyone's entry serves the nodes. Its terms are never rewritten, as it may be another resource's.
class NodeAccess final : public sdk::Kind<Session, NodeAccessSpec> {
  KindInfo info() const override { return {.name = kNodeAccess, .takesToken = true}; }

  Result<Observation> create(Session& session, const NodeAccessSpec& spec,
                             const CreateRequest& request) const override {
    const auto [id, entry, outdated] = BIVY_TRY(look(session, spec));
    if (id.empty()) {
      return refuse(ErrorClass::Transient, "the profile {} holds no role", spec.instanceProfile);
    }
    if (entry && aws::isLeaving(session, entry->tags)) {
      return refuse(ErrorClass::Transient, "another resource is removing the entry {}", id);
    }
    if (outdated) {
      return refuse(ErrorClass::Conflict,
                    "the entry {} was made for an earlier role of that name; delete it", id);
    }
    if (entry) return Observation{Presence::Ready, id};

    auto mark = request.mark;
    if (mark.terms) mark.terms->hold = false;
    auto made = session.client.rest(kEks, {"CreateAccessEntry",
                                           "POST",
                                           {"clusters", spec.cluster, "access-entries"},
                                           "accessEntry",
                                           {},
                                           {{"principalArn", aws::splitId(id).second},
                                            {"type", "EC2_LINUX"},
                                            {"clientRequestToken", request.token},
                                            {"tags", toJson(aws::tagsOf(mark))}}});
    if (made) return Observation{Presence::Ready, id};
    // "In use" is tried again, and then the entry that came first is used.
    if (aws::isNotFound(made.error())) made.error().class_ = ErrorClass::Invalid;
    return Failure(made.error());
  }

  Result<Observation> status(Session& session, const NodeAccessSpec& spec,
                             const StatusRequest& request) const override {
    const auto [id, entry, outdated] = BIVY_TRY(look(session, spec));
    if (!request.id.empty() && (outdated || id != request.id)) {
      if (!BIVY_TRY(describeAccessEntry(session, request.id))) return Observation{Presence::Absent};
      return Observation{Presence::Failed, request.id, {}, "its role has left the profile"};
    }
    if (!entry || outdated || aws::isLeaving(session, entry->tags)) {
      return Observation{Presence::Absent};
    }
    return Observation{Presence::Ready, id};
  }

  Result<std::vector<Found>> list(Session& session, const aws::UidFilter& uid) const override {
    auto nodes = BIVY_TRY(surveyNodes(session, uid));
    if (!uid) {
      // This finds entries whose instances have long gone.
      const auto addAll = [&](const auto& all) { nodes.joined.insert(all.begin(), all.end()); };
      BIVY_TRY(unlessDenied(
          session,
          listNames(session, {"ListClusters", "GET", {"clusters"}, "clusters"}).map(addAll)));
    }
    std::vector<Found> found;
    for (const auto& cluster : nodes.planned) BIVY_TRY(listIn(session, cluster, uid, found));
    for (const auto& cluster : nodes.joined) {
      if (nodes.planned.contains(cluster)) continue;
      BIVY_TRY(unlessDenied(session, listIn(session, cluster, uid, found)));
    }
    // An entry's terms may be stale, and count only once the instances are gone.
    for (auto& entry : found) {
      if (nodes.liveUids.contains(entry.mark.uid)) entry.mark.terms.reset();
    }
    return found;
  }

  Result<Removal> destroy(Session& session, const DestroyRequest& request) const override {
    return aws::releaseNodeAccess(session, request);
  }
};

}  // namespace

Result<Access> lookUpAccess(Session& session, const NodeAccessSpec& spec) {
  const auto seen = look(session, spec);
  // What does not exist is for the launch to wait for, or to report.
  if (seen) return seen->entry ? Access::Granted : Access::Missing;
  if (seen.error().code == kTakesNoEntries) return Access::ByConfigMap;
  auto error = seen.error();
  if (error.deniedByPolicy()) {
    error.message += "; if the nodes' role has access already, set cluster.accessEntry to false";
  }
  return Failure(std::move(error));
}

std::unique_ptr<sdk::Removable<Session>> nodeAccessKind() { return std::make_unique<NodeAccess>(); }

}  // namespace bivy::ec2
