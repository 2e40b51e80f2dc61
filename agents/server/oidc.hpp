#pragma once

#include "agents/server/settings.hpp"

#include <map>
#include <memory>

namespace bivy {
class Clock;
class Http;
}  // namespace bivy

namespace bivy::server {

class Issuer;

/// Returns the mistakes in a rule of the config, with paths that start at the rule.
Findings checkRule(const OidcRule& rule);

struct Login {
  const Account* account = nullptr;
  /// The `sub` claim of an OIDC token.
  std::string subject;
};

/// Finds the accounts of OIDC tokens. Any thread may use it, and none waits for the network.
class Oidc {
 public:
  /// Starts to fetch the keys of each issuer in `config`. The arguments must outlive this object.
  Oidc(const Config& config, Http& http, const Clock& clock);
  ~Oidc();

  /// Whether `text` looks like a JWT, and some account accepts those.
  bool handles(std::string_view text) const;

  /// Returns the first account that matches the token. Fails as `Transient` if a later try may
  /// succeed. An error quotes neither the token nor the config.
  Result<Login> logIn(std::string_view text) const;

 private:
  const Config& config_;
  const Clock& clock_;
  std::map<std::string, std::unique_ptr<Issuer>> issuers_;
};

}  // namespace bivy::server
