#pragma once

#include <bivy/kube/client.hpp>

#include <string>

namespace bivy::gates {

/// Makes test Jobs and ProvisioningRequests wait for their Resources. All state is in the API
/// objects, so the process may be killed at any time. Returns once the client's host is cancelled.
/// An empty `namespaceName` means all namespaces.
void run(const kube::Client& client, const std::string& namespaceName = {});

}  // namespace bivy::gates
