#include "agents/kube/pools/members.hpp"

#include "agents/kube/pools/declaration.hpp"

namespace bivy::pods {
namespace {

/// Fills in what `policy::assess` reads, from the Resource's status.
void describe(const ResourceObject& resource, Record& record) {
  const auto& conditions = resource.status.conditions;
  auto& status = record.status;
  status.phase = resource.status.phase;
  status.startedAt = resource.status.startedAt;
  if (kube::isTrue(conditions, "Failed")) {
    status.failure = Error{.message = kube::findCondition(conditions, "Failed")->message};
  }
  if (resource.deleted() || status.phase == Phase::Destroying) {
    record.requests.desired = record.requests.desired.destroyed({});
  }
}

}  // namespace

Result<std::map<std::string, MemberResources>> listMembers(const kube::Client& client,
                                                           const kube::Key& pool) {
  std::map<std::string, MemberResources> members;
  const kube::Query query{pool.namespace_, fmt::format("{}={}", kPoolLabel, pool.name)};
  BIVY_TRY(client.forEach(kResources, query, [&](const Json& object) {
    const ResourceObject resource(object);
    const auto member = resource.metadata.annotation(kMemberAnnotation);
    const auto prefix = objectNameOf(member, "");
    // Someone's copy of a member's Resource has its label and annotation too, but another name.
    if (!resource.metadata.name.starts_with(prefix)) return;
    members[member].emplace(resource.metadata.name.substr(prefix.size()), resource);
  }));
  return members;
}

policy::Sighting sight(const Member& member, const MemberResources& resources) {
  std::vector<Record> records;
  bool busy = false;
  for (const auto& name : member.resources) {
    auto& record = records.emplace_back();
    record.requests.document.metadata.name = name;
    if (const auto found = resources.find(name); found != resources.end()) {
      describe(found->second, record);
      busy |= found->second.status.job.has_value();
    } else if (member.state != MemberState::Filling) {
      record.status.phase = Phase::Destroyed;
    }
  }
  using Condition = policy::Sighting::Condition;
  auto sighting = policy::assess(records, busy);
  sighting.attended = true;
  if (sighting.condition == Condition::Gone && !resources.empty()) {
    sighting.condition = Condition::Broken;
  }
  return sighting;
}

Result<> annotate(const kube::Client& client, const MemberResources& resources, const char* key,
                  const std::string& value) {
  for (const auto& [name, resource] : resources) {
    if (resource.metadata.annotation(key) == value) continue;
    const JsonObject metadata{{"annotations", JsonObject{{key, value}}}};
    BIVY_TRY(client.patch(kResources, resource.key(), JsonObject{{"metadata", metadata}}));
  }
  return {};
}

}  // namespace bivy::pods
