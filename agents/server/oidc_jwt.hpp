#pragma once

// Signed JSON Web Tokens and their keys, on cjose.

#include <bivy/json.hpp>

#include <cjose/jws.h>

#include <memory>

namespace bivy::server {

/// A public key that checks signatures. Any thread may use it.
struct Jwk {
  std::string id;
  /// If this is not empty, the key is for that algorithm alone.
  std::string algorithm;
  std::shared_ptr<const cjose_jwk_t> key;
};

/// Reads a JWK Set. Keys that are not for signatures, not RSA or EC, or too short are left out.
Result<std::vector<Jwk>> parseJwks(std::string_view text);

/// A token. Anybody could have written its claims, until `signedBy` has returned true.
class Jwt {
 public:
  /// Whether `text` has the three parts of a JWT, each in base64url.
  static bool resembles(std::string_view text);
  /// Refuses all but asymmetric algorithms. An error never quotes the token.
  static Result<Jwt> parse(std::string_view text);

  /// Whether the token names this key, or names none.
  bool mayUse(const Jwk& key) const;
  bool signedBy(const Jwk& key);

  std::string issuer;
  std::string subject;
  std::optional<Time> issuedAt;
  std::optional<Time> notBefore;
  Time expiry;
  /// Each claim as text: one value, or the items of a list. Mappings and nulls are left out.
  std::map<std::string, std::vector<std::string>> claims;

 private:
  std::shared_ptr<cjose_jws_t> jws_;
  std::string algorithm_;
  std::string keyId_;
};

}  // namespace bivy::server
