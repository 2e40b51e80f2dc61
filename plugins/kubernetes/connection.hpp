#pragma once

// One cluster, in which objects of any type are found by group, kind and name.

#include "plugins/kubernetes/common/objects.hpp"
#include "plugins/kubernetes/login.hpp"

namespace bivy::kubernetes {

inline constexpr const char* kDefaultNamespace = "default";
inline const kube::Type kDefinitions{"apiextensions.k8s.io/v1", "CustomResourceDefinition",
                                     "customresourcedefinitions", false};

std::string groupOf(const std::string& apiVersion);

/// Names an object in whatever version the cluster serves it.
struct ObjectId {
  std::string group;
  std::string kind;
  kube::Key key;

  /// An object that names no namespace gets `fallback`, even if its type turns out to have none.
  static ObjectId of(const Json& object, const std::string& fallback = {});
  static ObjectId parse(const std::string& text);

  auto operator<=>(const ObjectId&) const = default;

  bool is(const kube::Type& type) const;
  /// Returns `Kind.group`, or only the kind in the core group.
  std::string typeName() const;
  /// Returns `Kind.group/namespace/name`, without a namespace if it has none.
  std::string text() const;
};

/// An object as the cluster has it.
struct Object {
  Object(kube::Type ofType, Json stored)
      : type(std::move(ofType)), json(std::move(stored)), metadata(kube::metadataOf(json)) {}

  ObjectId id() const { return {groupOf(type.apiVersion), type.kind, metadata.key()}; }

  kube::Type type;
  /// In a listing, this has only the metadata.
  Json json;
  kube::Metadata metadata;
};
using Objects = std::vector<Object>;

/// The types whose objects can be listed and deleted.
struct Catalog {
  /// Each type in every version, the preferred one first.
  std::vector<kube::Type> versions;
  /// The groups whose own server is down, so that their types are unknown.
  std::vector<std::string> unavailable;

  /// Returns each type once, without events.
  std::vector<kube::Type> types() const;
};
/// Catalogs by their login's digest.
using Catalogs = Recent<std::shared_ptr<const Catalog>>;

Error unavailableGroup(const std::string& group);

/// Returns the uid of `kube-system`, which no other cluster shares. It gives up quickly.
Result<std::string> clusterIdOf(Host& host, const kube::Cluster& cluster);

class Connection {
 public:
  Connection(Host& host, Login withLogin, std::string clusterId, Catalogs& catalogs)
      : login(std::move(withLogin)),
        client(host, login.cluster),
        clusterId_(std::move(clusterId)),
        catalogs_(catalogs) {}

  const std::string& clusterId() const { return clusterId_; }

  /// Checks that the login leads to the resource's cluster. Nothing is changed, and nothing counts
  /// as absent, without this.
  Result<> confirm();

  /// Returns the cluster's version, such as `v1.34.1`.
  Result<std::string> version() const;

  /// Reads the catalog, at most once for each connection.
  Result<const Catalog*> freshCatalog();
  /// Returns nothing if the cluster does not serve the type. An empty `apiVersion` is any.
  Result<std::optional<kube::Type>> typeOf(const ObjectId& id, const std::string& apiVersion = {});

  Result<std::optional<Object>> find(const ObjectId& id);
  /// Returns the metadata of those that exist, with one listing for each type and namespace.
  Result<Objects> findAll(const std::vector<ObjectId>& ids);
  /// Lists metadata.
  Result<Objects> list(const kube::Type& type, kube::Query query = {}) const;

  const Login login;
  const kube::Client client;

 private:
  std::string clusterId_;
  bool confirmed_ = false;
  Catalogs& catalogs_;
  std::shared_ptr<const Catalog> fresh_;
};

}  // namespace bivy::kubernetes
