#pragma once

// Instances that carry a mark, and the volumes and interfaces that were marked along with them.

#include "plugins/aws/ec2.hpp"

namespace bivy::aws {

inline constexpr const char* kInstanceKind = "instance";
/// EC2 lists instances by the reservation that they were launched in.
inline constexpr Ec2Type kReservation{kInstanceKind,    "instance",   "DescribeInstances",
                                      "reservationSet", "instanceId", "instance-id"};

/// The filter only saves traffic: callers check what comes back.
Result<std::vector<Xml>> describeInstances(Session& session, const std::string& filter,
                                           const std::string& value);

/// An element with no name if EC2 does not show it.
Result<Xml> describeInstance(Session& session, const std::string& id);

/// Whether the instance has `kKeepTag`, and is not on its way out.
bool staysByTag(const Xml& instance);

/// Stops EC2 from deleting the instance's volumes that have `kKeepTag` when it is terminated.
Result<> spareKeptDisks(Session& session, const Xml& instance);

/// Lists the marked instances, including terminated ones, which EC2 shows for a while.
Result<std::vector<MarkedObject>> markedInstances(Session& session, const UidFilter& uid);

/// An instance's id, state and outputs. One that has stopped or ended has failed.
Observation observeInstance(const Xml& instance);

Result<Observation> instanceStatus(Session& session, const StatusRequest& request);
Result<std::vector<Found>> listInstances(Session& session, const UidFilter& uid);
Result<Removal> terminateInstance(Session& session, const std::string& id);
/// Rewrites the marks of its volumes and interfaces too.
Result<Retagged> retagInstance(Session& session, const RetagRequest& request);

/// Marked volumes and interfaces. They go with their instance, unless someone has changed that.
Kinds attachmentKinds();

}  // namespace bivy::aws
