#pragma once

// The names, the watch and the small writes that the controller and the gates share.

#include "core/model/resource.hpp"

#include <bivy/kube/client.hpp>

#include <ranges>

namespace bivy {

inline const kube::Type kResources{kApiVersion, "Resource", "resources"};
inline const kube::Type kPools{kApiVersion, "Pool", "pools"};
inline const kube::Type kClaims{kApiVersion, "Claim", "claims"};

/// A Resource or Claim has this finalizer, followed by a Job's name, while that Job uses it.
inline const std::string kInUsePrefix = "in-use.bivy.dev/";
/// Every agent's Job and pod has this label, which says `create`, `check` or `destroy`.
inline constexpr const char* kTaskLabel = "bivy.dev/task";
/// This label of a Job names the LocalQueue of Kueue in which it waits.
inline constexpr const char* kQueueLabel = "kueue.x-k8s.io/queue-name";

/// The reason of a Resource's `Failed` condition once it has expired.
inline constexpr const char* kExpired = "Expired";

/// The reason and message of a condition.
struct Cause {
  enum class Report { Warning, Normal, None };

  std::string reason;
  std::string message;
  /// The type of the Event with which the controller reports the cause.
  Report report = Report::Warning;
};

/// The delay after which a step runs again, even if nothing changes.
using Recheck = std::optional<Duration>;

/// Decodes the value at a JSON pointer. A value that is absent or malformed gives `T()`.
template <class T>
T readAt(const Json& object, std::string_view pointer) {
  return fromJson<T>(kube::valueAt(object, pointer)).value_or(T());
}

/// Returns the entries of one namespace, from a map whose key is a `kube::Key`.
template <class Map>
auto inNamespace(const Map& map, const std::string& name) {
  return std::ranges::subrange(map.lower_bound({name}), map.lower_bound({name + '\0'}));
}

/// Runs `kube::reflect`, and logs its failures. `changed` gets null for a deleted object.
void follow(const kube::Client& client, const kube::Type& type, const kube::Query& query,
            const std::function<void(const kube::Key&, const Json*)>& changed,
            const std::function<void()>& synced = {});

/// Finds an object, which counts as absent if its kind is not served.
Result<std::optional<Json>> findIfServed(const kube::Client& client, const kube::Type& type,
                                         const kube::Key& key);

/// Creates an object from a user's template. Validation is strict, or the API server would silently
/// drop a mistyped field. Returns why the server refuses it, if a repeat would not help.
Result<std::optional<Error>> createOrRefusal(const kube::Client& client, const kube::Type& type,
                                             const kube::Metadata& metadata, Json spec);

/// Creates an object, or replaces it if `metadata` has a `resourceVersion`.
inline Result<Json> save(const kube::Client& client, const kube::Type& type,
                         const kube::Metadata& metadata, JsonObject members) {
  members["metadata"] = toJson(metadata);
  return metadata.resourceVersion.empty() ? client.create(type, std::move(members))
                                          : client.update(type, std::move(members));
}

/// Returns the names of the Jobs that are using a Resource.
std::vector<std::string> usersOf(const kube::Metadata& resource);

// Each of these fails with `kConflict` if the object has changed since it was read.
Result<Json> patchAsRead(const kube::Client& client, const kube::Type& type,
                         const kube::Metadata& read, Json changes,
                         kube::Section section = kube::Section::Main);
/// Returns the object as it was stored, or nothing if it needed no write.
Result<std::optional<Json>> setFinalizer(const kube::Client& client, const kube::Type& type,
                                         kube::Metadata read, const std::string& finalizer,
                                         bool present);

struct KubeEvent {
  /// The API server refuses a name that is taken, so each Event is posted once.
  std::string name;
  bool warning = false;
  std::string reason;
  std::string message;
  Time time;
};

Result<Json> postEvent(const kube::Client& client, const kube::Type& type,
                       const kube::Metadata& about, const KubeEvent& event);

}  // namespace bivy
