#pragma once

#include "plugins/kubernetes/connection.hpp"

namespace bivy::kubernetes {

struct ChartConfig {
  std::string name;
  std::string chart;
  std::string repo;
  std::string version;
  std::optional<std::string> namespace_;
  std::vector<std::string> valueFiles;
  JsonObject values;
  Duration timeout{};
};
BOOST_DESCRIBE_STRUCT(ChartConfig, (),
                      (name, chart, repo, version, namespace_, valueFiles, values, timeout))

struct Config {
  std::optional<std::string> kubeconfig;
  std::string context;
  std::string namespace_;
  std::vector<ChartConfig> charts;
  std::vector<std::string> manifests;
  bool wait = true;
  bool wipeNamespaces = false;
};
BOOST_DESCRIBE_STRUCT(Config, (),
                      (kubeconfig, context, namespace_, charts, manifests, wait, wipeNamespaces))

/// With no connection, the plan lacks the charts' definitions, and takes each namespace to be new.
Result<Plan> makePlan(const Config& config, const PlanRequest& request, Connection* connection);

}  // namespace bivy::kubernetes
