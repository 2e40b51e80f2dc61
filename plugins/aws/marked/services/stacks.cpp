// CloudFormation stacks. A stack passes its tags on to most of its resources.

#include "plugins/aws/marked/services/table.hpp"

#include <array>

namespace bivy::aws::services {
namespace {

/// CloudFormation cannot delete these while something else is in them. They have the stack's mark,
/// so bivy removes them itself, with their contents.
constexpr std::array<std::string_view, 6> kLeftToBivy{
    "AWS::S3::Bucket", "AWS::ECR::Repository", "AWS::ECS::Cluster",
    "AWS::EC2::VPC",   "AWS::EC2::Subnet",     "AWS::EC2::SecurityGroup"};

Object stackOf(const Xml& stack) {
  Object object{.id = stack.text("StackId"),
                .tags = tagsIn(stack.at("Tags")),
                .created = parseTime(stack.text("CreationTime")),
                .deleting = stack.text("StackStatus") == "DELETE_IN_PROGRESS"};
  if (stack.text("EnableTerminationProtection") == "true") {
    object.unprotect = fmt::format(
        "aws cloudformation update-termination-protection --stack-name {} "
        "--no-enable-termination-protection",
        stack.text("StackName"));
  }
  return object;
}

/// A nested stack goes with its parent.
Result<Objects> listStacks(Session& session, const UidFilter& /*uid*/) {
  Objects stacks;
  for (const auto& stack :
       BIVY_TRY(session.client.queryAll(kCloudFormation, "DescribeStacks", {}, "Stacks"))) {
    if (stack.text("ParentId").empty()) stacks.push_back(stackOf(stack));
  }
  return stacks;
}

/// Gives an element with no name if the stack is gone.
Result<Xml> readStack(Session& session, const std::string& arn) {
  auto stacks =
      session.client.queryAll(kCloudFormation, "DescribeStacks", {{"StackName", arn}}, "Stacks");
  // CloudFormation has no code for a stack that it does not know.
  if (!stacks && stacks.error().code == "ValidationError" &&
      stacks.error().message.ends_with("does not exist")) {
    return Xml{};
  }
  if (!stacks) return Failure(std::move(stacks).error());
  if (stacks->empty() || stacks->front().text("StackStatus") == "DELETE_COMPLETE") return Xml{};
  return std::move(stacks->front());
}

Result<MaybeObject> describeStack(Session& session, const std::string& arn) {
  const auto stack = BIVY_TRY(readStack(session, arn));
  return stack.name.empty() ? MaybeObject() : stackOf(stack);
}

/// Adds the resources that a failed delete can go on without. Returns what else has failed, or
/// empty text.
Result<std::string> retainFailed(Session& session, const Xml& stack, Params& params) {
  int retained = 0;
  std::string failure;
  for (const auto& resource : BIVY_TRY(session.client.queryAll(
           kCloudFormation, "ListStackResources", {{"StackName", stack.text("StackId")}},
           "StackResourceSummaries"))) {
    if (resource.text("ResourceStatus") != "DELETE_FAILED") continue;
    const auto& name = resource.text("LogicalResourceId");
    if (std::ranges::find(kLeftToBivy, resource.text("ResourceType")) != kLeftToBivy.end()) {
      params.emplace(fmt::format("RetainResources.member.{}", ++retained), name);
    } else if (failure.empty()) {
      failure = fmt::format("its resource {}: {}", name, resource.text("ResourceStatusReason"));
    }
  }
  return retained > 0 || !failure.empty() ? failure : "it: " + stack.text("StackStatusReason");
}

Result<Removal> removeStack(Session& session, const DestroyRequest& request) {
  const auto stack = BIVY_TRY(readStack(session, request.id));
  const auto& status = stack.text("StackStatus");
  // A stack can be deleted while it is created, but not while it is updated or rolled back.
  if (status.ends_with("_IN_PROGRESS") && status != "CREATE_IN_PROGRESS" &&
      status != "REVIEW_IN_PROGRESS") {
    return Removal{.reason = "it is " + status};
  }
  Params params{{"StackName", request.id}};
  std::string failure;
  if (status == "DELETE_FAILED") failure = BIVY_TRY(retainFailed(session, stack, params));
  // What was in the way may be another marked object, which has gone since.
  BIVY_TRY(session.client.query(kCloudFormation, "DeleteStack", std::move(params)));
  if (!failure.empty()) return fail(ErrorClass::InUse, "CloudFormation cannot delete {}", failure);
  // The reason says why an earlier delete was cancelled, as when another stack imports from this.
  return sdk::removing(stack.text("StackStatusReason"));
}

}  // namespace

Kinds stackKinds() {
  return kindsOf({{.kind = kStack,
                   .list = listStacks,
                   .describe = describeStack,
                   .remove = removeStack,
                   .typicalTime = 1min,
                   .userNamed = false}});
}

}  // namespace bivy::aws::services
