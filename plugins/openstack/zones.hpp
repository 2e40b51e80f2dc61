#pragma once

#include "plugins/openstack/session.hpp"

#include <bivy/messages.hpp>

#include <optional>
#include <string>

namespace bivy::openstack {

/// The availability zone to make a volume in; no value leaves it to Cinder.
///
/// Many clouds attach a volume only within its zone, so it is the server's zone if Cinder has one
/// of that name. Fails with a `Transient` error until Nova has placed the server of a data volume.
Result<std::optional<std::string>> zoneForVolume(Session& session, const VolumeSpec& spec,
                                                 const Mark& mark);

/// `az1` of `az1:host`, which is how an admin picks a host.
inline std::string withoutHost(const std::string& zone) { return zone.substr(0, zone.find(':')); }

}  // namespace bivy::openstack
