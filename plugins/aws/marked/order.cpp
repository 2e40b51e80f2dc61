// The order of removal. It must have no circle, or a teardown would wait for ever.

#include "plugins/aws/compute.hpp"
#include "plugins/aws/marked/kinds.hpp"
#include "plugins/aws/network.hpp"
#include "plugins/eks/debris.hpp"

namespace bivy::aws::marked {

std::vector<ObjectRef> kindsUsedBy(const std::string& kind) {
  static const auto kUses = [] {
    using Uses = std::vector<ObjectRef>;
    const auto plus = [](Uses uses, std::initializer_list<const char*> kinds) {
      std::ranges::move(allOf(kinds), std::back_inserter(uses));
      return uses;
    };
    const auto vpc = allOf({kVpc.kind});
    // A gateway cannot be detached while anything in its VPC has a public address.
    const auto network = plus(vpc, {kSubnet.kind, kSecurityGroup.kind, kInternetGateway.kind});
    const auto machine = plus(
        network, {kInstanceProfile, kRole, kAddress.kind, kEbsVolume.kind, kNetworkInterface.kind});
    // Nodes need their cluster's software and their way out of the VPC until they have drained.
    const auto nodes = plus(machine, {eks::kCluster, kLaunchTemplate, eks::kKeyPair, eks::kAddon,
                                      eks::kAccessEntry, eks::kPodIdentity, kRouteTable.kind,
                                      kNatGateway.kind, kVpcEndpoint.kind, kGroupRule});
    const auto member = allOf({eks::kCluster, kRole});
    return std::map<std::string, Uses>{
        {eks::kNodeGroup, nodes},
        {eks::kFargateProfile, nodes},
        {eks::kCapability, member},
        {eks::kAddon, member},
        {eks::kAccessEntry, member},
        {eks::kPodIdentity, member},
        {eks::kCluster, plus(network, {kRole})},
        {eks::kScalingGroup, plus(machine, {kLaunchTemplate, eks::kTargetGroup})},
        {kInstanceKind, machine},
        {kImage, allOf({eks::kSnapshot})},
        {kListenerRule, allOf({kListener, eks::kBalancer, eks::kTargetGroup})},
        {kListener, allOf({eks::kBalancer, eks::kTargetGroup})},
        {eks::kBalancer, plus(network, {eks::kTargetGroup, kAddress.kind})},
        {eks::kClassicBalancer, network},
        {kAccessPoint, allOf({eks::kFileSystem})},
        {eks::kFileSystem, network},
        {kVpcEndpoint.kind, plus(network, {kRouteTable.kind})},
        {kNatGateway.kind, plus(network, {kAddress.kind})},
        {kNetworkInterface.kind, plus(network, {kAddress.kind})},
        {kAddress.kind, allOf({kInternetGateway.kind})},
        {kGroupRule, allOf({kSecurityGroup.kind})},
        {kRouteTable.kind, plus(vpc, {kSubnet.kind})},
        {kSubnet.kind, plus(vpc, {kNetworkAcl.kind})},
        {kSecurityGroup.kind, vpc},
        {kInternetGateway.kind, vpc},
        {kEgressOnlyGateway.kind, vpc},
        {kNetworkAcl.kind, vpc},
        {kInstanceProfile, allOf({kRole})},
        {kRole, allOf({kPolicy})}};
  }();
  const auto uses = kUses.find(kind);
  return uses == kUses.end() ? std::vector<ObjectRef>() : uses->second;
}

}  // namespace bivy::aws::marked
