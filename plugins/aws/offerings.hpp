#pragma once

// What EC2 offers in a region, and checks of the objects that a launch names.

#include "plugins/aws/checks.hpp"
#include "plugins/aws/ec2.hpp"

#include <set>

namespace bivy::aws {

using NameSet = std::set<std::string>;

struct InstanceType {
  NameSet architectures;
  /// The usage classes, such as `on-demand` and `spot`.
  NameSet usageClasses;
  int vcpus = 0;
  /// How many of its network cards can have an EFA.
  int efaCards = 0;
};
using InstanceTypes = std::map<std::string, InstanceType>;

/// Describes the instance types among `names` that the region has.
Result<InstanceTypes> describeInstanceTypes(Session& session, const NameSet& names);

/// Returns the zones that offer each of `types`.
Result<std::map<std::string, NameSet>> zonesOffering(Session& session, const NameSet& types);

/// Objects unless the type is among `known`, and can run an image of `architecture` on those terms.
/// An empty architecture fits every type.
Result<> requireLaunchable(const Session& session, const InstanceTypes& known,
                           const std::string& type, const std::string& architecture, bool spot);

/// Objects if the account does not see the image, or it can never be launched.
Result<Xml> describeImage(Session& session, const std::string& id);

/// Objects to a volume that is smaller than the snapshot that the image has at `device`.
Result<> requireRoomForImage(Session& session, const Xml& image, const std::string& device,
                             int size);

Result<> requireKeyPair(Session& session, const std::string& name);

/// Objects to a group that does not exist or, unless `vpcId` is empty, lies in another VPC.
Result<> requireSecurityGroups(Session& session, const std::vector<std::string>& ids,
                               const std::string& vpcId);

/// Objects to a KMS key whose ARN names another region. An id or alias names none.
Result<> requireLocalKey(const Session& session, const std::string& key);

/// Returns 0 if the text at `path` is not a number.
int numberAt(const Xml& object, std::string_view path);

}  // namespace bivy::aws
