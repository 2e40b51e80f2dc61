#pragma once

#include <bivy/error.hpp>
#include <bivy/json.hpp>

#include <string>
#include <string_view>

namespace bivy::aws {

/// The value of a tag, header or setting; empty if there is none.
inline std::string valueOf(const StringMap& map, const std::string& key) {
  const auto entry = map.find(key);
  return entry == map.end() ? "" : entry->second;
}

struct Service {
  /// As in host names, signatures and IAM actions.
  std::string_view name;
  std::string_view version;
};

inline constexpr Service kEc2{"ec2", "2016-11-15"};
inline constexpr Service kEks{"eks", "2017-11-01"};
inline constexpr Service kIam{"iam", "2010-05-08"};
inline constexpr Service kSts{"sts", "2011-06-15"};

struct Credentials {
  std::string accessKeyId;
  std::string secretAccessKey;
  std::string sessionToken;
};

/// Where a service answers, and what its requests are signed for.
struct Endpoint {
  std::string scheme;
  /// With its port, if it has one.
  std::string host;
  /// Empty, or a prefix such as `/aws`.
  std::string path;
  std::string service;
  std::string signingRegion;
};

/// `aws`, `aws-cn`, `aws-us-gov` and so on.
std::string_view partitionOf(std::string_view region);

/// The operator's environment variables, over the profile that they select in the shared files.
class Settings {
 public:
  /// Reads the files. No error quotes them, as they hold secrets.
  static Result<Settings> load();

  Result<Credentials> credentials() const;
  /// `wanted`, or if that is empty the operator's default.
  Result<std::string> region(const std::string& wanted) const;
  Result<Endpoint> endpoint(const Service& service, const std::string& region) const;

 private:
  std::string setting(const std::string& key) const { return valueOf(profile_, key); }
  std::string configuredUrl(const Service& service) const;

  std::string profileName_;
  /// With the entries of its `services` section, as `ec2.endpoint_url`.
  StringMap profile_;
};

}  // namespace bivy::aws
