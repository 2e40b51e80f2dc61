#pragma once

// The provider's kinds and their specs.

#include "plugins/kubernetes/session.hpp"

#include <bivy/sdk/kind.hpp>

#include <array>

namespace bivy::kubernetes {

/// The ConfigMap that carries the resource's expiry, hold and labels. This is its key too.
inline constexpr const char* kTerms = "terms";
inline constexpr const char* kNamespace = "namespace";
inline constexpr const char* kDefinition = "definition";
/// An object that pods need in order to start, such as a Secret or a Role.
inline constexpr const char* kSetting = "setting";
inline constexpr const char* kRelease = "release";
inline constexpr const char* kObject = "object";
inline constexpr const char* kCustomObject = "custom-object";

/// Each kind goes after those before it, so that a controller outlives what it must finalize.
inline constexpr std::array kRemovalOrder{kCustomObject, kObject,    kRelease, kSetting,
                                          kDefinition,   kNamespace, kTerms};

/// Returns the kind of part that such an object is, going by its type alone.
std::string kindFor(const ObjectId& id);

struct ObjectSpec {
  /// The whole object, without the mark.
  JsonObject object;
  /// Where the object goes if it names no namespace, and its type has one.
  std::string namespace_;
  bool wait = true;
  /// An existing object of that name is used as it is, and stays its owner's.
  bool mayBorrow = false;
  /// Only in `kTerms`: the config's login, for a destroy, whose scope holds no secret.
  std::optional<std::string> kubeconfig;
};
BOOST_DESCRIBE_STRUCT(ObjectSpec, (), (object, namespace_, wait, mayBorrow, kubeconfig))

struct ReleaseSpec {
  std::string name;
  std::string namespace_;
  /// A path from the manifest's folder, a URL, or a name in `repo`.
  std::string chart;
  std::string repo;
  std::string version;
  /// Of a local chart's files, so that an edit counts as a change. Other charts have none.
  std::string digest;
  JsonObject values;
  bool wait = true;
  Duration timeout{};
};
BOOST_DESCRIBE_STRUCT(ReleaseSpec, (),
                      (name, namespace_, chart, repo, version, digest, values, wait, timeout))

/// What the provider's kinds have in common.
template <class Spec>
class ClusterKind : public sdk::Kind<Session, Spec> {
 protected:
  /// One step of a destroy. With `clusterGoing`, it is the only one.
  virtual Result<Removal> remove(Session& session, Connection& connection,
                                 const DestroyRequest& request, bool clusterGoing) const = 0;

 private:
  /// Returns nothing, because `discoverAll` reads each type once for all kinds.
  Result<std::vector<Found>> list(Session& /*session*/,
                                  const std::optional<std::string>& /*uid*/) const final {
    return {};
  }

  Result<Removal> destroy(Session& session, const DestroyRequest& request) const final {
    return session.destroy(request, [&](Connection& connection, bool clusterGoing) {
      return remove(session, connection, request, clusterGoing);
    });
  }
};

/// Returns any kind but `kRelease`.
std::unique_ptr<sdk::Removable<Session>> objectKind(const char* name);
std::unique_ptr<sdk::Removable<Session>> releaseKind();

Result<Discovery> discoverAll(Session& session, const std::optional<std::string>& uid);

}  // namespace bivy::kubernetes
