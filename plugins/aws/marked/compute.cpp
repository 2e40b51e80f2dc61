// Instances, what is attached to them, Auto Scaling groups, and what they are launched from.

#include "plugins/aws/compute.hpp"

#include "plugins/aws/marked/ec2_kind.hpp"
#include "plugins/eks/debris/calls.hpp"

namespace bivy::aws::marked {
namespace {

/// Terraform knows a key pair by its name.
constexpr Ec2Type kKeyPairs{eks::kKeyPair, "key-pair", "DescribeKeyPairs", "keySet", "keyName",
                            "key-name",    0};

/// EKS removes a node group's instances, its Auto Scaling group and its copy of the template.
bool isManagedByEks(const Tags& tags) { return tags.contains("eks:nodegroup-name"); }

class KeyPair final : public MarkedEc2Kind {
 public:
  KeyPair() : MarkedEc2Kind(kKeyPairs, "createTime", {}, true) {}

 private:
  Result<Removal> remove(Session& session, const Object& pair,
                         const DestroyRequest& /*request*/) const override {
    return removalOf(session.client.query(kEc2, "DeleteKeyPair", {{"KeyName", pair.id}}));
  }
};

class LaunchTemplate final : public MarkedEc2Kind {
 public:
  LaunchTemplate() : MarkedEc2Kind(kTemplates, "createTime") {}

 private:
  Result<Xml> describeIt(Session& session, const std::string& id) const override {
    return describeTemplate(session, id);
  }

  Result<bool> standsAlone(Session& /*session*/, const Object& launchTemplate,
                           const UidFilter& /*uid*/) const override {
    return !isManagedByEks(launchTemplate.tags);
  }
};

/// Terraform puts no default tags on a group. So a group that has no mark takes that of its launch
/// template, if the template is itself to be removed.
Object groupOf(const Session& session, const Xml& group, const Xml& launchTemplate) {
  Object object{.id = group.text("AutoScalingGroupARN"),
                .tags = iamTags(group),
                .created = parseTime(group.text("CreatedTime")),
                .deleting = !group.text("Status").empty(),
                .shown = group};
  if (isManagedByEks(object.tags)) return {object.id};
  auto inherited = ec2Tags(launchTemplate);
  const DestroyRequest ofTemplate{.uid = valueOf(inherited, kUidTag)};
  if (!object.tags.contains(kUidTag) &&
      !spare(session, ofTemplate, inherited, parseTime(launchTemplate.text("createTime")))) {
    object.tags.merge(inherited);
  }
  return object;
}

/// All groups of the region, as no filter finds those that use a template.
Result<Objects> listGroups(Session& session, const UidFilter& uid) {
  std::map<std::string, Xml> templates;
  for (const auto& each : BIVY_TRY(describeMarked(session, kTemplates, uid))) {
    templates[each.object.text(kTemplates.idElement)] = each.object;
  }
  Objects groups;
  for (const auto& group : BIVY_TRY(eks::describeScalingGroups(session, {}))) {
    groups.push_back(groupOf(session, group, templates[eks::templateOfGroup(group)]));
  }
  return groups;
}

class ScalingGroup final : public MarkedKind {
 public:
  ScalingGroup() : MarkedKind({eks::kScalingGroup, 2min, true}) {}

 private:
  Result<Objects> candidates(Session& session, const UidFilter& uid) const override {
    return listGroups(session, uid);
  }

  Result<std::optional<Object>> read(Session& session, const std::string& arn) const override {
    for (const auto& group : BIVY_TRY(eks::describeScalingGroups(
             session, {{"AutoScalingGroupNames.member.1", eks::groupNameIn(arn)}}))) {
      if (group.text("AutoScalingGroupARN") != arn) continue;
      const auto id = eks::templateOfGroup(group);
      return groupOf(session, group, id.empty() ? Xml{} : BIVY_TRY(describeTemplate(session, id)));
    }
    return std::nullopt;
  }

  Result<Removal> remove(Session& session, const Object& group,
                         const DestroyRequest& /*request*/) const override {
    return eks::deleteScalingGroup(session, group.shown);
  }
};

class Instance final : public MarkedKind {
 public:
  Instance() : MarkedKind({kInstanceKind, 1min}) {}

 private:
  static std::optional<Object> objectOf(const Xml& instance) {
    const auto& state = instance.text("instanceState/name");
    if (instance.name.empty() || state == "terminated") return std::nullopt;
    return Object{instance.text("instanceId"), ec2Tags(instance), eks::birthOf(instance),
                  state == "shutting-down"};
  }

  /// A group would replace its instance, which therefore goes with the group or not at all.
  static Result<> noteIfGroupStays(Session& session, const Object& instance, const Mark& mark,
                                   const UidFilter& uid) {
    if (instance.deleting || isManagedByEks(instance.tags)) return {};
    const auto name = valueOf(instance.tags, eks::kGroupTag);
    for (const auto& group : BIVY_TRY(listGroups(session, uid))) {
      if (eks::groupNameIn(group.id) != name || session.markIn(group.tags, mark.uid)) continue;
      session.notices.push_back(fmt::format(
          "instance {} belongs to someone else's Auto Scaling group {}, and is left alone",
          instance.id, name));
    }
    return {};
  }

  Result<Objects> candidates(Session& session, const UidFilter& uid) const override {
    Objects objects;
    for (const auto& [shown, mark] : BIVY_TRY(markedInstances(session, uid))) {
      auto instance = objectOf(shown);
      if (!instance) continue;
      if (instance->tags.contains(eks::kGroupTag)) {
        BIVY_TRY(noteIfGroupStays(session, *instance, mark, uid));
      } else {
        objects.push_back(*std::move(instance));
      }
    }
    return objects;
  }

  Result<std::optional<Object>> read(Session& session, const std::string& id) const override {
    session.client.shareReads();
    return objectOf(BIVY_TRY(describeInstance(session, id)));
  }

  Result<Removal> remove(Session& session, const Object& instance,
                         const DestroyRequest& /*request*/) const override {
    return eks::terminateOrAdvise(session, instance.id);
  }
};

/// A volume or a network interface. It is never detached, as a stranger's instance may be using it.
class Attachment final : public MarkedEc2Kind {
 public:
  /// `link` is the path of the element that describes the attachment.
  Attachment(const Ec2Type& type, const char* dateElement, const char* link,
             Result<Removal> (*deleteIt)(Session&, const std::string&))
      : MarkedEc2Kind(type, dateElement), link_(link), delete_(deleteIt) {}

 private:
  Result<bool> standsAlone(Session& session, const Object& object,
                           const UidFilter& uid) const override {
    const auto& attachment = object.shown.at(link_);
    // It goes with its instance, or with the service that has made it.
    if (attachment.text("deleteOnTermination") == "true" ||
        object.shown.text("requesterManaged") == "true") {
      return false;
    }
    for (const auto& [instance, mark] : BIVY_TRY(markedInstances(session, uid))) {
      const auto& id = instance.text("instanceId");
      if (id != attachment.text("instanceId") ||
          !spare(session, {.uid = mark.uid}, ec2Tags(instance), eks::birthOf(instance))) {
        continue;
      }
      session.notices.push_back(
          fmt::format("{} {} stays with its instance {}", info().name, object.id, id));
      return false;
    }
    return true;
  }

  Result<Removal> remove(Session& session, const Object& object,
                         const DestroyRequest& /*request*/) const override {
    const auto& attachment = object.shown.at(link_);
    const auto& instance = attachment.text("instanceId");
    if (instance.empty() || attachment.text("status") == "detached") {
      return delete_(session, object.id);
    }
    return Failure(Error{.class_ = ErrorClass::InUse,
                         .message = "it is attached",
                         .refused = true,
                         .holders = {{kInstanceKind, instance}}});
  }

  const char* link_;
  Result<Removal> (*delete_)(Session&, const std::string&);
};

}  // namespace

Kinds computeKinds() {
  auto kinds = makeKinds<KeyPair, LaunchTemplate, ScalingGroup, Instance>();
  kinds.push_back(
      std::make_unique<Attachment>(kEbsVolume, "createTime", "attachmentSet/item", deleteVolume));
  kinds.push_back(
      std::make_unique<Attachment>(kNetworkInterface, "", "attachment", deleteInterface));
  return kinds;
}

}  // namespace bivy::aws::marked
