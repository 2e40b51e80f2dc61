#pragma once

#include <string>

namespace bivy::openstack {

/// An Ed25519 key pair in OpenSSH's formats.
struct SshKey {
  /// `ssh-ed25519 AAAA…`, with no comment.
  std::string publicKey;
  std::string privateKey;
};

/// The same key for the same 32 bytes, which are given in hex. Throws for any other seed.
SshKey deriveSshKey(const std::string& seed);

}  // namespace bivy::openstack
