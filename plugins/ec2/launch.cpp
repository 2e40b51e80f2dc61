// From a spec to the parameters of RunInstances.

#include "plugins/ec2/launch.hpp"

#include "plugins/aws/launch.hpp"
#include "plugins/aws/offerings.hpp"

#include <bivy/encoding.hpp>

namespace bivy::ec2 {
namespace {

using aws::Params;
using aws::Session;
using aws::Xml;

std::string textAt(const Json& document, std::string_view pointer) {
  boost::json::error_code missing;
  const auto* value = document.find_pointer(pointer, missing);
  return value != nullptr && value->is_string() ? std::string(value->get_string()) : "";
}

Result<std::string> imageIdOf(Session& session, const InstanceSpec& spec) {
  if (!spec.ami.empty()) return spec.ami;
  const auto reply = BIVY_TRY(aws::ifFound(
      session.client.json(aws::kSsm, "GetParameter", {{"Name", spec.amiParameter}}, "Parameter")));
  if (!reply) {
    return invalidField(
        "amiParameter",
        fmt::format("{} has no parameter {}", session.client.identity().region, spec.amiParameter));
  }
  // Any other value is not quoted, as it may be a secret.
  if (auto id = textAt(*reply, "/Parameter/Value"); id.starts_with("ami-")) return id;
  return invalidField("amiParameter", "its value is not an image's id; name the one that is");
}

/// Asks EKS for what the config leaves out.
Result<> complete(Session& session, Cluster& cluster) {
  const bool needsCidr = cluster.family == Family::Al2023 && cluster.serviceCidr.empty();
  if (!cluster.endpoint.empty() && !cluster.certificate.empty() && !needsCidr) return {};
  const auto found = BIVY_TRY(session.client.rest(
      aws::kEks, {"DescribeCluster", "GET", {"clusters", cluster.name}, "cluster"}));
  const auto fill = [&](std::string& field, std::string_view pointer) {
    if (field.empty()) field = textAt(found, pointer);
  };
  fill(cluster.endpoint, "/endpoint");
  fill(cluster.certificate, "/certificateAuthority/data");
  fill(cluster.serviceCidr, "/kubernetesNetworkConfig/serviceIpv6Cidr");
  fill(cluster.serviceCidr, "/kubernetesNetworkConfig/serviceIpv4Cidr");
  if (cluster.endpoint.empty() || cluster.certificate.empty() ||
      (needsCidr && cluster.serviceCidr.empty())) {
    return refuse(ErrorClass::Transient, "EKS does not say yet how to join {}", cluster.name);
  }
  return {};
}

/// The image's own volumes are named too, as it may ask for them to outlive the instance.
Result<> addVolumes(Params& params, const std::vector<Volume>& volumes, const Xml& image) {
  std::map<std::string, const Volume*> devices;
  for (const auto& mapping : image.items("blockDeviceMapping")) {
    if (!mapping.at("ebs").name.empty()) devices[mapping.text("deviceName")] = nullptr;
  }
  for (int index = 0; const auto& volume : volumes) {
    const auto field = fmt::format("volumes[{}]", index++);
    const auto& device = volume.device.empty() ? image.text("rootDeviceName") : volume.device;
    if (!volume.size && !devices.contains(device)) {
      return invalidField(field, fmt::format("the image has nothing at {}; give a size", device));
    }
    if (std::exchange(devices[device], &volume) != nullptr) {
      return invalidField(field, fmt::format("{} is the root device; give it only once", device));
    }
  }
  for (int number = 1; const auto& [device, volume] : devices) {
    aws::EbsSettings ebs;
    if (volume != nullptr) {
      ebs = {volume->type, volume->size, volume->iops, volume->throughput, volume->encrypted};
    }
    aws::addBlockDevice(params, number++, device, ebs);
  }
  return {};
}

void addMarks(Params& params, const InstanceSpec& spec, const Mark& mark) {
  auto tags = spec.tags;
  tags.emplace("Name", aws::nameOf(mark));
  const auto ofAttached = aws::tagsOf(mark, tags);
  aws::addTagSpecification(params, 1, "volume", ofAttached);
  aws::addTagSpecification(params, 2, "network-interface", ofAttached);
  // On a volume, this tag would say that the cluster had made it.
  if (spec.cluster) tags.emplace("kubernetes.io/cluster/" + spec.cluster->name, "owned");
  aws::addTagSpecification(params, 3, "instance", aws::tagsOf(mark, tags));
}

}  // namespace

Result<Xml> imageOf(Session& session, const InstanceSpec& spec) {
  return aws::describeImage(session, BIVY_TRY(imageIdOf(session, spec)));
}

std::vector<std::string> instanceTypesOf(const InstanceSpec& spec, const Xml& image) {
  if (!spec.instanceTypes.empty()) return spec.instanceTypes;
  return {image.text("architecture") == "arm64" ? "m6g.large" : kDefaultType};
}

Result<> checkDevices(const InstanceSpec& spec, const Xml& image) {
  Params unused;
  return addVolumes(unused, spec.volumes, image);
}

Result<Launch> Launch::prepare(Session& session, InstanceSpec spec, const Mark& mark) {
  const auto imageId = BIVY_TRY(imageIdOf(session, spec));
  const auto image = BIVY_TRY(aws::describeImage(session, imageId));
  if (spec.cluster) BIVY_TRY(complete(session, *spec.cluster));
  spec.instanceTypes = instanceTypesOf(spec, image);

  const auto userData = BIVY_TRY(userDataOf(spec));
  Params params{{"ImageId", imageId},
                {"MinCount", "1"},
                {"MaxCount", "1"},
                aws::kNoTagsInMetadata,
                {"KeyName", spec.keyName},
                {"UserData", encodeBase64(userData)},
                {spec.instanceProfile.starts_with("arn:") ? "IamInstanceProfile.Arn"
                                                          : "IamInstanceProfile.Name",
                 spec.instanceProfile}};
  std::erase_if(params, [](const auto& param) { return param.second.empty(); });
  if (spec.spot) {
    // A persistent request would launch another instance after this one is terminated.
    params.insert({{"InstanceMarketOptions.MarketType", "spot"},
                   {"InstanceMarketOptions.SpotOptions.SpotInstanceType", "one-time"}});
  }
  BIVY_TRY(addVolumes(params, spec.volumes, image));
  addMarks(params, spec, mark);

  Launch launch;
  launch.spec_ = std::move(spec);
  launch.common_ = std::move(params);
  return launch;
}

std::vector<Choice> Launch::choices() const {
  std::vector<Choice> choices;
  for (const auto& type : spec_.instanceTypes) {
    if (spec_.subnetIds.empty()) choices.push_back({type});
    for (const auto& subnet : spec_.subnetIds) choices.push_back({type, subnet});
  }
  return choices;
}

Params Launch::params(const Choice& choice) const {
  auto params = common_;
  params.emplace("InstanceType", choice.instanceType);
  // Only an interface can ask for an address, and then the subnet and groups must be given on it.
  const std::string prefix = spec_.publicIp ? "NetworkInterface.1." : "";
  if (spec_.publicIp) {
    params.insert({{prefix + "DeviceIndex", "0"},
                   {prefix + "DeleteOnTermination", "true"},
                   {prefix + "AssociatePublicIpAddress", fmt::to_string(*spec_.publicIp)}});
  }
  if (!choice.subnetId.empty()) params.emplace(prefix + "SubnetId", choice.subnetId);
  for (int number = 1; const auto& group : spec_.securityGroups) {
    params.emplace(fmt::format("{}SecurityGroupId.{}", prefix, number++), group);
  }
  return params;
}

}  // namespace bivy::ec2
