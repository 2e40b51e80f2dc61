#include "plugins/aws/offerings.hpp"

#include <algorithm>
#include <charconv>

namespace bivy::aws {
namespace {

// clang-format off
constexpr Ec2Type
    kTypes{"", "", "DescribeInstanceTypes", "instanceTypeSet", "instanceType", "instance-type", 100},
    kNamedKeys{"", "", "DescribeKeyPairs", "keySet", "keyName", "key-name", 0},
    kImageSnapshots{"", "", "DescribeSnapshots", "snapshotSet", "snapshotId", "snapshot-id"};
// clang-format on

NameSet textsAt(const Xml& object, std::string_view path) {
  NameSet texts;
  for (const auto& item : object.items(path)) texts.insert(item.value);
  return texts;
}

const std::string& regionOf(const Session& session) { return session.client.identity().region; }

}  // namespace

int numberAt(const Xml& object, std::string_view path) {
  const auto& text = object.text(path);
  int number = 0;
  std::from_chars(text.data(), text.data() + text.size(), number);
  return number;
}

Result<InstanceTypes> describeInstanceTypes(Session& session, const NameSet& names) {
  InstanceTypes types;
  // With a filter, a name that EC2 does not know is left out. As a parameter it fails the call.
  for (const auto& each :
       BIVY_TRY(describeIn(session, kTypes, kTypes, {names.begin(), names.end()}))) {
    types[each.text("instanceType")] = {textsAt(each, "processorInfo/supportedArchitectures"),
                                        textsAt(each, "supportedUsageClasses"),
                                        numberAt(each, "vCpuInfo/defaultVCpus"),
                                        numberAt(each, "networkInfo/efaInfo/maximumEfaInterfaces")};
  }
  return types;
}

Result<std::map<std::string, NameSet>> zonesOffering(Session& session, const NameSet& types) {
  std::map<std::string, NameSet> zones;
  if (types.empty()) return zones;
  Params params{{"LocationType", "availability-zone"},
                {"MaxResults", "1000"},
                {"Filter.1.Name", "instance-type"}};
  for (const auto& type : types) {
    zones[type] = {};
    params.emplace(fmt::format("Filter.1.Value.{}", zones.size()), type);
  }
  for (const auto& offering : BIVY_TRY(session.client.queryAll(
           kEc2, "DescribeInstanceTypeOfferings", params, "instanceTypeOfferingSet"))) {
    zones[offering.text("instanceType")].insert(offering.text("location"));
  }
  return zones;
}

Result<> requireLaunchable(const Session& session, const InstanceTypes& known,
                           const std::string& type, const std::string& architecture, bool spot) {
  const auto entry = known.find(type);
  if (entry == known.end()) {
    return objection("EC2 has no instance type {} in {}; choose another", type, regionOf(session));
  }
  const auto& architectures = entry->second.architectures;
  if (!architecture.empty() && !architectures.contains(architecture)) {
    return objection("{} is {}, and the image is {}; change one of them", type,
                     fmt::join(architectures, " or "), architecture);
  }
  const char* usage = spot ? "spot" : "on-demand";
  if (entry->second.usageClasses.contains(usage)) return {};
  return objection("EC2 has no {} instances of {}; choose another type", usage, type);
}

Result<Xml> describeImage(Session& session, const std::string& id) {
  auto reply = session.client.queryAll(kEc2, "DescribeImages", {{"ImageId.1", id}}, "imagesSet");
  if (!reply && !reply.error().code.starts_with("InvalidAMIID.")) return Failure(reply.error());
  if (!reply || reply->empty()) {
    return objection("this account sees no {} in {}; an id holds in one region", id,
                     regionOf(session));
  }
  const auto& state = reply->front().text("imageState");
  if (NameSet{"invalid", "deregistered", "failed", "error", "disabled"}.contains(state)) {
    return objection("{} is {}; choose another image", id, state);
  }
  return std::move(reply->front());
}

Result<> requireRoomForImage(Session& session, const Xml& image, const std::string& device,
                             int size) {
  for (const auto& mapping : image.items("blockDeviceMapping")) {
    const auto& id = mapping.text("ebs/snapshotId");
    // An image may ask for more than its snapshot needs, but never for less.
    if (mapping.text("deviceName") != device || id.empty() ||
        size >= numberAt(mapping, "ebs/volumeSize")) {
      continue;
    }
    const int least = numberAt(BIVY_TRY(describeOne(session, kImageSnapshots, id)), "volumeSize");
    if (size < least) return objection("the image needs at least {} GiB at {}", least, device);
  }
  return {};
}

Result<> requireKeyPair(Session& session, const std::string& name) {
  if (!BIVY_TRY(describeOne(session, kNamedKeys, name)).name.empty()) return {};
  return objection("there is no key pair {} in {}; a key pair holds in one region", name,
                   regionOf(session));
}

Result<> requireSecurityGroups(Session& session, const std::vector<std::string>& ids,
                               const std::string& vpcId) {
  StringMap vpcs;
  for (const auto& group : BIVY_TRY(describeIn(session, kSecurityGroup, kSecurityGroup, ids))) {
    vpcs[group.text("groupId")] = group.text("vpcId");
  }
  for (const auto& id : ids) {
    if (!vpcs.contains(id)) return objection("there is no {} in {}", id, regionOf(session));
    if (vpcId.empty() || vpcs[id] == vpcId) continue;
    // A group can be associated with further VPCs, which its description does not show.
    const auto links = BIVY_TRY(session.client.queryAll(
        kEc2, "DescribeSecurityGroupVpcAssociations",
        {{"MaxResults", "1000"}, {"Filter.1.Name", "group-id"}, {"Filter.1.Value.1", id}},
        "securityGroupVpcAssociationSet"));
    if (std::ranges::none_of(links, [&](const Xml& link) { return link.text("vpcId") == vpcId; })) {
      return objection("{} is in {}, and the subnets are in {}", id, vpcs[id], vpcId);
    }
  }
  return {};
}

Result<> requireLocalKey(const Session& session, const std::string& key) {
  const Arn arn(key);
  if (arn.region.empty() || arn.region == regionOf(session)) return {};
  return objection("the key is in {}; use one in {}", arn.region, regionOf(session));
}

}  // namespace bivy::aws
