#include "core/lifecycle/garbage.hpp"

namespace bivy {

void addTerms(MarkGroup& group, const Terms& terms) {
  auto& all = group.terms ? *group.terms : group.terms.emplace(terms);
  all.expires = all.expires && terms.expires ? std::max(all.expires, terms.expires) : std::nullopt;
  all.hold |= terms.hold;
  all.labels.insert(terms.labels.begin(), terms.labels.end());
}

bool affects(const Unlisted& unlisted, const std::string& uid) {
  return std::ranges::count(unlisted.unaffected, uid) == 0;
}

std::vector<MarkGroup> groupByUid(const std::vector<Found>& listing) {
  std::map<std::string, MarkGroup> byUid;
  for (const auto& found : listing) {
    const auto& mark = found.mark;
    if (mark.uid.empty()) continue;
    auto& group = byUid[mark.uid];
    group.uid = mark.uid;
    if (group.name.empty()) group.name = mark.name;
    if (mark.terms) addTerms(group, *mark.terms);
    if (mark.origin && group.origin == Origin{}) group.origin = *mark.origin;
    group.lastAttempt = std::max(group.lastAttempt, mark.attempt);
    group.parts.push_back({found.kind, found.id});
  }
  std::vector<MarkGroup> groups;
  groups.reserve(byUid.size());
  for (auto& [uid, group] : byUid) groups.push_back(std::move(group));
  return groups;
}

Verdict judge(const MarkGroup& group, const Selection& selection, const Evidence& evidence,
              bool tombstoned) {
  const auto terms = group.terms.value_or(Terms{});
  const bool named = selection.uid.value_or(group.uid) == group.uid &&
                     std::ranges::includes(terms.labels, selection.labels);
  const auto& space = selection.namespaceName;
  if (!named || (space && !group.name.starts_with(*space + '/'))) return Verdict::NotNamed;
  if (terms.hold && !(selection.uid && selection.force)) return Verdict::Held;
  if (!selection.empty()) return Verdict::Named;
  if (tombstoned) return Verdict::Tombstoned;
  if (!terms.expires || *terms.expires > evidence.began) return Verdict::Live;
  if (*terms.expires + kGraceInSettles * evidence.settle > evidence.began) return Verdict::Grace;
  return evidence.complete ? Verdict::Expired : Verdict::Unconfirmed;
}

}  // namespace bivy
