#pragma once

// The checks of a plan that need the cloud. They only read.

#include "plugins/aws/quotas.hpp"
#include "plugins/eks/builder.hpp"

namespace bivy::eks {

/// What the steps of checking share.
struct CheckContext {
  aws::Checks& checks;
  const Config& config;
  const Plan& plan;
  std::string clusterName;

  aws::Session& session() const { return checks.session; }
  const std::string& region() const { return checks.session.client.identity().region; }
  const std::string& account() const { return checks.session.client.identity().account; }

  /// The spec of a part that the plan has.
  template <class Spec>
  Spec specOf(const std::string& key) const {
    return fromJson<Spec>(std::ranges::find(plan.parts, key, &PlannedPart::key)->spec).value();
  }
};

/// Whether a part of an earlier plan exists with the version, types and configuration of this one.
Result<bool> isUnchanged(aws::Session session, const Config& config, const std::string& clusterName,
                         const std::string& part);

/// The indices of the region's usable zones, ordered by how well they suit the node groups.
std::vector<int> rankZones(const CheckContext& context);

/// Returns the id of a borrowed VPC, or nothing if the VPC is the plan's or could not be read.
std::string checkNetwork(const CheckContext& context);

/// The zones of a set of the plan's or of borrowed subnets.
Result<aws::NameSet> zonesOf(const CheckContext& context, const Subnets& subnets);

/// Objects to borrowed subnets that managed nodes cannot use. `needsAddress` is false if a launch
/// template may give the nodes a public address.
Result<> checkNodeSubnets(const CheckContext& context, const Subnets& subnets,
                          const std::string& vpcId, bool needsAddress);

void checkNodeGroups(const CheckContext& context, const std::string& vpcId);

/// Checks the version of Kubernetes and what depends on it, such as add-ons.
void checkVersions(const CheckContext& context);

/// Checks roles, policies and access entries.
void checkAccess(const CheckContext& context);

/// Checks the quotas of the network and of clusters.
void checkQuotas(const CheckContext& context);

}  // namespace bivy::eks
