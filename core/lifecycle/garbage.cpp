#include "core/lifecycle/garbage.hpp"

namespace bivy {
namespace {

void combine(Terms& all, const Terms& one) {
  all.expires = all.expires && one.expires ? std::max(all.expires, one.expires) : std::nullopt;
  all.hold |= one.hold;
  all.labels.insert(one.labels.begin(), one.labels.end());
}

}  // namespace

bool matches(const StringMap& labels, const StringMap& wanted) {
  return std::ranges::includes(labels, wanted);
}

std::vector<Group> groupByUid(const std::vector<Found>& listing) {
  std::map<std::string, Group> byUid;
  for (const auto& found : listing) {
    const auto& mark = found.mark;
    if (mark.uid.empty()) continue;
    auto& group = byUid[mark.uid];
    group.uid = mark.uid;
    if (group.name.empty()) group.name = mark.name;
    if (mark.terms && group.terms) combine(*group.terms, *mark.terms);
    if (!group.terms) group.terms = mark.terms;
    group.parts.push_back({found.kind, found.id});
  }
  std::vector<Group> groups;
  groups.reserve(byUid.size());
  for (auto& [uid, group] : byUid) groups.push_back(std::move(group));
  return groups;
}

Verdict judge(const Group& group, const Selection& selection, const Evidence& evidence,
              bool tombstoned) {
  const auto terms = group.terms.value_or(Terms{});
  const bool named =
      selection.uid.value_or(group.uid) == group.uid && matches(terms.labels, selection.labels);
  if (!named) return Verdict::NotNamed;
  if (terms.hold && !(selection.uid && selection.force)) return Verdict::Held;
  if (!selection.empty()) return Verdict::Named;
  if (tombstoned) return Verdict::Tombstoned;
  // What was not listed may carry a later expiry.
  const bool expired = evidence.complete && terms.expires &&
                       *terms.expires + kGraceInSettles * evidence.settle <= evidence.began;
  return expired ? Verdict::Expired : Verdict::Live;
}

}  // namespace bivy
