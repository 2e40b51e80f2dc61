#include "plugins/openstack/kinds.hpp"

namespace bivy::openstack {

Kinds allKinds() {
  Kinds kinds;
  for (const auto add : {addNetworkKinds, addAddressKinds, addComputeKinds, addStorageKinds}) {
    add(kinds);
  }
  return kinds;
}

bool isMarked(const std::optional<Object>& object, const std::string& uid) {
  return object && describedMark(*object).value_or(Mark{}).uid == uid;
}

Failure heldBy(std::vector<ObjectRef> holders, std::string message) {
  return Failure(Error{.class_ = ErrorClass::InUse,
                       .message = std::move(message),
                       .refused = true,
                       .holders = std::move(holders)});
}

Result<Removal> namingHolders(Result<Removal> removal,
                              const std::function<Result<std::vector<ObjectRef>>()>& findHolders) {
  if (!removal && removal.error().class_ == ErrorClass::InUse) {
    removal.error().holders = findHolders().value_or(std::vector<ObjectRef>{});
  }
  return removal;
}

std::optional<Mark> Marked::markOn(const Session& /*session*/, const Object& object) const {
  return describedMark(object);
}

Observation Marked::observe(const Object& /*object*/, const PartRequest& /*request*/) const {
  return {Presence::Ready};
}

Result<std::vector<Object>> Marked::listObjects(Session& session) const {
  auto objects = BIVY_TRY(session.inventory(traits_.collection));
  for (const auto& object : objects) BIVY_TRY(checkWhole(object));
  return objects;
}

Result<std::optional<Object>> Marked::read(Session& session, const std::string& id) const {
  auto object = BIVY_TRY(session.client.find(traits_.collection, id));
  if (object) BIVY_TRY(checkWhole(*object));
  return object;
}

Result<Removal> Marked::remove(Session& session, const Object& object,
                               const std::string& /*uid*/) const {
  if (!BIVY_TRY(session.client.remove(traits_.collection, identify(object))))
    return sdk::notFound();
  return traits_.goesSlowly ? sdk::removing() : sdk::removed();
}

JsonObject Marked::markFields(const Mark& mark) const {
  if (traits_.info.retaggable) return wholeMark(mark);
  return {{"name", nameOf(mark)}, {"description", compactMark(mark)}};
}

std::optional<Found> Marked::ownerOf(const Session& session, const Object& object) const {
  if (!object.project().empty() && object.project() != session.client.project())
    return std::nullopt;
  Found found{.kind = traits_.info.name, .id = identify(object)};
  if (auto mark = markOn(session, object)) {
    found.mark = std::move(*mark);
    return found;
  }
  const auto cluster = traits_.mayBeDebris ? clusterNamedBy(object) : std::nullopt;
  if (!cluster) return std::nullopt;
  found.mark = {.uid = *cluster, .provider = kProvider};
  found.unmarked = true;
  // While its servers run, the cluster would only make another.
  found.after = {{.kind = kind::kServer}};
  return found;
}

Result<std::optional<std::string>> Marked::reasonToKeep(Session& session,
                                                        const Object& debris) const {
  if (hasKeepTag(debris)) return fmt::format("has the tag {}", kKeepTag);
  const auto user = BIVY_TRY(keptUserOf(session, debris));
  if (!user) return std::nullopt;
  return fmt::format("is used by {}, which has the tag {}", *user, kKeepTag);
}

Observation Marked::seen(const Object& object, const PartRequest& request) const {
  auto observation = observe(object, request);
  observation.id = identify(object);
  return observation;
}

Result<Observation> Marked::createMarked(Session& session, JsonObject fields, JsonObject envelope,
                                         const CreateRequest& request) const {
  for (const auto& [key, value] : markFields(request.mark)) fields[key] = value;
  return seen(
      BIVY_TRY(session.client.create(traits_.collection, std::move(fields), std::move(envelope))),
      request);
}

Result<Observation> Marked::findMarked(Session& session, const StatusRequest& request) const {
  if (!request.id.empty()) {
    const auto object = BIVY_TRY(read(session, request.id));
    if (!object) return Observation{Presence::Absent};
    const auto mark = markOn(session, *object);
    if (mark && mark->uid == request.mark.uid) return seen(*object, request);
    return Observation{.state = Presence::Foreign,
                       .reason = fmt::format("the {} {} lacks our mark", request.kind, request.id)};
  }
  for (const auto& object : BIVY_TRY(listObjects(session))) {
    const auto mark = markOn(session, object);
    if (mark && compactMark(*mark) == compactMark(request.mark)) return seen(object, request);
  }
  return Observation{Presence::Absent};
}

Result<std::vector<Found>> Marked::listMarked(Session& session, const UidFilter& uid) const {
  std::vector<Found> all;
  for (const auto& object : BIVY_TRY(listObjects(session))) {
    auto found = ownerOf(session, object);
    if (!found || (uid && found->mark.uid != *uid)) continue;
    if (found->unmarked) {
      if (const auto reason = BIVY_TRY(reasonToKeep(session, object))) {
        session.notices.push_back(
            fmt::format("{} {} {}, and is left alone", found->kind, found->id, *reason));
        continue;
      }
    }
    for (const char* later : traits_.before) found->before.push_back({.kind = later});
    order(object, *found);
    all.push_back(std::move(*found));
  }
  return all;
}

Result<Removal> Marked::destroyMarked(Session& session, const DestroyRequest& request) const {
  const auto object = BIVY_TRY(read(session, request.id));
  if (!object) return sdk::notFound();
  const auto owner = ownerOf(session, *object);
  if (owner && owner->mark.uid == request.uid) {
    const auto reason = owner->unmarked ? BIVY_TRY(reasonToKeep(session, *object)) : std::nullopt;
    if (!reason) return remove(session, *object, request.uid);
    return Removal{.state = Presence::Absent, .kept = Kept{"it " + *reason, "remove it by hand"}};
  }

  // Debris may be claimed by someone else, and a name may be used again. An id of ours may not.
  if (!request.spec || identify(*object) != object->id()) return sdk::notFound();
  return refuse(ErrorClass::Fatal, "someone has taken its mark off, so it may be theirs now");
}

Result<Retagged> Marked::rewriteMark(Session& session, const RetagRequest& request) const {
  const auto object = BIVY_TRY(read(session, request.id));
  if (!isMarked(object, request.mark.uid)) return Retagged{.absent = true};
  const auto updated =
      session.client.update(traits_.collection, request.id, wholeMark(request.mark));
  if (updated || isNotFound(updated.error())) return Retagged{.absent = !updated};
  return Failure(updated.error());
}

}  // namespace bivy::openstack
