// What lives inside a cluster. The id of a member is `<cluster>/<name>`.

#include "plugins/aws/eks/updates.hpp"
#include "plugins/aws/network.hpp"

#include <algorithm>
#include <array>

namespace bivy::eks {
namespace {

using aws::Session;

/// How EKS spells one type of member.
struct MemberType {
  const char* kind;
  /// The word for the type in its actions, such as `CreateNodegroup`.
  std::string_view noun;
  const char* pathSegment;
  const char* replyMember;
  const char* nameField;
  const char* roleField;
  const char* listAction;
  const char* listMember;
  /// Zero for one that has no status, and comes and goes at once.
  Duration typicalTime;
  const char* clashAdvice;
  /// The words with which EKS denies the listing to everyone, in a region that lacks the feature.
  std::string_view notOffered;

  std::string action(std::string_view verb) const { return fmt::format("{}{}", verb, noun); }
  bool isInstant() const { return typicalTime == Duration::zero(); }

  Names pathIn(const std::string& cluster) const { return {"clusters", cluster, pathSegment}; }
  Names pathOf(const std::string& id) const {
    const auto [cluster, name] = aws::splitId(id);
    return {"clusters", cluster, pathSegment, name};
  }
};

// clang-format off
constexpr MemberType
    kNodeGroups{kNodeGroup, "Nodegroup", "node-groups", "nodegroup", "nodegroupName", "nodeRole",
                "ListNodegroups", "nodegroups", 3min, "give this group another name"},
    kFargateProfiles{kFargateProfile, "FargateProfile", "fargate-profiles", "fargateProfile",
                     "fargateProfileName", "podExecutionRoleArn", "ListFargateProfiles",
                     "fargateProfileNames", 2min, "give this profile another name",
                     "is not authorized to use this service"},
    kCapabilities{kCapability, "Capability", "capabilities", "capability", "capabilityName", "roleArn",
                  "ListCapabilities", "capabilities", 10min, "delete it, or take it out of capabilities",
                  "Unable to determine service/operation name"},
    kAddons{kAddon, "Addon", "addons", "addon", "addonName", "serviceAccountRoleArn",
            "ListAddons", "addons", 30s, "delete it, or take it out of addons"},
    kAccessEntries{kAccessEntry, "AccessEntry", "access-entries", "accessEntry", "principalArn", "",
                   "ListAccessEntries", "accessEntries",
                   0s, "EKS makes entries for the cluster's creator and for node roles: take this "
                       "one out, or set access.creatorAdmin to false"},
    kPodIdentities{kPodIdentity, "PodIdentityAssociation", "pod-identity-associations",
                   "association", "", "roleArn", "ListPodIdentityAssociations", "associations",
                   0s, "delete it, or take it out of podIdentities"};
// clang-format on
constexpr std::array kGuestTypes{&kNodeGroups, &kAddons, &kAccessEntries, &kPodIdentities};

const MemberType& typeOf(std::string_view kind) {
  constexpr std::array kTypes{&kNodeGroups, &kFargateProfiles, &kCapabilities,
                              &kAddons,     &kAccessEntries,   &kPodIdentities};
  return **std::ranges::find(kTypes, kind, &MemberType::kind);
}

Result<std::optional<api::Member>> describe(Session& session, const MemberType& type,
                                            const std::string& id) {
  return aws::ifFound(api::send<api::Member>(
      session, {type.action("Describe"), "GET", type.pathOf(id), type.replyMember}));
}

/// A denial by a policy is in other words, and proves nothing. Were the answer wrong, EKS would
/// still refuse to delete the cluster.
bool isNotOffered(const MemberType& type, const Error& error) {
  // An endpoint that is older than capabilities has no error code for their path.
  if (&type == &kCapabilities && error.class_ == ErrorClass::Fatal && error.code.empty())
    return true;
  return error.class_ == ErrorClass::Denied && !type.notOffered.empty() &&
         error.message.find(type.notOffered) != std::string::npos;
}

/// An item in a listing of associations or capabilities. Only one of its members is set.
struct Summary {
  std::string associationId;
  std::string capabilityName;
};
BOOST_DESCRIBE_STRUCT(Summary, (), (associationId, capabilityName))

Result<Names> namesIn(Session& session, const MemberType& type, const std::string& cluster) {
  const aws::RestCall call{type.listAction, "GET", type.pathIn(cluster), type.listMember};
  auto items = api::listIn<Json>(session, call);
  if (!items && isNotOffered(type, items.error())) return {};
  Names names;
  for (const auto& item : BIVY_TRY(std::move(items))) {
    if (item.is_string()) {
      names.emplace_back(item.get_string());
    } else {
      const auto summary = BIVY_TRY(api::decode<Summary>(call.action, item));
      names.push_back(summary.associationId + summary.capabilityName);
    }
  }
  return names;
}

Result<Names> idsIn(Session& session, const MemberType& type, const std::string& cluster) {
  auto ids = BIVY_TRY(namesIn(session, type, cluster));
  for (auto& id : ids) id = aws::joinId(cluster, id);
  return ids;
}

const std::string& clusterOf(const MemberSpec& spec, const PartRequest& request) {
  return spec.cluster ? *spec.cluster : aws::idOf(request, kCluster);
}

/// A degraded group keeps its nodes and may recover, unless something that it is made of is gone.
Observation observeGroup(const api::Member& group, const std::string& id) {
  auto seen = api::observe(group, id);
  const auto isLoss = [](const api::Issue& issue) { return issue.code.ends_with("NotFound"); };
  if (group.status == "DEGRADED" && std::ranges::none_of(group.health.issues, isLoss)) {
    seen.state = Presence::Pending;
  }
  return seen;
}

/// Nodes need these to join, to drain and to unmount volumes. So when such an add-on is deleted,
/// its software stays, and goes with the cluster.
bool isNeededByNodes(std::string_view addon) {
  return addon == "vpc-cni" || addon == "kube-proxy" || addon == "coredns" ||
         addon.ends_with("-csi-driver");
}

class Member : public sdk::Kind<Session, MemberSpec> {
 protected:
  explicit Member(const MemberType& spelling) : type(spelling) {}

  /// Adds to a create request what only this type has.
  virtual Result<> complete(Session& /*session*/, const MemberSpec& /*spec*/,
                            const PartRequest& /*request*/, JsonObject& /*body*/) const {
    return {};
  }

  /// For a type that EKS names: the name of whatever is in the place of `spec`. Empty if nothing
  /// is.
  virtual Result<std::string> findName(Session& /*session*/, const std::string& /*cluster*/,
                                       const MemberSpec& /*spec*/) const {
    return {};
  }

  virtual Observation observe(const api::Member& member, const std::string& id,
                              const PartRequest& /*request*/) const {
    if (&type == &kNodeGroups) return observeGroup(member, id);
    return type.isInstant() ? Observation{Presence::Ready, id} : api::observe(member, id);
  }

  virtual Result<bool> isOurs(Session& session, const api::Member& member,
                              const DestroyRequest& request) const {
    return session.markIn(member.tags, request.uid).has_value();
  }

  /// Why a member that EKS shows as healthy cannot work. Empty if it can.
  virtual Result<std::string> faultOf(Session& /*session*/, const MemberSpec& /*spec*/,
                                      const api::Member& /*member*/) const {
    return {};
  }

  /// Leaves it to another resource that uses it. Returns no value if there is none.
  virtual Result<std::optional<Removal>> handOver(Session& /*session*/,
                                                  const api::Member& /*member*/,
                                                  const DestroyRequest& /*request*/) const {
    return std::nullopt;
  }

  const MemberType& type;

 private:
  std::string plannedName(const MemberSpec& spec, const PartRequest& request) const {
    const bool isOfRole = &type == &kAccessEntries && spec.name.empty() && spec.role;
    return isOfRole ? spec.role->arn(request) : spec.name;
  }

  KindInfo info() const final {
    return {.name = type.kind, .takesToken = true, .typicalTime = type.typicalTime};
  }

  Result<Observation> create(Session& session, const MemberSpec& spec,
                             const CreateRequest& request) const final {
    const auto& cluster = clusterOf(spec, request);
    auto body = spec.settings;
    body["clientRequestToken"] = request.token;
    body["tags"] = toJson(tagsOf(withoutTerms(request.mark), spec.tags));
    const auto planned = plannedName(spec, request);
    if (!planned.empty()) body[type.nameField] = planned;
    if (spec.role && &type != &kAccessEntries) body[type.roleField] = spec.role->arn(request);
    if (spec.subnets) body["subnets"] = BIVY_TRY(api::subnetIds(session, *spec.subnets, request));
    if (spec.launchTemplate) {
      body["launchTemplate"] = toJson(templateOf(request, *spec.launchTemplate));
    }
    BIVY_TRY(complete(session, spec, request, body));

    const auto member = api::send<api::Member>(
        session, {type.action("Create"), "POST", type.pathIn(cluster), type.replyMember, {}, body});
    if (!member) {
      return api::afterFailedCreate(
          member.error(), spec.role, [&] { return status(session, spec, {request}); },
          type.clashAdvice);
    }
    const auto& name = planned.empty() ? member->associationId : planned;
    return observe(*member, aws::joinId(cluster, name), request);
  }

  Result<Observation> status(Session& session, const MemberSpec& spec,
                             const StatusRequest& request) const final {
    auto id = request.id;
    if (id.empty()) {
      const auto& cluster = clusterOf(spec, request);
      auto name = plannedName(spec, request);
      if (name.empty()) name = BIVY_TRY(findName(session, cluster, spec));
      if (name.empty()) return Observation{Presence::Absent};
      id = aws::joinId(cluster, name);
    }
    const auto member = BIVY_TRY(describe(session, type, id));
    if (!member || aws::wasHandedOverBy(member->tags, request.mark.uid)) {
      return Observation{Presence::Absent};
    }
    auto seen = aws::judgeByMark(session, member->tags, request, observe(*member, id, request));
    if (seen.state != Presence::Ready) return seen;
    if (&type == &kNodeGroups) addGroupDrift(seen, spec, *member);
    if (&type == &kAddons) addAddonDrift(seen, spec, *member);
    aws::addMapDrift(seen, "tag", spec.tags, member->tags);
    const auto fault = BIVY_TRY(faultOf(session, spec, *member));
    return fault.empty() ? seen : Observation{Presence::Failed, id, {}, fault};
  }

  bool canUpdate(const MemberSpec& from, const MemberSpec& to) const final {
    if (&type == &kNodeGroups) return canUpdateGroup(from, to);
    return &type == &kAddons ? canUpdateAddon(from, to) : aws::differOnlyInTags(from, to);
  }

  Result<UpdateStep> update(Session& session, const MemberChange& change,
                            const UpdateRequest& request) const final {
    const auto member = BIVY_TRY(describe(session, type, request.id));
    if (!member) return aws::absent();
    auto step = BIVY_TRY(aws::updateTags(session, member->tags, change, request,
                                         aws::eksTagWriter(session, member->ownArn())));
    if (step.state != Presence::Ready) return step;
    if (&type == &kNodeGroups) return updateGroup(session, *member, change, request);
    return &type == &kAddons ? updateAddon(session, *member, change, request) : step;
  }

  /// Most types are deleted along with their cluster, and need no listing.
  Result<std::vector<Found>> list(Session& /*session*/,
                                  const aws::UidFilter& /*uid*/) const override {
    return {};
  }

  Result<Removal> destroy(Session& session, const DestroyRequest& request) const final {
    const auto member = BIVY_TRY(describe(session, type, request.id));
    if (!member || !BIVY_TRY(isOurs(session, *member, request))) return sdk::notFound();
    if (member->status == "DELETING") return sdk::removing();
    if (auto handed = BIVY_TRY(handOver(session, *member, request))) return *handed;
    aws::RestCall call{type.action("Delete"), "DELETE", type.pathOf(request.id)};
    if (&type == &kAddons && session.provider == kProvider &&
        isNeededByNodes(aws::splitId(request.id).second)) {
      call.query.emplace("preserve", "true");
    }
    const auto accepted = BIVY_TRY(aws::ifFound(session.client.rest(aws::kEks, call)));
    if (!accepted) return sdk::notFound();
    if (type.isInstant()) return sdk::removed();
    return sdk::removing(member->status == "DELETE_FAILED" ? api::reasonOf(*member) : "");
  }
};

/// A member that keeps EKS from deleting its cluster, so that one added by hand goes too.
class ClusterHolder : public Member {
 protected:
  using Member::Member;

  /// Returns what must stay until the member is gone.
  virtual std::vector<ObjectRef> neededBy(const api::Member& member) const = 0;

 private:
  Result<bool> isOurs(Session& session, const api::Member& member,
                      const DestroyRequest& request) const final {
    if (member.tags.contains(aws::kUidTag)) return Member::isOurs(session, member, request);
    const auto cluster = BIVY_TRY(api::describeCluster(session, aws::splitId(request.id).first));
    if (!cluster || !session.markIn(cluster->tags, request.uid)) return false;
    if (!member.tags.contains(aws::kKeepTag) || member.status == "DELETING") return true;
    // It stays a target, so that the cluster and the network that it needs wait for it.
    return refuse(ErrorClass::Fatal, "it has the tag {}, and EKS keeps its cluster while it stays",
                  aws::kKeepTag);
  }

  Result<std::vector<Found>> list(Session& session, const aws::UidFilter& uid) const final {
    std::vector<Found> found;
    for (const auto& [cluster, owner] : BIVY_TRY(api::markedClusters(session, uid))) {
      for (const auto& id : BIVY_TRY(idsIn(session, type, cluster.name))) {
        const auto member = BIVY_TRY(describe(session, type, id));
        const auto mark = member ? session.markIn(member->tags, owner.uid) : std::nullopt;
        if (!member || (!mark && member->tags.contains(aws::kUidTag))) continue;
        found.push_back({.kind = type.kind,
                         .id = id,
                         .mark = withoutTerms(mark.value_or(owner)),
                         .unmarked = !mark,
                         .userNamed = isUserNamed(cluster.name, owner.uid),
                         .before = neededBy(*member)});
      }
    }
    return found;
  }
};

class Capability final : public ClusterHolder {
 public:
  Capability() : ClusterHolder(kCapabilities) {}

 private:
  std::vector<ObjectRef> neededBy(const api::Member& member) const override {
    return {{kCluster}, {aws::kRole, aws::nameInArn(member.roleArn)}};
  }
};

/// A member that runs pods.
class Capacity : public ClusterHolder {
 protected:
  using ClusterHolder::ClusterHolder;

 private:
  /// Nodes need their role and their way out of the VPC until they have drained.
  std::vector<ObjectRef> neededBy(const api::Member& member) const final {
    auto needs = aws::allOf({kCluster, kLaunchTemplate, aws::kPolicyAttachment,
                             aws::kInstanceProfile, aws::kDefaultRoute, aws::kRouteAssociation,
                             aws::kRouteTable.kind, aws::kNatGateway.kind, aws::kGatewayAttachment,
                             aws::kInternetGateway.kind, aws::kSubnet.kind});
    const auto role = aws::nameInArn(member.nodeRole + member.podExecutionRoleArn);
    if (!role.empty()) needs.push_back({aws::kRole, role});
    return needs;
  }
};

class NodeGroup final : public Capacity {
 public:
  NodeGroup() : Capacity(kNodeGroups) {}
};

class GuestGroup final : public Member {
 public:
  GuestGroup() : Member(kNodeGroups) {}
};

/// EKS works on one at a time, and answers "in use" for the others, which the engine repeats.
class FargateProfile final : public Capacity {
 public:
  FargateProfile() : Capacity(kFargateProfiles) {}
};

class Addon final : public Member {
 public:
  Addon() : Member(kAddons) {}

 private:
  Result<> complete(Session& session, const MemberSpec& spec, const PartRequest& request,
                    JsonObject& body) const override {
    if (session.provider == kProvider && spec.name == kIdentityAddon) {
      BIVY_TRY(
          removeHandedOver(session, aws::joinId(clusterOf(spec, request), spec.name), request));
    }
    auto* version = body.if_contains("addonVersion");
    // Only a whole version, such as v1.19.2-eksbuild.1, has a dash.
    if (version == nullptr || version->as_string().find('-') != std::string::npos) return {};
    *version = BIVY_TRY(api::chooseAddonVersion(
        session, spec.name, std::string(version->as_string()), clusterOutput(request, "version")));
    return {};
  }

  /// A replacement looks like a removal at first, so the earlier agent may have been handed over.
  Result<> removeHandedOver(Session& session, const std::string& id,
                            const PartRequest& request) const {
    const auto earlier = BIVY_TRY(describe(session, type, id));
    if (!earlier || !aws::wasHandedOverBy(earlier->tags, request.mark.uid)) return {};
    const bool deleting = earlier->status == "DELETING";
    if (!deleting) {
      BIVY_TRY(session.client.rest(aws::kEks, {type.action("Delete"), "DELETE", type.pathOf(id)}));
    }
    return Failure(Error{ErrorClass::Transient, "the earlier add-on is being deleted", deleting});
  }

  /// An add-on is degraded until its pods run, which is for ever if the plan has no nodes.
  Observation observe(const api::Member& addon, const std::string& id,
                      const PartRequest& request) const override {
    if (request.spec.contains("unawaited") &&
        (addon.status == "CREATING" || addon.status == "DEGRADED")) {
      return {Presence::Ready, id};
    }
    // Someone else's update has failed. To replace the CNI for that would take the nodes too.
    if (addon.status == "UPDATE_FAILED") return {Presence::Pending, id, {}, api::reasonOf(addon)};
    if (addon.status != "DEGRADED") return api::observe(addon, id);
    return {
        needsNodes(request) ? Presence::Pending : Presence::Ready, id, {}, api::reasonOf(addon)};
  }

  /// An eks resource may drop the Pod Identity agent from its config while Karpenter uses it.
  Result<std::optional<Removal>> handOver(Session& session, const api::Member& addon,
                                          const DestroyRequest& request) const override {
    const auto id = aws::splitId(request.id);
    if (session.provider != kProvider || id.second != kIdentityAddon) return std::nullopt;
    const auto findHeirs = [&]() -> Result<std::vector<Mark>> {
      std::vector<Mark> heirs;
      for (const auto& each : BIVY_TRY(podIdentitiesIn(session, id.first))) {
        const auto mark = aws::anyMarkIn(each.second);
        if (!mark || mark->provider != kKarpenterProvider) continue;
        heirs.push_back({mark->uid, mark->name, mark->provider, "addon-" + id.second});
      }
      return heirs;
    };
    return aws::handOver(session,
                         {request.id, addon.tags, aws::eksTagWriter(session, addon.addonArn)},
                         request.uid, findHeirs);
  }

  Result<bool> isOurs(Session& session, const api::Member& addon,
                      const DestroyRequest& request) const override {
    return aws::answersFor(session, addon.tags, request.uid);
  }
};

class AccessEntry final : public Member {
 public:
  AccessEntry() : Member(kAccessEntries) {}

 private:
  Result<std::string> faultOf(Session& session, const MemberSpec& spec,
                              const api::Member& entry) const override {
    if (!spec.role) return {};
    const auto role = BIVY_TRY(aws::getRole(session, aws::nameInArn(entry.principalArn)));
    if (!role.name.empty() && !aws::postdatesEntry(role, entry.createdAt)) return {};
    return "the role that it was made for is gone";
  }
};

class PodIdentity final : public Member {
 public:
  PodIdentity() : Member(kPodIdentities) {}

 private:
  Result<std::string> findName(Session& session, const std::string& cluster,
                               const MemberSpec& spec) const override {
    aws::Params query;
    for (const char* field : {"namespace", "serviceAccount"}) {
      query.emplace(field, spec.settings.at(field).as_string());
    }
    const auto listed =
        BIVY_TRY(api::listIn<api::Member>(session, {"ListPodIdentityAssociations", "GET",
                                                    type.pathIn(cluster), "associations", query}));
    return listed.empty() ? "" : listed.front().associationId;
  }
};

}  // namespace

Result<aws::Holders> api::holdersOfCluster(Session& session, const std::string& name) {
  aws::Holders holders;
  for (const auto* type : {&kNodeGroups, &kFargateProfiles, &kCapabilities}) {
    for (const auto& id : BIVY_TRY(idsIn(session, *type, name))) {
      holders.push_back({type->kind, id});
    }
  }
  return holders;
}

Result<std::optional<api::Member>> api::describeMember(Session& session, std::string_view kind,
                                                       const std::string& id) {
  return describe(session, typeOf(kind), id);
}

Result<Names> api::memberIds(Session& session, std::string_view kind, const std::string& cluster) {
  auto ids = idsIn(session, typeOf(kind), cluster);
  // A cluster that goes by aws-auth alone has no entries, and refuses to list them.
  if (kind == kAccessEntry && !ids && ids.error().code == "InvalidRequestException") return {};
  return ids;
}

Result<std::vector<Found>> listGuests(Session& session, const std::string& cluster,
                                      const aws::UidFilter& uid) {
  std::vector<Found> found;
  for (const auto* type : kGuestTypes) {
    for (const auto& id : BIVY_TRY(api::memberIds(session, type->kind, cluster))) {
      const auto member = BIVY_TRY(describe(session, *type, id));
      const auto mark = member ? session.markIn(member->tags, uid) : std::nullopt;
      if (mark) found.push_back({.kind = type->kind, .id = id, .mark = withoutTerms(*mark)});
    }
  }
  return found;
}

Result<std::map<std::string, aws::Tags>> podIdentitiesIn(Session& session,
                                                         const std::string& cluster) {
  std::map<std::string, aws::Tags> all;
  for (const auto& id : BIVY_TRY(idsIn(session, kPodIdentities, cluster))) {
    if (auto member = BIVY_TRY(describe(session, kPodIdentities, id))) all[id] = member->tags;
  }
  return all;
}

Result<Names> nodeGroupsIn(Session& session, const std::string& cluster) {
  return namesIn(session, kNodeGroups, cluster);
}

Result<Names> addonsIn(Session& session, const std::string& cluster) {
  return namesIn(session, kAddons, cluster);
}

aws::Kinds guestKinds() { return aws::makeKinds<GuestGroup, Addon, AccessEntry, PodIdentity>(); }

aws::Kinds memberKinds() {
  return aws::makeKinds<NodeGroup, FargateProfile, Capability, Addon, AccessEntry, PodIdentity>();
}

}  // namespace bivy::eks
