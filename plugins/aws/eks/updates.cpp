#include "plugins/aws/eks/updates.hpp"

#include <bivy/encoding.hpp>

namespace bivy::eks {
namespace {

using api::AddonFields;
using api::GroupFields;
using aws::Session;

// These are named as in the EKS API.
struct UpdateError {
  std::string errorCode;
  std::string errorMessage;
};
BOOST_DESCRIBE_STRUCT(UpdateError, (), (errorCode, errorMessage))

struct Update {
  std::string id;
  std::string status;
  std::string type;
  std::vector<UpdateError> errors;
};
BOOST_DESCRIBE_STRUCT(Update, (), (id, status, type, errors))

std::string reasonOf(const Update& update) {
  Names errors;
  for (const auto& [code, message] : update.errors) {
    errors.push_back(fmt::format("{}: {}", code, message));
  }
  return fmt::format("{}{}EKS's {} {} is {}", fmt::join(errors, "; "), errors.empty() ? "" : "; ",
                     update.type, update.id, update.status);
}

template <class Fields>
Fields fieldsOf(const MemberSpec& spec) {
  return fromJson<Fields>(spec.settings).value();
}

bool differOnlyIn(MemberSpec from, MemberSpec to, std::initializer_list<const char*> settings) {
  for (auto* spec : {&from, &to}) {
    spec->kubernetes.reset();
    spec->unawaited.reset();
    for (const char* name : settings) spec->settings.erase(name);
  }
  return aws::differOnlyInTags(from, to);
}

/// EKS tells taints apart by key and effect, so those are the map's keys.
StringMap taintsOf(const GroupFields& group) {
  StringMap taints;
  for (const auto& [key, value, effect] : group.taints) {
    taints[fmt::format("{}:{}", key, effect)] = value.value_or("");
  }
  return taints;
}

Json toTaint(const std::string& name, const std::string& value) {
  const auto colon = name.rfind(':');
  return toJson(Taint{name.substr(0, colon), value.empty() ? std::nullopt : std::optional(value),
                      name.substr(colon + 1)});
}

/// Returns the body of an UpdateNodegroupVersion, which is empty if the nodes may stay.
JsonObject versionChange(const api::Member& group, const MemberChange& change,
                         const UpdateRequest& request) {
  const auto fields = narrow<GroupFields>(change, fieldsOf<GroupFields>);
  const auto& key = change.to.launchTemplate;
  const auto launch = key ? std::optional(templateOf(request, *key)) : fields.to.launchTemplate;
  const auto wanted = launch.value_or(TemplateRef{}).version;
  const auto shown = group.launchTemplate.value_or(TemplateRef{}).version.value_or("");
  JsonObject body;
  // Each update of our template makes its latest version, so a later one is someone else's choice.
  if (wanted && (key ? api::isOlder(shown, *wanted)
                     : fields.touches(&GroupFields::launchTemplate) && *wanted != shown)) {
    body["launchTemplate"] = toJson(*launch);
  }
  // The template decides the image of such a group, and EKS refuses a version for it.
  if (group.amiType == "CUSTOM") return body;

  const auto& release = fields.to.releaseVersion;
  const auto version =
      change.touches(&MemberSpec::kubernetes) ? clusterOutput(request, "version") : group.version;
  if (api::isOlder(group.version, version)) body["version"] = version;
  const bool isNewRelease =
      fields.touches(&GroupFields::releaseVersion) && release != group.releaseVersion;
  if (release && (isNewRelease || !body.empty())) body["releaseVersion"] = *release;
  // With no version, EKS would take the group to that of the cluster.
  if (!body.empty()) body.emplace("version", group.version);
  return body;
}

/// Returns the body of an UpdateNodegroupConfig, which is empty if nothing is left to change.
JsonObject configChange(const GroupFields& group, const sdk::SpecChange<GroupFields>& change) {
  JsonObject body;
  const auto scaling =
      scalingAfter(narrow<Scaling>(change, &GroupFields::scalingConfig), group.scalingConfig);
  if (scaling != group.scalingConfig) body["scalingConfig"] = toJson(scaling);

  const auto labels = aws::changeOfMap(change, &GroupFields::labels, group.labels);
  if (!labels.put.empty()) api::setMember(body, "labels.addOrUpdateLabels", toJson(labels.put));
  if (!labels.remove.empty()) api::setMember(body, "labels.removeLabels", toJson(labels.remove));

  const auto shown = taintsOf(group);
  const auto taints = aws::changeOfMap(change, taintsOf, shown);
  JsonArray added;
  JsonArray removed;
  for (const auto& [name, value] : taints.put) added.push_back(toTaint(name, value));
  for (const auto& name : taints.remove) removed.push_back(toTaint(name, shown.at(name)));
  if (!added.empty()) api::setMember(body, "taints.addOrUpdateTaints", added);
  if (!removed.empty()) api::setMember(body, "taints.removeTaints", removed);
  return body;
}

/// An add-on that names no version follows its cluster to the default one, but never back.
Result<std::string> versionAfter(Session& session, const api::Member& addon,
                                 const MemberChange& change, const UpdateRequest& request) {
  const auto fields = narrow<AddonFields>(change, fieldsOf<AddonFields>);
  const auto& wanted = fields.to.addonVersion;
  if (!change.touches(&MemberSpec::kubernetes) &&
      (wanted.empty() || !fields.touches(&AddonFields::addonVersion))) {
    return addon.addonVersion;
  }
  auto version = BIVY_TRY(
      api::chooseAddonVersion(session, change.to.name, wanted, clusterOutput(request, "version")));
  return wanted.empty() && api::isOlder(version, addon.addonVersion) ? addon.addonVersion : version;
}

/// EKS keeps the configuration if an update has none, so an empty one is written out.
std::string configurationOf(const AddonFields& addon) {
  return addon.configurationValues.empty() ? "{}" : addon.configurationValues;
}

}  // namespace

Result<std::optional<UpdateStep>> awaitUpdate(Session& session, const UpdateRequest& request,
                                              const std::string& status, const std::string& cluster,
                                              const aws::Params& member) {
  if (!request.operation.empty()) {
    const Names path{"clusters", cluster, "updates", request.operation};
    const auto update = BIVY_TRY(aws::ifFound(
        api::send<Update>(session, {"DescribeUpdate", "GET", path, "update", member})));
    if (update && update->status == "InProgress") {
      return sdk::updating(reasonOf(*update), update->id);
    }
    if (update && update->status != "Successful") {
      return UpdateStep{{.state = Presence::Failed, .reason = reasonOf(*update)}};
    }
  }
  if (status == "DELETING") return UpdateStep{{Presence::Deleting}};
  if (status != "UPDATING" && status != "CREATING") return std::nullopt;
  return sdk::updating("it is " + status, request.operation);
}

Result<UpdateStep> startUpdate(Session& session, const UpdateRequest& request, aws::RestCall call,
                               std::string reason) {
  constexpr std::size_t kTokenLength = 40;
  call.body["clientRequestToken"] =
      sha256Hex(request.token + call.action + bivy::serialize(call.body)).substr(0, kTokenLength);
  call.member = "update";
  return sdk::updating(std::move(reason), BIVY_TRY(api::send<Update>(session, call)).id);
}

bool needsNodes(const PartRequest& request) {
  return std::ranges::any_of(
      request.needs, [](const auto& need) { return need.first.starts_with(kNodesKeyPrefix); });
}

Scaling scalingAfter(const sdk::SpecChange<Scaling>& change, Scaling shown) {
  for (const auto size : {&Scaling::minSize, &Scaling::desiredSize, &Scaling::maxSize}) {
    if (change.touches(size)) shown.*size = change.to.*size;
  }
  if (shown.minSize > shown.maxSize) return change.to;
  shown.desiredSize = std::clamp(shown.desiredSize, shown.minSize, shown.maxSize);
  return shown;
}

void addScalingDrift(Observation& seen, const Scaling& wanted, const Scaling& shown) {
  aws::addDrift(seen, "min", wanted.minSize, shown.minSize);
  aws::addDrift(seen, "desired", wanted.desiredSize, shown.desiredSize);
  aws::addDrift(seen, "max", wanted.maxSize, shown.maxSize);
}

bool canUpdateGroup(const MemberSpec& from, const MemberSpec& to) {
  const auto borrowedId = [](const MemberSpec& spec) {
    return fieldsOf<GroupFields>(spec).launchTemplate.value_or(TemplateRef{}).id;
  };
  return borrowedId(from) == borrowedId(to) &&
         differOnlyIn(from, to,
                      {"scalingConfig", "labels", "taints", "releaseVersion", "launchTemplate"});
}

Result<UpdateStep> updateGroup(Session& session, const api::Member& group,
                               const MemberChange& change, const UpdateRequest& request) {
  const auto id = aws::splitId(request.id);
  if (auto step = BIVY_TRY(
          awaitUpdate(session, request, group.status, id.first, {{"nodegroupName", id.second}}))) {
    return *step;
  }
  const auto start = [&](const char* action, const char* segment, JsonObject body,
                         std::string reason) {
    const Names path{"clusters", id.first, "node-groups", id.second, segment};
    return startUpdate(session, request, {action, "POST", path, {}, {}, std::move(body)},
                       std::move(reason));
  };
  if (auto body = versionChange(group, change, request); !body.empty()) {
    return start("UpdateNodegroupVersion", "update-version", std::move(body),
                 "replacing its nodes");
  }
  auto body = configChange(group, narrow<GroupFields>(change, fieldsOf<GroupFields>));
  if (body.empty()) return sdk::updated();
  return start("UpdateNodegroupConfig", "update-config", std::move(body),
               "changing its size, labels or taints");
}

void addGroupDrift(Observation& seen, const MemberSpec& spec, const api::Member& group) {
  const auto wanted = fieldsOf<GroupFields>(spec);
  if (spec.kubernetes && group.amiType != "CUSTOM") {
    aws::addDrift(seen, "version", *spec.kubernetes, group.version);
  }
  if (wanted.releaseVersion) {
    aws::addDrift(seen, "releaseVersion", *wanted.releaseVersion,
                  group.releaseVersion.value_or(""));
  }
  addScalingDrift(seen, wanted.scalingConfig, group.scalingConfig);
  aws::addMapDrift(seen, "label", wanted.labels, group.labels);
  aws::addMapDrift(seen, "taint", taintsOf(wanted), taintsOf(group));
}

bool canUpdateAddon(const MemberSpec& from, const MemberSpec& to) {
  return differOnlyIn(from, to, {"addonVersion", "configurationValues", "resolveConflicts"});
}

Result<UpdateStep> updateAddon(Session& session, const api::Member& addon,
                               const MemberChange& change, const UpdateRequest& request) {
  const auto [cluster, name] = aws::splitId(request.id);
  // With no nodes its pods may never run, and only the CNI is sure to have none waiting.
  if (change.to.unawaited && name != "vpc-cni" && !needsNodes(request) &&
      !request.operation.empty())
    return sdk::updated();
  if (auto step =
          BIVY_TRY(awaitUpdate(session, request, addon.status, cluster, {{"addonName", name}}))) {
    return *step;
  }
  const auto fields = narrow<AddonFields>(change, fieldsOf<AddonFields>);
  const auto version = BIVY_TRY(versionAfter(session, addon, change, request));
  const auto configuration = configurationOf(
      fields.touches(configurationOf) ? fields.to : static_cast<const AddonFields&>(addon));
  // An update that has failed may show its version all the same.
  if (version == addon.addonVersion && configuration == configurationOf(addon) &&
      addon.status != "UPDATE_FAILED") {
    return sdk::updated();
  }
  auto body = change.to.settings;
  body["addonVersion"] = version;
  body["configurationValues"] = configuration;
  if (change.to.role) body["serviceAccountRoleArn"] = change.to.role->arn(request);
  return startUpdate(
      session, request,
      {"UpdateAddon", "POST", {"clusters", cluster, "addons", name, "update"}, {}, {}, body},
      version == addon.addonVersion ? "changing its configuration" : "going to " + version);
}

void addAddonDrift(Observation& seen, const MemberSpec& spec, const api::Member& addon) {
  const auto wanted = fieldsOf<AddonFields>(spec);
  if (!wanted.addonVersion.empty() && !api::fitsVersion(addon.addonVersion, wanted.addonVersion)) {
    aws::addDrift(seen, "version", wanted.addonVersion, addon.addonVersion);
  }
  // A configuration may hold secrets, so it is not quoted.
  if (configurationOf(wanted) != configurationOf(addon)) {
    seen.drift.emplace_back("the configuration differs");
  }
}

}  // namespace bivy::eks
