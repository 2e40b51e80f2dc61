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
const Map::mapped_type* lookUp(const Map& map, const typename Map::key_type& key) {
  const auto entry = map.find(key);
  return entry == map.end() ? nullptr : &entry->second;
}

}  // namespace

template <class Visit>
void Index::forEachIn(const std::string& namespaceName, Visit visit) const {
  for (auto each = resources_.lower_bound({namespaceName});
       each != resources_.end() && each->first.namespace_ == namespaceName; ++each) {
    visit(each->second);
  }
}

void Index::setResource(const kube::Key& key, std::optional<Entry> entry) {
  const std::lock_guard lock(mutex_);
  const auto old = resources_.extract(key);
  if (old) {
    keys_.erase(old.mapped().uid);
    wake_(old.mapped().uid);
  }
  forEachIn(key.namespace_, [&](const Entry& other) {
    const auto& name = other.key.name;
    if (mentions(other, key.name) || (entry && mentions(*entry, name)) ||
        (old && mentions(old.mapped(), name))) {
      wake_(other.uid);
    }
  });
  if (!entry) return;
  keys_[entry->uid] = key;
  wake_(entry->uid);
  resources_.emplace(key, std::move(*entry));
}

void Index::setOwned(Owned& objects, const kube::Key& key, const std::string& uid) {
  if (const auto old = objects.extract(key)) wake_(old.mapped());
  if (isUid(uid)) wake_(objects[key] = uid);
}

/// A null `metadata` means that the Secret was deleted.
void Index::setSecret(const kube::Key& key, const kube::Metadata* metadata) {
  const std::lock_guard lock(mutex_);
  const bool atHome = key.namespace_ == settings_.home;
  if (const auto uid = uidAfter(kRecordPrefix, key.name); atHome && !uid.empty()) {
    records_.erase(uid);
    if (metadata != nullptr) records_[uid] = endOf(*metadata);
    return wake_(uid);
  }
  if (const auto uid = uidAfter(kCopyPrefix, key.name); atHome && !uid.empty()) {
    copies_.erase(uid);
    if (metadata != nullptr) copies_[uid] = ownerOf(*metadata);
    return wake_(uid);
  }
  // Someone's copy of an outputs Secret has its label too, but another name or namespace.
  const auto owner = metadata != nullptr ? ownerOf(*metadata) : kube::Key();
  const bool isOutputs = kube::Key{owner.namespace_, outputsNameOf(owner.name)} == key;
  setOwned(outputs_, key, isOutputs ? metadata->label(kUidLabel) : "");
  forEachIn(key.namespace_, [&](const Entry& entry) {
    if (contains(entry.secrets, key.name) || outputsNameOf(entry.key.name) == key.name) {
      wake_(entry.uid);
    }
  });
}

kube::Observer Index::resourceObserver() {
  return {[this](const Json& object) {
            const ResourceObject resource(object);
            setResource(resource.key(), entryOf(resource));
          },
          [this](const kube::Key& key) { setResource(key, std::nullopt); }};
}

kube::Observer Index::secretObserver() {
  return {[this](const Json& object) {
            const auto metadata = kube::metadataOf(object);
            setSecret(metadata.key(), &metadata);
          },
          [this](const kube::Key& key) { setSecret(key, nullptr); }};
}

kube::Observer Index::agentObserver(Owned& agents) {
  const auto set = [this, &agents](const kube::Key& key, const std::string& uid) {
    const std::lock_guard lock(mutex_);
    setOwned(agents, key, uid);
  };
  return {[set](const Json& object) {
            const auto metadata = kube::metadataOf(object);
            set(metadata.key(), metadata.deletionTimestamp ? "" : metadata.label(kUidLabel));
          },
          [set](const kube::Key& key) { set(key, ""); }};
}

std::optional<Index::Entry> Index::byUid(const std::string& uid) const {
  const std::lock_guard lock(mutex_);
  const auto* key = lookUp(keys_, uid);
  return key != nullptr ? std::optional(resources_.at(*key)) : std::nullopt;
}

std::optional<Index::Entry> Index::byKey(const kube::Key& key) const {
  const std::lock_guard lock(mutex_);
  const auto* entry = lookUp(resources_, key);
  return entry != nullptr ? std::optional(*entry) : std::nullopt;
}

std::vector<Index::Entry> Index::referrers(const kube::Key& key) const {
  const std::lock_guard lock(mutex_);
  std::vector<Entry> entries;
  forEachIn(key.namespace_, [&](const Entry& entry) {
    if (entry.key != key && mentions(entry, key.name)) entries.push_back(entry);
  });
  return entries;
}

std::vector<Index::Entry> Index::closure(const std::string& namespaceName,
                                         std::vector<std::string> names) const {
  const std::lock_guard lock(mutex_);
  std::vector<Entry> entries;
  for (std::set<std::string> seen; !names.empty();) {
    const auto* entry = lookUp(resources_, {namespaceName, names.back()});
    names.pop_back();
    if (entry == nullptr || !seen.insert(entry->uid).second) continue;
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
  const auto* owner = lookUp(copies_, uid);
  const auto* endedAt = lookUp(records_, uid);
  return {.owner = owner != nullptr ? std::optional(*owner) : std::nullopt,
          .record = endedAt != nullptr,
          .endedAt = endedAt != nullptr ? *endedAt : std::nullopt,
          .jobs = keysIn(jobs_),
          .pods = keysIn(pods_),
          .outputs = keysIn(outputs_)};
}

}  // namespace bivy::pods
