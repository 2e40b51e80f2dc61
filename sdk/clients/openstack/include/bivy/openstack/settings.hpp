#pragma once

#include <bivy/error.hpp>
#include <bivy/json.hpp>

#include <string>

namespace bivy::openstack {

using bivy::valueOf;

/// How to reach one region of a cloud: an entry of `clouds.yaml`, or the `OS_*` variables.
class Settings {
 public:
  /// With no `cloud`: the one that `OS_CLOUD` names, or else the variables. With no `region`: the
  /// default one, if there is any. No error quotes a secret.
  static Result<Settings> load(const std::string& cloud, const std::string& region = {});

  /// Empty for the variables.
  const std::string& cloud() const { return cloud_; }

  /// By its name in `clouds.yaml`, with or without `auth` around it; empty if it is not set.
  std::string operator[](const std::string& key) const { return valueOf(values_, key); }

  /// Whether the user has turned off the verification of certificates.
  bool insecure() const;

  /// The body of a login. Empty for a token that has its project already, and is used as it is.
  Result<JsonObject> loginRequest() const;

  /// `text` without the secrets of these settings.
  std::string redact(std::string text) const;

 private:
  Result<> expandValues();
  Result<JsonObject> named(const std::string& what) const;
  Result<std::string> required(const std::string& key) const;
  Failure unusable(std::string_view fault) const;

  std::string cloud_;
  StringMap values_;
};

/// What to tell a user whose settings are `insecure`.
inline constexpr const char* kInsecureRisk =
    "certificates are not verified, so anyone on the network path can read the credentials";
inline constexpr const char* kInsecureAdvice =
    "remove `verify: false` or `insecure` (OS_INSECURE), and name the cloud's certificate "
    "authority in `cacert` (OS_CACERT)";

/// `text` with a mask in place of each `secret`.
std::string without(std::string text, const std::string& secret);

}  // namespace bivy::openstack
