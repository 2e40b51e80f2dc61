#pragma once

#include "agents/client/settings.hpp"

namespace bivy::client {

/// Gives each call its bearer token: from GitHub Actions, from a file, or from `BIVY_TOKEN`.
class Login {
 public:
  /// The arguments must outlive this object.
  Login(cli::App& app, const ServerOptions& options) : app_(app), options_(options) {}

  /// Returns "" if the user has given no token. Throws a Refusal if the first cannot be had; after
  /// that, the previous token stands in for one that cannot.
  const std::string& token();
  /// Replaces a token that the server has refused. Returns false if its source has no other.
  bool renew();

 private:
  Result<std::string> fetch();
  Result<std::string> askGitHub();

  cli::App& app_;
  const ServerOptions& options_;
  std::string token_;
  Instant renewAt_;
};

}  // namespace bivy::client
