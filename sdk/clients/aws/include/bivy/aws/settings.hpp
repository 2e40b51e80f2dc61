#pragma once

#include <bivy/error.hpp>
#include <bivy/json.hpp>

#include <string>
#include <string_view>

namespace bivy::aws {

using bivy::valueOf;

struct Service {
  /// As in host names, signatures and IAM actions.
  std::string_view name;
  std::string_view version;
  /// As in a profile's `services` section and, in upper case, in `AWS_ENDPOINT_URL_<id>`.
  std::string_view id;
  /// What a request calls the token of the page it wants, and what a reply calls the next one's.
  std::string_view pageToken = "NextToken";
  std::string_view nextToken = pageToken;
  /// The prefix of `X-Amz-Target`, in the JSON protocol.
  std::string_view target;
  std::string_view jsonVersion = "1.1";
};

// clang-format off
inline constexpr Service
    kEc2{"ec2", "2016-11-15", "ec2", "NextToken", "nextToken"},
    kEks{"eks", "2017-11-01", "eks", "nextToken"},
    kIam{"iam", "2010-05-08", "iam", "Marker"},
    kSts{"sts", "2011-06-15", "sts"},
    kElb{"elasticloadbalancing", "2012-06-01", "elastic_load_balancing", "Marker", "NextMarker"},
    kElbV2{"elasticloadbalancing", "2015-12-01", "elastic_load_balancing_v2", "Marker",
           "NextMarker"},
    kAutoScaling{"autoscaling", "2011-01-01", "auto_scaling"},
    kEfs{"elasticfilesystem", "2015-02-01", "efs", "Marker", "NextMarker"},
    kLogs{"logs", "2014-03-28", "cloudwatch_logs", "nextToken", "nextToken", "Logs_20140328"},
    kSsm{"ssm", "2014-11-06", "ssm", "NextToken", "NextToken", "AmazonSSM"},
    kSqs{"sqs", "2012-11-05", "sqs", "NextToken", "NextToken", "AmazonSQS", "1.0"},
    kEvents{"events", "2015-10-07", "eventbridge", "NextToken", "NextToken", "AWSEvents"},
    kServiceQuotas{"servicequotas", "2019-06-24", "service_quotas", "NextToken", "NextToken",
                   "ServiceQuotasV20190624"};
// clang-format on

struct Credentials {
  std::string accessKeyId;
  std::string secretAccessKey;
  std::string sessionToken;
  /// Absent: not known.
  std::optional<Time> expires;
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

/// A profile of the shared files.
struct Profile {
  std::string name;
  /// With those of its `sso-session`, and of its `services` section as `ec2.endpoint_url`.
  StringMap entries;
  /// Keys there outrank a `credential_process`; those in the config file do not.
  bool keysInCredentialsFile = false;

  std::string get(const std::string& key) const { return valueOf(entries, key); }
  bool has(const std::string& key) const { return !get(key).empty(); }
};

/// The operator's environment variables, over the profile that they select in the shared files.
class Settings {
 public:
  /// Reads the files. No error quotes them, as they hold secrets.
  static Result<Settings> load();

  /// The selected one.
  const Profile& profile() const { return profile_; }
  Result<Profile> profile(const std::string& name) const;

  /// `wanted`, or if that is empty the operator's default.
  Result<std::string> region(const std::string& wanted) const;
  Result<Endpoint> endpoint(const Service& service, const std::string& region) const;
  /// The certificates to trust; empty for the system's.
  std::string caBundle() const;

 private:
  std::string configuredUrl(const Service& service) const;

  /// The sections of the two files.
  std::map<std::string, StringMap> config_;
  std::map<std::string, StringMap> keys_;
  Profile profile_;
};

}  // namespace bivy::aws
