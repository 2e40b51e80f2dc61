#include "core/store/bucket/archive.hpp"

#include <bivy/encoding.hpp>

#include <boost/algorithm/string/classification.hpp>
#include <boost/algorithm/string/split.hpp>

#include <charconv>

namespace bivy::bucket {
namespace {

constexpr std::string_view kFolder = "ended/";
constexpr int kBitsPerLabel = 4;
/// A scan reads this many objects at once, and so few that it does not need.
constexpr std::size_t kReadAhead = 16;
/// Keys count down from here, so that a listing begins with the latest life of a name.
constexpr auto kLastPosition = std::numeric_limits<std::int64_t>::max();

template <class Number>
Number fromHex(std::string_view text) {
  Number number = 0;
  std::from_chars(text.begin(), text.end(), number, 16);
  return number;
}

std::uint64_t filterOf(const StringMap& labels) {
  std::uint64_t filter = 0;
  for (const auto& [key, value] : labels) {
    auto digest = fromHex<std::uint64_t>(sha256Hex(fmt::format("{}={}", key, value)).substr(0, 16));
    for (int i = 0; i < kBitsPerLabel; ++i, digest /= 64)
      filter |= std::uint64_t{1} << (digest % 64);
  }
  return filter;
}

std::string keyOf(const Entry& tombstone) {
  return fmt::format("{}{}/{:016x}.{}.{:x}.{:x}", kFolder, tombstone.qualifiedName(),
                     kLastPosition - tombstone.position, tombstone.uid,
                     tombstone.status.endedAt.value_or(Time()).time_since_epoch().count(),
                     filterOf(tombstone.requests.document.metadata.labels));
}

}  // namespace

std::vector<Archive::Key> Archive::list(const std::string& prefix, bool firstOnly) {
  std::vector<Key> keys;
  for (const auto& text : objects_.list(std::string(kFolder) + prefix, firstOnly)) {
    std::vector<std::string> words;
    boost::split(words, text, boost::is_any_of("/."));
    if (words.size() != 7) continue;
    keys.push_back({text, words[2], words[4], kLastPosition - fromHex<std::int64_t>(words[3]),
                    Time(Duration(fromHex<std::int64_t>(words[5]))),
                    fromHex<std::uint64_t>(words[6])});
  }
  return keys;
}

std::optional<Entry> Archive::fetch(const Key& key) const {
  const auto object = objects_.get(key.text);
  if (object.etag.empty()) return std::nullopt;
  auto entry = unpack<Entry>(objects_, key.text, object.body);
  if (entry.status.live() || !isWellNamed(entry) || keyOf(entry) != key.text)
    throw damaged(objects_, key.text);
  return entry;
}

const Entry* Archive::known(const std::string& uid) const {
  const auto entry = entries_.find(uid);
  return entry == entries_.end() ? nullptr : &entry->second;
}

const Entry* Archive::read(const Key& key) {
  if (known(key.uid) == nullptr) {
    if (auto entry = fetch(key)) entries_.emplace(key.uid, *std::move(entry));
  }
  return known(key.uid);
}

void Archive::add(const std::vector<Entry>& tombstones) {
  inParallel(tombstones.size(), [&](std::size_t i) {
    objects_.put(keyOf(tombstones[i]), pack(toJson(tombstones[i])));
  });
  for (const auto& tombstone : tombstones) entries_.emplace(tombstone.uid, tombstone);
}

void Archive::dropBefore(Time time) {
  auto keys = list("");
  std::erase_if(keys, [&](const Key& key) { return key.endedAt >= time; });
  inParallel(keys.size(), [&](std::size_t i) { objects_.remove(keys[i].text); });
  for (const auto& key : keys) entries_.erase(key.uid);
  forgetListing();
}

const Entry* Archive::latest(const std::string& namespaceName, const std::string& name) {
  const auto keys = list(fmt::format("{}/{}/", namespaceName, name), true);
  return keys.empty() ? nullptr : read(keys.front());
}

const Entry* Archive::find(const std::string& uid, const std::string& where) {
  if (const auto* entry = known(uid)) return entry;
  const auto readFrom = [&](const std::vector<Key>& keys) {
    const auto key = std::ranges::find(keys, uid, &Key::uid);
    return key == keys.end() ? nullptr : read(*key);
  };
  if (!where.empty()) return readFrom(list(where + '/'));
  if (!all_) all_ = list("");
  return readFrom(*all_);
}

void Archive::scan(const Query& query, const std::function<bool(const Entry&)>& visit) {
  auto keys = list(query.namespaceName.empty() ? "" : query.namespaceName + '/');
  const auto labels = filterOf(query.labels);
  std::erase_if(keys, [&](const Key& key) {
    return (key.labels & labels) != labels || (!query.name.empty() && key.name != query.name);
  });
  std::ranges::sort(keys, {}, &Key::position);
  for (std::size_t first = 0; first < keys.size(); first += kReadAhead) {
    std::vector<std::optional<Entry>> page(std::min(kReadAhead, keys.size() - first));
    inParallel(page.size(), [&](std::size_t i) { page[i] = fetch(keys[first + i]); });
    for (auto& entry : page) {
      if (entry && !visit(entries_.try_emplace(entry->uid, *entry).first->second)) return;
    }
  }
}

}  // namespace bivy::bucket
