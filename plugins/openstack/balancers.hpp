#pragma once

#include "plugins/openstack/session.hpp"

#include <optional>
#include <string>
#include <vector>

namespace bivy::openstack {

/// The provider of Octavia that balances in OVN's switches, with no servers of its own.
inline constexpr const char* kOvn = "ovn";

/// The project's balancers, without those that Octavia still shows after their deletion.
Result<std::vector<Object>> liveBalancers(Session& session);

/// The one of `liveBalancers` that has this listener, if any.
Result<std::optional<Object>> balancerOf(Session& session, const Object& listener);

/// The names of Octavia's providers.
Result<std::vector<std::string>> balancerProviders(Session& session);

/// The provider to ask for when the config names none. No value leaves it to Octavia.
Result<std::optional<std::string>> defaultBalancerProvider(Session& session);

}  // namespace bivy::openstack
