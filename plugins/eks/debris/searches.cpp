#include "plugins/eks/debris/searches.hpp"

#include "plugins/aws/compute.hpp"
#include "plugins/aws/network.hpp"

namespace bivy::eks {
namespace {

std::vector<ObjectRef> plus(std::vector<ObjectRef> references,
                            std::initializer_list<const char*> kinds) {
  std::ranges::move(aws::allOf(kinds), std::back_inserter(references));
  return references;
}

}  // namespace

// Most kinds wait for the nodes, on which the controllers run that would make them again. An
// interface does not, as it may be the reason why a node group cannot go.
std::vector<Search> searches() {
  const auto managedNodes = aws::allOf({kNodeGroup, kFargateProfile, kSelfManagedGroup});
  const auto nodes = plus(managedNodes, {kScalingGroup, aws::kInstanceKind});
  const auto nodesAndAnswer = plus(nodes, {kReclaimCheck});
  const auto heldByInterface = aws::allOf({aws::kSecurityGroup.kind, aws::kSubnet.kind});
  const auto heldByAddress =
      plus(heldByInterface, {aws::kGatewayAttachment, aws::kInternetGateway.kind});
  const auto heldByNode = plus(heldByAddress, {kSshGroup});
  const auto heldByBalancer = plus(heldByAddress, {kTargetGroup});
  // A subnet's associations go with it.
  const auto subnets = aws::allOf({aws::kSubnet.kind});
  return {{kScalingGroup, findScalingGroups, managedNodes, heldByNode, true},
          {aws::kInstanceKind, findInstances, plus(managedNodes, {kScalingGroup}), heldByNode},
          {kNodeTemplate, findNodeTemplates, nodes, {}},
          {kNodeProfile, findNodeProfiles, nodes, {}, true},
          {kClassicBalancer, findClassicBalancers, nodes, heldByBalancer},
          {kBalancer, findBalancers, nodes, heldByBalancer},
          {kTargetGroup, findTargetGroups, nodes, {}},
          {kPersistentVolume, findVolumes, nodesAndAnswer, {}},
          {kSnapshot, findSnapshots, nodesAndAnswer, {}},
          {kFileSystem, findFileSystems, nodesAndAnswer, heldByInterface},
          {aws::kNetworkInterface.kind, findInterfaces, {}, heldByInterface},
          {aws::kVpcEndpoint.kind, findEndpoints, nodes, heldByInterface},
          {aws::kEgressOnlyGateway.kind, findEgressOnlyGateways, nodes, {}},
          {aws::kNetworkAcl.kind, findNetworkAcls, subnets, {}},
          {kExtraRouteTable, findRouteTables, subnets, {}},
          {aws::kSecurityGroup.kind, findSecurityGroups, nodes, {}},
          {kInsightsLogGroup, findInsightsLogGroups, nodes, {}, true},
          {kLogGroup, findLogGroups, {}, {}}};
}

std::vector<ObjectRef> neededToAsk() {
  return aws::allOf({kCluster, kAccessEntry, kAccessPolicy, kNodeGroup, kFargateProfile,
                     kScalingGroup, kSelfManagedGroup, aws::kInstanceKind, aws::kSecurityGroup.kind,
                     aws::kDefaultRoute, aws::kRouteAssociation, aws::kRouteTable.kind,
                     aws::kNatGateway.kind, aws::kGatewayAttachment, aws::kInternetGateway.kind,
                     aws::kInstanceProfile});
}

}  // namespace bivy::eks
