#include "plugins/aws/ec2.hpp"

#include "plugins/aws/ec2_tag_writer.hpp"

#include <algorithm>

namespace bivy::aws {
namespace {

constexpr std::size_t kMostFilterValues = 200;

std::string withoutWildcards(std::string_view value) {
  std::string literal;
  for (const char letter : value) {
    if (letter == '*' || letter == '?' || letter == '\\') literal += '\\';
    literal += letter;
  }
  return literal;
}

Presence presenceOf(const std::string& state) {
  if (state.empty() || state == "available" || state == "Available") return Presence::Ready;
  if (state.starts_with("failed")) return Presence::Failed;
  if (state == "deleting") return Presence::Deleting;
  return state == "deleted" ? Presence::Absent : Presence::Pending;
}

}  // namespace

Tags ec2Tags(const Xml& object) {
  Tags tags;
  for (const auto& tag : object.items("tagSet")) tags[tag.text("key")] = tag.text("value");
  return tags;
}

void addTags(Params& params, std::string_view list, const Tags& tags) {
  for (int number = 1; const auto& [key, value] : tags) {
    params.emplace(fmt::format("{}.{}.Key", list, number), key);
    params.emplace(fmt::format("{}.{}.Value", list, number++), value);
  }
}

void addTagSpecification(Params& params, int number, const char* resourceType, const Tags& tags) {
  params.emplace(fmt::format("TagSpecification.{}.ResourceType", number), resourceType);
  addTags(params, fmt::format("TagSpecification.{}.Tag", number), tags);
}

Observation observe(const Ec2Type& type, const Xml& object) {
  const auto& state = object.text("state");
  Observation observation{presenceOf(state), object.text(type.idElement)};
  if (observation.state == Presence::Failed) {
    const auto& code = object.text("failureCode");
    observation.reason =
        code.empty() ? state : fmt::format("{}: {}", code, object.text("failureMessage"));
  }
  return observation;
}

Result<std::vector<Xml>> describeAll(Session& session, const Ec2Type& type, Params params) {
  // Without pages a large listing times out, and that of interfaces is refused.
  if (type.pageSize > 0) params.emplace("MaxResults", std::to_string(type.pageSize));
  return session.client.queryAll(kEc2, type.describeAction, params, type.setElement);
}

Result<std::vector<Xml>> describe(Session& session, const Ec2Type& type, const std::string& filter,
                                  const std::vector<std::string>& values) {
  Params params;
  if (values.size() <= kMostFilterValues) {
    params.emplace("Filter.1.Name", filter);
    for (int number = 1; const auto& value : values) {
      params.emplace(fmt::format("Filter.1.Value.{}", number++), withoutWildcards(value));
    }
  }
  return describeAll(session, type, std::move(params));
}

Result<std::vector<Xml>> describeIn(Session& session, const Ec2Type& type, const Ec2Type& container,
                                    const std::vector<std::string>& ids) {
  if (ids.empty()) return {};
  auto objects = BIVY_TRY(describe(session, type, container.idFilter, ids));
  std::erase_if(objects, [&](const Xml& object) {
    return std::ranges::find(ids, object.text(container.idElement)) == ids.end();
  });
  return objects;
}

Result<Xml> describeOne(Session& session, const Ec2Type& type, const std::string& id) {
  auto objects = BIVY_TRY(describeIn(session, type, type, {id}));
  return objects.empty() ? Xml{} : std::move(objects.front());
}

std::vector<MarkedObject> markedAmong(const Session& session, std::vector<Xml> objects,
                                      const UidFilter& uid) {
  std::vector<MarkedObject> marked;
  for (auto& object : objects) {
    auto mark = session.markIn(ec2Tags(object), uid);
    if (mark) marked.push_back({std::move(object), *std::move(mark)});
  }
  return marked;
}

Result<std::vector<MarkedObject>> describeMarked(Session& session, const Ec2Type& type,
                                                 const UidFilter& uid) {
  const auto filter = fmt::format("tag:{}", uid ? kUidTag : kProviderTag);
  auto objects = BIVY_TRY(describe(session, type, filter, {uid.value_or(session.provider)}));
  return markedAmong(session, std::move(objects), uid);
}

Result<Observation> createMarked(Session& session, const Ec2Type& type, const Mark& mark,
                                 Ec2Create call) {
  call.tags.emplace("Name", nameOf(mark));
  addTagSpecification(call.params, 1, type.resourceType, tagsOf(mark, std::move(call.tags)));
  const auto reply = BIVY_TRY(session.client.query(kEc2, call.action, std::move(call.params)));
  auto observation = observe(type, call.element.empty() ? reply : reply.at(call.element));
  if (!observation.id.empty()) return observation;
  return fail(ErrorClass::Transient, "ec2:{}: the reply has no id", call.action);
}

TagWriter ec2TagWriter(Session& session, const std::string& id) {
  return ec2TagWriter([&session, id](const char* action, Params params) {
    params.emplace("ResourceId.1", id);
    return withoutValue(session.client.query(kEc2, action, std::move(params)));
  });
}

Result<Retagged> retagEc2(Session& session, const Ec2Type& type, const RetagRequest& request) {
  const auto object = BIVY_TRY(describeOne(session, type, request.id));
  if (observe(type, object).state == Presence::Absent) return Retagged{.absent = true};
  return rewriteTerms(session, ec2Tags(object), request, ec2TagWriter(session, request.id));
}

Result<Removal> deleteVolume(Session& session, const std::string& id) {
  const auto accepted =
      BIVY_TRY(ifFound(session.client.query(kEc2, "DeleteVolume", {{"VolumeId", id}})));
  return accepted ? sdk::removing() : sdk::notFound();
}

Result<Removal> deleteInterface(Session& session, const std::string& id) {
  return removalOf(
      session.client.query(kEc2, "DeleteNetworkInterface", {{"NetworkInterfaceId", id}}));
}

ObjectRef userOf(const Xml& interface) {
  const auto& instance = interface.text("attachment/instanceId");
  if (!instance.empty()) return {"instance", instance};
  return {kNetworkInterface.kind, interface.text(kNetworkInterface.idElement)};
}

}  // namespace bivy::aws
