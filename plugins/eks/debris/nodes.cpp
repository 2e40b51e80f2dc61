// The nodes that EKS does not manage, and what they are launched from: instances, Auto Scaling
// groups, launch templates and Karpenter's instance profiles.

#include "plugins/aws/compute.hpp"
#include "plugins/aws/network.hpp"
#include "plugins/eks/debris/calls.hpp"

#include <algorithm>

namespace bivy::eks {
namespace {

using aws::Session;
using aws::Xml;

/// Judges an object by its tags, unless EKS removes it along with its node group. AWS writes the
/// cluster's name on every instance that joins it, whoever's that is, so only `owned` lets one go.
std::optional<Suspect> suspectByTags(std::string id, const aws::Tags& tags) {
  const OriginTags claims(tags);
  if (!claims.made || claims.untouchable || tags.contains("eks:nodegroup-name")) return {};
  return Suspect{.id = std::move(id),
                 .clusters = claims.clusters,
                 .keep = claims.keep,
                 .ofOtherInstaller = claims.ofOtherInstaller,
                 .whyLeft = claims.owned ? "" : "serves the cluster, but is not tagged as owned"};
}

bool isStillDebris(const std::optional<Suspect>& suspect, const DestroyRequest& request) {
  return suspect && suspect->id == request.id && suspect->whyLeft.empty();
}

// Auto Scaling groups. The id of one is its ARN, which the next group of that name does not share.

/// Auto Scaling's filters take no wildcards.
Result<std::vector<Xml>> describeOwnedGroups(Session& session, const Owners& owners) {
  const auto cluster = owners.soleCluster();
  return describeScalingGroups(
      session, {{"Filters.member.1.Name", cluster ? "tag-key" : "tag-value"},
                {"Filters.member.1.Values.member.1",
                 cluster ? fmt::format("{}{}", kClusterTagPrefix, *cluster) : "owned"}});
}

std::optional<Suspect> suspectGroup(const Xml& group) {
  auto suspect = suspectByTags(group.text("AutoScalingGroupARN"), aws::iamTags(group));
  if (!suspect) return {};
  suspect->created = parseTime(group.text("CreatedTime"));
  suspect->uses = {templateOfGroup(group)};
  return suspect;
}

Result<std::string> vpcOfGroup(Session& session, const Xml& group) {
  const auto& subnets = group.text("VPCZoneIdentifier");
  if (subnets.empty()) return {};
  return BIVY_TRY(aws::describeOne(session, aws::kSubnet, subnets.substr(0, subnets.find(','))))
      .text("vpcId");
}

/// Auto Scaling has no code for a group that someone else has just deleted. The next read tells.
Error retryIfGone(Error error) {
  if (error.code == "ValidationError" && error.message.find("not found") != std::string::npos) {
    error.class_ = ErrorClass::Transient;
  }
  return error;
}

class ScalingGroup final : public Debris {
  KindInfo info() const override { return {.name = kScalingGroup, .typicalTime = 2min}; }

  Result<Removal> destroy(Session& session, const DestroyRequest& request) const override {
    const auto name = groupNameIn(request.id);
    const auto groups =
        BIVY_TRY(describeScalingGroups(session, {{"AutoScalingGroupNames.member.1", name}}));
    const auto suspect = groups.empty() ? std::nullopt : suspectGroup(groups.front());
    if (!isStillDebris(suspect, request)) return sdk::notFound();
    // It has a status only while it is being deleted.
    if (!groups.front().text("Status").empty()) return sdk::removing();
    if (suspect->keep) return aws::keptByTag();
    return deleteScalingGroup(session, groups.front());
  }
};

// Instances.

std::optional<Suspect> suspectInstance(const Xml& instance) {
  auto suspect = suspectByTags(instance.text("instanceId"), aws::ec2Tags(instance));
  if (!suspect || isOperated(instance) || instance.text("instanceState/name") == "terminated") {
    return {};
  }
  // A self-managed group is a part, and takes its instances along.
  if (const auto tags = aws::ec2Tags(instance);
      tags.contains(kSelfManagedTag) && tags.contains(kGroupTag)) {
    return {};
  }
  suspect->vpc = instance.text("vpcId");
  suspect->created = birthOf(instance);
  suspect->keep = aws::staysByTag(instance);
  suspect->uses = groupsOf(instance);
  suspect->uses.push_back(aws::joinId(aws::nameInArn(instance.text("iamInstanceProfile/arn")),
                                      instance.text("iamInstanceProfile/id")));
  for (const auto& disk : instance.items("blockDeviceMapping")) {
    suspect->uses.push_back(disk.text("ebs/volumeId"));
  }
  return suspect;
}

/// An instance of an Auto Scaling group is never terminated by itself, as the group would replace
/// it. It goes with the group if that is tagged as the cluster's, and is named if not.
Result<std::optional<Suspect>> suspectMember(Session& session, const Owners& owners,
                                             Suspect instance, const std::string& groupName) {
  for (const auto& group :
       suspectsAmong(BIVY_TRY(describeOwnedGroups(session, owners)), suspectGroup)) {
    if (groupNameIn(group.id) != groupName || group.clusters != instance.clusters) continue;
    if (group.keep && !instance.keep) {
      // What it uses must stay too.
      instance.keep = true;
      instance.whyLeft = fmt::format("belongs to the Auto Scaling group {}, which has the tag {}",
                                     groupName, aws::kKeepTag);
    }
    return instance.keep ? std::optional(std::move(instance)) : std::nullopt;
  }
  instance.whyLeft = fmt::format(
      "belongs to the Auto Scaling group {}, which is not tagged as the cluster's", groupName);
  return instance;
}

class Instance final : public Debris {
  KindInfo info() const override { return {.name = aws::kInstanceKind, .typicalTime = 1min}; }

  Result<Removal> destroy(Session& session, const DestroyRequest& request) const override {
    session.client.shareReads();
    const auto suspect = suspectInstance(BIVY_TRY(aws::describeInstance(session, request.id)));
    if (!isStillDebris(suspect, request)) return sdk::notFound();
    if (suspect->keep) return aws::keptByTag();
    return terminateOrAdvise(session, request.id);
  }
};

// Launch templates.

std::optional<Suspect> suspectTemplate(const Xml& launchTemplate) {
  const auto tags = aws::ec2Tags(launchTemplate);
  auto suspect = suspectByTags(launchTemplate.text(aws::kTemplates.idElement), tags);
  if (!suspect || isOperated(launchTemplate)) return {};
  suspect->created = parseTime(launchTemplate.text("createTime"));
  suspect->needsUid = std::ranges::none_of(
      tags, [](const auto& tag) { return tag.first.starts_with("karpenter."); });
  return suspect;
}

class NodeTemplate final : public Debris {
  KindInfo info() const override { return {kNodeTemplate}; }

  Result<Removal> destroy(Session& session, const DestroyRequest& request) const override {
    const auto suspect = suspectTemplate(BIVY_TRY(aws::describeTemplate(session, request.id)));
    if (!isStillDebris(suspect, request)) return sdk::notFound();
    if (suspect->keep) return aws::keptByTag();
    return aws::deleteTemplate(session, request.id);
  }
};

// Karpenter's instance profiles.

/// Karpenter calls a profile `<cluster>_<number>`. Empty for any other name.
std::string clusterInProfileName(const std::string& name) {
  const auto last = name.find_last_not_of("0123456789");
  const bool fits = last != std::string::npos && name[last] == '_' && last + 1 < name.size();
  return fits ? name.substr(0, last) : "";
}

std::optional<Suspect> suspectProfile(const Xml& profile, const std::string& region) {
  const auto tags = aws::iamTags(profile);
  auto suspect = suspectByTags(aws::profileId(profile), tags);
  // IAM is global, and another region may have a cluster of the same name.
  const auto home = aws::valueOf(tags, "topology.kubernetes.io/region");
  if (!suspect || (!home.empty() && home != region)) return {};
  suspect->clusters.insert(clusterInProfileName(profile.text("InstanceProfileName")));
  suspect->created = parseTime(profile.text("CreateDate"));
  suspect->needsUid = home.empty();
  return suspect;
}

class NodeProfile final : public Debris {
  KindInfo info() const override { return {kNodeProfile}; }

  Result<Removal> destroy(Session& session, const DestroyRequest& request) const override {
    const auto profile = BIVY_TRY(aws::getProfile(session, aws::splitId(request.id).first));
    const auto suspect = suspectProfile(profile, session.client.identity().region);
    if (!isStillDebris(suspect, request)) return sdk::notFound();
    if (suspect->keep) return aws::keptByTag();
    return aws::deleteProfile(session, profile);
  }
};

}  // namespace

std::string groupNameIn(const std::string& arn) {
  constexpr std::string_view kBeforeName = ":autoScalingGroupName/";
  const auto at = arn.find(kBeforeName);
  return at == std::string::npos ? arn : arn.substr(at + kBeforeName.size());
}

Result<std::vector<Xml>> describeScalingGroups(Session& session, aws::Params params) {
  params.insert({{"MaxRecords", "100"}, {"IncludeInstances", "false"}});
  return session.client.queryAll(aws::kAutoScaling, "DescribeAutoScalingGroups", params,
                                 "AutoScalingGroups");
}

std::string templateOfGroup(const Xml& group) {
  const auto& plain = group.text("LaunchTemplate/LaunchTemplateId");
  if (!plain.empty()) return plain;
  return group.text(
      "MixedInstancesPolicy/LaunchTemplate/LaunchTemplateSpecification/LaunchTemplateId");
}

Result<> spareWhatIsKept(Session& session, const std::string& name) {
  for (const auto& instance :
       BIVY_TRY(aws::describeInstances(session, fmt::format("tag:{}", kGroupTag), name))) {
    if (aws::valueOf(aws::ec2Tags(instance), kGroupTag) != name) continue;
    if (aws::staysByTag(instance)) {
      return stopWithAdvice({.message = fmt::format("its instance {} has the tag {}",
                                                    instance.text("instanceId"), aws::kKeepTag)},
                            "detach that instance, or give the group the tag too");
    }
    BIVY_TRY(aws::spareKeptDisks(session, instance));
  }
  return {};
}

Result<Removal> deleteScalingGroup(Session& session, const Xml& group) {
  const auto name = groupNameIn(group.text("AutoScalingGroupARN"));
  if (group.text("DeletionProtection").starts_with("prevent-")) {
    return stopWithAdvice(
        {.message = "it has deletion protection"},
        fmt::format("turn that off with `aws autoscaling update-auto-scaling-group "
                    "--auto-scaling-group-name {} --deletion-protection none`",
                    name));
  }
  BIVY_TRY(spareWhatIsKept(session, name));
  BIVY_TRY(session.client
               .query(aws::kAutoScaling, "DeleteAutoScalingGroup",
                      {{"AutoScalingGroupName", name}, {"ForceDelete", "true"}})
               .map_error(retryIfGone));
  return sdk::removing();
}

// An instance's launch time is that of its last start, so an old one would pass for a new one.
std::optional<Time> birthOf(const Xml& instance) {
  for (const auto& interface : instance.items("networkInterfaceSet")) {
    const auto& attachment = interface.at("attachment");
    if (attachment.text("deviceIndex") == "0") return parseTime(attachment.text("attachTime"));
  }
  return parseTime(instance.text("launchTime"));
}

Result<Removal> terminateOrAdvise(Session& session, const std::string& id) {
  return stopIf("OperationNotPermitted", aws::terminateInstance(session, id),
                fmt::format("turn termination protection off with `aws ec2 "
                            "modify-instance-attribute --instance-id {} "
                            "--no-disable-api-termination`",
                            id));
}

Result<Suspects> findScalingGroups(Session& session, const Owners& owners) {
  Suspects suspects;
  for (const auto& group : BIVY_TRY(describeOwnedGroups(session, owners))) {
    auto suspect = suspectGroup(group);
    if (!suspect || !owners.mayBeNamedBy(suspect->clusters)) continue;
    suspect->vpc = BIVY_TRY(vpcOfGroup(session, group));
    suspect->needsUid = suspect->vpc.empty();
    suspects.push_back(*std::move(suspect));
  }
  return suspects;
}

Result<Suspects> findInstances(Session& session, const Owners& owners) {
  Suspects suspects;
  for (const auto& reservation :
       BIVY_TRY(aws::describeAll(session, aws::kReservation, taggedForAnyCluster()))) {
    for (const auto& instance : reservation.items("instancesSet")) {
      auto suspect = suspectInstance(instance);
      if (!suspect || !owners.mayBeNamedBy(suspect->clusters)) continue;
      if (const auto group = aws::valueOf(aws::ec2Tags(instance), kGroupTag); !group.empty()) {
        if (instance.text("instanceState/name") == "shutting-down") continue;
        suspect = BIVY_TRY(suspectMember(session, owners, *std::move(suspect), group));
      }
      if (suspect) suspects.push_back(*std::move(suspect));
    }
  }
  return suspects;
}

Result<std::vector<Xml>> describeClusterTemplates(Session& session) {
  return aws::describeAll(session, aws::kTemplates, taggedForAnyCluster());
}

Result<Suspects> findNodeTemplates(Session& session, const Owners& /*owners*/) {
  return suspectsAmong(BIVY_TRY(describeClusterTemplates(session)), suspectTemplate);
}

Result<Suspects> findNodeProfiles(Session& session, const Owners& owners) {
  Suspects suspects;
  // Only newer versions of Karpenter give their profiles a path.
  for (const auto& entry : BIVY_TRY(aws::profilesUnder(session, "/"))) {
    const auto& name = entry.text("InstanceProfileName");
    if (!owners.mayBeNamedBy({clusterInProfileName(name)})) continue;
    auto suspect =
        suspectProfile(BIVY_TRY(aws::getProfile(session, name)), session.client.identity().region);
    if (suspect) suspects.push_back(*std::move(suspect));
  }
  return suspects;
}

aws::Kinds nodeDebrisKinds() {
  return aws::makeKinds<ScalingGroup, Instance, NodeTemplate, NodeProfile>();
}

}  // namespace bivy::eks
