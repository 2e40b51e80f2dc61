#pragma once

// Reads and deletes of the kinds that debris comes in. They do not judge whose an object is, so
// they also serve objects that bear a mark.

#include "plugins/eks/debris.hpp"

namespace bivy::eks {

/// How Elastic Load Balancing spells one type of object.
struct ElbType {
  const char* kind;
  const aws::Service& service;
  /// The word for the type in its actions, such as `DeleteLoadBalancer`.
  const char* noun;
  const char* setElement;
  /// This element also names the parameter of the delete and, in the plural, of the describe.
  const char* keyElement;
  const char* vpcElement;
  /// The parameter of DescribeTags, and the element of its reply.
  const char* taggedElement;

  bool isClassic() const { return service.id == aws::kElb.id; }
  aws::Params byKey(const std::string& key) const {
    return {{fmt::format("{}s.member.1", keyElement), key}};
  }
};

// clang-format off
inline constexpr ElbType
    kClassicBalancers{kClassicBalancer, aws::kElb, "LoadBalancer", "LoadBalancerDescriptions",
                      "LoadBalancerName", "VPCId", "LoadBalancerName"},
    kBalancers{kBalancer, aws::kElbV2, "LoadBalancer", "LoadBalancers",
               "LoadBalancerArn", "VpcId", "ResourceArn"},
    kTargetGroups{kTargetGroup, aws::kElbV2, "TargetGroup", "TargetGroups",
                  "TargetGroupArn", "VpcId", "ResourceArn"};
// clang-format on

/// With no `params`, it lists all of the type in the region.
Result<std::vector<aws::Xml>> describeElb(aws::Session& session, const ElbType& type,
                                          const aws::Params& params = {{"PageSize", "400"}});
inline bool isOlderThan(const aws::Xml& balancer, std::optional<Time> time) {
  const auto created = parseTime(balancer.text("CreatedTime"));
  return time && created && *created < *time;
}
/// Reads the tags of `objects`, twenty in a call.
Result<std::map<std::string, aws::Tags>> tagsByKey(aws::Session& session, const ElbType& type,
                                                   const std::vector<aws::Xml>& objects);
Result<Removal> deleteElb(aws::Session& session, const ElbType& type, const std::string& key);

/// Auto Scaling puts this tag on each instance of a group.
inline constexpr const char* kGroupTag = "aws:autoscaling:groupName";

/// Returns the name in an Auto Scaling group's ARN.
std::string groupNameIn(const std::string& arn);
Result<std::vector<aws::Xml>> describeScalingGroups(aws::Session& session, aws::Params params);
/// Returns the id of the group's launch template, or empty text if it has none.
std::string templateOfGroup(const aws::Xml& group);
/// Starts to delete the group with its instances.
Result<Removal> deleteScalingGroup(aws::Session& session, const aws::Xml& group);

/// When the instance was launched for the first time.
std::optional<Time> birthOf(const aws::Xml& instance);
/// Terminates the instance. If it is protected, the error says how to change that.
Result<Removal> terminateOrAdvise(aws::Session& session, const std::string& id);

/// Returns true if a rule of the security group refers to the group `target`.
bool refersTo(const aws::Xml& group, const std::string& target);
Result<> revokeRulesNaming(aws::Session& session, const aws::Xml& group, const std::string& target);

/// Returns an element with no name if EC2 does not show the object.
Result<aws::Xml> describeById(aws::Session& session, const aws::Ec2Type& type,
                              const aws::Params& byId);
/// The model spells the states of an endpoint with a capital, and EC2's replies do not.
bool hasState(const aws::Xml& endpoint, std::string_view state);
Result<Removal> deleteEndpoint(aws::Session& session, const std::string& id);

/// Refuses if an instance of the group has `kKeepTag`, and makes kept disks outlive the others.
Result<> spareWhatIsKept(aws::Session& session, const std::string& name);

/// Only the service that operates an object may delete it, as with Auto Mode.
inline bool isOperated(const aws::Xml& object) { return object.text("operator/managed") == "true"; }

}  // namespace bivy::eks
