#pragma once

// Each step reads afresh what it decides on, and makes a few writes, which trigger the next step.

#include "agents/kube/gates/objects.hpp"

namespace bivy::gates {

/// Starts a test Job or fails it, and at its end writes the result on its Resources.
Result<Recheck> driveTest(const kube::Client& client, const kube::Key& job);
/// Frees a Resource of the tests that are over, and applies its `destructionPolicy`.
Result<Recheck> concludeTests(const kube::Client& client, const kube::Key& resource);
/// Deletes the Claim of a test that is over, unless a failure keeps it.
Result<Recheck> releaseClaim(const kube::Client& client, const kube::Key& claim);

/// Returns a ProvisioningRequest's template, or "" if its class is not bivy's.
std::string templateOf(const Json& request);
/// Makes the Resource or Claim of a ProvisioningRequest, and reports on it in its conditions.
Result<Recheck> serveRequest(const kube::Client& client, const kube::Key& request);
/// Writes the result of a Job on the Resource that it consumed, if the policy needs that.
Result<Recheck> trackConsumer(const kube::Client& client, const kube::Key& job);
/// Deletes a request's Resource once it is neither asked for, nor consumed, nor kept by a failure.
Result<Recheck> retireCapacity(const kube::Client& client, const kube::Key& resource);

}  // namespace bivy::gates
