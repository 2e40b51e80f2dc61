#include "plugins/aws/launch.hpp"

namespace bivy::aws {

Result<Xml> describeTemplate(Session& session, const std::string& id) {
  const auto shown = BIVY_TRY(ifFound(session.client.queryAll(
      kEc2, kTemplates.describeAction, {{"LaunchTemplateId.1", id}}, kTemplates.setElement)));
  return shown && !shown->empty() ? shown->front() : Xml{};
}

Result<Removal> deleteTemplate(Session& session, const std::string& id) {
  return removalOf(session.client.query(kEc2, "DeleteLaunchTemplate", {{"LaunchTemplateId", id}}));
}

void addBlockDevice(Params& params, int number, const std::string& device, const EbsSettings& ebs) {
  const auto prefix = fmt::format("BlockDeviceMapping.{}.", number);
  const auto add = [&](const char* name, const auto& value) {
    if (value) params.emplace(prefix + name, fmt::to_string(*value));
  };
  params.emplace(prefix + "DeviceName", device);
  params.emplace(prefix + "Ebs.DeleteOnTermination", "true");
  add("Ebs.VolumeType", ebs.type);
  add("Ebs.VolumeSize", ebs.size);
  add("Ebs.Iops", ebs.iops);
  add("Ebs.Throughput", ebs.throughput);
  add("Ebs.Encrypted", ebs.encrypted);
  add("Ebs.KmsKeyId", ebs.kmsKey);
}

}  // namespace bivy::aws
