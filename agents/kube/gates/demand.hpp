#pragma once

// The pods that a ProvisioningRequest asks room for, and whether its nodes have that room.

#include "agents/kube/gates/objects.hpp"

#include <map>

namespace bivy::gates {

/// The nodes that are made for a request have this label, with the name of their Resource.
inline constexpr const char* kNodeLabel = "nodes.bivy.dev/resource";

/// Maps the name of a resource such as `cpu` to thousandths of its unit.
using Amounts = std::map<std::string, double>;

struct Toleration {
  std::string key;
  std::string operator_;
  std::string value;
  std::string effect;
};
BOOST_DESCRIBE_STRUCT(Toleration, (), (key, operator_, value, effect))

struct PodSet {
  std::int64_t count = 0;
  /// The requests of one pod.
  Amounts requests;
  StringMap nodeSelector;
  std::vector<Toleration> tolerations;
  bool isAgent = false;
};

struct Demand {
  std::vector<PodSet> podSets;
  /// Set if a PodTemplate does not exist. Its pod set then has only a count.
  std::optional<Cause> incomplete;

  static Result<Demand> of(const kube::Client& client, const Json& request);

  std::int64_t podCount() const;
  /// Returns the sum for all pods, in the form of `${var.requests}`.
  JsonObject totalRequests() const;
};

/// Returns why the nodes of `resource` cannot take all pods of `request` now, if they cannot.
Result<std::optional<std::string>> shortfallOf(const kube::Client& client, Demand demand,
                                               const kube::Key& request,
                                               const std::string& resource);

}  // namespace bivy::gates
