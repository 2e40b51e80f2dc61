// What a handed-out mark says, and which objects it makes ours.

#include "plugins/aws/marked/anchor.hpp"

namespace bivy::aws::marked {
namespace {

/// Many dates are cut to whole seconds, and each service has a clock of its own.
constexpr Duration kSkew = 5s;

std::optional<Time> earliestCreation(const Tags& tags) {
  const auto since = parseTime(valueOf(tags, kSinceTag));
  return since ? std::optional(*since - kSkew) : std::nullopt;
}

bool isOlder(const Tags& tags, std::optional<Time> created) {
  const auto earliest = earliestCreation(tags);
  return earliest && created && *created < *earliest;
}

Tags tagsIn(const JsonObject& anchorOutputs) {
  const auto* tags = anchorOutputs.if_contains("tags");
  return tags == nullptr ? Tags{} : fromJson<Tags>(*tags).value_or(Tags{});
}

std::string regionsKey(const std::string& uid) { return "regions of " + uid; }

/// Records where the anchor is for `completeDiscovery`, as a `Found` has no room for that.
void noteRegion(Session& session, const std::string& uid, const std::string& region) {
  static std::mutex mutex;
  const std::lock_guard lock(mutex);
  auto regions = session.cache->tagsSince(regionsKey(uid), Time{}).value_or(StringMap{});
  regions.emplace(region, "");
  session.cache->putTags(regionsKey(uid), std::move(regions), session.client.host().now());
}

}  // namespace

Tags handedOutTags(const PartRequest& request) {
  auto mark = request.mark;
  mark.terms.reset();
  auto tags = tagsOf(mark);
  tags.merge(tagsIn(request.needs.at(kAnchor).outputs));
  return tags;
}

std::optional<Found> claim(Session& session, const UidFilter& uid, std::string_view kind,
                           const std::string& id, const Tags& tags, std::optional<Time> created,
                           Reach reach) {
  auto mark = session.markIn(tags, uid);
  // The listing of parameters shows the anchor too.
  if (!mark || id.ends_with(anchorName(session, mark->uid))) return std::nullopt;
  const auto& here = session.client.identity().region;
  const auto home = tags.contains(kRegionTag) ? tags.at(kRegionTag) : here;
  if (reach == Reach::Global && home != here) return std::nullopt;

  if (tags.contains(kKeepTag)) {
    session.notices.push_back(keepNotice(kind, id));
    return std::nullopt;
  }
  if (isOlder(tags, created)) {
    session.notices.push_back(
        fmt::format("{} {} has the tags of {}, but is older than that resource, and is left alone",
                    kind, id, mark->name));
    return std::nullopt;
  }
  noteRegion(session, mark->uid, home);
  return Found{.kind = std::string(kind), .id = id, .mark = *std::move(mark)};
}

std::optional<Removal> spare(const Session& session, const DestroyRequest& request,
                             const Tags& tags, std::optional<Time> created) {
  if (!session.markIn(tags, request.uid) || isOlder(tags, created)) return sdk::notFound();
  if (tags.contains(kKeepTag)) return keptByTag();
  return std::nullopt;
}

std::optional<Time> oldestOfInterest(Session& session, const UidFilter& uid) {
  if (!uid) return std::nullopt;
  for (const auto& part : session.hints.journal.value_or(std::vector<KnownPart>{})) {
    if (part.kind == kAnchor && !part.outputs.empty())
      return earliestCreation(tagsIn(part.outputs));
  }
  // The cache serves the last listings of a teardown, which come after the anchor has gone.
  const auto key = "start of " + *uid;
  auto known = session.cache->tagsSince(key, Time{});
  if (!known) {
    const auto anchor = readAnchor(session, *uid).value_or(std::nullopt);
    if (!anchor || !anchor->since) return std::nullopt;
    known = Tags{{kSinceTag, formatTime(*anchor->since)}};
    session.cache->putTags(key, *known, session.client.host().now());
  }
  return earliestCreation(*known);
}

std::set<std::string> anchorRegions(const Session& session, const std::string& uid) {
  std::set<std::string> regions;
  for (const auto& entry : session.cache->tagsSince(regionsKey(uid), Time{}).value_or(Tags{})) {
    regions.insert(entry.first);
  }
  return regions;
}

}  // namespace bivy::aws::marked
