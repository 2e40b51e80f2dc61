#pragma once

#include "plugins/aws/user_data.hpp"
#include "plugins/eks/kinds.hpp"

namespace bivy::eks {

/// The result is empty if the nodes need none. Only nodes with an image of the user's are told of
/// `cluster`, as EKS tells the others itself.
Result<std::string> userDataOf(const Bootstrap& bootstrap, aws::Membership cluster);

/// Refuses Bottlerocket settings that EKS, which merges them with its own, does not support.
Result<> checkEksCanMerge(const Bootstrap& bootstrap);

}  // namespace bivy::eks
