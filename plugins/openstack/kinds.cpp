#include "plugins/openstack/kinds.hpp"

namespace bivy::openstack {

Kinds allKinds() {
  Kinds kinds;
  for (const auto add : {addNetworkKinds, addAddressKinds, addBalancerKinds, addComputeKinds,
                         addStorageKinds, addDataKinds, addSecretKinds}) {
    add(kinds);
  }
  return kinds;
}

bool isMarked(const std::optional<Object>& object, const std::string& uid) {
  return object && describedMark(*object).value_or(Mark{}).uid == uid;
}

Result<std::optional<Object>> groupOf(Session& session, const std::string& uid) {
  for (auto& group : BIVY_TRY(session.inventory(kSecurityGroups))) {
    if (isMarked(group, uid)) return std::move(group);
  }
  return std::nullopt;
}

Result<> requireStorageListed(Session& session) {
  for (const auto* collection : {&kVolumes, &kBackups, &kShares}) {
    BIVY_TRY(session.inventory(*collection));
  }
  return {};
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

Result<std::string> subnetFor(Session& session, const std::optional<BorrowedNetwork>& borrowed,
                              const PartRequest& request) {
  if (!borrowed) return idOf(request, kind::kSubnet);
  return BIVY_TRY(session.subnetOf(*borrowed)).id();
}

std::optional<Result<Removal>> obstacleIn(const Object& object) {
  const auto status = object.text("status");
  if (status == "deleting") return sdk::removing();
  if (status == "error_deleting") {
    return refuse(ErrorClass::Fatal,
                  "the service failed to delete it, and only an operator can retry");
  }
  if (status == "available" || status.starts_with("error")) return std::nullopt;
  return Removal{.reason = "it cannot go while " + status};
}

Result<Removal> refusalAsInUse(Result<Removal> removal) {
  if (!removal && removal.error().class_ == ErrorClass::Invalid) {
    removal.error().class_ = ErrorClass::InUse;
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

ReasonToLeave Marked::reasonToKeep(Session& session, const Object& object,
                                   const Found& found) const {
  if (isPart(object, found)) return std::nullopt;
  if (hasKeepTag(object)) return fmt::format("has the tag {}", kKeepTag);
  return reasonToLeave(session, object, found.mark.uid);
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
    const auto leave = [&](const std::string& reason) {
      session.notices.push_back(
          fmt::format("{} {} {}, and is left alone", traits_.info.name, identify(object), reason));
    };
    auto found = ownerOf(session, object);
    if (!found && traits_.mayBeDebris) {
      const auto clusters = clustersNamedBy(object);
      if (clusters.size() > 1 && (!uid || clusters.contains(*uid))) leave("names several clusters");
    }
    if (!found || (uid && found->mark.uid != *uid)) continue;
    if (const auto reason = BIVY_TRY(reasonToKeep(session, object, *found))) {
      leave(*reason);
      continue;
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
  if (auto kept = keptEarlier(session, *object, request.uid)) return *std::move(kept);
  const auto owner = ownerOf(session, *object);
  if (owner && owner->mark.uid == request.uid) {
    const auto reason = BIVY_TRY(reasonToKeep(session, *object, *owner));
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
