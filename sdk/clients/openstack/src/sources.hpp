#pragma once

// Where settings come from, and which source wins. The order is openstacksdk's.

#include <bivy/error.hpp>
#include <bivy/json.hpp>

#include <array>
#include <string>

namespace bivy::openstack {

inline constexpr std::array kSecretSettings{"password", "token", "application_credential_secret"};

/// The `OS_*` variables. `OS_AUTH_URL` is there as `auth_url`.
StringMap readVariables();

/// The settings of `cloud` in `region`, or in its default region if that is empty. Each of these
/// overrides those before it: the profile in `clouds-public.yaml`, `clouds.yaml`, `secure.yaml`,
/// and the region's `values`.
Result<StringMap> readCloud(const std::string& cloud, const std::string& region,
                            const StringMap& variables);

}  // namespace bivy::openstack
