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

/// IAM is global, so the path is what places an object in a region.
std::string pathOf(const Session& session, const UidFilter& uid) {
  return fmt::format("/bivy/{}/{}", session.client.identity().region, uid ? *uid + '/' : "");
}

Tags iamTags(const Xml& object) {
  Tags tags;
  for (const auto& tag : object.items("Tags")) tags[tag.text("Key")] = tag.text("Value");
  return tags;
}

Params tagParams(const Tags& tags) {
  Params params;
  for (int number = 1; const auto& [key, value] : tags) {
    params.emplace(fmt::format("Tags.member.{}.Key", number), key);
    params.emplace(fmt::format("Tags.member.{}.Value", number++), value);
  }
  return params;
}

Result<Xml> callOn(Session& session, const IamType& type, const char* verb, const std::string& name,
                   Params params = {}) {
  params.emplace(type.nameField(), name);
  return session.client.query(kIam, type.action(verb), std::move(params));
}

/// One object, or an element with no name if IAM does not know it.
Result<Xml> get(Session& session, const IamType& type, const std::string& name) {
  const auto reply = BIVY_TRY(ifFound(callOn(session, type, "Get", name)));
  if (!reply) return Xml{};
  if (!reply->at(type.noun).name.empty()) return reply->at(type.noun);
  return refuse(ErrorClass::Transient, "iam:Get{0}: the reply has no {0}", type.noun);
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

template <const IamType& kType, class Spec>
class IamKind : public sdk::Kind<Session, Spec> {
 protected:
  /// What the create call needs beside name, path and mark.
  virtual Params createParams(const Spec& /*spec*/) const { return {}; }
  /// Removes the links that would make the delete fail.
  virtual Result<> unlink(Session& session, const Xml& object) const = 0;
  /// The kinds that it must be removed before.
  virtual std::vector<ObjectRef> holds() const { return {}; }

 private:
  static Observation ready(const std::string& name, const Xml& object) {
    return {Presence::Ready, name, {{"arn", object.text("Arn")}}};
  }

  KindInfo info() const final { return {.name = kType.kind, .retaggable = true}; }

  Result<Observation> create(Session& session, const Spec& spec,
                             const CreateRequest& request) const final {
    const auto name = nameOf(request.mark);
    auto params = createParams(spec);
    params.emplace("Path", pathOf(session, request.mark.uid));
    params.merge(tagParams(tagsOf(request.mark)));
    const auto reply = callOn(session, kType, "Create", name, std::move(params));
    if (reply) return ready(name, reply->at(kType.noun));
    if (reply.error().class_ != ErrorClass::Conflict) return Failure(reply.error());
    return resolveNameClash(reply.error(), status(session, spec, {request}),
                            "destroy this resource and create it again, which gives new names");
  }

  Result<Observation> status(Session& session, const Spec& /*spec*/,
                             const StatusRequest& request) const final {
    const auto name = request.id.empty() ? nameOf(request.mark) : request.id;
    const auto object = BIVY_TRY(get(session, kType, name));
    if (object.name.empty()) return Observation{Presence::Absent};
    return judgeByMark(session, iamTags(object), request, ready(name, object));
  }

  Result<std::vector<Found>> list(Session& session, const UidFilter& uid) const final {
    const auto path = pathOf(session, uid);
    const auto plural = std::string(kType.noun) + 's';
    const Params params{{"PathPrefix", path}, {"MaxItems", "1000"}};
    std::vector<Found> found;
    for (const auto& entry :
         BIVY_TRY(session.client.queryAll(kIam, "List" + plural, params, plural))) {
      if (!entry.text("Path").starts_with(path)) continue;
      // Listings leave out tags.
      const auto& name = entry.text(kType.nameField());
      const auto object = BIVY_TRY(get(session, kType, name));
      if (const auto mark = session.markIn(iamTags(object), uid)) {
        found.push_back({.kind = kType.kind, .id = name, .mark = *mark, .before = holds()});
      }
    }
    return found;
  }

  Result<Removal> destroy(Session& session, const DestroyRequest& request) const final {
    const auto object = BIVY_TRY(get(session, kType, request.id));
    if (!session.markIn(iamTags(object), request.uid)) return sdk::notFound();
    BIVY_TRY(unlink(session, object));
    return removalOf(callOn(session, kType, "Delete", request.id));
  }

  Result<Retagged> retag(Session& session, const RetagRequest& request) const final {
    const auto object = BIVY_TRY(get(session, kType, request.id));
    const auto put = [&](const Tags& tags) {
      return withoutValue(callOn(session, kType, "Tag", request.id, tagParams(tags)));
    };
    const auto remove = [&](const std::vector<std::string>& keys) {
      Params params;
      for (const auto& key : keys) {
        params.emplace(fmt::format("TagKeys.member.{}", params.size() + 1), key);
      }
      return withoutValue(callOn(session, kType, "Untag", request.id, std::move(params)));
    };
    return rewriteTerms(session, iamTags(object), request, {put, remove});
  }
};

class Role final : public IamKind<kRoles, RoleSpec> {
  Params createParams(const RoleSpec& spec) const override {
    const JsonObject statement{{"Effect", "Allow"},
                               {"Principal", JsonObject{{"Service", spec.principal}}},
                               {"Action", "sts:AssumeRole"}};
    const JsonObject trust{{"Version", "2012-10-17"}, {"Statement", JsonArray(1, statement)}};
    return {{"AssumeRolePolicyDocument", bivy::serialize(trust)}};
  }

  Result<> unlink(Session& session, const Xml& role) const override {
    const auto& name = role.text("RoleName");
    const auto attached = BIVY_TRY(attachedPolicies(session, name));
    const auto inlined = BIVY_TRY(listOfRole(session, "ListRolePolicies", name, "PolicyNames"));
    const auto profiles =
        BIVY_TRY(listOfRole(session, "ListInstanceProfilesForRole", name, "InstanceProfiles"));
    for (const auto& policy : attached) {
      BIVY_TRY(strip(session, name, "DetachRolePolicy", "PolicyArn", policy.text("PolicyArn")));
    }
    for (const auto& policy : inlined) {
      BIVY_TRY(strip(session, name, "DeleteRolePolicy", "PolicyName", policy.value));
    }
    for (const auto& profile : profiles) BIVY_TRY(leaveProfile(session, name, profile));
    return {};
  }
};

class InstanceProfile final : public IamKind<kProfiles, sdk::NoSpec> {
  std::vector<ObjectRef> holds() const override { return allOf({kRole}); }

  Result<> unlink(Session& session, const Xml& profile) const override {
    for (const auto& role : profile.items("Roles")) {
      BIVY_TRY(leaveProfile(session, role.text("RoleName"), profile));
    }
    return {};
  }
};

class PolicyAttachment final : public Link<PolicyAttachmentSpec> {
  KindInfo info() const override { return {kPolicyAttachment}; }

  static std::string arnOf(const Session& session, const PolicyAttachmentSpec& spec) {
    return fmt::format("arn:{}:iam::aws:policy/{}", session.client.identity().partition,
                       spec.policy);
  }

  Result<Observation> create(Session& session, const PolicyAttachmentSpec& spec,
                             const CreateRequest& request) const override {
    const auto& role = idOf(request, spec.role);
    const auto arn = arnOf(session, spec);
    auto attachment = link(session, kIam, "AttachRolePolicy",
                           {{"RoleName", role}, {"PolicyArn", arn}}, joinId(role, spec.policy));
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
    const auto isOurs = [&](const Xml& policy) {
      return policy.text("PolicyArn") == arnOf(session, spec);
    };
    return seen(std::ranges::any_of(attached, isOurs), joinId(role, spec.policy));
  }
};

class ProfileMembership final : public Link<ProfileMembershipSpec> {
  KindInfo info() const override { return {kProfileMembership}; }

  Result<Observation> create(Session& session, const ProfileMembershipSpec& spec,
                             const CreateRequest& request) const override {
    const auto& profile = idOf(request, spec.profile);
    const auto& role = idOf(request, spec.role);
    return link(session, kIam, "AddRoleToInstanceProfile",
                {{"InstanceProfileName", profile}, {"RoleName", role}}, joinId(profile, role));
  }

  Result<Observation> status(Session& session, const ProfileMembershipSpec& spec,
                             const StatusRequest& request) const override {
    const auto& name = idOf(request, spec.profile);
    const auto& role = idOf(request, spec.role);
    const auto profile = BIVY_TRY(get(session, kProfiles, name));
    return seen(profile.text("Roles/member/RoleName") == role, joinId(name, role));
  }
};

}  // namespace

Kinds iamKinds() { return makeKinds<Role, PolicyAttachment, InstanceProfile, ProfileMembership>(); }

}  // namespace bivy::aws
