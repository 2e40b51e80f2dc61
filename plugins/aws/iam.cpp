#include "plugins/aws/iam.hpp"

#include <algorithm>

namespace bivy::aws {
namespace {

/// Roles and profiles differ only in one word of their actions and elements.
struct IamType {
  const char* kind;
  const char* noun;

  std::string action(const char* verb) const { return std::string(verb) + noun; }
  std::string nameField() const { return std::string(noun) + "Name"; }
};

constexpr IamType kRoles{kRole, "Role"};
constexpr IamType kProfiles{kInstanceProfile, "InstanceProfile"};

std::string pathOf(const Session& session, const UidFilter& uid) {
  return fmt::format("{}{}/{}", kIamFolder, session.client.identity().region,
                     uid ? *uid + '/' : "");
}

Params tagParams(const Tags& tags) {
  Params params;
  addTags(params, "Tags.member", tags);
  return params;
}

Result<Xml> callOn(Session& session, const IamType& type, const char* verb, const std::string& name,
                   Params params = {}) {
  params.emplace(type.nameField(), name);
  return session.client.query(kIam, type.action(verb), std::move(params));
}

TagWriter tagWriter(Session& session, const IamType& type, const std::string& name) {
  const auto put = [&session, type, name](const Tags& tags) {
    return withoutValue(callOn(session, type, "Tag", name, tagParams(tags)));
  };
  const auto remove = [&session, type, name](const std::vector<std::string>& keys) {
    return withoutValue(callOn(session, type, "Untag", name, memberList("TagKeys", keys)));
  };
  return {put, remove};
}

/// One object, or an element with no name if IAM does not know it.
Result<Xml> get(Session& session, const IamType& type, const std::string& name) {
  const auto reply = BIVY_TRY(ifFound(callOn(session, type, "Get", name)));
  if (!reply) return Xml{};
  if (!reply->at(type.noun).name.empty()) return reply->at(type.noun);
  return refuse(ErrorClass::Transient, "iam:Get{0}: the reply has no {0}", type.noun);
}

Result<std::vector<Xml>> listUnder(Session& session, const IamType& type, const std::string& path) {
  const auto plural = std::string(type.noun) + 's';
  return session.client.queryAll(kIam, "List" + plural,
                                 {{"PathPrefix", path}, {"MaxItems", "1000"}}, plural);
}

Result<std::vector<MarkedObject>> marked(Session& session, const IamType& type,
                                         const UidFilter& uid) {
  const auto path = pathOf(session, uid);
  std::vector<MarkedObject> objects;
  for (const auto& entry : BIVY_TRY(listUnder(session, type, path))) {
    const auto& itsPath = entry.text("Path");
    if (!itsPath.starts_with(path)) continue;
    if (session.hints.ignore.contains(splitId(itsPath.substr(path.size())).first)) continue;
    // Listings leave out tags.
    auto object = BIVY_TRY(get(session, type, entry.text(type.nameField())));
    auto mark = session.markIn(iamTags(object), uid);
    if (mark) objects.push_back({std::move(object), *std::move(mark)});
  }
  return objects;
}

Result<std::vector<Xml>> listOfRole(Session& session, const std::string& action,
                                    const std::string& role, std::string_view set) {
  auto items = BIVY_TRY(ifFound(session.client.queryAll(kIam, action, {{"RoleName", role}}, set)));
  return std::move(items).value_or(std::vector<Xml>{});
}

Result<std::vector<Xml>> attachedPolicies(Session& session, const std::string& role) {
  return listOfRole(session, "ListAttachedRolePolicies", role, "AttachedPolicies");
}

/// Takes something off a role.
Result<Removal> strip(Session& session, const std::string& role, const std::string& action,
                      const std::string& field, const std::string& value) {
  return removalOf(session.client.query(kIam, action, {{"RoleName", role}, {field, value}}));
}

Result<Removal> leaveProfile(Session& session, const std::string& role, const Xml& profile) {
  return strip(session, role, "RemoveRoleFromInstanceProfile", "InstanceProfileName",
               profile.text("InstanceProfileName"));
}

std::vector<ObjectRef> rolesIn(const Xml& profile) {
  std::vector<ObjectRef> roles;
  for (const auto& role : profile.items("Roles")) roles.push_back({kRole, role.text("RoleName")});
  return roles;
}

JsonObject trustOf(const RoleSpec& spec, const PartRequest& request) {
  if (!spec.webIdentity) {
    JsonObject statement{{"Principal", JsonObject{{"Service", spec.principal}}},
                         {"Action", "sts:AssumeRole"}};
    if (spec.tagsSession.value_or(spec.principal == kPodIdentityPrincipal)) {
      statement["Action"] = JsonArray{"sts:AssumeRole", "sts:TagSession"};
    }
    return statement;
  }
  const auto& borrowed = spec.webIdentity->borrowedArn;
  const auto& provider = borrowed ? *borrowed : idOf(request, spec.webIdentity->provider);
  const auto issuer = splitId(provider).second;
  const JsonObject claims{{issuer + ":aud", "sts.amazonaws.com"},
                          {issuer + ":sub", spec.webIdentity->subject}};
  const bool isPattern = spec.webIdentity->subject.find('*') != std::string::npos;
  return {{"Principal", JsonObject{{"Federated", provider}}},
          {"Action", "sts:AssumeRoleWithWebIdentity"},
          {"Condition", JsonObject{{isPattern ? "StringLike" : "StringEquals", claims}}}};
}

template <const IamType& kType, class Spec>
class IamKind : public sdk::Kind<Session, Spec> {
 protected:
  /// Returns the parameters of the create call other than name, path and mark.
  virtual Params createParams(const Spec& /*spec*/, const PartRequest& /*request*/) const {
    return {};
  }
  virtual std::optional<std::string> chosenName(const Spec& /*spec*/) const { return std::nullopt; }
  /// Lists the objects that have a chosen name.
  virtual Result<std::vector<Found>> listNamed(Session& /*session*/,
                                               const UidFilter& /*uid*/) const {
    return {};
  }
  /// Removes the links that would make the delete fail, and then the object.
  virtual Result<Removal> remove(Session& session, const Xml& object) const = 0;

 private:
  static Observation ready(const std::string& name, const Xml& object) {
    return {Presence::Ready, name, {{"arn", object.text("Arn")}}};
  }

  KindInfo info() const final { return {.name = kType.kind, .retaggable = true}; }

  Result<Observation> create(Session& session, const Spec& spec,
                             const CreateRequest& request) const final {
    const auto chosen = chosenName(spec);
    const auto name = chosen.value_or(nameOf(request.mark));
    auto params = createParams(spec, request);
    if (!chosen) params.emplace("Path", pathOf(session, request.mark.uid));
    params.merge(tagParams(tagsOf(request.mark, spec.tags)));
    const auto reply = callOn(session, kType, "Create", name, std::move(params));
    if (reply) return ready(name, reply->at(kType.noun));
    if (reply.error().class_ != ErrorClass::Conflict) return Failure(reply.error());
    return resolveNameClash(
        reply.error(), status(session, spec, {request}),
        chosen ? "choose another name, or pass --unique-names"
               : "destroy this resource and create it again, which gives new names");
  }

  Result<Observation> status(Session& session, const Spec& spec,
                             const StatusRequest& request) const final {
    const auto name =
        request.id.empty() ? chosenName(spec).value_or(nameOf(request.mark)) : request.id;
    const auto object = BIVY_TRY(get(session, kType, name));
    if (object.name.empty()) return Observation{Presence::Absent};
    const auto tags = iamTags(object);
    return withTagDrift(judgeByMark(session, tags, request, ready(name, object)), spec.tags, tags);
  }

  Result<std::vector<Found>> list(Session& session, const UidFilter& uid) const final {
    auto found = BIVY_TRY(listNamed(session, uid));
    for (const auto& [object, mark] : BIVY_TRY(marked(session, kType, uid))) {
      found.push_back({.kind = kType.kind,
                       .id = object.text(kType.nameField()),
                       .mark = mark,
                       .before = rolesIn(object)});
    }
    return found;
  }

  Result<Removal> destroy(Session& session, const DestroyRequest& request) const final {
    const auto object = BIVY_TRY(get(session, kType, request.id));
    if (!session.markIn(iamTags(object), request.uid)) return sdk::notFound();
    return remove(session, object);
  }

  Result<Retagged> retag(Session& session, const RetagRequest& request) const final {
    const auto object = BIVY_TRY(get(session, kType, request.id));
    return rewriteTerms(session, iamTags(object), request, tagWriter(session, kType, request.id));
  }

  bool canUpdate(const Spec& from, const Spec& to) const final {
    return differOnlyInTags(from, to);
  }

  Result<UpdateStep> update(Session& session, const sdk::SpecChange<Spec>& change,
                            const UpdateRequest& request) const final {
    const auto object = BIVY_TRY(get(session, kType, request.id));
    if (object.name.empty()) return absent();
    return updateTags(session, iamTags(object), change, request,
                      tagWriter(session, kType, request.id));
  }
};

class Role final : public IamKind<kRoles, RoleSpec> {
  std::optional<std::string> chosenName(const RoleSpec& spec) const override { return spec.name; }

  Result<std::vector<Found>> listNamed(Session& session, const UidFilter& uid) const override {
    std::vector<Found> found;
    for (const auto& name : BIVY_TRY(pointersIn(session, uid, kNamedRoleTag))) {
      const auto mark = session.markIn(iamTags(BIVY_TRY(get(session, kRoles, name))), uid);
      if (!mark) continue;
      found.push_back(
          {.kind = kRole,
           .id = name,
           .mark = *mark,
           .userNamed = true,
           .before = {{kInstanceProfile,
                       nameOf({.uid = mark->uid, .part = mark->part + kPointerSuffix})}}});
    }
    return found;
  }

  Params createParams(const RoleSpec& spec, const PartRequest& request) const override {
    auto statement = trustOf(spec, request);
    statement["Effect"] = "Allow";
    const JsonObject trust{{"Version", "2012-10-17"}, {"Statement", JsonArray(1, statement)}};
    Params params{{"AssumeRolePolicyDocument", bivy::serialize(trust)}};
    if (spec.permissionsBoundary) params.emplace("PermissionsBoundary", *spec.permissionsBoundary);
    return params;
  }

  Result<Removal> remove(Session& session, const Xml& role) const override {
    const auto& name = role.text("RoleName");
    const auto attached = BIVY_TRY(attachedPolicies(session, name));
    const auto inlined = BIVY_TRY(listOfRole(session, "ListRolePolicies", name, "PolicyNames"));
    const auto profiles = BIVY_TRY(profilesOfRole(session, name));
    for (const auto& policy : attached) {
      BIVY_TRY(strip(session, name, "DetachRolePolicy", "PolicyArn", policy.text("PolicyArn")));
    }
    for (const auto& policy : inlined) {
      BIVY_TRY(strip(session, name, "DeleteRolePolicy", "PolicyName", policy.value));
    }
    for (const auto& profile : profiles) BIVY_TRY(leaveProfile(session, name, profile));
    return removalOf(callOn(session, kRoles, "Delete", name));
  }
};

class InstanceProfile final : public IamKind<kProfiles, InstanceProfileSpec> {
  Result<Removal> remove(Session& session, const Xml& profile) const override {
    return deleteProfile(session, profile);
  }
};

class PolicyAttachment final : public Link<PolicyAttachmentSpec> {
  KindInfo info() const override { return {kPolicyAttachment}; }

  Result<Observation> create(Session& session, const PolicyAttachmentSpec& spec,
                             const CreateRequest& request) const override {
    const auto& role = idOf(request, spec.role);
    const auto arn = policyArn(session, spec.policy);
    auto attachment = link(session, kIam, "AttachRolePolicy",
                           {{"RoleName", role}, {"PolicyArn", arn}}, joinId(role, arn));
    // Waiting helps for a role that was just made, but not for a policy that AWS lacks.
    if (!attachment && isNotFound(attachment.error()) &&
        attachment.error().message.find(arn) != std::string::npos) {
      attachment.error().class_ = ErrorClass::Invalid;
    }
    return attachment;
  }

  Result<Observation> status(Session& session, const PolicyAttachmentSpec& spec,
                             const StatusRequest& request) const override {
    const auto& role = idOf(request, spec.role);
    const auto attached = BIVY_TRY(attachedPolicies(session, role));
    const auto arn = policyArn(session, spec.policy);
    const auto isOurs = [&](const Xml& policy) { return policy.text("PolicyArn") == arn; };
    return seen(std::ranges::any_of(attached, isOurs), joinId(role, arn));
  }

  Result<Removal> destroy(Session& session, const DestroyRequest& request) const override {
    return stripIfOurs(session, request, "DetachRolePolicy", "PolicyArn");
  }
};

class InlinePolicy final : public InlinePolicyKind<InlinePolicySpec> {
 public:
  InlinePolicy() : InlinePolicyKind(kInlinePolicy, kInlinePolicyName) {}

 private:
  std::string roleOf(const InlinePolicySpec& spec) const override { return spec.role; }

  JsonObject documentOf(const Session& /*session*/, const InlinePolicySpec& spec) const override {
    return spec.document;
  }
};

class ProfileMembership final : public Link<ProfileMembershipSpec> {
  KindInfo info() const override { return {kProfileMembership}; }

  Result<Observation> create(Session& session, const ProfileMembershipSpec& spec,
                             const CreateRequest& request) const override {
    const auto& profile = idOf(request, spec.profile);
    const auto role = nameInArn(spec.role.arn(request));
    // A role that is not found may be on its way, unless it is one that should exist already.
    if (spec.role.part.empty() && BIVY_TRY(get(session, kRoles, role)).name.empty()) {
      return refuse(ErrorClass::Invalid, "there is no role {}", spec.role.borrowedArn);
    }
    return link(session, kIam, "AddRoleToInstanceProfile",
                {{"InstanceProfileName", profile}, {"RoleName", role}}, joinId(profile, role));
  }

  Result<Observation> status(Session& session, const ProfileMembershipSpec& spec,
                             const StatusRequest& request) const override {
    const auto& name = idOf(request, spec.profile);
    const auto role = nameInArn(spec.role.arn(request));
    const auto profile = BIVY_TRY(get(session, kProfiles, name));
    return seen(profile.text("Roles/member/RoleName") == role, joinId(name, role));
  }

  Result<Removal> destroy(Session& session, const DestroyRequest& request) const override {
    const auto [name, role] = splitId(request.id);
    const auto profile = BIVY_TRY(get(session, kProfiles, name));
    const bool isMember = profile.text("Roles/member/RoleName") == role;
    if (!isMember || !session.markIn(iamTags(profile), request.uid)) return sdk::notFound();
    return leaveProfile(session, role, profile);
  }
};

}  // namespace

std::string RoleRef::arn(const PartRequest& request) const {
  if (part.empty()) return borrowedArn;
  return std::string(request.needs.at(part).outputs.at("arn").as_string());
}

std::string policyArn(const Session& session, const std::string& policy) {
  if (policy.starts_with("arn:")) return policy;
  return fmt::format("arn:{}:iam::aws:policy/{}", session.client.identity().partition, policy);
}

std::string profileId(const Xml& profile) {
  return joinId(profile.text("InstanceProfileName"), profile.text("InstanceProfileId"));
}

Params memberList(std::string_view name, const std::vector<std::string>& values) {
  Params params;
  for (const auto& value : values) {
    params.emplace(fmt::format("{}.member.{}", name, params.size() + 1), value);
  }
  return params;
}

Tags iamTags(const Xml& object) {
  Tags tags;
  for (const auto& tag : object.items("Tags")) tags[tag.text("Key")] = tag.text("Value");
  return tags;
}

Result<std::vector<MarkedObject>> markedRoles(Session& session, const UidFilter& uid) {
  return marked(session, kRoles, uid);
}

Result<std::vector<MarkedObject>> markedProfiles(Session& session, const UidFilter& uid) {
  return marked(session, kProfiles, uid);
}

Result<std::set<std::string>> pointersIn(Session& session, const UidFilter& uid, const char* tag) {
  std::set<std::string> values;
  for (const auto& profile : BIVY_TRY(markedProfiles(session, uid))) {
    values.insert(valueOf(iamTags(profile.object), tag));
  }
  values.erase("");
  return values;
}

Result<Xml> getRole(Session& session, const std::string& name) {
  return get(session, kRoles, name);
}

Result<Xml> getProfile(Session& session, const std::string& name) {
  return get(session, kProfiles, name);
}

Result<std::vector<Xml>> profilesOfRole(Session& session, const std::string& role) {
  return listOfRole(session, "ListInstanceProfilesForRole", role, "InstanceProfiles");
}

Result<std::vector<Xml>> rolesUnder(Session& session, const std::string& path) {
  return listUnder(session, kRoles, path);
}

Result<std::vector<Xml>> profilesUnder(Session& session, const std::string& path) {
  return listUnder(session, kProfiles, path);
}

Result<Removal> deleteProfile(Session& session, const Xml& profile) {
  for (const auto& role : profile.items("Roles")) {
    BIVY_TRY(leaveProfile(session, role.text("RoleName"), profile));
  }
  return removalOf(callOn(session, kProfiles, "Delete", profile.text("InstanceProfileName")));
}

bool postdatesEntry(const Xml& role, const Json& createdAt) {
  // The two times come from the clocks of two services.
  constexpr Duration kMargin = 2s;
  const auto born = parseTime(role.text("CreateDate"));
  if (!born || !createdAt.is_number()) return false;
  const std::chrono::duration<double> sinceEpoch(createdAt.to_number<double>());
  return born->time_since_epoch() > sinceEpoch + kMargin;
}

Result<std::optional<std::string>> inlinePolicyOf(Session& session, const std::string& role,
                                                  const std::string& name) {
  const auto names = BIVY_TRY(listOfRole(session, "ListRolePolicies", role, "PolicyNames"));
  if (std::ranges::count(names, name, &Xml::value) == 0) return std::nullopt;
  return joinId(role, name);
}

Result<Removal> stripIfOurs(Session& session, const DestroyRequest& request,
                            const std::string& action, const std::string& field) {
  const auto [name, value] = splitId(request.id);
  const auto role = BIVY_TRY(get(session, kRoles, name));
  if (!session.markIn(iamTags(role), request.uid)) return sdk::notFound();
  return strip(session, name, action, field, value);
}

Kinds iamKinds() {
  return makeKinds<Role, PolicyAttachment, InlinePolicy, InstanceProfile, ProfileMembership>();
}

}  // namespace bivy::aws
