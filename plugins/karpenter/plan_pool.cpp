// The EC2NodeClass, the NodePool and the placeholder that a config comes to.

#include "plugins/aws/limits.hpp"
#include "plugins/karpenter/plan.hpp"

#include <bivy/encoding.hpp>

namespace bivy::karpenter {
namespace {

using eks::api::setMember;

/// Of EC2's 50, the rest are kept for the mark, its labels and Karpenter's own.
constexpr std::size_t kMostTags = 25;

constexpr const char* kPoolRevision = "karpenter.bivy.dev/pool-revision";
constexpr std::size_t kRevisionLength = 12;

// These are named as in Karpenter's API.
struct Ebs {
  std::string volumeSize;
  std::string volumeType;
  std::optional<int> iops;
  std::optional<int> throughput;
  std::optional<bool> encrypted;
  std::optional<std::string> kmsKeyID;
  bool deleteOnTermination = true;
};
BOOST_DESCRIBE_STRUCT(Ebs, (),
                      (volumeSize, volumeType, iops, throughput, encrypted, kmsKeyID,
                       deleteOnTermination))

struct Requirement {
  std::string key;
  Names values;
  std::string operator_ = "In";
};
BOOST_DESCRIBE_STRUCT(Requirement, (), (key, values, operator_))

Json annotationsOf(const Config& config) {
  return toJson(StringMap{
      {kDrainTimeout, formatDuration(config.drainTimeout.value_or(kDefaultDrainTimeout))}});
}

JsonObject nodeClassOf(const Config& config, const std::string& uid) {
  auto object = eks::newObject(kNodeClasses, poolName(uid));
  const auto set = [&](const std::string& path, const auto& value) {
    setMember(object, "spec." + path, toJson(value));
  };
  set("instanceProfile", nameOfPart(uid, kNodeProfile));
  set("subnetSelectorTerms", termsOf("id", config.subnetIds));
  set("securityGroupSelectorTerms", termsOf("id", config.securityGroups));
  set("amiSelectorTerms", config.ami
                              ? termsOf("id", {*config.ami})
                              : termsOf("alias", {config.amiAlias.value_or("al2023@latest")}));
  set("amiFamily", config.amiFamily);
  set("userData", config.userData);
  set("tags", config.tags);
  JsonArray mappings;
  for (const auto& each : config.blockDevices) {
    const Ebs ebs{fmt::format("{}Gi", each.size),      each.type,  each.iops, each.throughput,
                  each.kmsKey ? true : each.encrypted, each.kmsKey};
    mappings.push_back({{"deviceName", each.device}, {"ebs", toJson(ebs)}});
  }
  if (!mappings.empty()) set("blockDeviceMappings", mappings);
  return object;
}

std::vector<Requirement> requirementsOf(const Config& config) {
  auto types = config.instanceTypes;
  // Karpenter would pick the smallest type there is. An image that is named fits only one of these.
  if (types.empty()) types = config.ami ? Names{"m5.large", "m6g.large"} : Names{"m5.large"};
  Names capacity;
  if (config.capacityType != CapacityType::Spot) capacity.emplace_back("on-demand");
  if (config.capacityType != CapacityType::OnDemand) capacity.emplace_back("spot");
  return {{"node.kubernetes.io/instance-type", types}, {"karpenter.sh/capacity-type", capacity}};
}

JsonObject disruptionOf(const Config& config) {
  if (config.consolidation == Consolidation::Never) {
    // The budget also keeps nodes whose image is no longer the latest.
    return {{"consolidateAfter", "Never"}, {"budgets", termsOf("nodes", {"0"})}};
  }
  const auto after =
      std::chrono::ceil<std::chrono::seconds>(config.consolidateAfter.value_or(1min));
  const bool onlyEmpty = config.consolidation == Consolidation::WhenEmpty;
  return {{"consolidationPolicy", onlyEmpty ? "WhenEmpty" : "WhenEmptyOrUnderutilized"},
          {"consolidateAfter", fmt::format("{}s", after.count())}};
}

/// Karpenter refuses an empty value, which to Kubernetes is the same as none.
std::vector<eks::Taint> taintsOf(const Config& config) {
  auto taints = config.taints;
  for (auto& taint : taints) {
    if (taint.value == "") taint.value.reset();
  }
  return taints;
}

JsonObject nodePoolOf(const Config& config, const std::string& uid) {
  auto object = eks::newObject(kNodePools, poolName(uid));
  const auto set = [&](const std::string& path, const auto& value) {
    setMember(object, "spec." + path, toJson(value));
  };
  set("template.metadata.labels", config.labels);
  set("template.metadata.annotations", annotationsOf(config));
  set("template.spec.nodeClassRef",
      StringMap{
          {"group", "karpenter.k8s.aws"}, {"kind", kNodeClasses.kind}, {"name", poolName(uid)}});
  set("template.spec.requirements", requirementsOf(config));
  set("template.spec.expireAfter", Json("Never"));
  set("disruption", disruptionOf(config));
  if (!config.taints.empty()) set("template.spec.taints", taintsOf(config));
  if (!config.limits.empty()) set("limits", config.limits);
  return object;
}

JsonObject placeholderOf(const Config& config, const std::string& uid, int nodes) {
  const auto labels = toJson(StringMap{{aws::kUidTag, uid}, {aws::kProviderTag, "karpenter"}});
  JsonObject apart{{"topologyKey", "kubernetes.io/hostname"}};
  setMember(apart, "labelSelector.matchLabels", labels);
  JsonObject container{{"name", "pause"}, {"image", config.placeholderImage}};
  setMember(container, "securityContext.allowPrivilegeEscalation", false);
  setMember(container, "securityContext.capabilities.drop", toJson(Names{"ALL"}));

  auto object = eks::newObject(kDeployments, poolName(uid));
  setMember(object, "spec.replicas", nodes);
  setMember(object, "spec.selector.matchLabels", labels);
  setMember(object, "spec.template.metadata.labels", labels);
  const auto set = [&](const std::string& path, const auto& value) {
    setMember(object, "spec.template.spec." + path, toJson(value));
  };
  set("containers", JsonArray(1, container));
  set("nodeSelector", StringMap{{kPoolLabel, poolName(uid)}});
  set("affinity.podAntiAffinity.requiredDuringSchedulingIgnoredDuringExecution",
      JsonArray(1, apart));
  set("tolerations", taintsOf(config));
  set("terminationGracePeriodSeconds", 0);
  set("automountServiceAccountToken", false);
  set("securityContext.runAsNonRoot", true);
  set("securityContext.runAsUser", 65535);
  set("securityContext.seccompProfile.type", Json("RuntimeDefault"));
  return object;
}

/// The placeholder has this annotation so that an update of the pool updates it too, which waits
/// for the new nodes. One that was made without it gets it only then, so that nothing else changes
/// it.
std::optional<std::string> poolRevision(const Config& config, const PlanRequest& request) {
  const auto known = [&](const char* key, const char* pointer) -> Json {
    return kube::valueAt(request.knownSpec<eks::ObjectSpec>(key).value_or(eks::ObjectSpec{}).object,
                         pointer);
  };
  const Json planned = kube::valueAt(nodePoolOf(config, request.uid), "/spec/template");
  const auto annotations = known(kPlaceholder, "/metadata/annotations");
  if (annotations.is_object() && !annotations.get_object().contains(kPoolRevision) &&
      known(kNodePool, "/spec/template") == planned) {
    return std::nullopt;
  }
  return sha256Hex(bivy::serialize(planned)).substr(0, kRevisionLength);
}

Result<> refuseReserved(const StringMap& map, const std::string& field,
                        std::initializer_list<std::string_view> prefixes) {
  for (const auto& [key, value] : map) {
    if (std::ranges::none_of(prefixes, [&key = key](auto each) { return key.starts_with(each); })) {
      continue;
    }
    return invalidField(field, fmt::format("\"{}\" is bivy's or Karpenter's to set", key));
  }
  return {};
}

}  // namespace

Result<> checkPool(const Config& config) {
  if (!config.pool) {
    const auto unset = sdk::toObject(PoolConfig{});
    for (const auto& member : sdk::toObject<PoolConfig>(config)) {
      if (unset.contains(member.key()) && unset.at(member.key()) == member.value()) continue;
      return invalidField(std::string(member.key()), "means nothing with pool: false");
    }
  }
  if (config.ami && config.amiAlias) {
    return invalidField("ami", "stands instead of amiAlias: remove one or the other");
  }
  if (config.ami.has_value() != config.amiFamily.has_value()) {
    return config.ami ? invalidField("ami", "needs amiFamily, which says how a node joins")
                      : invalidField("amiFamily", "needs ami; an alias names its own family");
  }
  if (config.consolidateAfter && config.consolidation == Consolidation::Never) {
    return invalidField("consolidateAfter", "needs consolidation");
  }
  if (config.tags.size() > kMostTags) {
    return invalidField("tags", fmt::format("an instance has room for {} of them", kMostTags));
  }
  BIVY_TRY(
      eks::requireDistinct(config.blockDevices, "blockDevices", ".device", &BlockDevice::device));
  BIVY_TRY(aws::checkKubernetesLabels(config.labels, "labels"));
  BIVY_TRY(eks::checkTaints(config.taints, "taints"));
  BIVY_TRY(refuseReserved(config.labels, "labels",
                          {"bivy.dev/", "karpenter.sh/", "kubernetes.io/hostname"}));
  return refuseReserved(config.tags, "tags",
                        {"kubernetes.io/cluster", kClusterTag, kPoolLabel, "karpenter.sh/nodeclaim",
                         "karpenter.k8s.aws/ec2nodeclass"});
}

void addPool(eks::PartsBuilder& builder, const Config& config, const PlanRequest& request,
             const eks::Keys& needs) {
  const auto& uid = request.uid;
  const auto add = [&](const char* kind, JsonObject object, const eks::Keys& after) {
    auto annotations = annotationsOf(config);
    if (const auto revision = poolRevision(config, request);
        revision && std::string_view(kind) == kPlaceholder) {
      annotations.as_object()[kPoolRevision] = *revision;
    }
    setMember(object, "metadata.annotations", annotations);
    builder.add(kind, kind, eks::ObjectSpec{config.clusterName, std::move(object)}, {}, after);
  };
  add(kNodeClass, nodeClassOf(config, uid), needs);
  add(kNodePool, nodePoolOf(config, uid), {kNodeClass});
  const int nodes = config.nodes.value_or(1);
  // One that exists is scaled to zero, which removes its idle nodes.
  if (nodes > 0 || request.knows(kPlaceholder)) {
    add(kPlaceholder, placeholderOf(config, uid, nodes), {kNodePool});
  }

  auto& outputs = builder.plan.outputs;
  for (const char* name : {"nodePool", "nodeClass"}) outputs[name] = poolName(uid);
  for (const char* list : {"nodeNames", "ids"}) {
    outputs[list] = nodes > 0 ? partOutput(kPlaceholder, list) : Json(JsonArray{});
  }
}

}  // namespace bivy::karpenter
