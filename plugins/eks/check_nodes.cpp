#include "plugins/aws/network.hpp"
#include "plugins/eks/check.hpp"

#include <numeric>

namespace bivy::eks {
namespace {

using aws::NameSet;
using aws::objection;
using aws::Xml;

/// The data of the group's borrowed template. An element with no name if it borrows none.
Result<Xml> templateOf(const CheckContext& context, const NodeGroupConfig& group) {
  if (!group.launchTemplate) return Xml{};
  const auto& id = group.launchTemplate->id;
  const auto version = group.launchTemplate->version.value_or("$Default");
  const auto versions = context.session().client.queryAll(
      aws::kEc2, "DescribeLaunchTemplateVersions",
      {{"LaunchTemplateId", id}, {"LaunchTemplateVersion.1", version}}, "launchTemplateVersionSet");
  if (versions && !versions->empty()) return versions->front().at("launchTemplateData");
  if (!versions && !versions.error().code.starts_with("InvalidLaunchTemplateId.")) {
    return Failure(versions.error());
  }
  return objection("there is no {}{} in {}", id,
                   group.launchTemplate->version ? " with the version " + version : "",
                   context.region());
}

/// Returns the group's instance types, or none if its template cannot be read.
Names typesOf(const CheckContext& context, const NodeGroupConfig& group) {
  if (!group.instanceTypes.empty() || !group.launchTemplate) return eks::typesOf(group);
  const auto data = templateOf(context, group);
  if (!data) return {};
  const auto& type = data->text("instanceType");
  return {type.empty() ? "t3.medium" : type};
}

/// Every read asks for the types of all groups, so that one call serves them all.
NameSet allTypes(const CheckContext& context) {
  NameSet types;
  for (const auto& group : context.config.nodeGroups) {
    for (const auto& type : typesOf(context, group)) types.insert(type);
  }
  return types;
}

Result<> checkTemplate(const NodeGroupConfig& group, const Xml& data) {
  const auto has = [&](const char* path) { return !data.text(path).empty(); };
  const auto namesSubnet = [](const Xml& interface) { return !interface.text("subnetId").empty(); };
  for (const auto& [what, isGiven] :
       {Given{"an instance profile",
              has("iamInstanceProfile/arn") || has("iamInstanceProfile/name")},
        {"a subnet", std::ranges::any_of(data.items("networkInterfaceSet"), namesSubnet)},
        {"a shutdown behavior", has("instanceInitiatedShutdownBehavior")},
        {"hibernation", data.text("hibernationOptions/configured") == "true"}}) {
    if (isGiven) return objection("EKS refuses a template that sets {}; take that out", what);
  }
  if (has("instanceType") && !group.instanceTypes.empty()) {
    return objection("the template names an instance type, so leave instanceTypes out");
  }
  if (has("imageId") && (group.amiFamily || group.releaseVersion)) {
    return objection("the template names an image, so leave amiFamily and releaseVersion out");
  }
  return {};
}

class GroupChecks {
 public:
  GroupChecks(const CheckContext& context, const NodeGroupConfig& group, std::string field)
      : context_(context),
        session_(context.session()),
        group_(group),
        field_(std::move(field)),
        spec_(context.specOf<MemberSpec>(groupKey(group))),
        types_(typesOf(context, group)) {}

  void runAll(const std::string& vpcId) {
    run(".launchTemplate", [&]() -> Result<> {
      const auto data = BIVY_TRY(templateOf(context_, group_));
      BIVY_TRY(checkTemplate(group_, data));
      return findImage(data.text("imageId"));
    });
    if (group_.ami) run(".ami", [&] { return findImage(*group_.ami); });
    run(group_.subnetIds.empty() ? (group_.availabilityZones.empty() ? "" : ".availabilityZones")
                                 : ".subnetIds",
        [&] { return checkNodeSubnets(context_, *spec_.subnets, vpcId, !group_.launchTemplate); });
    run(".instanceTypes", [&] { return checkTypes(); });
    run(".instanceTypes", [&] { return checkOfferings(); });
    run(".securityGroupIds",
        [&] { return aws::requireSecurityGroups(session_, group_.securityGroupIds, vpcId); });
    if (group_.volume) checkVolume(*group_.volume);
    if (group_.ssh) checkSsh(*group_.ssh);
    if (group_.placementGroup) run(".placementGroup", [&] { return requirePlacementGroup(); });
  }

  /// Returns nothing if the group exists already, or starts no nodes.
  std::optional<aws::Demand> demand() const {
    const auto known = aws::describeInstanceTypes(session_, allTypes(context_));
    if (!known || context_.checks.request.knows(groupKey(group_))) return std::nullopt;
    return aws::vcpuDemand(*known, types_, group_.spot, desiredSize(group_));
  }

 private:
  void run(const char* member, const aws::Checks::Check& check) {
    context_.checks.run(groupKey(group_), field_ + member, check);
  }

  /// With no id, EKS picks the image. A template may also name an SSM parameter, which is not read.
  Result<> findImage(const std::string& id) {
    if (id.starts_with("ami-")) {
      image_ = BIVY_TRY(aws::describeImage(session_, id));
      architecture_ = image_.text("architecture");
    } else if (id.empty() && !group_.ami) {
      const auto* type = spec_.settings.if_contains("amiType");
      const bool isArm = type != nullptr
                             ? type->get_string().find("ARM") != std::string_view::npos
                             : !group_.launchTemplate && std::ranges::any_of(types_, isGraviton);
      architecture_ = isArm ? "arm64" : "x86_64";
    }
    return {};
  }

  bool isInPublicSubnets() const {
    const auto& parts = spec_.subnets->parts;
    return group_.private_ == false || (!parts.empty() && parts.front().starts_with("public"));
  }

  Result<> checkTypes() {
    const auto known = BIVY_TRY(aws::describeInstanceTypes(session_, allTypes(context_)));
    for (const auto& type : types_) {
      BIVY_TRY(aws::requireLaunchable(session_, known, type, "", group_.spot));
      auto fits = aws::requireLaunchable(session_, known, type, architecture_, group_.spot);
      if (!fits && group_.launchTemplate && image_.name.empty()) {
        fits.error().message += ", as with amiFamily and instanceTypes beside the template";
      }
      BIVY_TRY(fits);
      if (group_.efa && known.at(type).efaCards == 0) {
        return objection("{} has no EFA; choose another type, or take efa out", type);
      }
      if (group_.efa && known.at(type).efaCards > 1 && isInPublicSubnets()) {
        return objection(
            "{} has several network cards, and so gets no public address; make the group private",
            type);
      }
    }
    return {};
  }

  /// EKS refuses a zone that lacks the group's type. With several types, it may accept the zone.
  Result<> checkOfferings() {
    if (types_.empty()) return {};
    const auto offerings = BIVY_TRY(aws::zonesOffering(session_, allTypes(context_)));
    for (const auto& zone : BIVY_TRY(zonesOf(context_, *spec_.subnets))) {
      Names missing;
      std::ranges::copy_if(types_, std::back_inserter(missing),
                           [&](const auto& type) { return !offerings.at(type).contains(zone); });
      if (missing.empty()) continue;
      const auto& elsewhere = offerings.at(missing.front());
      const auto fault =
          fmt::format("{} is not offered in {}{}{}", missing.front(), zone,
                      elsewhere.empty() ? "" : ", only in ", fmt::join(elsewhere, ", "));
      if (missing.size() == types_.size()) {
        return objection("{}; choose another type, or set the group's {}", fault,
                         group_.subnetIds.empty() ? "availabilityZones" : "subnetIds");
      }
      context_.checks.warn(field_ + ".instanceTypes", fault + ", so EKS may refuse the group");
    }
    return {};
  }

  void checkVolume(const VolumeConfig& volume) {
    run(".volume.kmsKey",
        [&] { return aws::requireLocalKey(session_, volume.kmsKey.value_or("")); });
    run(".volume.size", [&] {
      return aws::requireRoomForImage(
          session_, image_, volume.device.value_or(volumeDevice(familyOf(group_))), volume.size);
    });
  }

  Result<> requirePlacementGroup() {
    const auto name = group_.placementGroup.value_or("");
    if (!BIVY_TRY(aws::describeOne(session_, kPlacementGroups, name)).name.empty()) return {};
    return objection("there is no placement group {} in {}", name, context_.region());
  }

  void checkSsh(const SshConfig& ssh) {
    if (ssh.keyName)
      run(".ssh.keyName", [&] { return aws::requireKeyPair(session_, *ssh.keyName); });
    // A source may lie in a peered VPC.
    run(".ssh.sourceSecurityGroupIds",
        [&] { return aws::requireSecurityGroups(session_, ssh.sourceSecurityGroupIds, ""); });
  }

  const CheckContext& context_;
  aws::Session& session_;
  const NodeGroupConfig& group_;
  std::string field_;
  MemberSpec spec_;
  Names types_;
  /// These two stay empty if they are not known.
  Xml image_;
  std::string architecture_;
};

/// Orders zones by preference: lower is better, and an earlier member counts for more.
struct ZoneRank {
  bool isNamedByNoGroup = true;
  int groupsWithNoType = 0;
  int missingTypes = 0;

  auto operator<=>(const ZoneRank&) const = default;
};

Result<std::vector<ZoneRank>> ranksOfZones(const CheckContext& context) {
  const auto zones = BIVY_TRY(aws::usableZones(context.session()));
  auto offerings = aws::zonesOffering(context.session(), allTypes(context));
  if (!offerings && offerings.error().retryable()) return Failure(offerings.error());
  std::vector<ZoneRank> all(std::min<std::size_t>(zones.size(), kMostZones));
  for (const auto& group : context.config.nodeGroups) {
    const auto types = typesOf(context, group);
    for (std::size_t index = 0; index < all.size(); ++index) {
      const auto& zone = zones[index];
      if (std::ranges::count(group.availabilityZones, zone) > 0)
        all[index].isNamedByNoGroup = false;
      if (!offerings || !group.availabilityZones.empty()) continue;
      const auto missing = std::ranges::count_if(
          types, [&](const auto& type) { return !(*offerings)[type].contains(zone); });
      all[index].missingTypes += static_cast<int>(missing);
      if (missing == std::ssize(types)) ++all[index].groupsWithNoType;
    }
  }
  return all;
}

}  // namespace

std::vector<int> rankZones(const CheckContext& context) {
  std::vector<int> order;
  context.checks.run(
      kCluster, "network.zones",
      [&]() -> Result<> {
        const auto ranks = BIVY_TRY(ranksOfZones(context));
        order.resize(ranks.size());
        std::iota(order.begin(), order.end(), 0);
        std::ranges::stable_sort(order, {}, [&](int index) { return ranks[index]; });
        return {};
      },
      aws::Checks::OnOutage::Repeat);
  return order;
}

void checkNodeGroups(const CheckContext& context, const std::string& vpcId) {
  std::map<std::string, aws::Demand> demands;
  for (int index = 0; const auto& group : context.config.nodeGroups) {
    GroupChecks checks(context, group, fmt::format("nodeGroups[{}]", index++));
    checks.runAll(vpcId);
    if (const auto demand = checks.demand()) {
      demands.try_emplace(demand->quota.code, demand->quota).first->second.amount += demand->amount;
    }
  }
  for (const auto& [code, demand] : demands)
    aws::requireLimit(context.checks, demand, "nodeGroups");
}

}  // namespace bivy::eks
