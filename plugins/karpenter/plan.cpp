#include "plugins/karpenter/plan.hpp"

#include "plugins/aws/eks/pathless_role.hpp"
#include "plugins/aws/network.hpp"

#include <fmt/ranges.h>
#include <boost/algorithm/string/replace.hpp>

namespace bivy::karpenter {
namespace {

using eks::concat;
using eks::Keys;

constexpr std::string_view kPolicy =
#include "plugins/karpenter/controller_policy.json.inc"
    ;

constexpr const char* kServiceAccount = "karpenter";
constexpr const char* kSystemNodes = "nodes-system";
constexpr const char* kSystemRoleArn = "nodes-system.role-arn";
constexpr const char* kPoolAccess = "pool-access";
constexpr const char* kOidc = "oidc";
/// Karpenter and CoreDNS tolerate it.
constexpr const char* kSystemTaint = "CriticalAddonsOnly";

/// Karpenter refuses to run on its own nodes.
bool canHostController(const Json& node) {
  const auto repels = [](const Json& taint) {
    return kube::textAt(taint, "/effect") != "PreferNoSchedule" &&
           kube::textAt(taint, "/key") != kSystemTaint;
  };
  return kube::isTrue(kube::conditionsOf(node), "Ready") &&
         std::ranges::none_of(kube::itemsAt(node, "/spec/taints"), repels);
}

class Planner {
 public:
  /// `session` and `connection` are both null, or neither is.
  Planner(const Config& config, const PlanRequest& request, aws::Session* session,
          const eks::ClusterConnection* connection)
      : config_(config),
        request_(request),
        session_(session),
        connection_(connection),
        builder_{config.tags, config.permissionsBoundary} {
    if (connection != nullptr) cluster_ = connection->cluster;
    if (session != nullptr) identity_ = session->client.identity();
  }

  Result<Plan> plan() {
    BIVY_TRY(builder_.checkedTags(config_.tags, "tags"));
    BIVY_TRY(checkPlacement());
    const auto nodeRole = BIVY_TRY(addNodeRole());
    auto needs = nodeRole.parts;
    const bool borrows = BIVY_TRY(borrowsController());
    if (!borrows) {
      BIVY_TRY(addController(nodeRole));
      needs.emplace_back(kController);
    }
    needs = concat(needs, addKeyPolicy(borrows));
    if (config_.pool) {
      addPool(builder_, config_, request_, concat(needs, addProfile(nodeRole.ref)));
    }

    for (auto& part : builder_.plan.parts) {
      // They lead a sweep to the cluster.
      if (part.kind != aws::kRole && part.kind != aws::kInstanceProfile) continue;
      part.spec.at("tags").as_object()[eks::kClusterNameTag] = config_.clusterName;
    }
    return std::move(builder_.plan);
  }

 private:
  /// Whether a part has to be made, given the tags of what is in its place. Once it has been
  /// planned, it stays so.
  bool lacks(const std::string& key, const std::optional<aws::Tags>& tags) const {
    return request_.knows(key) || !tags || session_->markIn(*tags, request_.uid);
  }

  /// The same for the agent or the OIDC provider. One that another karpenter resource made may go
  /// at any time, so its part looks again once this resource shows as a user.
  bool lacksShared(const std::string& key, const std::optional<aws::Tags>& tags) const {
    return request_.knows(key) || !tags || session_->markIn(*tags, std::nullopt);
  }

  void warn(std::string text) { builder_.plan.warnings.push_back(std::move(text)); }

  std::string roleArn(const std::string& key) const {
    return fmt::format("arn:{}:iam::{}:role/bivy/{}/{}/{}", identity_.partition, identity_.account,
                       identity_.region, request_.uid, nameOfPart(request_.uid, key));
  }

  eks::MemberSpec member(std::string name, JsonObject settings = {}) const {
    return {.name = std::move(name),
            .tags = builder_.tags(),
            .settings = std::move(settings),
            .cluster = config_.clusterName};
  }

  /// Karpenter would wait for ever for a subnet or a group that it cannot use.
  Result<> checkPlacement() const {
    if (session_ == nullptr) return {};
    const auto& vpc = cluster_.resourcesVpcConfig.vpcId;
    for (const auto& [field, type, ids] :
         {std::tuple{"subnetIds", aws::kSubnet, config_.subnetIds},
          std::tuple{"securityGroups", aws::kSecurityGroup, config_.securityGroups}}) {
      std::set<std::string> usable;
      for (const auto& object : BIVY_TRY(aws::describeIn(*session_, type, type, ids))) {
        if (object.text("vpcId") == vpc) usable.insert(object.text(type.idElement));
      }
      for (const auto& id : ids) {
        if (usable.contains(id)) continue;
        return invalidField(field, fmt::format("the cluster's network, {}, has no {}", vpc, id));
      }
    }
    return {};
  }

  Result<eks::PlannedRole> addNodeRole() {
    auto purpose = eks::nodePurpose("pool");
    purpose.policies["pool-ssm-policy"] = "AmazonSSMManagedInstanceCore";
    auto role = BIVY_TRY(eks::addRole(builder_, purpose, config_.nodeRole, "nodeRole"));
    auto& output = builder_.plan.outputs["nodeRoleArn"];
    if (config_.nodeRole.arn) {
      output = *config_.nodeRole.arn;
      return role;
    }
    output = partOutput(role.ref.part, "arn");
    if (cluster_.accessConfig.authenticationMode == "CONFIG_MAP") {
      return invalidField("nodeRole",
                          "the cluster takes no access entries, so a new role could not join it; "
                          "give the arn of one that is in aws-auth");
    }
    auto entry = member(roleArn(role.ref.part), {{"type", "EC2_LINUX"}});
    entry.role = role.ref;
    role.parts.push_back(builder_.add(kPoolAccess, eks::kAccessEntry, entry, {}, {role.ref.part}));
    return role;
  }

  /// The profile is the pool's alone, so deleting it stops the pool's launches and no others.
  Keys addProfile(const aws::RoleRef& role) {
    builder_.add(kNodeProfile, aws::kInstanceProfile, aws::InstanceProfileSpec{builder_.tags()});
    const auto ends = role.part.empty() ? Keys{kNodeProfile} : Keys{kNodeProfile, role.part};
    return {kNodeProfile, builder_.add("node-profile-role", aws::kProfileMembership,
                                       aws::ProfileMembershipSpec{kNodeProfile, role}, ends)};
  }

  Result<bool> borrowsController() {
    if (connection_ == nullptr || request_.knows(kControllerRole)) return false;
    for (const auto& deployment : BIVY_TRY(controllersIn(*connection_))) {
      const auto metadata = kube::metadataOf(deployment);
      const auto name = metadata.key().text();
      if (!BIVY_TRY(connection_->client.discover(kNodePools.apiVersion, kNodePools.kind))) {
        return refuse(ErrorClass::Conflict, "the cluster's Karpenter, {}, lacks {}; upgrade it",
                      name, kNodePools.apiVersion);
      }
      warn(
          fmt::format("the Karpenter {} is used as it is: nothing under controller applies to it, "
                      "and destroy leaves it",
                      name));
      if (!config_.nodeRole.arn && !session_->markIn(metadata.annotations, std::nullopt)) {
        warn("it may not be allowed to pass a new role to EC2; if so, set nodeRole.arn to its own");
      }
      return true;
    }
    return false;
  }

  Result<> addController(const eks::PlannedRole& nodeRole) {
    const auto nodes = BIVY_TRY(addSystemNodes());
    const bool irsa = config_.controller.identity == Identity::Irsa;
    auto needs = BIVY_TRY(irsa ? addIrsaRole() : addPodIdentityRole(nodes));
    // Other people's pools may use the node role too, so it stays as long as the controller.
    needs = concat(concat(concat(needs, nodes), nodeRole.parts), addQueue());
    auto document = BIVY_TRY(policyOf(nodeRole.ref));
    builder_.add(kControllerPolicy, aws::kInlinePolicy,
                 aws::InlinePolicySpec{kControllerRole, std::move(document)}, {kControllerRole},
                 needs);
    if (session_ != nullptr) return addChart();
    builder_.add(kController, kController, sdk::NoSpec{}, {}, {kControllerPolicy});
    return {};
  }

  Keys addKeyPolicy(bool borrowsController) {
    std::set<std::string> keys;
    for (const auto& device : config_.blockDevices) {
      if (device.kmsKey) keys.insert(*device.kmsKey);
    }
    if (keys.empty()) return {};
    if (borrowsController) {
      warn(
          fmt::format("its role must be allowed to use {} through EC2, or its instances end as "
                      "soon as they are launched",
                      fmt::join(keys, " and ")));
      return {};
    }
    return {builder_.add(kKeyPolicy, kKeyPolicy, KeyPolicySpec{Names(keys.begin(), keys.end())},
                         {kControllerRole})};
  }

  Result<Keys> addSystemNodes() {
    if (!request_.knows(kSystemNodes)) {
      if (connection_ == nullptr || request_.knows(kControllerRole)) return {};
      const auto nodes = BIVY_TRY(connection_->list(
          kube::kNodes, {.labels = fmt::format("kubernetes.io/os=linux,!{}", kPoolLabel)}));
      if (std::ranges::any_of(nodes, canHostController)) return {};
    }
    // A role of its own, since EKS makes and deletes the access entry of a group's role.
    const auto role = BIVY_TRY(eks::addRole(builder_, eks::nodePurpose("system"), {}, ""));
    auto group = member(nameOfPart(request_.uid, "system"));
    group.role = role.ref;
    group.subnets = {.borrowed = config_.subnetIds.empty() ? cluster_.resourcesVpcConfig.subnetIds
                                                           : config_.subnetIds};
    group.settings = {
        {"instanceTypes", toJson(config_.controller.instanceTypes)},
        {"scalingConfig", JsonObject{{"minSize", 1}, {"desiredSize", 1}, {"maxSize", 1}}},
        {"taints", toJson(std::vector<eks::Taint>{{kSystemTaint, "true", "NO_SCHEDULE"}})}};
    auto needs = role.parts;
    // A group that was made without one of these stays so, since a change would replace it.
    const bool isNew = !request_.knows(kSystemNodes);
    const bool usesAwsAuth = cluster_.accessConfig.authenticationMode == "CONFIG_MAP";
    if ((isNew && usesAwsAuth) || request_.knows(kSystemRoleArn)) {
      group.role = {
          needs.emplace_back(builder_.add(kSystemRoleArn, eks::kPathlessRole,
                                          eks::PathlessRoleSpec{role.ref}, {}, {role.ref.part}))};
    }
    if (isNew || request_.knows(kSystemTemplate)) {
      group.launchTemplate = needs.emplace_back(builder_.add(
          kSystemTemplate, kSystemTemplate, aws::TagsSpec{builder_.tags()}, {}, role.parts));
    }
    return Keys{builder_.add(kSystemNodes, eks::kNodeGroup, group, {}, needs)};
  }

  Result<Keys> addPodIdentityRole(const Keys& nodes) {
    const auto role =
        BIVY_TRY(eks::addRole(builder_, {kController, {aws::kPodIdentityPrincipal}}, {}, ""));
    auto association =
        member("", {{"namespace", eks::kSystemNamespace}, {"serviceAccount", kServiceAccount}});
    association.role = role.ref;
    Keys keys{builder_.add("controller-identity", eks::kPodIdentity, association, {}, role.parts)};

    const auto key = fmt::format("addon-{}", eks::kIdentityAddon);
    std::optional<eks::api::Member> agent;
    if (session_ != nullptr) {
      agent = BIVY_TRY(eks::api::describeMember(
          *session_, eks::kAddon, aws::joinId(config_.clusterName, eks::kIdentityAddon)));
    }
    if (lacksShared(key, agent ? std::optional(agent->tags) : std::nullopt)) {
      keys.push_back(builder_.add(key, eks::kAddon, member(eks::kIdentityAddon), {},
                                  concat(concat(role.parts, nodes), keys)));
    }
    return keys;
  }

  Result<Keys> addIrsaRole() {
    const auto& issuer = cluster_.identity.oidc.issuer;
    const auto arn = eks::oidcProviderArn(identity_, issuer);
    // The role names the provider by its ARN, and so can come first and bear the terms.
    const aws::WebIdentity trust{.subject = fmt::format("system:serviceaccount:{}:{}",
                                                        eks::kSystemNamespace, kServiceAccount),
                                 .borrowedArn = arn};
    const auto role =
        BIVY_TRY(eks::addRole(builder_, {kController, {.webIdentity = trust}}, {}, ""));
    std::optional<aws::Tags> tags;
    if (session_ != nullptr) tags = BIVY_TRY(eks::oidcProviderTags(*session_, arn));
    if (!lacksShared(kOidc, tags)) return {};
    return Keys{builder_.add(kOidc, eks::kOidcProvider,
                             eks::OidcProviderSpec{builder_.tags(), issuer}, {}, role.parts)};
  }

  Keys addQueue() {
    if (!config_.controller.interruptionQueue) return {};
    const std::map<std::string, Names> events{
        {"health", {"AWS Health Event"}},
        {"ec2",
         {"EC2 Capacity Reservation Instance Interruption Warning",
          "EC2 Instance Rebalance Recommendation", "EC2 Instance State-change Notification",
          "EC2 Spot Instance Interruption Warning"}}};
    Keys keys{builder_.add(kQueue, kQueue, aws::TagsSpec{builder_.tags()}, {}, {kControllerRole})};
    for (const auto& [source, types] : events) {
      const JsonObject pattern{{"source", toJson(Names{"aws." + source})},
                               {"detail-type", toJson(types)}};
      const auto rule = builder_.add(source + "-events", kEventRule,
                                     EventRuleSpec{pattern, builder_.tags()}, {}, {kQueue});
      keys.push_back(
          builder_.add(rule + ".target", kEventTarget, EventTargetSpec{rule}, {rule}, {kQueue}));
    }
    return keys;
  }

  Result<JsonObject> policyOf(const aws::RoleRef& nodeRole) const {
    const StringMap words{
        {"<partition>", identity_.partition},
        {"<account>", identity_.account},
        {"<region>", identity_.region},
        {"<cluster>", config_.clusterName},
        {"<queue>", nameOfPart(request_.uid, kQueue)},
        {"<nodeRole>", nodeRole.part.empty() ? nodeRole.borrowedArn : roleArn(nodeRole.part)}};
    // The schema lets nothing into these that JSON would have to escape.
    std::string text(kPolicy);
    for (const auto& [name, word] : words) boost::replace_all(text, name, word);
    return fromJsonText<JsonObject>(text);
  }

  Release release() const {
    StringMap settings{{"nameOverride", "karpenter"},
                       {"serviceAccount.name", kServiceAccount},
                       {"settings.clusterName", config_.clusterName}};
    if (config_.controller.interruptionQueue) {
      settings["settings.interruptionQueue"] = nameOfPart(request_.uid, kQueue);
    }
    if (config_.controller.identity == Identity::Irsa) {
      settings[R"(serviceAccount.annotations.eks\.amazonaws\.com/role-arn)"] =
          roleArn(kControllerRole);
    }
    return {cluster_.version, settings};
  }

  Result<> addChart() {
    auto objects = BIVY_TRY(renderChart(session_->client.host(), config_.controller, release()));
    const auto deployments = std::ranges::stable_partition(objects, [](const JsonObject& object) {
      return object.at("kind") != Json(kDeployments.kind);
    });
    if (deployments.size() != 1) {
      return invalidField("controller", "the chart must have just one Deployment");
    }
    auto deployment = std::move(objects.back());
    objects.pop_back();

    // Karpenter would make the Lease itself, with no mark.
    const auto before =
        concat({kControllerPolicy},
               BIVY_TRY(addObject(eks::newObject(kube::kLeases, kLease), {kControllerPolicy})));
    auto all = before;
    for (auto& object : objects) all = concat(all, BIVY_TRY(addObject(std::move(object), before)));
    place(deployment);
    builder_.add(kController, kController, eks::ObjectSpec{config_.clusterName, deployment}, {},
                 all);
    return {};
  }

  static void place(JsonObject& object) {
    if (!kube::metadataOf(object).namespace_.empty()) return;
    eks::api::setMember(object, "metadata.namespace", eks::kSystemNamespace);
  }

  /// Returns its key, if it has to be made.
  Result<Keys> addObject(JsonObject object, const Keys& needs) {
    const auto kind = kube::textAt(object, "/kind");
    const auto type = std::ranges::find(chartTypes(), kind, &kube::Type::kind);
    if (type == chartTypes().end() || kube::textAt(object, "/apiVersion") != type->apiVersion) {
      return invalidField("controller",
                          fmt::format("bivy could not find the chart's {} of {} again", kind,
                                      kube::textAt(object, "/apiVersion")));
    }
    if (type->namespaced) place(object);
    const auto metadata = kube::metadataOf(object);
    const auto key = fmt::format("{}.{}", type->plural, eks::keyWord(metadata.name));
    // An earlier Karpenter leaves these behind. They are used as they are.
    if (kind == kDefinitions.kind || kind == kube::kLeases.kind) {
      const auto found = BIVY_TRY(connection_->find(*type, metadata.key()));
      if (found && !lacks(key, kube::metadataOf(*found).annotations)) return {};
    }
    return Keys{builder_.add(key, eks::kObject,
                             eks::ObjectSpec{config_.clusterName, std::move(object)}, {}, needs)};
  }

  const Config& config_;
  const PlanRequest& request_;
  aws::Session* session_;
  const eks::ClusterConnection* connection_;
  eks::PartsBuilder builder_;
  eks::api::Cluster cluster_;
  aws::Identity identity_;
};

/// The pool's parts and its nodes' role depend on the config alone.
bool isCertain(const std::string& key) {
  return key.starts_with("node-") || key == kPlaceholder ||
         (key.starts_with("pool-") && key != kPoolAccess);
}

/// Only the cluster and the chart can tell how the other parts differ from those that were made.
void leaveOpen(Plan& plan, const Keys& known) {
  std::erase_if(plan.parts, [](const PlannedPart& part) { return !isCertain(part.key); });
  for (auto& part : plan.parts) {
    std::erase_if(part.needs, [&](const std::string& key) {
      return !isCertain(key) && std::ranges::count(known, key) == 0;
    });
  }
  for (const auto& key : known) {
    if (!isCertain(key)) plan.parts.push_back({key});
  }
}

}  // namespace

Result<Plan> makePlan(const Config& config, const PlanRequest& request, aws::Session* session) {
  BIVY_TRY(checkPool(config));
  if (session == nullptr) {
    auto plan = BIVY_TRY(Planner(config, request, nullptr, nullptr).plan());
    if (!request.knownParts.empty()) leaveOpen(plan, request.knownParts);
    return plan;
  }
  const auto connection = BIVY_TRY(eks::connectTo(*session, config.clusterName));
  if (!connection) {
    return invalidField("clusterName",
                        fmt::format("there is no active cluster {} in {}", config.clusterName,
                                    session->client.identity().region));
  }
  BIVY_TRY(connection->probe());
  return Planner(config, request, session, &*connection).plan();
}

}  // namespace bivy::karpenter
