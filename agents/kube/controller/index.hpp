#pragma once

#include "agents/kube/controller/resource_object.hpp"
#include "agents/kube/settings.hpp"

#include <functional>
#include <map>
#include <mutex>

namespace bivy::pods {

/// The controller's cache of the cluster, for any thread. It says which resources to reconcile and
/// who their neighbours are. It may lag, so whatever a decision rests on is read anew.
class Index {
 public:
  struct Entry {
    kube::Key key;
    std::string uid;
    std::int64_t generation = 0;
    bool deleted = false;
    bool failed = false;
    /// The status names a record that has not ended.
    bool needsDestroy = false;
    /// The dependencies in the spec, and those in the status.
    std::vector<std::string> dependsOn;
    std::vector<std::string> conflictsWith;
    std::vector<std::string> secrets;
  };

  /// The objects that the controller has made for one uid.
  struct OwnedObjects {
    /// The Resource that the copy of the credentials is for, while there is a copy.
    std::optional<kube::Key> owner;
    bool record = false;
    std::optional<Time> endedAt;
    std::vector<kube::Key> jobs;
    /// Agents' pods that have no Job.
    std::vector<kube::Key> pods;
    std::vector<kube::Key> outputs;
  };

  /// `wake` gets the uid of each resource that a change affects.
  Index(const Settings& settings, std::function<void(const std::string&)> wake)
      : settings_(settings), wake_(std::move(wake)) {}

  // A null `object` was deleted. All but the first of these need only its metadata.
  void resourceChanged(const kube::Key& key, const Json* object);
  void secretChanged(const kube::Key& key, const Json* object);
  void jobChanged(const kube::Key& key, const Json* object) { setAgent(jobs_, key, object); }
  void podChanged(const kube::Key& key, const Json* object) { setAgent(pods_, key, object); }

  std::optional<Entry> byUid(const std::string& uid) const;
  std::optional<Entry> byKey(const kube::Key& key) const;
  /// Returns the Resources that name `key` in `dependsOn` or `conflictsWith`.
  std::vector<Entry> referrers(const kube::Key& key) const;
  /// Returns the named Resources and all that they depend on, as far as they exist.
  std::vector<Entry> closure(const std::string& namespaceName,
                             std::vector<std::string> names) const;
  OwnedObjects objectsOf(const std::string& uid) const;

 private:
  /// Maps objects to the uid that each was made for.
  using Owned = std::map<kube::Key, std::string>;

  void setAgent(Owned& agents, const kube::Key& key, const Json* object);
  void setOwned(Owned& objects, const kube::Key& key, const std::string& uid);

  const Settings& settings_;
  std::function<void(const std::string&)> wake_;
  mutable std::mutex mutex_;
  std::map<kube::Key, Entry> resources_;
  std::map<std::string, kube::Key> keys_;
  std::map<std::string, kube::Key> copies_;
  std::map<std::string, std::optional<Time>> records_;
  Owned jobs_;
  Owned pods_;
  Owned outputs_;
};

}  // namespace bivy::pods
