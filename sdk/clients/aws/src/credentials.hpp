#pragma once

// Where credentials come from. No error quotes what a source returned, as that holds secrets.

#include "sdk/clients/aws/src/exchange.hpp"

namespace bivy::aws {

/// Those of the first source that is configured, or with `role` the ones that they can get for it.
/// A source that fails is never passed over, as the next might lead to another account. An error
/// either may pass by itself or is `kBadCredentials`.
Result<Credentials> findCredentials(const Channel& channel, const std::string& role);

/// Returns when to look for new credentials in place of these.
Time renewalTime(const Credentials& credentials, Time now);

Result<Credentials> fromProcess(const Profile& profile);
Result<Credentials> fromSso(const Channel& channel, const Profile& profile);

bool hasContainerEndpoint();
Result<Credentials> fromContainer(const Channel& channel);
Result<Credentials> fromInstanceMetadata(const Channel& channel);

/// Reads the JSON that a process, a container endpoint or the metadata service gives.
Result<Credentials> parseCredentials(std::string_view text, std::string_view source);

/// What a file holds, less the blanks around it.
Result<std::string> readSecretFile(const std::string& path);

}  // namespace bivy::aws
