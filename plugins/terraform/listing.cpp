#include "plugins/terraform/listing.hpp"

#include "plugins/aws/compute.hpp"
#include "plugins/aws/marked/services/services.hpp"
#include "plugins/eks/debris.hpp"

#include <fmt/ranges.h>

namespace bivy::terraform {
namespace {

/// For so long the program alone removes what the state of an unfinished apply has.
constexpr Duration kHeadStart = 1min;

bool namesCluster(const std::vector<ObjectRef>& references) {
  return std::ranges::count(references, eks::kCluster, &ObjectRef::kind) > 0;
}

bool goesBeforeCluster(const Found& found) { return found.unmarked && namesCluster(found.before); }

bool outlivesCluster(const Found& found) { return found.unmarked && namesCluster(found.after); }

bool isLogGroup(const Found& found) { return found.kind.ends_with(eks::kLogGroup); }

bool isNodes(const Found& found) {
  return found.kind == eks::kNodeGroup || found.kind == eks::kFargateProfile ||
         found.kind == eks::kScalingGroup || found.kind == aws::kInstanceKind;
}

/// Debris is never made twice, and stays for as long as what makes it does.
bool servesState(const Found& found, const State& state) {
  const bool ofFunction = found.kind == aws::services::kLambdaInterface;
  return found.unmarked && state.has(ofFunction ? "aws_lambda_function" : "aws_eks_cluster");
}

}  // namespace

void leaveToProgram(Discovery& listing, const KnownPart& module, const Saved& saved,
                    const State& state, Duration elapsed) {
  auto& found = listing.found;
  // The part gets an id from its create's reply, or when its destroy begins.
  if (module.id.empty()) {
    std::erase_if(found,
                  [&](const Found& each) { return state.holds(each) || servesState(each, state); });
    return;
  }
  // A destroy that has failed may need what only bivy does, such as emptying a bucket.
  if (saved.destroys > 1) return;
  // An unfinished apply may have made untagged objects that its state lacks, such as a mount
  // target. The program would wait up to 20 minutes for each subnet or group that those hold.
  if (module.id == kModule && elapsed > kHeadStart && marksSuffice(state, saved)) return;

  // A cluster's balancers and volumes must go after its nodes and before the cluster, and the
  // program would not wait for that. But a module that installs charts needs its nodes to the end.
  const bool nodesGoFirst = saved.unmarked.empty() && std::ranges::any_of(found, goesBeforeCluster);
  const bool clusterLives = std::ranges::any_of(
      found, [&](const Found& each) { return each.kind == eks::kCluster && state.holds(each); });
  std::erase_if(found, [&](const Found& each) {
    // A later listing shows what the cluster has used to its end, while the program waits for that.
    if (clusterLives && outlivesCluster(each) && !isLogGroup(each)) return true;
    return state.holds(each) && !(nodesGoFirst && isNodes(each));
  });
  for (auto& each : found) {
    if (nodesGoFirst && goesBeforeCluster(each)) each.before.push_back({kModule});
    if (outlivesCluster(each) && isLogGroup(each)) each.after.push_back({kModule});
  }
}

Words noticesOf(const KnownPart& module, const Saved& saved) {
  auto notices = saved.kept;
  auto unseen = saved.unmarked;
  unseen.insert(unseen.end(), saved.needProgram.begin(), saved.needProgram.end());
  if (!unseen.empty() && (module.id.empty() || module.id == kModule)) {
    notices.push_back(
        fmt::format("its apply did not finish, and may have made one of these without recording "
                    "it; bivy cannot remove them by a mark, so look for them by hand: {}",
                    fmt::join(unseen, ", ")));
  }
  return notices;
}

}  // namespace bivy::terraform
