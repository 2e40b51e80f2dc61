#include "plugins/aws/network.hpp"

#include "plugins/aws/eks/updates.hpp"
#include "plugins/eks/cidr.hpp"
#include "plugins/eks/debris.hpp"
#include "plugins/eks/debris/failure_timer.hpp"

#include <bivy/encoding.hpp>

namespace bivy::eks {
namespace {

using aws::Session;

/// A JSON string is a YAML string, whatever is in it.
std::string quote(const std::string& text) { return bivy::serialize(Json(text)); }

std::string execUser(const std::string& cluster, const std::string& region,
                     const std::string& role) {
  return fmt::format(R"(exec:
        apiVersion: client.authentication.k8s.io/v1
        interactiveMode: Never
        command: bivy
        args: ["token", "--cluster", {}, "--region", {}{}])",
                     quote(cluster), quote(region),
                     role.empty() ? "" : R"(, "--assume-role", )" + quote(role));
}

/// The outputs that describe borrowed subnets. They are public if they give instances an address.
Result<JsonObject> describeBorrowed(Session& session, const std::optional<Subnets>& network,
                                    const PartRequest& request) {
  if (!network) return {};
  JsonObject outputs{{"publicSubnetIds", JsonArray{}}, {"privateSubnetIds", JsonArray{}}};
  for (const auto& subnet : BIVY_TRY(api::describeSubnets(session, *network, request))) {
    outputs["vpcId"] = subnet.text("vpcId");
    auto& ids = outputs[api::isPublic(subnet) ? "publicSubnetIds" : "privateSubnetIds"];
    ids.get_array().emplace_back(subnet.text("subnetId"));
  }
  return outputs;
}

JsonObject outputsOf(const Session& session, const api::Cluster& cluster,
                     const JsonObject& borrowed) {
  constexpr int kDnsOffset = 10;
  const auto& region = session.client.identity().region;
  const auto& [ipv4, ipv6] = cluster.kubernetesNetworkConfig;
  const auto& serviceCidr = ipv6.empty() ? ipv4 : ipv6;
  const auto services = Cidr::parse(ipv4);
  // EKS's range for IPv6 ends in `::/108`.
  const auto dnsIp = !ipv6.empty()
                         ? fmt::format("{}{:x}", ipv6.substr(0, ipv6.find('/')), kDnsOffset)
                     : services ? services->address(kDnsOffset)
                                : "";
  const auto& group = cluster.resourcesVpcConfig.clusterSecurityGroupId;
  const auto kubeconfig =
      kubeconfigOf(cluster, execUser(cluster.name, region, session.client.identity().assumeRole));
  JsonObject outputs{{"region", region},
                     {"version", cluster.version},
                     {"clusterArn", cluster.arn},
                     {"endpoint", cluster.endpoint},
                     {"certificate", cluster.certificateAuthority.data},
                     {"oidcIssuer", cluster.identity.oidc.issuer},
                     {"serviceCidr", serviceCidr},
                     {"clusterDnsIp", dnsIp},
                     {"clusterSg", group},
                     {"securityGroups", toJson(group.empty() ? Names{} : Names{group})},
                     {"kubeconfig", kubeconfig},
                     {"encodedKubeconfig", encodeBase64(kubeconfig)}};
  outputs.insert(borrowed.begin(), borrowed.end());
  return outputs;
}

/// Only the living cluster can say what its data is for, and its nodes may have left more of that
/// since the engine last looked.
Result<> refuseWhileDataAwaitsAnswer(Session& session, const DestroyRequest& request) {
  if (!BIVY_TRY(dataAwaitsAnswer(session, request.uid, request.id))) return {};
  return refuse(ErrorClass::InUse, "the cluster is asked about its data first");
}

/// Debris that only the living cluster proves to be ours. Its nodes may have left more of it since
/// the engine last looked.
Result<> refuseWhileDebrisNeedsIt(Session& session, const DestroyRequest& request) {
  if (!isUserNamed(request.id, request.uid)) return refuseWhileDataAwaitsAnswer(session, request);
  Discovery debris;
  session.client.shareReads();
  addDebris(debris, session, request.uid);
  if (!debris.unlisted.empty()) return Failure(debris.unlisted.front().error);
  Error error{ErrorClass::InUse, "what the cluster made goes first", true};
  for (const auto& found : debris.found) {
    if (std::ranges::count(found.before, kCluster, &ObjectRef::kind) == 0) continue;
    error.holders.push_back({found.kind, found.id});
  }
  return error.holders.empty() ? Result<>() : Failure(std::move(error));
}

class Cluster final : public sdk::Kind<Session, ClusterSpec> {
  KindInfo info() const override {
    return {.name = kCluster, .takesToken = true, .retaggable = true, .typicalTime = 10min};
  }

  Result<Observation> create(Session& session, const ClusterSpec& spec,
                             const CreateRequest& request) const override {
    const auto borrowed = BIVY_TRY(describeBorrowed(session, spec.network, request));
    const auto subnets = BIVY_TRY(api::subnetIds(session, spec.subnets, request));
    auto body = spec.settings;
    api::setMember(body, "resourcesVpcConfig.subnetIds", subnets);
    if (spec.nodeRole)
      api::setMember(body, "computeConfig.nodeRoleArn", Json(spec.nodeRole->arn(request)));
    body.insert({{"name", spec.name},
                 {"roleArn", spec.role.arn(request)},
                 {"clientRequestToken", request.token},
                 {"tags", toJson(tagsOf(request.mark, spec.tags))}});
    const auto cluster = api::send<api::Cluster>(
        session, {"CreateCluster", "POST", {"clusters"}, "cluster", {}, body});
    if (!cluster) {
      return api::afterFailedCreate(
          cluster.error(), spec.role, [&] { return status(session, spec, {request}); },
          kNameClashAdvice);
    }
    auto observation = api::observe(*cluster, spec.name);
    if (observation.state == Presence::Ready) {
      observation.outputs = outputsOf(session, *cluster, borrowed);
    }
    return observation;
  }

  Result<Observation> status(Session& session, const ClusterSpec& spec,
                             const StatusRequest& request) const override {
    const auto& name = request.id.empty() ? spec.name : request.id;
    const auto cluster = BIVY_TRY(api::describeCluster(session, name));
    if (!cluster) return Observation{Presence::Absent};
    auto observation =
        aws::judgeByMark(session, cluster->tags, request, api::observe(*cluster, name));
    if (observation.state == Presence::Ready) {
      const auto borrowed = BIVY_TRY(describeBorrowed(session, spec.network, request));
      observation.outputs = outputsOf(session, *cluster, borrowed);
      aws::addDrift(observation, "version", spec.version().value_or(cluster->version),
                    cluster->version);
    }
    return aws::withTagDrift(std::move(observation), spec.tags, cluster->tags);
  }

  bool canUpdate(const ClusterSpec& from, const ClusterSpec& to) const override {
    auto earlier = from;
    auto later = to;
    for (auto* spec : {&earlier, &later}) spec->settings.erase("version");
    const auto wanted = to.version();
    return aws::differOnlyInTags(earlier, later) &&
           !(wanted && api::isOlder(*wanted, from.version().value_or("")));
  }

  Result<UpdateStep> update(Session& session, const sdk::SpecChange<ClusterSpec>& change,
                            const UpdateRequest& request) const override {
    const auto& name = request.id;
    const auto cluster = BIVY_TRY(api::describeCluster(session, name));
    if (!cluster) return aws::absent();
    auto tagged = BIVY_TRY(aws::updateTags(session, cluster->tags, change, request,
                                           aws::eksTagWriter(session, cluster->arn)));
    if (tagged.state != Presence::Ready) return tagged;
    if (auto step = BIVY_TRY(awaitUpdate(session, request, cluster->status, name))) return *step;

    const auto& shown = cluster->version;
    const auto wanted = change.to.version().value_or(shown);
    if (wanted == shown || !change.touches(&ClusterSpec::version)) {
      return sdk::updated({{"version", shown}});
    }
    if (api::isOlder(wanted, shown)) {
      return invalidField("version",
                          fmt::format("the cluster has {} already, and cannot go back to {}; "
                                      "ask for {}, or destroy it",
                                      shown, wanted, shown));
    }
    const auto next = fmt::format("1.{}", minorOf(shown) + 1);
    return startUpdate(session, request,
                       {"UpdateClusterVersion",
                        "POST",
                        {"clusters", name, "updates"},
                        {},
                        {},
                        {{"version", next}}},
                       "upgrading to " + next);
  }

  Result<std::vector<Found>> list(Session& session, const aws::UidFilter& uid) const override {
    std::vector<Found> found;
    for (const auto& [cluster, mark] : BIVY_TRY(api::markedClusters(session, uid))) {
      found.push_back({.kind = kCluster,
                       .id = cluster.name,
                       .mark = mark,
                       .userNamed = isUserNamed(cluster.name, mark.uid),
                       .before = {{aws::kRole, aws::nameInArn(cluster.roleArn)},
                                  {aws::kSubnet.kind},
                                  {aws::kVpc.kind}}});
      if (const auto& role = cluster.computeConfig.nodeRoleArn; !role.empty()) {
        found.back().before.push_back({aws::kRole, aws::nameInArn(role)});
      }
    }
    return found;
  }

  Result<Removal> destroy(Session& session, const DestroyRequest& request) const override {
    const auto cluster = BIVY_TRY(api::describeCluster(session, request.id));
    if (!cluster || !session.markIn(cluster->tags, request.uid)) return sdk::notFound();
    if (cluster->status == "DELETING") return sdk::removing();
    if (cluster->status == "CREATING" || cluster->status == "UPDATING") {
      return refuse(ErrorClass::Transient, "EKS cannot delete the cluster {} while it is {}",
                    request.id, cluster->status);
    }
    if (cluster->deletionProtection) {
      return stopWithAdvice(
          {.message = "the cluster has deletion protection"},
          fmt::format("turn that off with `aws eks update-cluster-config --name {} "
                      "--no-deletion-protection`",
                      request.id));
    }
    auto searcher = session;
    BIVY_TRY(refuseWhileDebrisNeedsIt(searcher, request));
    auto removal = aws::namingHolders(startDelete(session, request),
                                      [&] { return api::holdersOfCluster(session, request.id); });
    if (removal || !blamesUnlistedCapabilities(removal.error())) {
      unlistedCapabilities_.reset(request.uid);
      return removal;
    }
    if (!unlistedCapabilities_.hasLastedTooLong(request.uid, session.client.host().now()))
      return removal;
    return stopWithAdvice(removal.error(),
                          fmt::format("bivy is shown none, so look for them with `aws eks "
                                      "list-capabilities --cluster-name {}` and delete them",
                                      request.id));
  }

  static bool blamesUnlistedCapabilities(const Error& error) {
    return error.class_ == ErrorClass::InUse && error.holders.empty() &&
           error.message.find("capabilities attached") != std::string::npos;
  }

  static Result<Removal> startDelete(Session& session, const DestroyRequest& request) {
    if (isUserNamed(request.id, request.uid)) {
      // The search for debris took time, in which the name may have changed hands.
      const auto cluster = BIVY_TRY(api::describeCluster(session, request.id));
      if (!cluster || !session.markIn(cluster->tags, request.uid)) return sdk::notFound();
    }
    const auto accepted = BIVY_TRY(aws::ifFound(session.client.rest(
        aws::kEks, {"DeleteCluster", "DELETE", {"clusters", request.id}, "cluster"})));
    return accepted ? sdk::removing() : sdk::notFound();
  }

  Result<Retagged> retag(Session& session, const RetagRequest& request) const override {
    const auto cluster = BIVY_TRY(api::describeCluster(session, request.id));
    if (!cluster) return Retagged{.absent = true};
    return aws::rewriteTerms(session, cluster->tags, request,
                             aws::eksTagWriter(session, cluster->arn));
  }

  /// The listing may lag behind the refusal for a moment.
  mutable FailureTimer unlistedCapabilities_{6s};
};

/// A cluster that someone else made. It is only ever read.
class FoundCluster final : public aws::Link<FoundClusterSpec> {
  KindInfo info() const override { return {.name = kFoundCluster, .typicalTime = 10min}; }

  Result<Observation> create(Session& session, const FoundClusterSpec& spec,
                             const CreateRequest& request) const override {
    auto observation = BIVY_TRY(status(session, spec, {request}));
    if (observation.state != Presence::Absent) return observation;
    return invalidField("clusterName", "the cluster " + spec.name + " is gone");
  }

  Result<Observation> status(Session& session, const FoundClusterSpec& spec,
                             const StatusRequest& request) const override {
    const auto cluster = BIVY_TRY(api::describeCluster(session, spec.name));
    if (!cluster) return Observation{Presence::Absent};
    auto observation = api::observe(*cluster, spec.name);
    if (observation.state == Presence::Ready) {
      const Subnets network{.borrowed = cluster->resourcesVpcConfig.subnetIds};
      const auto borrowed = BIVY_TRY(describeBorrowed(session, network, request));
      observation.outputs = outputsOf(session, *cluster, borrowed);
    }
    return observation;
  }

  /// Nothing was made, so nothing is in doubt.
  Result<Removal> destroy(Session& /*session*/, const DestroyRequest& /*request*/) const override {
    return sdk::removed();
  }
};

}  // namespace

std::string kubeconfigOf(const api::Cluster& cluster, std::string_view user) {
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
      {user}
)",
                     fmt::arg("name", quote(cluster.name)), fmt::arg("user", user),
                     fmt::arg("server", quote(cluster.endpoint)),
                     fmt::arg("certificate", quote(cluster.certificateAuthority.data)));
}

aws::Kinds clusterKinds() { return aws::makeKinds<Cluster, FoundCluster>(); }

aws::Kinds allKinds() {
  aws::Kinds all;
  for (const auto family :
       {aws::vpcKinds, aws::routingKinds, aws::iamKinds, clusterKinds, memberKinds, accessKinds,
        logKinds, launchKinds, selfManagedKinds, clusterLinkKinds, inClusterKinds, nodeDebrisKinds,
        networkDebrisKinds, vpcExtraKinds, balancerKinds, addonDebrisKinds, dataKinds}) {
    std::ranges::move(family(), std::back_inserter(all));
  }
  return all;
}

}  // namespace bivy::eks
