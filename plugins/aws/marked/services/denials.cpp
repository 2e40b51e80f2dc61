#include "plugins/aws/marked/services/denials.hpp"

namespace bivy::aws::services {
namespace {

bool says(const Error& error, std::string_view words) {
  return error.message.find(words) != std::string::npos;
}

bool anyBeginsWith(const std::map<std::string, Tags>& tagged, const std::string& start) {
  const auto next = tagged.lower_bound(start);
  return next != tagged.end() && next->first.starts_with(start);
}

}  // namespace

/// A teardown's last listing may have nothing left to read, so its earlier listings count too.
bool Denials::mayReadOthers(const Probe& probe) {
  const auto key = fmt::format("may {} {}", verb_, kind_);
  if (session_.cache->tagsSince(key, session_.hints.since)) return true;
  if (!mayRead_ && !(probe && probe())) return false;
  session_.cache->putTags(key, {}, session_.client.host().now());
  return true;
}

std::map<std::string, Tags> Denials::judge(const Probe& probe) {
  const bool mayRead = mayReadOthers(denied_.empty() ? Probe() : probe);
  if (denied_.empty()) return {};
  const auto tagged = taggedObjects(session_, uid_);
  auto& unreadable = session_.unreadable[{kind_, NameKind::Cluster}];
  std::map<std::string, Tags> marked;
  for (const auto& [id, arn, error] : denied_) {
    const bool isAboutObject = mayRead || says(error, "resource-based policy");
    // Without the tagging API, only a deliberate protection speaks for a stranger's object.
    const bool mayBeOurs =
        !isAboutObject || (arn.empty() && !says(error, "explicit deny")) ||
        (arn.ends_with('*') && tagged && anyBeginsWith(*tagged, arn.substr(0, arn.size() - 1)));
    if (mayBeOurs) {
      unreadable.emplace(id, error);
    } else if (!tagged && !arn.empty()) {
      auto unknown = tagged.error();
      unknown.message.insert(0, "its tags may not be read, and the tagging API cannot tell: ");
      unreadable.emplace(id, std::move(unknown));
    } else if (tagged && tagged->contains(arn)) {
      marked[id] = tagged->at(arn);
    } else {
      session_.notices.push_back(fmt::format(
          "the tags of {} {} may not be read, so it is taken for someone else's and left alone",
          kind_, id));
    }
  }
  return marked;
}

void addUnreadable(Discovery& discovery, Session& session) {
  for (const auto& [key, denials] : std::exchange(session.unreadable, {})) {
    if (denials.empty()) continue;
    auto& unlisted = discovery.unlisted.emplace_back(Unlisted{key.first, denials.begin()->second});
    unlisted.error.message.insert(
        0, fmt::format("{}{}: ", denials.begin()->first,
                       denials.size() == 1 ? "" : fmt::format(" and {} more", denials.size() - 1)));
  }
}

}  // namespace bivy::aws::services
