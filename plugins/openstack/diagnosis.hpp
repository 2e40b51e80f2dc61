#pragma once

#include "plugins/openstack/session.hpp"

#include <bivy/messages.hpp>

namespace bivy::openstack {

/// Checks the use of TLS, the services in the catalog, and the room in the project's quotas.
Result<Diagnosis> diagnoseProject(Session& session);

}  // namespace bivy::openstack
