#pragma once

#include "plugins/aws/user_data.hpp"
#include "plugins/eks/kinds.hpp"

namespace bivy::eks {

/// The result is empty if the nodes need none. Only nodes that join by themselves are told of
/// `cluster`, as EKS tells the others.
Result<std::string> userDataOf(const Bootstrap& bootstrap, aws::Membership cluster);

/// Refuses what the family cannot run, and Bottlerocket settings that EKS cannot merge with its
/// own. The error's field is one of a node group.
Result<> checkBootstrap(const Bootstrap& bootstrap);

}  // namespace bivy::eks
