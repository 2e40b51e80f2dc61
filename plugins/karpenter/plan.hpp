#pragma once

#include "plugins/aws/eks/builder.hpp"
#include "plugins/karpenter/config.hpp"
#include "plugins/karpenter/kinds.hpp"

namespace bivy::karpenter {

/// With no session, the plan lacks the chart's objects, and takes the cluster to have nodes.
Result<Plan> makePlan(const Config& config, const PlanRequest& request,
                      aws::Session* session = nullptr);

Result<> checkPool(const Config& config);

/// Adds the class, which waits for `needs`, the pool, the placeholder, and their outputs.
void addPool(eks::PartsBuilder& builder, const Config& config, const PlanRequest& request,
             const eks::Keys& needs);

/// The settings that bivy gives the chart. They win over the user's values.
struct Release {
  std::string kubernetesVersion;
  /// The values, by the paths that `helm --set` takes.
  StringMap settings;
};

/// Runs `helm template`, and returns the objects.
Result<std::vector<JsonObject>> renderChart(Host& host, const ControllerConfig& config,
                                            const Release& release);

/// Whether the helm that `renderChart` would run can read the upstream chart. It fetches nothing.
CheckResult checkHelm(Host& host);

}  // namespace bivy::karpenter
