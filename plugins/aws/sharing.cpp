#include "plugins/aws/sharing.hpp"

#include <algorithm>

namespace bivy::aws {
namespace {

/// The uid of the previous owner.
constexpr const char* kHandedFromTag = "bivy.dev/handed-from";
/// The time until which a delete may land. It lapses, since the owner may never be heard of again.
constexpr const char* kLeavingTag = "bivy.dev/leaving-until";

/// How long a delete may take to be sent and to show, with room for clocks that differ.
constexpr Duration kDeleteWindow = 90s;
constexpr Duration kAnnouncementLife = 2 * kDeleteWindow;

Duration announcedFor(const Session& session, const Tags& tags) {
  return parseTime(valueOf(tags, kLeavingTag)).value_or(Time{}) - session.client.host().now();
}

Result<> writeMark(const SharedObject& object, const std::string& from, const Mark& heir) {
  auto wanted = tagsOf(heir);
  wanted[kHandedFromTag] = from;
  if (object.tags.contains(kLeavingTag)) wanted[kLeavingTag] = "";
  // The old labels go first: a sweep that found one under the new uid would take the heir.
  std::vector<std::string> unwanted;
  for (const auto& [key, value] : tagsOf(anyMarkIn(object.tags).value_or(Mark{}))) {
    if (object.tags.contains(key) && !wanted.contains(key)) unwanted.push_back(key);
  }
  if (!unwanted.empty()) BIVY_TRY(object.writer.remove(unwanted));
  return object.writer.put(wanted);
}

}  // namespace

bool wasHandedOverBy(const Tags& tags, const std::string& uid) {
  const auto mark = anyMarkIn(tags);
  return mark && mark->uid != uid && valueOf(tags, kHandedFromTag) == uid;
}

bool answersFor(const Session& session, const Tags& tags, const std::string& uid) {
  return session.markIn(tags, uid) || wasHandedOverBy(tags, uid);
}

Result<std::optional<Removal>> handOver(Session& session, const SharedObject& object,
                                        const std::string& uid, const FindHeirs& findHeirs) {
  const auto heirs = BIVY_TRY(findHeirs());
  if (heirs.empty()) return std::nullopt;
  if (std::ranges::count(heirs, valueOf(object.tags, kUidTag), &Mark::uid) > 0) {
    return sdk::removed();
  }
  const auto& heir = heirs.front();
  BIVY_TRY(writeMark(object, uid, heir));
  // The heir may have ended in the meantime, and then the next call decides again.
  if (std::ranges::count(BIVY_TRY(findHeirs()), heir.uid, &Mark::uid) == 0) return Removal{};
  session.client.host().log(LogLevel::Warning,
                            fmt::format("{} stays, and now belongs to {}", object.id, heir.name));
  return sdk::removed();
}

bool isLeaving(const Session& session, const Tags& tags) {
  return announcedFor(session, tags) > Duration::zero();
}

Result<bool> announceRemoval(const Session& session, const SharedObject& object) {
  if (announcedFor(session, object.tags) >= kDeleteWindow) return true;
  const auto until = session.client.host().now() + kAnnouncementLife;
  BIVY_TRY(object.writer.put({{kLeavingTag, formatTime(until)}}));
  return false;
}

Result<> cancelRemoval(const Session& session, const SharedObject& object) {
  return isLeaving(session, object.tags) ? object.writer.put({{kLeavingTag, ""}}) : Result<>();
}

}  // namespace bivy::aws
