#include "plugins/ec2/check.hpp"

#include "plugins/aws/compute.hpp"
#include "plugins/aws/limits.hpp"
#include "plugins/aws/quotas.hpp"
#include "plugins/ec2/launch.hpp"

#include <algorithm>

namespace bivy::ec2 {
namespace {

using aws::NameSet;
using aws::objection;
using aws::Session;
using aws::Xml;

/// Whether the instance of `part` lives, and was launched with what the config names.
Result<bool> isUnchanged(Session session, const Config& config, const std::string& uid,
                         const std::string& part) {
  const auto fits = [](const std::string& wanted, const std::string& actual) {
    return wanted.empty() || wanted == actual;
  };
  const auto isAmong = [](const std::vector<std::string>& wanted, const std::string& actual) {
    return wanted.empty() || std::ranges::count(wanted, actual) > 0;
  };
  return std::ranges::any_of(BIVY_TRY(aws::markedInstances(session, uid)), [&](const auto& each) {
    const auto& [instance, mark] = each;
    return mark.part == part && aws::observeInstance(instance).state != Presence::Failed &&
           fits(config.ami, instance.text("imageId")) &&
           fits(config.keyName, instance.text("keyName")) &&
           isAmong(config.instanceTypes, instance.text("instanceType")) &&
           isAmong(config.subnetIds, instance.text("subnetId"));
  });
}

class LaunchChecks {
 public:
  LaunchChecks(aws::Checks& checks, const Config& config)
      : checks_(checks), session_(checks.session), config_(config) {}

  void runAll() {
    run(config_.ami.empty() ? "amiParameter" : "ami", [&]() -> Result<> {
      image_ = BIVY_TRY(imageOf(session_, config_));
      return checkDevices(config_, *image_);
    });
    for (int index = 0; const auto& volume : config_.volumes) {
      const auto field = fmt::format("volumes[{}]", index++);
      if (image_) run(field + ".size", [&] { return checkVolume(volume, field); });
    }
    runWithRetries("subnetIds", [&] { return findSubnets(); });
    runWithRetries("securityGroups", [&] {
      return aws::requireSecurityGroups(session_, config_.securityGroups, vpcId_);
    });
    if (!config_.keyName.empty()) {
      runWithRetries("keyName", [&] { return aws::requireKeyPair(session_, config_.keyName); });
    }
    if (!config_.instanceProfile.empty()) {
      runWithRetries("instanceProfile", [&] { return checkProfile(); });
    }
    if (config_.cluster)
      runWithRetries("cluster.name", [&] { return checkCluster(*config_.cluster); });
    if (image_ || !config_.instanceTypes.empty()) {
      run("instanceTypes", [&] { return checkTypes(); });
    }
  }

 private:
  /// The last instance stands for all, since it is new whenever `count` was raised.
  void run(const std::string& field, const aws::Checks::Check& check) {
    checks_.run(instanceKey(config_.count), field, check);
  }

  /// A create looks a few times for an object that may have been made a moment ago.
  void runWithRetries(const std::string& field, const aws::Checks::Check& check) {
    run(field, [&] {
      auto outcome = check();
      if (checks_.request.check || checks_.request.knows(instanceKey(config_.count)))
        return outcome;
      for (const Duration wait : {500ms, 1500ms, 4000ms}) {
        if (outcome || outcome.error().class_ != ErrorClass::Invalid) break;
        session_.client.host().pause(wait);
        session_.client.shareReads();
        outcome = check();
      }
      return outcome;
    });
  }

  const std::string& region() const { return session_.client.identity().region; }

  Result<> checkVolume(const Volume& volume, const std::string& field) {
    const auto& root = image_->text("rootDeviceName");
    const auto& device = volume.device.empty() ? root : volume.device;
    BIVY_TRY(aws::checkVolume(
        {volume.type, volume.size, volume.iops, volume.throughput, device == root}, field));
    return volume.size ? aws::requireRoomForImage(session_, *image_, device, *volume.size)
                       : Result<>();
  }

  Result<> findSubnets() {
    const auto& ids = config_.subnetIds;
    const auto subnets =
        BIVY_TRY(ids.empty() ? aws::describe(session_, aws::kSubnet, "default-for-az", {"true"})
                             : aws::describeIn(session_, aws::kSubnet, aws::kSubnet, ids));
    if (ids.empty() && subnets.empty()) {
      return objection("{} has no default VPC with subnets; list the subnets to use", region());
    }
    NameSet shown;
    NameSet vpcs;
    for (const auto& subnet : subnets) {
      shown.insert(subnet.text("subnetId"));
      vpcs.insert(subnet.text("vpcId"));
      zones_.insert(subnet.text("availabilityZone"));
    }
    for (const auto& id : ids) {
      if (!shown.contains(id)) return objection("there is no {} in {}", id, region());
    }
    if (vpcs.size() == 1) vpcId_ = *vpcs.begin();
    return {};
  }

  Result<> checkProfile() {
    const auto name = aws::nameInArn(config_.instanceProfile);
    const auto profile = BIVY_TRY(aws::getProfile(session_, name));
    const aws::Arn arn(config_.instanceProfile);
    if (!arn.account.empty() && arn.account != session_.client.identity().account) {
      return objection("is in the account {}, and EC2 takes only this account's", arn.account);
    }
    return profile.name.empty() ? objection("there is no instance profile {}", name) : Result<>();
  }

  Result<> checkCluster(const Cluster& cluster) {
    const bool isDescribed = !cluster.endpoint.empty() && !cluster.certificate.empty() &&
                             (cluster.family != Family::Al2023 || !cluster.serviceCidr.empty());
    if (isDescribed && !cluster.accessEntry) return {};
    const auto found = BIVY_TRY(aws::ifFound(session_.client.rest(
        aws::kEks, {"DescribeCluster", "GET", {"clusters", cluster.name}, "cluster"})));
    return found ? Result<>() : objection("there is no cluster {} in {}", cluster.name, region());
  }

  /// A launch tries each type in each subnet, so one pair that works is enough.
  Result<> checkTypes() {
    const auto image = image_.value_or(Xml{});
    const auto types = instanceTypesOf(config_, image);
    const NameSet names(types.begin(), types.end());
    const auto known = BIVY_TRY(aws::describeInstanceTypes(session_, names));
    const auto offerings = BIVY_TRY(aws::zonesOffering(session_, names));
    std::vector<std::string> usable;
    std::vector<Error> faults;
    for (const auto& type : types) {
      auto outcome =
          aws::requireLaunchable(session_, known, type, image.text("architecture"), config_.spot);
      if (outcome) outcome = requireOffered(type, offerings.at(type));
      if (outcome) {
        usable.push_back(type);
      } else {
        faults.push_back(outcome.error());
      }
    }
    if (usable.empty()) return Failure(faults.front());
    for (const auto& fault : faults) checks_.warn("instanceTypes", fault.message);

    int launches = 0;
    for (int number = 1; number <= config_.count; ++number) {
      if (!checks_.request.knows(instanceKey(number))) ++launches;
    }
    if (const auto demand = aws::vcpuDemand(known, usable, config_.spot, launches)) {
      aws::requireLimit(checks_, *demand, "instanceTypes");
    }
    return {};
  }

  Result<> requireOffered(const std::string& type, const NameSet& offered) const {
    const auto isOffered = [&](const std::string& zone) { return offered.contains(zone); };
    if (zones_.empty() || std::ranges::any_of(zones_, isOffered)) return {};
    return objection("{} is offered in no zone of the subnets ({}){}{}", type,
                     fmt::join(zones_, ", "), offered.empty() ? "" : "; use a subnet in ",
                     fmt::join(offered, " or "));
  }

  aws::Checks& checks_;
  Session& session_;
  const Config& config_;
  /// These stay empty if they could not be read.
  std::optional<Xml> image_;
  NameSet zones_;
  std::string vpcId_;
};

}  // namespace

Result<Plan> checkInCloud(const Session& session, const Config& config, const PlanRequest& request,
                          Plan plan) {
  aws::Checks checks(session, request, [&](const std::string& part) {
    return isUnchanged(session, config, request.uid, part);
  });
  LaunchChecks(checks, config).runAll();
  return checks.finish(std::move(plan));
}

}  // namespace bivy::ec2
