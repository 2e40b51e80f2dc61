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
  /// What its host names begin with, where that is not `name`.
  std::string_view hostPrefix;
  /// A listing with no items may leave out its list.
  bool omitsEmptyLists = false;

  /// Returns the service for a call whose tokens have other names than most of its calls'.
  constexpr Service pagedBy(std::string_view page, std::string_view next) const {
    auto changed = *this;
    changed.pageToken = page;
    changed.nextToken = next;
    return changed;
  }

  constexpr Service omittingEmptyLists() const {
    auto changed = *this;
    changed.omitsEmptyLists = true;
    return changed;
  }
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
    kSqs{"sqs", "2012-11-05", "sqs", "NextToken", "NextToken", "AmazonSQS", "1.0", {}, true},
    kEvents{"events", "2015-10-07", "eventbridge", "NextToken", "NextToken", "AWSEvents"},
    kServiceQuotas{"servicequotas", "2019-06-24", "service_quotas", "NextToken", "NextToken",
                   "ServiceQuotasV20190624"},
    kS3{"s3", "2006-03-01", "s3", "continuation-token", "ContinuationToken"},
    kRoute53{"route53", "2013-04-01", "route_53", "marker", "NextMarker"},
    kEcr{"ecr", "2015-09-21", "ecr", "nextToken", "nextToken",
         "AmazonEC2ContainerRegistry_V20150921", "1.1", "api.ecr"},
    kEcs{"ecs", "2014-11-13", "ecs", "nextToken", "nextToken",
         "AmazonEC2ContainerServiceV20141113"},
    kSns{"sns", "2010-03-31", "sns"},
    kDynamoDb{"dynamodb", "2012-08-10", "dynamodb", "NextToken", "NextToken", "DynamoDB_20120810",
              "1.0"},
    kLambda{"lambda", "2015-03-31", "lambda", "Marker", "NextMarker"},
    kRds{"rds", "2014-10-31", "rds", "Marker"},
    kSecretsManager{"secretsmanager", "2017-10-17", "secrets_manager", "NextToken", "NextToken",
                    "secretsmanager"},
    kKms{"kms", "2014-11-01", "kms", "Marker", "NextMarker", "TrentService"},
    kCloudFormation{"cloudformation", "2010-05-15", "cloudformation"},
    kPricing{"pricing", "2017-10-15", "pricing", "NextToken", "NextToken", "AWSPriceListService",
             "1.1", "api.pricing"},
    kTagging{"tagging", "2017-01-26", "resource_groups_tagging_api", "PaginationToken",
             "PaginationToken", "ResourceGroupsTaggingAPI_20170126"};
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

  /// The region of the variables or the profile, which may be empty or wrong.
  std::string defaultRegion() const;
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
