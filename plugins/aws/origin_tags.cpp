#include "plugins/aws/origin_tags.hpp"

#include <algorithm>
#include <array>

namespace bivy::aws {
namespace {

/// How the tags of kops and Cluster API begin. `KubernetesCluster` is not among them, as the EBS
/// driver writes that too.
constexpr std::array kInstallerPrefixes{"k8s.io/etcd/", "k8s.io/role/", "kops.k8s.io/",
                                        "sigs.k8s.io/cluster-api-provider-aws/"};

}  // namespace

OriginTags::OriginTags(const Tags& tags)
    : untouchable(tags.contains(kUidTag)), keep(tags.contains(kKeepTag)) {
  for (const auto& [key, value] : tags) {
    if (key.starts_with(kClusterTagPrefix)) {
      clusters.insert(key.substr(kClusterTagPrefix.size()));
      owned |= value == "owned";
      made |= owned;
      untouchable |= value == "shared";
    } else if (key == "aws:eks:cluster-name" || key == "elbv2.k8s.aws/cluster" ||
               key == "cluster.k8s.amazonaws.com/name") {
      clusters.insert(value);
      made = true;
    } else if (key == "eks:cluster-name" || key == "eks:eks-cluster-name") {
      clusters.insert(value);
    }
    ofOtherInstaller |= std::ranges::any_of(
        kInstallerPrefixes, [&name = key](const char* prefix) { return name.starts_with(prefix); });
  }
}

}  // namespace bivy::aws
