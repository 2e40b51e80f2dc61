#pragma once

// The kinds of storage, messaging, databases and other services that go with a handed-out mark.
// docs/providers/aws-kinds.md says what is removed with each.

#include "plugins/aws/session.hpp"

namespace bivy::aws::services {

// The comment beside each kind gives the form of its ids.

inline constexpr const char* kBucket = "bucket";                                       // name
inline constexpr const char* kRepository = "repository";                               // name
inline constexpr const char* kQueue = "sqs-queue";                                     // URL
inline constexpr const char* kTopic = "sns-topic";                                     // ARN
inline constexpr const char* kTable = "dynamodb-table";                                // name
inline constexpr const char* kLogGroup = "cloudwatch-log-group";                       // name
inline constexpr const char* kHostedZone = "hosted-zone";                              // Z…
inline constexpr const char* kFunction = "lambda-function";                            // ARN
inline constexpr const char* kLambdaInterface = "lambda-interface";                    // eni-…
inline constexpr const char* kDbInstance = "db-instance";                              // ARN
inline constexpr const char* kDbCluster = "db-cluster";                                // ARN
inline constexpr const char* kDbSubnetGroup = "db-subnet-group";                       // ARN
inline constexpr const char* kDbParameterGroup = "db-parameter-group";                 // ARN
inline constexpr const char* kDbClusterParameterGroup = "db-cluster-parameter-group";  // ARN
inline constexpr const char* kDbSnapshot = "db-snapshot";                              // ARN
inline constexpr const char* kDbClusterSnapshot = "db-cluster-snapshot";               // ARN
inline constexpr const char* kSecret = "secret";                                       // ARN
inline constexpr const char* kParameter = "ssm-parameter";                             // name
inline constexpr const char* kKmsKey = "kms-key";                                      // key id
inline constexpr const char* kStack = "cloudformation-stack";                          // ARN
inline constexpr const char* kEcsCluster = "ecs-cluster";                              // ARN
inline constexpr const char* kEcsService = "ecs-service";                              // ARN
inline constexpr const char* kEcsTask = "ecs-task";                                    // ARN
inline constexpr const char* kTaskDefinition = "ecs-task-definition";                  // ARN
inline constexpr const char* kEventRule = "eventbridge-rule";                          // ARN
inline constexpr const char* kEventBus = "eventbridge-bus";                            // ARN

/// The spec of a planned `kBucket` or `kRepository`. The part needs the anchor, and its outputs are
/// `name`, `arn` and `uri`.
struct StoreSpec {
  /// The name in AWS, from `storeName`.
  std::string name;
};
BOOST_DESCRIBE_STRUCT(StoreSpec, (), (name))

/// The longest name that a config may give a bucket or a repository. It must match
/// `^[a-z0-9]+(-[a-z0-9]+)*$`.
inline constexpr int kLongestStoreName = 45;

/// Returns `bivy-<short uid>-<name>`.
std::string storeName(const std::string& uid, const std::string& name);

/// Return the parts `bucket-<name>` and `repository-<name>`.
PlannedPart bucketPart(const std::string& uid, const std::string& name);
PlannedPart repositoryPart(const std::string& uid, const std::string& name);

/// Every kind above. Their listings order them among themselves and before the network and IAM
/// objects that they use.
Kinds serviceKinds();

/// Finishes a listing of all kinds: puts each stack before what its delete may need, and adds a
/// notice for each marked object of a kind that bivy cannot remove. It never fails the listing.
void addOthers(Discovery& discovery, Session& session, const UidFilter& uid);

/// Returns the tags of the object with this name, or no value if there is none. `kind` is `kQueue`,
/// `kTopic`, `kEcsCluster`, `kEventRule` (`<name>` or `<bus>/<name>`), `kBucket`, `kParameter` or
/// `kLogGroup`. A bucket of another account or region has no tags.
Result<std::optional<Tags>> tagsOfNamed(Session& session, std::string_view kind,
                                        const std::string& name);

}  // namespace bivy::aws::services
