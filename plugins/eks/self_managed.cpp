// Nodes in an Auto Scaling group that EKS does not manage. The id of a group is its name.

#include "plugins/aws/eks/updates.hpp"
#include "plugins/aws/network.hpp"
#include "plugins/aws/offerings.hpp"
#include "plugins/eks/debris/calls.hpp"

namespace bivy::eks {
namespace {

using aws::Session;
using aws::Xml;

constexpr const char* kName = "AutoScalingGroupName";
constexpr const char* kMixedTemplate =
    "MixedInstancesPolicy/LaunchTemplate/LaunchTemplateSpecification";

/// Returns an element with no name if Auto Scaling does not know the group.
Result<Xml> describeGroup(Session& session, const std::string& name) {
  const auto groups = BIVY_TRY(session.client.queryAll(
      aws::kAutoScaling, "DescribeAutoScalingGroups",
      aws::memberList("AutoScalingGroupNames", {name}), "AutoScalingGroups"));
  return groups.empty() ? Xml{} : groups.front();
}

Result<> callOn(Session& session, const char* action, const std::string& name, aws::Params params) {
  params.emplace(kName, name);
  return aws::withoutValue(session.client.query(aws::kAutoScaling, action, std::move(params)));
}

/// The template tags the instances, so none of these is passed on to them.
aws::Params tagParams(const std::string& name, const aws::Tags& tags, bool withValues = true) {
  aws::Params params;
  for (int number = 1; const auto& [key, value] : tags) {
    const auto prefix = fmt::format("Tags.member.{}.", number++);
    params.insert({{prefix + "ResourceId", name},
                   {prefix + "ResourceType", "auto-scaling-group"},
                   {prefix + "Key", key}});
    if (withValues)
      params.insert({{prefix + "Value", value}, {prefix + "PropagateAtLaunch", "false"}});
  }
  return params;
}

aws::TagWriter tagWriter(Session& session, const std::string& name) {
  const auto put = [&session, name](const aws::Tags& tags) {
    return aws::withoutValue(
        session.client.query(aws::kAutoScaling, "CreateOrUpdateTags", tagParams(name, tags)));
  };
  const auto remove = [&session, name](const Names& keys) {
    aws::Tags tags;
    for (const auto& key : keys) tags[key];
    return aws::withoutValue(session.client.query(aws::kAutoScaling, "DeleteTags",
                                                  tagParams(name, tags, /*withValues=*/false)));
  };
  return {put, remove};
}

Scaling scalingOf(const Xml& group) {
  return {aws::numberAt(group, "MinSize"), aws::numberAt(group, "DesiredCapacity"),
          aws::numberAt(group, "MaxSize")};
}

aws::Params scalingParams(const Scaling& scaling) {
  return {{"MinSize", std::to_string(scaling.minSize)},
          {"DesiredCapacity", std::to_string(scaling.desiredSize)},
          {"MaxSize", std::to_string(scaling.maxSize)}};
}

template <class Value>
void addIfSet(aws::Params& params, const std::string& name, const std::optional<Value>& value) {
  if (value) params.emplace(name, fmt::to_string(*value));
}

/// The parameters that say what the group launches.
aws::Params launchParams(const SelfManagedGroupSpec& spec, const PartRequest& request) {
  const auto& options = spec.options;
  const auto [id, version] = templateOf(request, spec.launchTemplate);
  const bool isMixed = spec.instanceTypes.size() > 1 || options.onDemandPercent.value_or(100) < 100;
  const std::string launch =
      isMixed ? "MixedInstancesPolicy.LaunchTemplate.LaunchTemplateSpecification."
              : "LaunchTemplate.";
  aws::Params params{{launch + "LaunchTemplateId", id}};
  addIfSet(params, launch + "Version", version);
  if (!isMixed) return params;

  for (int number = 1; const auto& type : spec.instanceTypes) {
    params.emplace(
        fmt::format("MixedInstancesPolicy.LaunchTemplate.Overrides.member.{}.InstanceType",
                    number++),
        type);
  }
  const std::string distribution = "MixedInstancesPolicy.InstancesDistribution.";
  addIfSet(params, distribution + "OnDemandBaseCapacity", options.onDemandBase);
  addIfSet(params, distribution + "OnDemandPercentageAboveBaseCapacity", options.onDemandPercent);
  addIfSet(params, distribution + "SpotAllocationStrategy", options.spotStrategy);
  addIfSet(params, distribution + "SpotInstancePools", options.spotPools);
  addIfSet(params, distribution + "SpotMaxPrice", options.spotMaxPrice);
  return params;
}

bool isInService(const Xml& instance) { return instance.text("LifecycleState") == "InService"; }

/// Says how many instances are missing, and why the last launch has failed. Empty if none is.
Result<std::string> shortfallOf(Session& session, const Xml& group) {
  const auto running = std::ranges::count_if(group.items("Instances"), isInService);
  const int desired = scalingOf(group).desiredSize;
  if (running >= desired) return "";
  const auto activities =
      BIVY_TRY(session.client.query(aws::kAutoScaling, "DescribeScalingActivities",
                                    {{kName, group.text(kName)}, {"MaxRecords", "1"}}));
  const auto& why = activities.text("Activities/member/StatusMessage");
  return fmt::format("{} of {} instances are in service{}{}", running, desired,
                     why.empty() ? "" : "; ", why);
}

/// Each update of the template makes its latest version, so a later one is someone else's choice.
bool isBehind(const std::string& version, const TemplateRef& launch) {
  return api::isOlder(version, launch.version.value_or("")) && !version.starts_with('$');
}

/// Terminates one instance that has an earlier version of the template. The group replaces it.
Result<UpdateStep> replaceAnInstance(Session& session, const Xml& group,
                                     const TemplateRef& launch) {
  const auto& instances = group.items("Instances");
  const auto outdated = std::ranges::find_if(instances, [&](const Xml& instance) {
    return instance.text("LaunchTemplate/LaunchTemplateId") == launch.id &&
           isBehind(instance.text("LaunchTemplate/Version"), launch);
  });
  if (outdated == instances.end()) return sdk::updated();
  const auto& id = outdated->text("InstanceId");
  if (std::ranges::all_of(instances, isInService)) {
    BIVY_TRY(spareWhatIsKept(session, group.text(kName)));
    BIVY_TRY(
        session.client.query(aws::kAutoScaling, "TerminateInstanceInAutoScalingGroup",
                             {{"InstanceId", id}, {"ShouldDecrementDesiredCapacity", "false"}}));
  }
  return sdk::updating("replacing " + id, id);
}

class Group final : public sdk::Kind<Session, SelfManagedGroupSpec> {
  KindInfo info() const override { return {.name = kSelfManagedGroup, .typicalTime = 2min}; }

  Result<Observation> create(Session& session, const SelfManagedGroupSpec& spec,
                             const CreateRequest& request) const override {
    const auto name = aws::nameOf(request.mark);
    const auto subnets =
        BIVY_TRY(api::subnetIds(session, spec.subnets, request).and_then(fromJson<Names>));
    auto params = launchParams(spec, request);
    params.emplace("VPCZoneIdentifier", fmt::to_string(fmt::join(subnets, ",")));
    params.merge(scalingParams(spec.scaling));
    params.merge(tagParams(name, tagsOf(withoutTerms(request.mark), spec.tags)));
    params.merge(aws::memberList("TargetGroupARNs", spec.options.targetGroupArns));
    params.merge(aws::memberList("LoadBalancerNames", spec.options.loadBalancerNames));
    addIfSet(params, "CapacityRebalance", spec.options.capacityRebalance);
    addIfSet(params, "MaxInstanceLifetime", spec.options.maxInstanceLifetime);

    auto made = callOn(session, "CreateAutoScalingGroup", name, std::move(params));
    if (made) return Observation{Presence::Pending, name};
    auto& error = made.error();
    if (error.code == "AlreadyExists") {
      return aws::resolveNameClash(error, status(session, spec, {request}),
                                   "destroy this resource and create it again");
    }
    // EC2 calls a profile that has not reached it yet invalid.
    if (error.message.find("Invalid IAM Instance Profile") != std::string::npos) {
      error.class_ = ErrorClass::Transient;
    }
    return Failure(error);
  }

  Result<Observation> status(Session& session, const SelfManagedGroupSpec& spec,
                             const StatusRequest& request) const override {
    const auto name = aws::nameOf(request.mark);
    const auto group = BIVY_TRY(describeGroup(session, name));
    if (group.name.empty()) return Observation{Presence::Absent};
    // It has a status only while it is being deleted.
    const auto state = group.text("Status").empty() ? Presence::Ready : Presence::Deleting;
    const auto tags = aws::iamTags(group);
    auto seen =
        aws::withTagDrift(aws::judgeByMark(session, tags, request, {state, name}), spec.tags, tags);
    if (seen.state != Presence::Ready) return seen;
    addScalingDrift(seen, spec.scaling, scalingOf(group));
    seen.reason = BIVY_TRY(shortfallOf(session, group));
    if (!seen.reason.empty()) seen.state = Presence::Pending;
    return seen;
  }

  bool canUpdate(const SelfManagedGroupSpec& from, const SelfManagedGroupSpec& to) const override {
    auto changed = from;
    changed.scaling = to.scaling;
    changed.kubernetes = to.kubernetes;
    changed.labels = to.labels;
    changed.taints = to.taints;
    return aws::differOnlyInTags(changed, to);
  }

  Result<UpdateStep> update(Session& session, const sdk::SpecChange<SelfManagedGroupSpec>& change,
                            const UpdateRequest& request) const override {
    const auto group = BIVY_TRY(describeGroup(session, request.id));
    if (group.name.empty()) return aws::absent();
    auto tagged = BIVY_TRY(aws::updateTags(session, aws::iamTags(group), change, request,
                                           tagWriter(session, request.id)));
    if (tagged.state != Presence::Ready) return tagged;

    const auto launch = templateOf(request, change.to.launchTemplate);
    const bool behind = isBehind(
        group.text("LaunchTemplate/Version") + group.at(kMixedTemplate).text("Version"), launch);
    const auto shown = scalingOf(group);
    const auto scaling =
        scalingAfter(narrow<Scaling>(change, &SelfManagedGroupSpec::scaling), shown);
    if (scaling != shown || behind) {
      auto params = behind ? launchParams(change.to, request) : aws::Params{};
      params.merge(scalingParams(scaling));
      BIVY_TRY(callOn(session, "UpdateAutoScalingGroup", request.id, std::move(params)));
      return sdk::updating();
    }
    const auto shortfall = BIVY_TRY(shortfallOf(session, group));
    if (!shortfall.empty()) return sdk::updating(shortfall, request.operation);
    return replaceAnInstance(session, group, launch);
  }

  Result<std::vector<Found>> list(Session& session, const aws::UidFilter& uid) const override {
    if (!BIVY_TRY(aws::pointersIn(session, uid, kPointerTag)).contains(kSelfManagedGroup))
      return {};
    const aws::Params filter{
        {"Filters.member.1.Name", fmt::format("tag:{}", uid ? aws::kUidTag : aws::kProviderTag)},
        {"Filters.member.1.Values.member.1", uid.value_or(session.provider)}};
    std::vector<Found> found;
    for (const auto& group : BIVY_TRY(describeScalingGroups(session, filter))) {
      const auto mark = session.markIn(aws::iamTags(group), uid);
      if (!mark) continue;
      found.push_back(
          {.kind = kSelfManagedGroup,
           .id = group.text(kName),
           .mark = withoutTerms(*mark),
           .before = aws::allOf({kCluster, kLaunchTemplate, kPlacementGroup, aws::kInstanceProfile,
                                 aws::kRole, aws::kSubnet.kind, aws::kInternetGateway.kind,
                                 aws::kSecurityGroup.kind})});
    }
    return found;
  }

  Result<Removal> destroy(Session& session, const DestroyRequest& request) const override {
    const auto group = BIVY_TRY(describeGroup(session, request.id));
    if (!session.markIn(aws::iamTags(group), request.uid)) return sdk::notFound();
    return group.text("Status").empty() ? deleteScalingGroup(session, group) : sdk::removing();
  }
};

class Metrics final : public aws::Link<GroupMetricsSpec> {
  KindInfo info() const override { return {kGroupMetrics}; }

  Result<Observation> create(Session& session, const GroupMetricsSpec& spec,
                             const CreateRequest& request) const override {
    const auto& name = aws::idOf(request, spec.group);
    auto params = aws::memberList("Metrics", spec.metrics);
    params.insert({{kName, name}, {"Granularity", "1Minute"}});
    return link(session, aws::kAutoScaling, "EnableMetricsCollection", params, name);
  }

  Result<Observation> status(Session& session, const GroupMetricsSpec& spec,
                             const StatusRequest& request) const override {
    const auto& name = aws::idOf(request, spec.group);
    return seen(!BIVY_TRY(describeGroup(session, name)).items("EnabledMetrics").empty(), name);
  }

  Result<Removal> destroy(Session& session, const DestroyRequest& request) const override {
    const auto group = BIVY_TRY(describeGroup(session, request.id));
    if (!session.markIn(aws::iamTags(group), request.uid) || !group.text("Status").empty()) {
      return sdk::notFound();
    }
    BIVY_TRY(callOn(session, "DisableMetricsCollection", request.id, {}));
    return sdk::removed();
  }
};

}  // namespace

aws::Kinds selfManagedKinds() { return aws::makeKinds<Group, Metrics>(); }

}  // namespace bivy::eks
