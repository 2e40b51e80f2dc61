#include "plugins/aws/scan.hpp"

#include <algorithm>

namespace bivy::aws {
namespace {

/// So many reads go out at once, which spares a small account any wait.
constexpr int kBurst = 4;

/// Another provider's object may be handed over to this one, so only other verdicts last.
bool staysUnwanted(const Session& session, const Tags& tags, const UidFilter& uid) {
  return !session.markIn(tags, uid) &&
         (!tags.contains(kUidTag) || valueOf(tags, kProviderTag) == session.provider);
}

/// The names of the resources that are looked for. A stranger may give one up at any time.
std::set<std::string> wantedNames(const Session& session, NameKind kind, const UidFilter& uid) {
  std::set<std::string> wanted;
  for (auto& [owner, names] : session.cache->namesSince(kind, session.hints.since)) {
    if (uid ? owner == *uid : !session.hints.ignore.contains(owner)) wanted.merge(names);
  }
  return wanted;
}

}  // namespace

Result<std::map<std::string, Tags>> scan(Session& session, const ScanType& type,
                                         const std::vector<ListedObject>& listed,
                                         const UidFilter& uid, const TagReader& read) {
  auto& host = session.client.host();
  const auto wanted = wantedNames(session, type.nameKind, uid);
  auto& denials = session.unreadable[{type.kind, type.nameKind}];
  std::map<std::string, Tags> all;
  int reads = 0;
  for (const auto& [name, version] : listed) {
    if (denials.contains(name)) continue;
    const auto key = fmt::format("{} {} {}", type.kind, name, version);
    const auto cached = session.cache->tagsSince(key, session.hints.since);
    if (cached && staysUnwanted(session, *cached, uid) && !wanted.contains(name)) {
      all[name] = *cached;
      continue;
    }
    // A second scan in one listing is answered from the shared reads, and need not wait.
    if (session.scanned.insert(key).second && ++reads > kBurst) host.pause(type.interval);
    const auto tags = read(name);
    if (!tags && !tags.error().deniedByPolicy()) return Failure(tags.error());
    if (!tags) {
      denials.emplace(name, tags.error());
    } else if (*tags) {
      all[name] = **tags;
      session.cache->putTags(key, **tags, host.now());
    }
  }
  return all;
}

void noteName(Session& session, NameKind kind, const Tags& tags, const std::string& name) {
  const auto mark = session.markIn(tags, std::nullopt);
  if (!mark || name.empty()) return;
  session.cache->putName(kind, mark->uid, name, session.client.host().now());
}

std::set<std::string> provenNames(const Session& session, NameKind kind, const std::string& uid) {
  return session.cache->namesSince(kind, session.hints.since)[uid];
}

std::vector<Unlisted> unreadableKinds(const Session& session, const UidFilter& uid) {
  // The names in a journal are read outside any scan, so a denial here is about another's object.
  if (session.hints.journal) return {};
  std::vector<Unlisted> kinds;
  for (const auto& entry : session.unreadable) {
    const auto& [kind, nameKind] = entry.first;
    const auto& denials = entry.second;
    if (denials.empty()) continue;
    Unlisted unlisted{kind, denials.begin()->second};
    unlisted.error.message.insert(
        0, fmt::format("{}{}: ", denials.begin()->first,
                       denials.size() == 1 ? "" : fmt::format(" and {} more", denials.size() - 1)));
    const auto isDenied = [&](const std::string& name) { return denials.contains(name); };
    for (const auto& [owner, names] : session.cache->namesSince(nameKind, session.hints.since)) {
      if (std::ranges::none_of(names, isDenied)) unlisted.unaffected.push_back(owner);
    }
    if (!uid || std::ranges::count(unlisted.unaffected, *uid) == 0) {
      kinds.push_back(std::move(unlisted));
    }
  }
  return kinds;
}

}  // namespace bivy::aws
