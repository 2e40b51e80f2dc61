#include "plugins/aws/marked/kinds.hpp"

#include "plugins/aws/marked/services/denials.hpp"
#include "plugins/eks/kinds.hpp"

namespace bivy::aws::marked {

Result<std::vector<Found>> MarkedKind::list(Session& session, const UidFilter& uid) const {
  std::vector<Found> found;
  for (const auto& object : BIVY_TRY(candidates(session, uid))) {
    auto claimed =
        claim(session, uid, traits_.name, object.id, object.tags, object.created, traits_.reach);
    if (!claimed) continue;
    claimed->userNamed = traits_.userNamed;
    found.push_back(*std::move(claimed));
  }
  return found;
}

Result<Removal> MarkedKind::destroy(Session& session, const DestroyRequest& request) const {
  const auto object = BIVY_TRY(read(session, request.id));
  if (!object) return sdk::notFound();
  if (auto spared = spare(session, request, object->tags, object->created)) return *spared;
  return object->deleting ? sdk::removing() : remove(session, *object, request);
}

Result<Removal> MarkedKind::remove(Session& session, const Object& /*object*/,
                                   const DestroyRequest& request) const {
  return eksKind(traits_.name).destroy(session, request);
}

const sdk::Removable<Session>& eksKind(std::string_view name) {
  static const auto kKinds = [] {
    std::map<std::string, std::unique_ptr<sdk::Removable<Session>>> byName;
    for (auto& kind : eks::allKinds()) byName[kind->info().name].swap(kind);
    return byName;
  }();
  return *kKinds.at(std::string(name));
}

Result<Objects> readEach(Session& session, std::string_view kind, const std::vector<Listed>& listed,
                         const UidFilter& uid, const ObjectReader& read,
                         const std::string& unusedId) {
  const auto oldest = oldestOfInterest(session, uid);
  services::Denials denials(session, kind, uid);
  Objects objects;
  for (const auto& [id, created, version, arn] : listed) {
    if (oldest && created && *created < *oldest) continue;
    const auto key = fmt::format("{} {} {}", kind, id, version);
    const auto known = session.cache->tagsSince(key, session.hints.since);
    if (known && !session.markIn(*known, uid)) continue;
    auto reply = read(id);
    if (!reply && reply.error().deniedByPolicy()) {
      denials.add(id, arn, std::move(reply).error());
      continue;
    }
    auto object = BIVY_TRY(std::move(reply));
    denials.noteRead();
    if (!object) continue;
    session.cache->putTags(key, object->tags, session.client.host().now());
    objects.push_back(*std::move(object));
  }
  for (const auto& [id, tags] : denials.judge([&] { return read(unusedId).has_value(); })) {
    objects.push_back({id, tags});
  }
  return objects;
}

}  // namespace bivy::aws::marked
