#include "agents/kube/controller/index.hpp"

#include "agents/kube/controller/credentials.hpp"
#include "core/model/text.hpp"

namespace bivy::pods {
namespace {

Index::Entry entryOf(const ResourceObject& resource) {
  Index::Entry entry{.key = resource.key(),
                     .uid = resource.uid,
                     .generation = resource.metadata.generation,
                     .deleted = resource.deleted(),
                     .failed = kube::isTrue(resource.status.conditions, "Failed"),
                     .needsDestroy = resource.status.record && !resource.status.endedAt,
                     .dependsOn = resource.status.dependsOn,
                     .secrets = resource.agent.credentialSecrets()};
  if (!resource.document) return entry;
  for (const auto& name : resource.document->spec.dependsOn) {
    if (!contains(entry.dependsOn, name)) entry.dependsOn.push_back(name);
  }
  entry.conflictsWith = resource.document->spec.conflictsWith;
  return entry;
}

bool mentions(const Index::Entry& entry, const std::string& name) {
  return contains(entry.dependsOn, name) || contains(entry.conflictsWith, name);
}

/// Returns whether `text` is a well-formed uid, and so may go into a name.
bool isUid(std::string_view text) {
  return text.size() == 32 && text.find_first_not_of("0123456789abcdef") == std::string_view::npos;
}

std::string uidAfter(std::string_view prefix, const std::string& name) {
  const auto rest = name.starts_with(prefix) ? name.substr(prefix.size()) : "";
  return isUid(rest) ? rest : "";
}

kube::Key ownerOf(const kube::Metadata& metadata) {
  const auto text = metadata.annotation(kResourceKey);
  const auto slash = text.find('/');
  return slash == std::string::npos ? kube::Key()
                                    : kube::Key{text.substr(0, slash), text.substr(slash + 1)};
}

std::optional<Time> endOf(const kube::Metadata& metadata) {
  const auto sinceEpoch = parseDuration(metadata.label(kEndedLabel) + 's');
  return sinceEpoch ? std::optional(Time(*sinceEpoch)) : std::nullopt;
}

template <class Map>
std::optional<typename Map::mapped_type> lookUp(const Map& map, const typename Map::key_type& key) {
  const auto entry = map.find(key);
  return entry == map.end() ? std::nullopt : std::make_optional(entry->second);
}

}  // namespace

void Index::resourceChanged(const kube::Key& key, const Json* object) {
  auto entry = object != nullptr ? std::optional(entryOf(ResourceObject(*object))) : std::nullopt;
  const std::lock_guard lock(mutex_);
  const auto old = resources_.extract(key);
  if (old) {
    keys_.erase(old.mapped().uid);
    wake_(old.mapped().uid);
  }
  for (const auto& other : std::views::values(inNamespace(resources_, key.namespace_))) {
    const auto& name = other.key.name;
    if (mentions(other, key.name) || (entry && mentions(*entry, name)) ||
        (old && mentions(old.mapped(), name))) {
      wake_(other.uid);
    }
  }
  if (!entry) return;
  keys_[entry->uid] = key;
  wake_(entry->uid);
  resources_.emplace(key, std::move(*entry));
}

void Index::setOwned(Owned& objects, const kube::Key& key, const std::string& uid) {
  if (const auto old = objects.extract(key)) wake_(old.mapped());
  if (isUid(uid)) wake_(objects[key] = uid);
}

void Index::secretChanged(const kube::Key& key, const Json* object) {
  const auto metadata = object != nullptr ? kube::metadataOf(*object) : kube::Metadata();
  const std::lock_guard lock(mutex_);
  const bool atHome = key.namespace_ == settings_.home;
  if (const auto uid = uidAfter(kRecordPrefix, key.name); atHome && !uid.empty()) {
    records_.erase(uid);
    if (object != nullptr) records_[uid] = endOf(metadata);
    return wake_(uid);
  }
  if (const auto uid = uidAfter(kCopyPrefix, key.name); atHome && !uid.empty()) {
    copies_.erase(uid);
    if (object != nullptr) copies_[uid] = ownerOf(metadata);
    return wake_(uid);
  }
  // Someone's copy of an outputs Secret has its label too, but another name or namespace.
  const auto owner = ownerOf(metadata);
  const bool isOutputs = kube::Key{owner.namespace_, outputsNameOf(owner.name)} == key;
  setOwned(outputs_, key, isOutputs ? metadata.label(kUidLabel) : "");
  for (const auto& entry : std::views::values(inNamespace(resources_, key.namespace_))) {
    if (contains(entry.secrets, key.name) || outputsNameOf(entry.key.name) == key.name) {
      wake_(entry.uid);
    }
  }
}

void Index::setAgent(Owned& agents, const kube::Key& key, const Json* object) {
  const auto metadata = object != nullptr ? kube::metadataOf(*object) : kube::Metadata();
  const std::lock_guard lock(mutex_);
  setOwned(agents, key, metadata.deletionTimestamp ? "" : metadata.label(kUidLabel));
}

std::optional<Index::Entry> Index::byUid(const std::string& uid) const {
  const std::lock_guard lock(mutex_);
  const auto key = lookUp(keys_, uid);
  return key ? std::optional(resources_.at(*key)) : std::nullopt;
}

std::optional<Index::Entry> Index::byKey(const kube::Key& key) const {
  const std::lock_guard lock(mutex_);
  return lookUp(resources_, key);
}

std::vector<Index::Entry> Index::referrers(const kube::Key& key) const {
  const std::lock_guard lock(mutex_);
  std::vector<Entry> entries;
  for (const auto& entry : std::views::values(inNamespace(resources_, key.namespace_))) {
    if (entry.key != key && mentions(entry, key.name)) entries.push_back(entry);
  }
  return entries;
}

std::vector<Index::Entry> Index::closure(const std::string& namespaceName,
                                         std::vector<std::string> names) const {
  const std::lock_guard lock(mutex_);
  std::vector<Entry> entries;
  for (std::set<std::string> seen; !names.empty();) {
    const auto entry = lookUp(resources_, {namespaceName, names.back()});
    names.pop_back();
    if (!entry || !seen.insert(entry->uid).second) continue;
    entries.push_back(*entry);
    std::ranges::copy(entry->dependsOn, std::back_inserter(names));
  }
  return entries;
}

Index::OwnedObjects Index::objectsOf(const std::string& uid) const {
  const std::lock_guard lock(mutex_);
  const auto keysIn = [&](const Owned& objects) {
    std::vector<kube::Key> keys;
    for (const auto& [key, owner] : objects) {
      if (owner == uid) keys.push_back(key);
    }
    return keys;
  };
  return {.owner = lookUp(copies_, uid),
          .record = records_.contains(uid),
          .endedAt = lookUp(records_, uid).value_or(std::nullopt),
          .jobs = keysIn(jobs_),
          .pods = keysIn(pods_),
          .outputs = keysIn(outputs_)};
}

}  // namespace bivy::pods
