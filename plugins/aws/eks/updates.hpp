#pragma once

// Changes in place to a cluster, a node group or an add-on. EKS makes each as an `Update` that
// takes minutes, and runs one at a time on an object.

#include "plugins/aws/eks/api.hpp"

namespace bivy::eks {

using MemberChange = sdk::SpecChange<MemberSpec>;

/// Returns the change to one field of a spec.
template <class Value, class Spec, class Field>
sdk::SpecChange<Value> narrow(const sdk::SpecChange<Spec>& change, const Field& field) {
  sdk::SpecChange<Value> narrowed{std::invoke(field, change.to), {}};
  for (const auto& spec : change.from) narrowed.from.push_back(std::invoke(field, spec));
  return narrowed;
}

/// Returns the step to report while the update of `request` or anyone else's is under way on an
/// object that has this `status`, or if ours has failed. `member` is empty for the cluster itself.
Result<std::optional<UpdateStep>> awaitUpdate(aws::Session& session, const UpdateRequest& request,
                                              const std::string& status, const std::string& cluster,
                                              const aws::Params& member = {});

/// Sends `call`, with a token that a repeat of it shares. `reason` says what it does.
Result<UpdateStep> startUpdate(aws::Session& session, const UpdateRequest& request,
                               aws::RestCall call, std::string reason);

/// Returns the size to ask for. What the update leaves alone stays as an autoscaler has set it.
Scaling scalingAfter(const sdk::SpecChange<Scaling>& change, Scaling shown);
void addScalingDrift(Observation& seen, const Scaling& wanted, const Scaling& shown);

// The updates of members begin once the member is known to be ours.

bool canUpdateGroup(const MemberSpec& from, const MemberSpec& to);
Result<UpdateStep> updateGroup(aws::Session& session, const api::Member& group,
                               const MemberChange& change, const UpdateRequest& request);
void addGroupDrift(Observation& seen, const MemberSpec& spec, const api::Member& group);

/// Whether a part comes after a node group that has nodes.
bool needsNodes(const PartRequest& request);

bool canUpdateAddon(const MemberSpec& from, const MemberSpec& to);
Result<UpdateStep> updateAddon(aws::Session& session, const api::Member& addon,
                               const MemberChange& change, const UpdateRequest& request);
void addAddonDrift(Observation& seen, const MemberSpec& spec, const api::Member& addon);

}  // namespace bivy::eks
