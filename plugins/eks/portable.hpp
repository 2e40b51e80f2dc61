#pragma once

// A service account that may do anything, and a kubeconfig with its token.

#include "plugins/aws/eks/objects.hpp"
#include "plugins/eks/builder.hpp"

namespace bivy::eks {

/// Adds its parts, which wait for `needs` and cannot outlive `goesWith`, and its output.
void addPortableKubeconfig(PlanBuilder& builder, const std::string& uid, const Keys& goesWith,
                           const Keys& needs);

ObjectKinds portableKinds();

}  // namespace bivy::eks
