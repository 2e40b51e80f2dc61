#include "plugins/aws/update.hpp"

namespace bivy::aws {
namespace {

bool has(const StringMap& map, const StringMap::value_type& entry) {
  const auto found = map.find(entry.first);
  return found != map.end() && found->second == entry.second;
}

}  // namespace

MapChange changeOfMap(const std::vector<StringMap>& from, const StringMap& to,
                      const StringMap& shown) {
  MapChange change;
  for (const auto& entry : to) {
    const auto had = [&](const StringMap& earlier) { return has(earlier, entry); };
    if (!has(shown, entry) && !std::ranges::all_of(from, had)) change.put.insert(entry);
  }
  for (const auto& entry : shown) {
    const auto had = [&](const StringMap& earlier) { return earlier.contains(entry.first); };
    if (!to.contains(entry.first) && std::ranges::any_of(from, had)) {
      change.remove.push_back(entry.first);
    }
  }
  return change;
}

Result<UpdateStep> writeTags(const Session& session, const Tags& shown,
                             const UpdateRequest& request, const MapChange& change,
                             const TagWriter& writer) {
  const auto seen =
      judgeByMark(session, shown, {request, request.id}, {Presence::Ready, request.id});
  if (seen.state != Presence::Ready) return UpdateStep{seen};
  // Removing comes first, since an object has room for only so many.
  if (!change.remove.empty()) BIVY_TRY(writer.remove(change.remove));
  if (change.put.empty()) return sdk::updated();
  auto written = writer.put(change.put);
  if (written) return sdk::updated();
  written.error().refused &= change.remove.empty();
  return Failure(written.error());
}

void addMapDrift(Observation& seen, std::string_view noun, const StringMap& wanted,
                 const StringMap& shown) {
  for (const auto& [key, value] : wanted) {
    const auto field = fmt::format("the {} {}", noun, key);
    if (shown.contains(key)) {
      addDrift(seen, field, value, shown.at(key));
    } else {
      seen.drift.push_back(field + " is missing");
    }
  }
}

}  // namespace bivy::aws
