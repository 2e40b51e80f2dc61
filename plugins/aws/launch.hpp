#pragma once

// Launch templates, and the parameters that a template's data shares with RunInstances.

#include "plugins/aws/ec2.hpp"

namespace bivy::aws {

inline constexpr const char* kLaunchTemplate = "launch-template";

/// Templates have no filter by id, so `describeOne` cannot read them; `describeTemplate` does.
inline constexpr Ec2Type kTemplates{kLaunchTemplate,
                                    "launch-template",
                                    "DescribeLaunchTemplates",
                                    "launchTemplates",
                                    "launchTemplateId",
                                    "",
                                    200};

/// Returns an element with no name if EC2 does not show the template.
Result<Xml> describeTemplate(Session& session, const std::string& id);
Result<Removal> deleteTemplate(Session& session, const std::string& id);

/// Keeps tags out of the metadata service. Otherwise EC2 refuses a slash in a tag's key, which the
/// mark's keys and those of EKS have.
inline const Params::value_type kNoTagsInMetadata{"MetadataOptions.InstanceMetadataTags",
                                                  "disabled"};

/// The settings of an EBS volume. The image or EC2 decides those that are absent.
struct EbsSettings {
  std::optional<std::string> type;
  std::optional<int> size;
  std::optional<int> iops;
  std::optional<int> throughput;
  std::optional<bool> encrypted;
  std::optional<std::string> kmsKey;
};

/// Adds `BlockDeviceMapping.<number>` for a volume that is deleted with its instance.
void addBlockDevice(Params& params, int number, const std::string& device, const EbsSettings& ebs);

}  // namespace bivy::aws
