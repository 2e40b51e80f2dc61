#include "agents/kube/controller/launcher.hpp"

#include "agents/kube/controller/credentials.hpp"
#include "agents/kube/controller/kueue.hpp"

#include <bivy/mark.hpp>

namespace bivy::pods {
namespace {

constexpr const char* kRbac = "rbac.authorization.k8s.io";
const kube::Type kRoles{"rbac.authorization.k8s.io/v1", "Role", "roles"};
const kube::Type kRoleBindings{"rbac.authorization.k8s.io/v1", "RoleBinding", "rolebindings"};
const kube::Type kServiceAccounts{"v1", "ServiceAccount", "serviceaccounts"};

/// A finished Job is kept this long for its logs. A failed Job stays until the next one starts.
constexpr std::chrono::seconds kJobKept = 1h;

/// Returns the name of an agent's Role and RoleBinding, and of a confined agent's service account.
std::string accessNameOf(const std::string& uid) { return "bivy-agent-" + uid; }

std::string verbOf(const Assignment& assignment) {
  const auto task = assignment.order.task;
  return task == Task::Destroy ? "destroy" : task == Task::Check ? "check" : "create";
}

/// Adds the operator's members that `ours` lacks, and appends the operator's items to its lists. A
/// variable is not set twice, which an admission policy may refuse.
JsonObject withOperatorMembers(JsonObject ours, const JsonObject& operators) {
  for (const auto& [name, value] : operators) {
    const auto [member, added] = ours.emplace(name, value);
    auto* list = member->value().if_array();
    if (added || list == nullptr || !value.is_array()) continue;
    for (const auto& item : value.get_array()) {
      const auto sameName = [&](const Json& other) {
        return kube::textAt(other, "/name") == kube::textAt(item, "/name");
      };
      if (member->key() != "env" || std::ranges::none_of(*list, sameName)) list->push_back(item);
    }
  }
  return ours;
}

}  // namespace

kube::Key Launcher::keyOf(const ResourceObject& resource, const Assignment& assignment) const {
  return {assignment.order.confined ? settings_.home : resource.metadata.namespace_,
          fmt::format("{:.30}-{}-{}-{}", resource.metadata.name, verbOf(assignment),
                      shortUid(resource.uid), assignment.number)};
}

Result<> Launcher::ensureAccount(const kube::Metadata& metadata) const {
  if (BIVY_TRY(client_.find(kServiceAccounts, metadata.key()))) return {};
  BIVY_TRY(save(client_, kServiceAccounts, metadata, {}));
  return {};
}

Result<> Launcher::grant(const ResourceObject& resource, const kube::Key& account,
                         const std::vector<std::string>& dependencies) const {
  const auto ruleFor = [this](const std::string& uid, JsonArray verbs) {
    return JsonObject{{"apiGroups", JsonArray{""}},
                      {"resources", JsonArray{"secrets"}},
                      {"resourceNames", JsonArray{Json(secrets_.keyOf(uid).name)}},
                      {"verbs", std::move(verbs)}};
  };
  JsonArray rules;
  rules.push_back(ruleFor(resource.uid, {"get", "update"}));
  for (const auto& uid : dependencies) rules.push_back(ruleFor(uid, {"get"}));
  JsonArray subjects;
  subjects.push_back(JsonObject{
      {"kind", "ServiceAccount"}, {"namespace", account.namespace_}, {"name", account.name}});

  const auto name = accessNameOf(resource.uid);
  const auto metadata = toJson(resource.childMetadata({settings_.home, name}));
  const JsonObject role{{"apiGroup", kRbac}, {"kind", "Role"}, {"name", name}};
  BIVY_TRY(client_.apply(kRoles, JsonObject{{"metadata", metadata}, {"rules", rules}}, true));
  BIVY_TRY(client_.apply(
      kRoleBindings, JsonObject{{"metadata", metadata}, {"roleRef", role}, {"subjects", subjects}},
      true));
  return {};
}

Result<> Launcher::revoke(const std::string& uid) const {
  for (const auto* type : {&kRoleBindings, &kRoles, &kServiceAccounts}) {
    BIVY_TRY(client_.remove(*type, {settings_.home, accessNameOf(uid)}));
  }
  return {};
}

/// A confined agent takes nothing from the tenant but the copy of the credentials.
Result<JsonObject> Launcher::podSpec(const ResourceObject& resource, const Assignment& assignment,
                                     const std::vector<std::string>& dependencies) const {
  const bool confined = assignment.order.confined;
  if (!confined) BIVY_TRY(checkAgent(settings_, resource));
  auto agent =
      confined ? AgentSpec{.serviceAccountName = accessNameOf(resource.uid)} : resource.agent;
  auto credentials = BIVY_TRY(confined ? credentialsFromCopy(client_, settings_, resource.uid)
                                       : credentialsFromOriginals(agent));
  credentials.volumes.push_back(JsonObject{{"name", "scratch"}, {"emptyDir", JsonObject()}});
  credentials.volumeMounts.push_back(JsonObject{{"name", "scratch"}, {"mountPath", "/tmp"}});
  if (agent.image.empty()) {
    agent.image = settings_.image;
    for (const auto& name : settings_.pullSecrets) agent.imagePullSecrets.push_back({name});
  }
  if (agent.serviceAccountName.empty()) agent.serviceAccountName = settings_.serviceAccount;

  // The settings go as arguments, which no variable from a Secret can override.
  std::vector<std::string> args{"agent",
                                verbOf(assignment),
                                "--namespace=" + settings_.home,
                                "--uid=" + resource.uid,
                                fmt::format("--assignment={}", assignment.number),
                                "--lease=" + formatDuration(settings_.lease)};
  if (settings_.settle) args.push_back("--settle=" + formatDuration(*settings_.settle));
  if (confined) args.emplace_back("--confined");
  for (const auto& uid : dependencies) args.push_back("--dependency=" + uid);

  const JsonObject securityContext{{"allowPrivilegeEscalation", false},
                                   {"readOnlyRootFilesystem", true},
                                   {"capabilities", JsonObject{{"drop", JsonArray{"ALL"}}}}};
  JsonArray containers;
  containers.push_back(withOperatorMembers({{"name", "agent"},
                                            {"image", agent.image},
                                            {"command", JsonArray{"bivy-kube"}},
                                            {"args", toJson(args)},
                                            {"env", credentials.env},
                                            {"envFrom", credentials.envFrom},
                                            {"volumeMounts", credentials.volumeMounts},
                                            {"securityContext", securityContext}},
                                           settings_.container));
  auto pod = withOperatorMembers({{"restartPolicy", "Never"},
                                  {"serviceAccountName", agent.serviceAccountName},
                                  {"automountServiceAccountToken", true},
                                  {"enableServiceLinks", false},
                                  {"imagePullSecrets", toJson(agent.imagePullSecrets)},
                                  {"containers", containers},
                                  {"volumes", credentials.volumes}},
                                 settings_.pod);
  pod.emplace("securityContext",
              JsonObject{{"runAsNonRoot", true},
                         {"seccompProfile", JsonObject{{"type", "RuntimeDefault"}}}});
  return pod;
}

/// bivy's own keys take precedence over the operator's, and those over the tenant's.
kube::Metadata Launcher::jobMetadata(const ResourceObject& resource,
                                     const Assignment& assignment) const {
  auto metadata = resource.childMetadata(keyOf(resource, assignment));
  metadata.labels[kTaskLabel] = verbOf(assignment);
  metadata.labels.merge(StringMap(settings_.labels));
  metadata.annotations.merge(StringMap(settings_.annotations));
  if (!queuesAgent(assignment)) metadata.labels.erase(kQueueLabel);
  if (assignment.order.confined) return metadata;
  metadata.labels.merge(StringMap(resource.agent.labels));
  metadata.annotations.merge(StringMap(resource.agent.annotations));
  return metadata;
}

Result<> Launcher::launch(const ResourceObject& resource, const Assignment& assignment,
                          const std::vector<std::string>& dependencies) const {
  auto metadata = jobMetadata(resource, assignment);
  const auto pod = BIVY_TRY(podSpec(resource, assignment, dependencies));

  const kube::Key account{metadata.namespace_, kube::textAt(pod, "/serviceAccountName")};
  if (assignment.order.confined) {
    BIVY_TRY(ensureAccount(resource.childMetadata(account)));
  } else if (account.name == settings_.serviceAccount) {
    BIVY_TRY(ensureAccount({account.namespace_, account.name}));
  }
  BIVY_TRY(grant(resource, account, dependencies));

  const JsonObject podMetadata{{"labels", toJson(metadata.labels)},
                               {"annotations", toJson(metadata.annotations)}};
  // A foreground deletion would take a Job with an owner away, and so never let a destroy finish.
  if (assignment.order.task != Task::Destroy && !resource.deleted()) {
    metadata.ownerReferences = {{kResources.apiVersion, kResources.kind, resource.metadata.name,
                                 resource.metadata.uid, true}};
  }
  // Each retry is a new Job, so that its predecessor is fenced first.
  const JsonObject spec{{"backoffLimit", 0},
                        {"ttlSecondsAfterFinished", kJobKept.count()},
                        {"template", JsonObject{{"metadata", podMetadata}, {"spec", pod}}}};
  const Json job = JsonObject{{"metadata", toJson(metadata)}, {"spec", spec}};
  if (!queuesAgent(assignment) && BIVY_TRY(wouldBeQueued(client_, job))) {
    return startStandalone(client_, job);
  }
  BIVY_TRY(client_.create(kube::kJobs, job));
  return {};
}

Result<Launcher::JobState> Launcher::stateOf(const kube::Key& job,
                                             const Assignment& assignment) const {
  auto found = BIVY_TRY(client_.find(kube::kJobs, job));
  if (!found) found = BIVY_TRY(client_.find(kube::kPods, job));
  if (!found) return JobState::Absent;
  const auto conditions = kube::conditionsOf(*found);
  const auto podPhase = kube::textAt(*found, "/status/phase");
  if (kube::isTrue(conditions, "Failed") || kube::isTrue(conditions, "Complete") ||
      podPhase == "Failed" || podPhase == "Succeeded") {
    return JobState::Ended;
  }
  const bool queued = !queuesAgent(assignment) && BIVY_TRY(isQueued(client_, *found));
  return queued ? JobState::Queued : JobState::Active;
}

Result<> Launcher::remove(const kube::Key& job) const {
  if (!BIVY_TRY(client_.remove(kube::kJobs, job))) BIVY_TRY(client_.remove(kube::kPods, job));
  return {};
}

Result<std::string> Launcher::diagnose(const kube::Key& job) const {
  auto pods = BIVY_TRY(client_.list(kube::kPods, {job.namespace_, "job-name=" + job.name}));
  if (pods.empty()) {
    pods = BIVY_TRY(client_.list(kube::kPods, {job.namespace_, "", "metadata.name=" + job.name}));
  }
  if (pods.empty()) {
    const auto refusals = BIVY_TRY(
        client_.list(kube::kEvents,
                     {job.namespace_, "", "reason=FailedCreate,involvedObject.name=" + job.name}));
    return refusals.empty() ? "it has no pod" : kube::textAt(refusals.back(), "/message");
  }
  const auto& status = kube::valueAt(pods.back(), "/status");
  const auto& state = kube::valueAt(status, "/containerStatuses/0/state");
  if (const auto& code = kube::valueAt(state, "/terminated/exitCode"); !code.is_null()) {
    return fmt::format("its pod ended with status {} ({})", serialize(code),
                       kube::textAt(state, "/terminated/reason"));
  }
  const auto* unscheduled = &status;
  for (const auto& condition : kube::itemsAt(status, "/conditions")) {
    if (kube::textAt(condition, "/reason") == "Unschedulable") unscheduled = &condition;
  }
  for (const auto* source : {&kube::valueAt(state, "/waiting"), unscheduled}) {
    const auto message = kube::textAt(*source, "/message");
    if (!message.empty()) return fmt::format("{}: {}", kube::textAt(*source, "/reason"), message);
  }
  return "";
}

}  // namespace bivy::pods
