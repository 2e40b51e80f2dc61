#pragma once

// What the steps of planning share.

#include "plugins/aws/eks/builder.hpp"
#include "plugins/eks/kinds.hpp"

namespace bivy::eks {

struct PlanBuilder : PartsBuilder {
  PlanBuilder(const Config& of, std::string name)
      : PartsBuilder{of.tags, of.permissionsBoundary}, config(of), clusterName(std::move(name)) {}

  const Config& config;
  std::string clusterName;
};

Result<> requireCidrs(const Names& cidrs, const std::string& field);

/// Where a cluster or its nodes go, and what must be there first.
struct Placement {
  Subnets subnets;
  Keys needs;
};

struct Network {
  /// The key of the VPC, if it is the plan's own; else all the subnets that are borrowed.
  std::optional<std::string> vpc;
  std::optional<Subnets> borrowed;
  Placement cluster;
  /// Where nodes go unless they say otherwise.
  Placement nodes;
  /// Absent if there are known to be none with a way out.
  std::optional<Placement> publics;
  std::optional<Placement> privates;
};

Result<Network> addNetwork(PlanBuilder& builder);

/// Returns the keys of the node groups and Fargate profiles. Nodes also wait for `nodeNeeds`.
Result<Keys> addCapacity(PlanBuilder& builder, const Network& network, const PlannedRole& nodeRole,
                         const Keys& nodeNeeds);

/// Adds all that lives in the cluster.
Result<> addMembers(PlanBuilder& builder, const Network& network, const PlannedRole& nodeRole);

}  // namespace bivy::eks
