// Who may enter the cluster: access entries, and the entries of aws-auth.

#include "plugins/aws/checks.hpp"
#include "plugins/eks/builder.hpp"

namespace bivy::eks {
namespace {

constexpr const char* kEmr = "emr-containers";
constexpr const char* kRbac = "rbac.authorization.k8s.io";

/// It is named as in the EKS API.
struct AccessEntrySettings {
  std::string type;
  std::optional<std::string> username;
  Names kubernetesGroups;
};
BOOST_DESCRIBE_STRUCT(AccessEntrySettings, (), (type, username, kubernetesGroups))

/// It is named as in the API of Kubernetes.
struct PolicyRule {
  Names apiGroups;
  Names resources;
  Names verbs;
};
BOOST_DESCRIBE_STRUCT(PolicyRule, (), (apiGroups, resources, verbs))

Result<> checkPrincipal(const AccessEntryConfig& entry, const std::string& field) {
  const aws::Arn arn(entry.principalArn);
  if (arn.service == "sts") return invalidField(field, "is a session; give the ARN of its role");
  if (arn.service != "iam") return invalidField(field, "expected the ARN of an IAM user or role");
  if (arn.resource.starts_with("role/aws-service-role/")) {
    return invalidField(field, "is a service-linked role, for which EKS takes no entry");
  }
  if (entry.type == "STANDARD" || arn.resource.starts_with("role/")) return {};
  return invalidField(field, fmt::format("an entry of the type {} needs a role", entry.type));
}

Result<> checkUsername(const std::string& username, const std::string& field) {
  for (const char* prefix : {"system:", "eks:", "aws:", "amazon:", "iam:"}) {
    if (!username.starts_with(prefix)) continue;
    return invalidField(field, fmt::format("EKS reserves the prefix {}; use another", prefix));
  }
  const auto session = username.find("{{SessionName}}");
  if (session == std::string::npos || username.find(':') < session) return {};
  return invalidField(field, "needs a colon before {{SessionName}}");
}

Result<> addAccessEntry(PlanBuilder& builder, const AccessEntryConfig& entry,
                        const std::string& field) {
  if (entry.type != "STANDARD" &&
      (entry.username || !entry.groups.empty() || !entry.policies.empty())) {
    return invalidField(field + ".type", "only STANDARD takes username, groups and policies");
  }
  BIVY_TRY(checkPrincipal(entry, field + ".principalArn"));
  BIVY_TRY(checkUsername(entry.username.value_or(""), field + ".username"));
  for (const auto& group : entry.groups) {
    if (!group.starts_with("system:")) continue;
    return invalidField(field + ".groups",
                        "EKS refuses groups that begin with system:; to make an "
                        "administrator, use the policy AmazonEKSClusterAdminPolicy");
  }
  BIVY_TRY(requireDistinct(entry.policies, field + ".policies", ".policy",
                           [](const auto& each) { return aws::nameInArn(each.policy); }));
  const auto settings = settingsOf(AccessEntrySettings{entry.type, entry.username, entry.groups});
  const auto key =
      builder.add(entryKey(entry), kAccessEntry,
                  MemberSpec{entry.principalArn, builder.tags(), settings}, {kCluster});
  for (const auto& policy : entry.policies) {
    builder.add(accessPolicyKey(entry, policy), kAccessPolicy,
                AccessPolicySpec{key, policy.policy, policy.namespaces}, {key});
  }
  return {};
}

Result<> addAccessEntries(PlanBuilder& builder) {
  const auto& access = builder.config.access;
  if (access.mode == "CONFIG_MAP" && (!access.entries.empty() || access.creatorAdmin == false)) {
    return invalidField("access.mode", "CONFIG_MAP allows no entries, and needs creatorAdmin");
  }
  BIVY_TRY(requireDistinct(access.entries, "access.entries", ".principalArn",
                           &AccessEntryConfig::principalArn));
  for (int index = 0; const auto& entry : access.entries) {
    BIVY_TRY(addAccessEntry(builder, entry, fmt::format("access.entries[{}]", index++)));
  }
  return {};
}

/// What Amazon EMR's guide lets it do in the namespace of a virtual cluster.
std::vector<PolicyRule> emrRules() {
  const Names manage{"get", "list", "watch", "create", "delete", "patch"};
  const auto andInBulk = concat(manage, {"deletecollection"});
  return {{{""}, {"namespaces"}, {"get"}},
          {{""},
           {"serviceaccounts", "services", "configmaps", "events", "pods", "pods/log"},
           andInBulk},
          {{""}, {"persistentvolumeclaims"}, {"create", "list", "delete", "deletecollection"}},
          {{"scheduling.volcano.sh"},
           {"podgroups"},
           {"get", "list", "watch", "create", "delete", "update"}},
          {{""}, {"secrets"}, {"create", "patch", "delete", "watch"}},
          {{"apps"}, {"statefulsets", "deployments"}, manage},
          {{"batch"}, {"jobs"}, manage},
          {{"extensions", "networking.k8s.io"}, {"ingresses"}, manage},
          {{kRbac}, {"roles", "rolebindings"}, andInBulk}};
}

void admitEmr(PlanBuilder& builder, const std::string& space) {
  const auto add = [&](const char* kind, const char* word, JsonObject object, const Keys& needs) {
    object.insert({{"apiVersion", fmt::format("{}/v1", kRbac)},
                   {"kind", kind},
                   {"metadata", toJson(StringMap{{"namespace", space}, {"name", kEmr}})}});
    return addApplied(builder, fmt::format("emr.{}.{}", keyWord(space), word), {std::move(object)},
                      needs);
  };
  const auto role = add("Role", "role", {{"rules", toJson(emrRules())}}, {});
  const StringMap user{{"apiGroup", kRbac}, {"kind", "User"}, {"name", kEmr}};
  add("RoleBinding", "binding",
      {{"roleRef", toJson(StringMap{{"apiGroup", kRbac}, {"kind", "Role"}, {"name", kEmr}})},
       {"subjects", JsonArray(1, toJson(user))}},
      {role});
  if (builder.has("mapping.emr")) return;
  builder.add("mapping.emr", kMapping,
              MappingSpec{.serviceRole = "AWSServiceRoleForAmazonEMRContainers", .username = kEmr},
              {kCluster}, accessParts(builder.plan));
}

std::string subjectOf(const MappingConfig& mapping) {
  return mapping.arn.value_or("") + mapping.account.value_or("") +
         mapping.emrNamespace.value_or("");
}

Result<> addMapping(PlanBuilder& builder, const MappingConfig& mapping, const std::string& field) {
  const bool mapsTo = mapping.username || !mapping.groups.empty();
  const std::array given{mapping.arn.has_value(), mapping.account.has_value(),
                         mapping.emrNamespace.has_value()};
  if (std::ranges::count(given, true) != 1) {
    return invalidField(field, "needs just one of arn, account and emrNamespace");
  }
  if (mapping.arn.has_value() != mapsTo) {
    return invalidField(field, "an arn needs a username or groups, and nothing else takes those");
  }
  if (mapping.emrNamespace) {
    admitEmr(builder, *mapping.emrNamespace);
    return {};
  }
  MappingSpec spec{
      .account = mapping.account, .username = mapping.username, .groups = mapping.groups};
  if (mapping.arn) spec.principal = {.borrowedArn = *mapping.arn};
  const auto subject = subjectOf(mapping);
  builder.add("mapping." + keyWord(aws::nameInArn(subject) + ' ' + subject), kMapping, spec,
              {kCluster}, accessParts(builder.plan));
  return {};
}

}  // namespace

std::string entryKey(const AccessEntryConfig& entry) {
  // The name comes first to be read, and the rest of the ARN to tell namesakes apart.
  return "access." + keyWord(aws::nameInArn(entry.principalArn) + ' ' + entry.principalArn);
}

std::string accessPolicyKey(const AccessEntryConfig& entry, const AccessPolicyConfig& policy) {
  return fmt::format("{}.{}", entryKey(entry), keyWord(aws::nameInArn(policy.policy)));
}

Keys accessParts(const Plan& plan) {
  Keys keys;
  for (const auto& part : plan.parts) {
    if (part.kind == kAccessEntry || part.kind == kAccessPolicy) keys.push_back(part.key);
  }
  return keys;
}

Result<> addAccess(PlanBuilder& builder) {
  BIVY_TRY(addAccessEntries(builder));
  const auto& access = builder.config.access;
  if (access.mode == "API" && !access.mappings.empty()) {
    return invalidField("access.mappings", "the mode API ignores aws-auth; use entries");
  }
  BIVY_TRY(requireDistinct(access.mappings, "access.mappings", "", subjectOf));
  for (int index = 0; const auto& mapping : access.mappings) {
    BIVY_TRY(addMapping(builder, mapping, fmt::format("access.mappings[{}]", index++)));
  }
  return {};
}

}  // namespace bivy::eks
