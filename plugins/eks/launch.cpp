// A node group's launch template, and the key pair, security group and placement group that it may
// name.

#include "plugins/aws/eks/group_template.hpp"
#include "plugins/aws/eks/pathless_role.hpp"
#include "plugins/aws/network.hpp"
#include "plugins/aws/offerings.hpp"
#include "plugins/eks/builder.hpp"
#include "plugins/eks/debris.hpp"
#include "plugins/eks/user_data.hpp"

#include <bivy/encoding.hpp>

#include <boost/algorithm/string/replace.hpp>

namespace bivy::eks {
namespace {

using aws::Session;
using aws::Xml;

// clang-format off
constexpr aws::Ec2Type
    kKeyPairs{kKeyPair, "key-pair", "DescribeKeyPairs", "keySet", "keyPairId", "key-pair-id", 0},
    kSshGroups{kSshGroup, "security-group", "DescribeSecurityGroups",
               "securityGroupInfo", "groupId", "group-id"};
// clang-format on

void addVolumes(aws::Params& data, const LaunchTemplateSpec& spec) {
  auto volumes = spec.options.value_or(LaunchOptions{}).additionalVolumes;
  if (spec.volume) volumes.insert(volumes.begin(), *spec.volume);
  for (int number = 1; const auto& volume : volumes) {
    const auto encrypted = volume.kmsKey ? volume.encrypted.value_or(true) : volume.encrypted;
    if (volume.snapshotId) {
      data.emplace(fmt::format("BlockDeviceMapping.{}.Ebs.SnapshotId", number), *volume.snapshotId);
    }
    aws::addBlockDevice(
        data, number++, volume.device.value_or(volumeDevice(spec.bootstrap.family)),
        {volume.type, volume.size, volume.iops, volume.throughput, encrypted, volume.kmsKey});
  }
}

void addOptions(aws::Params& data, const LaunchOptions& options) {
  const auto add = [&](const std::string& name, const auto& value) {
    if (value) data.emplace(name, fmt::to_string(*value));
  };
  add("Placement.GroupName", options.placementGroup);
  add("EbsOptimized", options.ebsOptimized);
  add("CreditSpecification.CpuCredits", options.cpuCredits);
  if (options.detailedMonitoring) data.emplace("Monitoring.Enabled", "true");
  if (options.enclave) data.emplace("EnclaveOptions.Enabled", "true");
  const auto reservation = options.capacityReservation.value_or(ReservationConfig{});
  const std::string prefix = "CapacityReservationSpecification.CapacityReservation";
  add(prefix + "Preference", reservation.preference);
  add(prefix + "Target.CapacityReservationId", reservation.id);
  add(prefix + "Target.CapacityReservationResourceGroupArn", reservation.resourceGroupArn);
  if (reservation.capacityBlock) data.emplace("InstanceMarketOptions.MarketType", "capacity-block");
}

/// With EFA the groups go on an interface for each network card that all the types have.
Result<> addSecurityGroups(aws::Params& data, Session& session, const LaunchTemplateSpec& spec,
                           const Names& groups) {
  const auto addGroups = [&](const std::string& prefix) {
    for (int number = 1; const auto& group : groups) {
      data.emplace(fmt::format("{}SecurityGroupId.{}", prefix, number++), group);
    }
  };
  if (!spec.options || !spec.options->efa) {
    addGroups("");
    return {};
  }
  const auto names = spec.instanceTypes.value_or(Names{});
  const auto types = BIVY_TRY(aws::describeInstanceTypes(session, {names.begin(), names.end()}));
  int cards = types.empty() ? 1 : std::numeric_limits<int>::max();
  for (const auto& [name, type] : types) cards = std::min(cards, std::max(type.efaCards, 1));
  for (int card = 0; card < cards; ++card) {
    const auto prefix = fmt::format("NetworkInterface.{}.", card + 1);
    data.insert({{prefix + "InterfaceType", "efa"},
                 {prefix + "NetworkCardIndex", std::to_string(card)},
                 {prefix + "DeviceIndex", card == 0 ? "0" : "1"},
                 {prefix + "DeleteOnTermination", "true"}});
    addGroups(prefix);
  }
  return {};
}

Result<std::optional<std::string>> imageOf(Session& session, const Bootstrap& bootstrap,
                                           const PartRequest& request) {
  if (!bootstrap.imageParameter) return bootstrap.ami;
  const auto version = clusterOutput(request, "version");
  const auto name = boost::replace_all_copy(*bootstrap.imageParameter, "<version>", version);
  const auto reply = BIVY_TRY(
      aws::ifFound(session.client.json(aws::kSsm, "GetParameter", {{"Name", name}}, "Parameter")));
  if (reply) return std::string(reply->at("Parameter").at("Value").as_string());
  return refuse(ErrorClass::Invalid,
                "there is no image of {} for Kubernetes {} (no parameter {}); choose another "
                "amiFamily, or give an ami",
                enumName(bootstrap.family), version, name);
}

/// The members of `LaunchTemplateData`.
Result<aws::Params> templateData(Session& session, const LaunchTemplateSpec& spec,
                                 const PartRequest& request) {
  const auto options = spec.options.value_or(LaunchOptions{});
  auto data = metadataOptions(spec.allowImdsV1, options.disablePodImds);
  if (const auto image = BIVY_TRY(imageOf(session, spec.bootstrap, request)))
    data.emplace("ImageId", *image);
  addVolumes(data, spec);
  addOptions(data, options);
  if (spec.placementGroup)
    data.emplace("Placement.GroupName", aws::idOf(request, *spec.placementGroup));
  if (spec.profile) data.emplace("IamInstanceProfile.Name", aws::idOf(request, *spec.profile));
  // EKS takes the type of a capacity block's nodes from the template too.
  if (spec.instanceTypes &&
      (spec.profile || options.capacityReservation.value_or(ReservationConfig{}).capacityBlock)) {
    data.emplace("InstanceType", spec.instanceTypes->front());
  }
  if (spec.keyName) data.emplace("KeyName", *spec.keyName);
  if (spec.keyPair) {
    data.emplace("KeyName", aws::nameOf({.uid = request.mark.uid, .part = *spec.keyPair}));
  }
  const aws::Membership cluster{aws::idOf(request, kCluster), clusterOutput(request, "endpoint"),
                                clusterOutput(request, "certificate"),
                                clusterOutput(request, "serviceCidr"),
                                clusterOutput(request, "clusterDnsIp")};
  const auto userData = BIVY_TRY(userDataOf(spec.bootstrap, cluster));
  if (!userData.empty()) data.emplace("UserData", encodeBase64(userData));

  auto groups = spec.securityGroupIds;
  if (spec.sshGroup) groups.push_back(aws::idOf(request, *spec.sshGroup));
  // EKS adds the cluster's group only to a template that names none.
  const auto clusterGroup = clusterOutput(request, "clusterSg");
  if ((!groups.empty() || spec.profile || options.efa) && !clusterGroup.empty())
    groups.push_back(clusterGroup);
  BIVY_TRY(addSecurityGroups(data, session, spec, groups));

  auto tags = spec.tags;
  if (spec.kubernetes) tags["eks.bivy.dev/kubernetes"] = *spec.kubernetes;
  if (!tags.empty()) {
    aws::addTagSpecification(data, 2, "volume", tags);
    aws::addTagSpecification(data, 3, "network-interface", tags);
  }
  if (spec.profile) {
    // The cloud provider of Kubernetes knows a node's cluster by this tag.
    tags[fmt::format("{}{}", aws::kClusterTagPrefix, cluster.clusterName)] = "owned";
    tags[kSelfManagedTag] = request.mark.part;
  }
  if (!tags.empty()) aws::addTagSpecification(data, 1, "instance", tags);
  return data;
}

class LaunchTemplate final : public GroupTemplate<LaunchTemplateSpec> {
 public:
  LaunchTemplate()
      : GroupTemplate(kLaunchTemplate,
                      aws::allOf({kCluster, kKeyPair, kSshGroup, kPlacementGroup})) {}

 private:
  bool canUpdate(const LaunchTemplateSpec& from, const LaunchTemplateSpec& to) const override {
    auto changed = from;
    changed.bootstrap.labels = to.bootstrap.labels;
    changed.bootstrap.taints = to.bootstrap.taints;
    changed.kubernetes = to.kubernetes;
    // A template that sets nothing has the default family, whatever its group has.
    if (toJson(from) == toJson(LaunchTemplateSpec{}) ||
        toJson(to) == toJson(LaunchTemplateSpec{})) {
      changed.bootstrap.family = to.bootstrap.family;
    }
    return aws::differOnlyInTags(changed, to);
  }

  Result<aws::Params> data(Session& session, const LaunchTemplateSpec& spec,
                           const PartRequest& request) const override {
    return templateData(session, spec, request);
  }

  Result<std::vector<aws::MarkedObject>> describe(Session& session,
                                                  const aws::UidFilter& uid) const override {
    return aws::markedAmong(session, BIVY_TRY(describeClusterTemplates(session)), uid);
  }
};

class KeyPair final : public aws::Ec2Kind<kKeyPairs, KeyPairSpec> {
  Result<Observation> create(Session& session, const KeyPairSpec& spec,
                             const CreateRequest& request) const override {
    const aws::Params params{{"KeyName", aws::nameOf(request.mark)},
                             {"PublicKeyMaterial", encodeBase64(spec.publicKey)}};
    return aws::createMarked(session, kKeyPairs, request.mark,
                             {"ImportKeyPair", params, "", spec.tags});
  }

  Result<Removal> destroy(Session& session, const DestroyRequest& request) const override {
    // EC2 answers a delete with success even if it does not know the key pair yet.
    const auto pair = BIVY_TRY(aws::describeOne(session, kKeyPairs, request.id));
    if (pair.name.empty()) return sdk::notFound();
    return aws::removalOf(
        session.client.query(aws::kEc2, "DeleteKeyPair", {{"KeyName", pair.text("keyName")}}));
  }
};

class SshGroup final : public aws::Ec2Kind<kSshGroups, SshGroupSpec> {
  std::vector<ObjectRef> holds() const override { return aws::allOf({aws::kVpc.kind}); }

  Result<Observation> create(Session& session, const SshGroupSpec& spec,
                             const CreateRequest& request) const override {
    const aws::Params params{
        {"GroupName", aws::nameOf(request.mark)},
        {"GroupDescription", "SSH access to nodes"},
        {"VpcId", spec.vpc ? aws::idOf(request, *spec.vpc) : clusterOutput(request, "vpcId")}};
    return aws::createMarked(session, kSshGroups, request.mark,
                             {"CreateSecurityGroup", params, "", spec.tags});
  }

  Result<Removal> destroy(Session& session, const DestroyRequest& request) const override {
    return deleteSecurityGroup(session, request.id);
  }
};

/// Its id is its name.
class PlacementGroup final : public sdk::Kind<Session, aws::TagsSpec> {
  KindInfo info() const override { return {kPlacementGroup}; }

  Result<Observation> create(Session& session, const aws::TagsSpec& spec,
                             const CreateRequest& request) const override {
    const aws::Params params{{"GroupName", aws::nameOf(request.mark)}, {"Strategy", "cluster"}};
    return aws::createMarked(session, kPlacementGroups, withoutTerms(request.mark),
                             {"CreatePlacementGroup", params, "placementGroup", spec.tags});
  }

  Result<Observation> status(Session& session, const aws::TagsSpec& /*spec*/,
                             const StatusRequest& request) const override {
    const auto group =
        BIVY_TRY(aws::describeOne(session, kPlacementGroups, aws::nameOf(request.mark)));
    if (group.name.empty()) return Observation{Presence::Absent};
    return aws::judgeByMark(session, aws::ec2Tags(group), request,
                            aws::observe(kPlacementGroups, group));
  }

  bool canUpdate(const aws::TagsSpec& /*from*/, const aws::TagsSpec& /*to*/) const override {
    return true;
  }

  Result<UpdateStep> update(Session& session, const sdk::SpecChange<aws::TagsSpec>& change,
                            const UpdateRequest& request) const override {
    const auto group = BIVY_TRY(aws::describeOne(session, kPlacementGroups, request.id));
    if (group.name.empty()) return aws::absent();
    return aws::updateTags(session, aws::ec2Tags(group), change, request,
                           aws::ec2TagWriter(session, group.text("groupId")));
  }

  Result<std::vector<Found>> list(Session& session, const aws::UidFilter& uid) const override {
    if (!BIVY_TRY(aws::pointersIn(session, uid, kPointerTag)).contains(kPlacementGroup)) return {};
    std::vector<Found> found;
    for (const auto& [group, mark] :
         BIVY_TRY(aws::describeMarked(session, kPlacementGroups, uid))) {
      if (aws::observe(kPlacementGroups, group).state == Presence::Absent) continue;
      found.push_back({.kind = kPlacementGroup,
                       .id = group.text("groupName"),
                       .mark = withoutTerms(mark),
                       .before = aws::allOf({aws::kInstanceProfile})});
    }
    return found;
  }

  Result<Removal> destroy(Session& session, const DestroyRequest& request) const override {
    const auto group = BIVY_TRY(aws::describeOne(session, kPlacementGroups, request.id));
    if (!session.markIn(aws::ec2Tags(group), request.uid) || group.text("state") == "deleted") {
      return sdk::notFound();
    }
    if (group.text("state") == "deleting") return sdk::removing();
    return aws::removalOf(
        session.client.query(aws::kEc2, "DeletePlacementGroup", {{"GroupName", request.id}}));
  }
};

class SshRule final : public aws::Link<SshRuleSpec> {
  KindInfo info() const override { return {kSshRule}; }

  Result<Observation> create(Session& session, const SshRuleSpec& spec,
                             const CreateRequest& request) const override {
    const auto& group = aws::idOf(request, spec.sshGroup);
    aws::Params params{{"GroupId", group},
                       {"IpPermissions.1.IpProtocol", "tcp"},
                       {"IpPermissions.1.FromPort", "22"},
                       {"IpPermissions.1.ToPort", "22"}};
    for (int number = 1; const auto& cidr : spec.sources.cidrs) {
      params.emplace(fmt::format("IpPermissions.1.IpRanges.{}.CidrIp", number++), cidr);
    }
    for (int number = 1; const auto& source : spec.sources.groupIds) {
      params.emplace(fmt::format("IpPermissions.1.Groups.{}.GroupId", number++), source);
    }
    auto rule = link(session, aws::kEc2, "AuthorizeSecurityGroupIngress", params, group);
    // Waiting helps for a group that was just made, but not for a source that does not exist.
    if (!rule && aws::isNotFound(rule.error()) &&
        std::ranges::any_of(spec.sources.groupIds, [&](const std::string& source) {
          return rule.error().message.find(source) != std::string::npos;
        })) {
      rule.error().class_ = ErrorClass::Invalid;
    }
    return rule;
  }

  Result<Observation> status(Session& session, const SshRuleSpec& spec,
                             const StatusRequest& request) const override {
    const auto& id = aws::idOf(request, spec.sshGroup);
    const auto group = BIVY_TRY(aws::describeOne(session, kSshGroups, id));
    const auto isSsh = [](const Xml& rule) { return rule.text("fromPort") == "22"; };
    return seen(std::ranges::any_of(group.items("ipPermissions"), isSsh), id);
  }
};

}  // namespace

aws::Kinds launchKinds() {
  return aws::makeKinds<LaunchTemplate, KeyPair, SshGroup, SshRule, PlacementGroup, PathlessRole>();
}

}  // namespace bivy::eks
