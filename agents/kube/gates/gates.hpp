#pragma once

#include <bivy/kube/client.hpp>

#include <string>

namespace bivy::gates {

/// Lets work wait for Resources: Jobs that are tests, and ProvisioningRequests. All that it knows
/// is in the API objects, so it may be killed at any time. It returns once the client's host is
/// cancelled. An empty `namespaceName` is all of them.
void run(const kube::Client& client, const std::string& namespaceName = {});

}  // namespace bivy::gates
