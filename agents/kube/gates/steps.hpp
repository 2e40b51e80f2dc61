#pragma once

// Each step reads afresh what it decides on, and makes the next few writes. The change that those
// cause brings on the step after.

#include "agents/kube/gates/objects.hpp"

namespace bivy::gates {

/// Starts a test Job or fails it, and at its end writes the result on its Resources.
Result<Recheck> driveTest(const kube::Client& client, const kube::Key& job);
/// Frees a Resource of the tests that are over, and applies its `destructionPolicy`.
Result<Recheck> concludeTests(const kube::Client& client, const kube::Key& resource);

/// Empty if the ProvisioningRequest is of another's class.
std::string templateOf(const Json& request);
/// Makes the Resource of a ProvisioningRequest, and reports on it in the request's conditions.
Result<Recheck> serveRequest(const kube::Client& client, const kube::Key& request);
/// Writes the result of a Job that consumes such a Resource on it, if its policy asks for that.
Result<Recheck> trackConsumer(const kube::Client& client, const kube::Key& job);
/// Deletes such a Resource once it is neither asked for, nor consumed, nor kept by a failure.
Result<Recheck> retireCapacity(const kube::Client& client, const kube::Key& resource);

}  // namespace bivy::gates
