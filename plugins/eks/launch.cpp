// A node group's launch template, and the key pair and security group that it may name.

#include "plugins/aws/eks/group_template.hpp"
#include "plugins/aws/eks/pathless_role.hpp"
#include "plugins/eks/builder.hpp"
#include "plugins/eks/debris.hpp"
#include "plugins/eks/user_data.hpp"

#include <bivy/encoding.hpp>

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

void addVolume(aws::Params& data, const VolumeConfig& volume, AmiFamily family) {
  const auto encrypted = volume.kmsKey ? volume.encrypted.value_or(true) : volume.encrypted;
  aws::addBlockDevice(
      data, 1, volumeDevice(family),
      {volume.type, volume.size, volume.iops, volume.throughput, encrypted, volume.kmsKey});
}

/// The members of `LaunchTemplateData`.
Result<aws::Params> templateData(const LaunchTemplateSpec& spec, const PartRequest& request) {
  auto data = metadataOptions(spec.allowImdsV1);
  if (spec.bootstrap.ami) data.emplace("ImageId", *spec.bootstrap.ami);
  if (spec.volume) addVolume(data, *spec.volume, spec.bootstrap.family);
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
  if (!groups.empty() && !clusterGroup.empty()) groups.push_back(clusterGroup);
  for (int number = 1; const auto& group : groups) {
    data.emplace(fmt::format("SecurityGroupId.{}", number++), group);
  }

  if (spec.tags.empty()) return data;
  for (int number = 1; const char* type : {"instance", "volume", "network-interface"}) {
    aws::addTagSpecification(data, number++, type, spec.tags);
  }
  return data;
}

class LaunchTemplate final : public GroupTemplate<LaunchTemplateSpec> {
 public:
  LaunchTemplate() : GroupTemplate(kLaunchTemplate, aws::allOf({kCluster, kKeyPair, kSshGroup})) {}

 private:
  bool canUpdate(const LaunchTemplateSpec& from, const LaunchTemplateSpec& to) const override {
    auto changed = from;
    changed.bootstrap.labels = to.bootstrap.labels;
    changed.bootstrap.taints = to.bootstrap.taints;
    // A template that sets nothing has the default family, whatever its group has.
    if (toJson(from) == toJson(LaunchTemplateSpec{}) ||
        toJson(to) == toJson(LaunchTemplateSpec{})) {
      changed.bootstrap.family = to.bootstrap.family;
    }
    return aws::differOnlyInTags(changed, to);
  }

  Result<aws::Params> data(Session& /*session*/, const LaunchTemplateSpec& spec,
                           const PartRequest& request) const override {
    return templateData(spec, request);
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
  return aws::makeKinds<LaunchTemplate, KeyPair, SshGroup, SshRule, PathlessRole>();
}

}  // namespace bivy::eks
