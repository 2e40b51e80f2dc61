#pragma once

#include "plugins/openstack/specs.hpp"

#include <bivy/openstack/client.hpp>

#include <map>
#include <mutex>
#include <optional>
#include <set>
#include <string>
#include <vector>

namespace bivy::openstack {

/// Maps the names in configs to objects. Planning fills it, so that a create seldom has to read
/// before it writes. Several threads may use it at once.
class Directory {
 public:
  std::optional<Object> get(const std::string& key);
  void put(const std::string& key, Object object);

 private:
  std::mutex mutex_;
  std::map<std::string, Object> entries_;
};

/// A Neutron that lacks the extension has no such field, and applies security groups everywhere.
inline bool hasPortSecurity(const Object& network) {
  return network.text("port_security_enabled") != "false";
}

/// What the kinds need during one call.
class Session {
 public:
  Session(Host& host, Login& login, Directory& directory, const Scope& scope);

  Client client;
  /// The listings' notices for the user, which `discover` passes on.
  std::vector<std::string> notices;

  /// The project's objects, read once. A service that the catalog lacks has none.
  Result<std::vector<Object>> inventory(const Collection& collection);

  /// From now on each name is looked up once more, whatever it stood for in earlier calls.
  void distrustDirectory() { trustsDirectory_ = false; }

  /// The one object with this id or name. A failure to find just one is a mistake at `field`.
  Result<Object> resolve(const Collection& collection, const std::string& name,
                         const std::string& field = {});

  /// The subnet that is named, or else the only IPv4 one. Empty if there is no such choice.
  Result<Object> subnetOf(const BorrowedNetwork& borrowed);

  /// The `field` of each choice that the cloud offers. None if its policy hides them.
  Result<std::vector<std::string>> namesIn(const Collection& collection, const char* field);

  /// Lists the zones of `kServerZones` or `kVolumeZones`.
  Result<std::vector<std::string>> zones(const Collection& collection) {
    return namesIn(collection, "zoneName");
  }

 private:
  Result<std::vector<Object>> candidates(const Collection& collection, const std::string& name);
  Result<Object> remembered(const std::string& key, const std::function<Result<Object>()>& lookUp);

  Directory& directory_;
  std::string place_;
  bool trustsDirectory_ = true;
  std::set<std::string> lookedUp_;
  std::map<std::string, Result<std::vector<Object>>> inventories_;
};

}  // namespace bivy::openstack
