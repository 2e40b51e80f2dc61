#pragma once

// What the updates of all AWS kinds share: changes to tags and other maps, and their drift.

#include "plugins/aws/session.hpp"

namespace bivy::aws {

/// The entries that an update still has to write, and the keys that it still has to remove.
struct MapChange {
  StringMap put;
  std::vector<std::string> remove;

  bool empty() const { return put.empty() && remove.empty(); }
};

/// Leaves alone the entries of `shown` that are the same in `to` and in all of `from`.
MapChange changeOfMap(const std::vector<StringMap>& from, const StringMap& to,
                      const StringMap& shown);

/// The same for a map of a spec. `field` is a member of `Spec`, or a function of it.
template <class Spec, class Field>
MapChange changeOfMap(const sdk::SpecChange<Spec>& change, const Field& field,
                      const StringMap& shown) {
  std::vector<StringMap> from;
  from.reserve(change.from.size());
  for (const auto& spec : change.from) from.push_back(std::invoke(field, spec));
  return changeOfMap(from, std::invoke(field, change.to), shown);
}

template <class Spec>
bool differOnlyInTags(Spec from, const Spec& to) {
  from.tags = to.tags;
  return toJson(from) == toJson(to);
}

inline UpdateStep absent() { return {{Presence::Absent}}; }

/// Writes `change` on an object that was just seen with `shown`, if those hold our mark.
Result<UpdateStep> writeTags(const Session& session, const Tags& shown,
                             const UpdateRequest& request, const MapChange& change,
                             const TagWriter& writer);

/// Takes the first step of every update, and the only one of most. The state is `Ready` if the
/// object is ours.
template <class Spec>
Result<UpdateStep> updateTags(const Session& session, const Tags& shown,
                              const sdk::SpecChange<Spec>& change, const UpdateRequest& request,
                              const TagWriter& writer) {
  return writeTags(session, shown, request, changeOfMap(change, &Spec::tags, shown), writer);
}

/// Notes a field that the cloud shows with another value than the spec's.
template <class Value>
void addDrift(Observation& seen, std::string_view field, const Value& wanted, const Value& shown) {
  if (wanted != shown) seen.drift.push_back(fmt::format("{} is {}, not {}", field, shown, wanted));
}

/// Notes each entry of `wanted` that `shown` lacks or has otherwise. `noun` names an entry.
void addMapDrift(Observation& seen, std::string_view noun, const StringMap& wanted,
                 const StringMap& shown);

inline Observation withTagDrift(Observation seen, const Tags& wanted, const Tags& shown) {
  if (seen.state == Presence::Ready) addMapDrift(seen, "tag", wanted, shown);
  return seen;
}

}  // namespace bivy::aws
