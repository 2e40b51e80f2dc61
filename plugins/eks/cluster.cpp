#include "plugins/aws/ec2.hpp"
#include "plugins/aws/iam.hpp"
#include "plugins/eks/api.hpp"
#include "plugins/eks/cidr.hpp"
#include "plugins/eks/kinds.hpp"

#include <algorithm>

namespace bivy::eks {
namespace {

using aws::RestCall;
using aws::Session;
using aws::UidFilter;
using Names = std::vector<std::string>;

template <class T>
Result<T> decode(const RestCall& call, const Json& reply) {
  auto value = fromJson<T>(reply);
  if (value) return value;
  return Failure(Error{ErrorClass::Transient,
                       fmt::format("eks:{}: in the reply, {}", call.action, value.error().text()),
                       call.method == "GET"});
}

template <class T>
Result<T> send(Session& session, const RestCall& call) {
  return decode<T>(call, BIVY_TRY(session.client.rest(aws::kEks, call)));
}

Result<Names> listNames(Session& session, const RestCall& call) {
  return decode<Names>(call, BIVY_TRY(session.client.restAll(aws::kEks, call)));
}

Names clusterPath(const std::string& name) { return {"clusters", name}; }

Names nodeGroupPath(const std::string& id) {
  const auto [cluster, group] = aws::splitId(id);
  return {"clusters", cluster, "node-groups", group};
}

Result<std::optional<api::Cluster>> describeCluster(Session& session, const std::string& name) {
  return aws::ifFound(
      send<api::Cluster>(session, {"DescribeCluster", "GET", clusterPath(name), "cluster"}));
}

Result<std::optional<api::Object>> describeNodeGroup(Session& session, const std::string& id) {
  return aws::ifFound(
      send<api::Object>(session, {"DescribeNodegroup", "GET", nodeGroupPath(id), "nodegroup"}));
}

Result<Names> nodeGroupIds(Session& session, const std::string& cluster) {
  const auto names = BIVY_TRY(aws::ifFound(listNames(
      session, {"ListNodegroups", "GET", {"clusters", cluster, "node-groups"}, "nodegroups"})));
  Names ids;
  for (const auto& name : names.value_or(Names{})) ids.push_back(aws::joinId(cluster, name));
  return ids;
}

/// Looks at every cluster: listings leave out tags, and the name may be the user's.
Result<std::vector<Found>> markedClusters(Session& session, const UidFilter& uid) {
  std::vector<Found> found;
  for (const auto& name :
       BIVY_TRY(listNames(session, {"ListClusters", "GET", {"clusters"}, "clusters"}))) {
    const auto cluster = BIVY_TRY(describeCluster(session, name));
    const auto mark = cluster ? session.markIn(cluster->tags, uid) : std::nullopt;
    if (!mark) continue;
    found.push_back({.kind = kCluster,
                     .id = name,
                     .mark = *mark,
                     .userNamed = isUserNamed(name, mark->uid),
                     .before = aws::allOf({aws::kRole, aws::kSubnet.kind, aws::kVpc.kind})});
  }
  return found;
}

/// AWS's own words for what is wrong, or else the status.
std::string reasonOf(const api::Object& object) {
  Names issues;
  for (const auto& [code, message] : object.health.issues) {
    issues.push_back(fmt::format("{}: {}", code, message));
  }
  return issues.empty() ? object.status : fmt::to_string(fmt::join(issues, "; "));
}

Observation observe(const api::Object& object, const std::string& id) {
  const auto& status = object.status;
  if (status == "ACTIVE" || status == "UPDATING") return {Presence::Ready, id};
  if (status == "DELETING") return {Presence::Deleting, id};
  const bool failed = status.ends_with("FAILED") || status == "DEGRADED";
  return {failed ? Presence::Failed : Presence::Pending, id, {}, reasonOf(object)};
}

/// EKS reports a role or subnet that has not reached it yet as a bad parameter.
bool isPropagationDelay(const Error& error) {
  if (error.class_ != ErrorClass::Invalid) return false;
  const auto says = [&](std::string_view words) {
    return error.message.find(words) != std::string::npos;
  };
  if (says("does not exist")) return says("role") || says("Role") || says("subnet");
  return says("Error in role params") || says("could not be assumed") ||
         says("Amazon EKS Managed Policies") || says("IAM role's policy must include") ||
         says("required service principals");
}

Result<Observation> afterFailedCreate(Error error, const std::function<Result<Observation>()>& look,
                                      std::string_view advice) {
  if (error.class_ == ErrorClass::InUse)
    return aws::resolveNameClash(std::move(error), look(), advice);
  if (isPropagationDelay(error)) error.class_ = ErrorClass::Transient;
  return Failure(std::move(error));
}

Result<Removal> startDelete(Session& session, const RestCall& call, std::string reason = {}) {
  const auto accepted = BIVY_TRY(aws::ifFound(session.client.rest(aws::kEks, call)));
  return accepted ? sdk::removing(std::move(reason)) : sdk::notFound();
}

Json subnetIds(const Subnets& subnets, const PartRequest& request) {
  auto ids = subnets.borrowed;
  for (const auto& part : subnets.parts) ids.push_back(aws::idOf(request, part));
  return toJson(ids);
}

const Json& arnOf(const PartRequest& request, const std::string& role) {
  return request.needs.at(role).outputs.at("arn");
}

/// The outputs that describe borrowed subnets. They are public if they give instances an address.
Result<JsonObject> describeBorrowed(Session& session, const Names& ids) {
  if (ids.empty()) return {};
  const auto subnets = BIVY_TRY(aws::describeIn(session, aws::kSubnet, aws::kSubnet, ids));
  JsonArray publics;
  JsonArray privates;
  for (const auto& id : ids) {
    const auto subnet =
        std::ranges::find(subnets, id, [](const aws::Xml& each) { return each.text("subnetId"); });
    if (subnet == subnets.end()) {
      return invalidField("network.subnetIds", fmt::format("there is no {} in {}", id,
                                                           session.client.identity().region));
    }
    (subnet->text("mapPublicIpOnLaunch") == "true" ? publics : privates).emplace_back(id);
  }
  return JsonObject{{"vpcId", subnets.front().text("vpcId")},
                    {"publicSubnetIds", publics},
                    {"privateSubnetIds", privates}};
}

std::string kubeconfigOf(const api::Cluster& cluster, const std::string& region) {
  // A JSON string is a YAML string, whatever is in it.
  const auto quoted = [](const std::string& text) { return bivy::serialize(Json(text)); };
  return fmt::format(R"(apiVersion: v1
kind: Config
current-context: {name}
clusters:
  - name: {name}
    cluster:
      server: {server}
      certificate-authority-data: {certificate}
contexts:
  - name: {name}
    context:
      cluster: {name}
      user: {name}
users:
  - name: {name}
    user:
      exec:
        apiVersion: client.authentication.k8s.io/v1
        interactiveMode: Never
        command: bivy
        args: ["token", "--cluster", {name}, "--region", {region}]
)",
                     fmt::arg("name", quoted(cluster.name)), fmt::arg("region", quoted(region)),
                     fmt::arg("server", quoted(cluster.endpoint)),
                     fmt::arg("certificate", quoted(cluster.certificateAuthority.data)));
}

JsonObject outputsOf(const api::Cluster& cluster, const std::string& region,
                     const JsonObject& borrowed) {
  constexpr int kDnsOffset = 10;
  const auto services = Cidr::parse(cluster.kubernetesNetworkConfig.serviceIpv4Cidr);
  const auto& group = cluster.resourcesVpcConfig.clusterSecurityGroupId;
  JsonObject outputs{{"region", region},
                     {"version", cluster.version},
                     {"endpoint", cluster.endpoint},
                     {"certificate", cluster.certificateAuthority.data},
                     {"clusterDnsIp", services ? services->address(kDnsOffset) : ""},
                     {"clusterSg", group},
                     {"securityGroups", toJson(group.empty() ? Names{} : Names{group})},
                     {"kubeconfig", kubeconfigOf(cluster, region)}};
  outputs.insert(borrowed.begin(), borrowed.end());
  return outputs;
}

class Cluster final : public sdk::Kind<Session, ClusterSpec> {
  KindInfo info() const override {
    return {.name = kCluster, .takesToken = true, .retaggable = true, .typicalTime = 10min};
  }

  Result<Observation> create(Session& session, const ClusterSpec& spec,
                             const CreateRequest& request) const override {
    const auto borrowed = BIVY_TRY(describeBorrowed(session, spec.subnets.borrowed));
    JsonObject body{
        {"name", spec.name},
        {"roleArn", arnOf(request, spec.role)},
        {"resourcesVpcConfig", JsonObject{{"subnetIds", subnetIds(spec.subnets, request)}}},
        {"accessConfig", JsonObject{{"authenticationMode", "API_AND_CONFIG_MAP"}}},
        {"clientRequestToken", request.token},
        {"tags", toJson(aws::tagsOf(request.mark))}};
    if (spec.version) body["version"] = *spec.version;
    const auto cluster =
        send<api::Cluster>(session, {"CreateCluster", "POST", {"clusters"}, "cluster", {}, body});
    if (!cluster) {
      return afterFailedCreate(
          cluster.error(), [&] { return status(session, spec, {request}); },
          "choose another clusterName, or leave it out to get a unique one");
    }
    auto observation = observe(*cluster, spec.name);
    if (observation.state == Presence::Ready) {
      observation.outputs = outputsOf(*cluster, session.client.identity().region, borrowed);
    }
    return observation;
  }

  Result<Observation> status(Session& session, const ClusterSpec& spec,
                             const StatusRequest& request) const override {
    const auto& name = request.id.empty() ? spec.name : request.id;
    const auto cluster = BIVY_TRY(describeCluster(session, name));
    if (!cluster) return Observation{Presence::Absent};
    auto observation = aws::judgeByMark(session, cluster->tags, request, observe(*cluster, name));
    if (observation.state == Presence::Ready) {
      const auto borrowed = BIVY_TRY(describeBorrowed(session, spec.subnets.borrowed));
      observation.outputs = outputsOf(*cluster, session.client.identity().region, borrowed);
    }
    return observation;
  }

  Result<std::vector<Found>> list(Session& session, const UidFilter& uid) const override {
    return markedClusters(session, uid);
  }

  Result<Removal> destroy(Session& session, const DestroyRequest& request) const override {
    const auto cluster = BIVY_TRY(describeCluster(session, request.id));
    if (!cluster || !session.markIn(cluster->tags, request.uid)) return sdk::notFound();
    if (cluster->status == "DELETING") return sdk::removing();
    if (cluster->status == "CREATING" || cluster->status == "UPDATING") {
      return refuse(ErrorClass::Transient, "EKS cannot delete the cluster {} while it is {}",
                    request.id, cluster->status);
    }
    return aws::namingHolders(
        startDelete(session, {"DeleteCluster", "DELETE", clusterPath(request.id), "cluster"}),
        [&]() -> Result<aws::Holders> {
          aws::Holders groups;
          for (const auto& id : BIVY_TRY(nodeGroupIds(session, request.id)))
            groups.push_back({kNodeGroup, id});
          return groups;
        });
  }

  Result<Retagged> retag(Session& session, const RetagRequest& request) const override {
    const auto cluster = BIVY_TRY(describeCluster(session, request.id));
    if (!cluster) return Retagged{.absent = true};
    const Names path{"tags", cluster->arn};
    const auto put = [&](const aws::Tags& tags) {
      const RestCall call{"TagResource", "POST", path, {}, {}, {{"tags", toJson(tags)}}};
      return aws::withoutValue(session.client.rest(aws::kEks, call));
    };
    // One key a call: emulators read only the first of a repeated parameter, and there are few.
    const auto remove = [&](const Names& keys) -> Result<> {
      for (const auto& key : keys) {
        BIVY_TRY(session.client.rest(aws::kEks,
                                     {"UntagResource", "DELETE", path, {}, {{"tagKeys", key}}}));
      }
      return {};
    };
    return aws::rewriteTerms(session, cluster->tags, request, {put, remove});
  }
};

/// It lives within its cluster's terms, and its own mark has none.
class NodeGroup final : public sdk::Kind<Session, NodeGroupSpec> {
  KindInfo info() const override {
    return {.name = kNodeGroup, .takesToken = true, .typicalTime = 3min};
  }

  static Mark withoutTerms(Mark mark) {
    mark.terms.reset();
    return mark;
  }

  Result<Observation> create(Session& session, const NodeGroupSpec& spec,
                             const CreateRequest& request) const override {
    const auto& cluster = aws::idOf(request, spec.cluster);
    JsonObject body{{"nodegroupName", spec.name},
                    {"nodeRole", arnOf(request, spec.role)},
                    {"subnets", subnetIds(spec.subnets, request)},
                    {"instanceTypes", toJson(spec.instanceTypes)},
                    {"scalingConfig", toJson(spec.scaling)},
                    {"clientRequestToken", request.token},
                    {"tags", toJson(aws::tagsOf(withoutTerms(request.mark)))}};
    if (spec.amiType) body["amiType"] = *spec.amiType;
    const auto group = send<api::Object>(
        session,
        {"CreateNodegroup", "POST", {"clusters", cluster, "node-groups"}, "nodegroup", {}, body});
    if (group) return observe(*group, aws::joinId(cluster, spec.name));
    return afterFailedCreate(
        group.error(), [&] { return status(session, spec, {request}); },
        "give this group another name");
  }

  Result<Observation> status(Session& session, const NodeGroupSpec& spec,
                             const StatusRequest& request) const override {
    const auto id =
        request.id.empty() ? aws::joinId(aws::idOf(request, spec.cluster), spec.name) : request.id;
    const auto group = BIVY_TRY(describeNodeGroup(session, id));
    if (!group) return Observation{Presence::Absent};
    return aws::judgeByMark(session, group->tags, request, observe(*group, id));
  }

  Result<std::vector<Found>> list(Session& session, const UidFilter& uid) const override {
    // Nodes need their role and their way out of the VPC until they have drained.
    const auto before =
        aws::allOf({kCluster, aws::kRole, aws::kInstanceProfile, aws::kRouteTable.kind,
                    aws::kNatGateway.kind, aws::kInternetGateway.kind, aws::kSubnet.kind});
    std::vector<Found> found;
    for (const auto& cluster : BIVY_TRY(markedClusters(session, uid))) {
      for (const auto& id : BIVY_TRY(nodeGroupIds(session, cluster.id))) {
        const auto group = BIVY_TRY(describeNodeGroup(session, id));
        const auto mark = group ? session.markIn(group->tags, cluster.mark.uid) : std::nullopt;
        if (!mark) continue;
        found.push_back({.kind = kNodeGroup,
                         .id = id,
                         .mark = withoutTerms(*mark),
                         .userNamed = cluster.userNamed,
                         .before = before});
      }
    }
    return found;
  }

  Result<Removal> destroy(Session& session, const DestroyRequest& request) const override {
    const auto group = BIVY_TRY(describeNodeGroup(session, request.id));
    if (!group || !session.markIn(group->tags, request.uid)) return sdk::notFound();
    if (group->status == "DELETING") return sdk::removing();
    return startDelete(session,
                       {"DeleteNodegroup", "DELETE", nodeGroupPath(request.id), "nodegroup"},
                       group->status == "DELETE_FAILED" ? reasonOf(*group) : "");
  }
};

}  // namespace

aws::Kinds clusterKinds() { return aws::makeKinds<Cluster, NodeGroup>(); }

}  // namespace bivy::eks
