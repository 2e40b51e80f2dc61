// An entry's id is `<cluster>/<role's ARN>`.

#include "plugins/ec2/access.hpp"

#include "plugins/aws/compute.hpp"

#include <set>

namespace bivy::ec2 {
namespace {

using aws::kEks;
using aws::Session;

/// What EKS answers about the entries of a cluster that takes none, or none just now.
constexpr std::string_view kTakesNoEntries = "InvalidRequestException";

struct Entry {
  std::string accessEntryArn;
  aws::Tags tags;
};
BOOST_DESCRIBE_STRUCT(Entry, (), (accessEntryArn, tags))

std::vector<std::string> pathOf(const std::string& id) {
  const auto [cluster, role] = aws::splitId(id);
  return {"clusters", cluster, "access-entries", role};
}

Result<std::optional<Entry>> describeEntry(Session& session, const std::string& id) {
  return aws::ifFound(
      session.client.rest(kEks, {"DescribeAccessEntry", "GET", pathOf(id), "accessEntry"})
          .and_then(fromJson<Entry>));
}

Result<std::string> idFor(Session& session, const NodeAccessSpec& spec) {
  const auto name = spec.instanceProfile.substr(spec.instanceProfile.rfind('/') + 1);
  const auto reply = BIVY_TRY(
      session.client.query(aws::kIam, "GetInstanceProfile", {{"InstanceProfileName", name}}));
  const auto& role = reply.text("InstanceProfile/Roles/member/Arn");
  if (!role.empty()) return aws::joinId(spec.cluster, role);
  return Failure(Error{ErrorClass::Transient, fmt::format("the profile {} holds no role", name),
                       true, "RoleNotFound"});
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
    const auto entry = BIVY_TRY(describeEntry(session, id));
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

/// Finds entries whose instances have long gone. Someone who uses no EKS has no right to look.
Result<> listElsewhere(Session& session, const std::set<std::string>& done,
                       std::vector<Found>& found) {
  const auto unlessDenied = [&](const Error& error) -> Result<> {
    if (error.class_ != ErrorClass::Denied || error.code == kBadCredentials ||
        error.code == kWrongScope) {
      return Failure(error);
    }
    session.client.host().log(LogLevel::Warning,
                              "not looking for stray access entries: " + error.summary());
    return {};
  };
  const auto clusters = listNames(session, {"ListClusters", "GET", {"clusters"}, "clusters"});
  if (!clusters) return unlessDenied(clusters.error());
  for (const auto& cluster : *clusters) {
    if (done.contains(cluster)) continue;
    BIVY_TRY(listIn(session, cluster, std::nullopt, found).or_else(unlessDenied));
  }
  return {};
}

/// A role has one entry in a cluster. Anyone's serves the nodes, and only ours is changed.
class NodeAccess final : public sdk::Kind<Session, NodeAccessSpec> {
  KindInfo info() const override {
    return {.name = kNodeAccess, .takesToken = true, .retaggable = true};
  }

  Result<Observation> create(Session& session, const NodeAccessSpec& spec,
                             const CreateRequest& request) const override {
    const auto id = BIVY_TRY(idFor(session, spec));
    auto made = session.client.rest(kEks, {"CreateAccessEntry",
                                           "POST",
                                           {"clusters", spec.cluster, "access-entries"},
                                           "accessEntry",
                                           {},
                                           {{"principalArn", aws::splitId(id).second},
                                            {"type", "EC2_LINUX"},
                                            {"clientRequestToken", request.token},
                                            {"tags", toJson(aws::tagsOf(request.mark))}}});
    if (made) return Observation{Presence::Ready, id};
    if (aws::isNotFound(made.error())) made.error().class_ = ErrorClass::Invalid;
    if (made.error().class_ == ErrorClass::InUse && BIVY_TRY(describeEntry(session, id))) {
      return Observation{Presence::Ready, id};
    }
    return Failure(made.error());
  }

  Result<Observation> status(Session& session, const NodeAccessSpec& spec,
                             const StatusRequest& request) const override {
    auto id = request.id;
    if (id.empty()) id = BIVY_TRY(idFor(session, spec));
    if (BIVY_TRY(describeEntry(session, id))) return Observation{Presence::Ready, id};
    return Observation{Presence::Absent};
  }

  Result<std::vector<Found>> list(Session& session, const aws::UidFilter& uid) const override {
    std::set<std::string> clusters;
    for (const auto& instance : BIVY_TRY(aws::markedInstances(session, uid))) {
      clusters.insert(aws::valueOf(aws::ec2Tags(instance.object), kNodeAccessTag));
    }
    clusters.erase("");
    std::vector<Found> found;
    for (const auto& cluster : clusters) BIVY_TRY(listIn(session, cluster, uid, found));
    if (!uid) BIVY_TRY(listElsewhere(session, clusters, found));
    return found;
  }

  Result<Removal> destroy(Session& session, const DestroyRequest& request) const override {
    auto removal = remove(session, request);
    // As when the cluster is being deleted, which will take the entry with it.
    if (!removal && removal.error().code == kTakesNoEntries) {
      removal.error().class_ = ErrorClass::Transient;
    }
    return removal;
  }

  static Result<Removal> remove(Session& session, const DestroyRequest& request) {
    const auto entry = BIVY_TRY(describeEntry(session, request.id));
    if (!entry || !session.markIn(entry->tags, request.uid)) return sdk::notFound();
    const auto reply = BIVY_TRY(aws::ifFound(
        session.client.rest(kEks, {"DeleteAccessEntry", "DELETE", pathOf(request.id)})));
    return reply ? sdk::removed() : sdk::notFound();
  }

  Result<Retagged> retag(Session& session, const RetagRequest& request) const override {
    const auto entry = BIVY_TRY(describeEntry(session, request.id)).value_or(Entry{});
    return aws::rewriteTerms(session, entry.tags, request,
                             aws::eksTagWriter(session, entry.accessEntryArn));
  }
};

}  // namespace

Result<Access> lookUpAccess(Session& session, const NodeAccessSpec& spec) {
  const auto entry =
      idFor(session, spec).and_then([&](const auto& id) { return describeEntry(session, id); });
  if (entry) return *entry ? Access::Granted : Access::Missing;
  // What does not exist is for the launch to wait for, or to report.
  if (aws::isNotFound(entry.error())) return Access::Missing;
  if (entry.error().code == kTakesNoEntries) return Access::ByConfigMap;
  auto error = entry.error();
  if (error.class_ == ErrorClass::Denied && error.code != kBadCredentials) {
    error.message += "; if the nodes' role has access already, set cluster.accessEntry to false";
  }
  return Failure(std::move(error));
}

std::unique_ptr<sdk::Removable<Session>> nodeAccessKind() { return std::make_unique<NodeAccess>(); }

}  // namespace bivy::ec2
