#pragma once

// The names and the small writes that the controller and the gates share.

#include "core/model/resource.hpp"

#include <bivy/kube/client.hpp>

namespace bivy {

inline const kube::Type kResources{kApiVersion, "Resource", "resources"};

/// A Resource has this finalizer, followed by a Job's name, while that Job uses it.
inline const std::string kInUsePrefix = "in-use.bivy.dev/";
/// Every agent's Job and pod has this label, which says `create` or `destroy`.
inline constexpr const char* kTaskLabel = "bivy.dev/task";
/// This label of a Job names the LocalQueue of Kueue in which it waits.
inline constexpr const char* kQueueLabel = "kueue.x-k8s.io/queue-name";

/// The reason of a Resource's `Failed` condition once it has expired.
inline constexpr const char* kExpired = "Expired";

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
  /// An Event with a name that is taken is refused, so that each is posted once.
  std::string name;
  bool warning = false;
  std::string reason;
  std::string message;
  Time time;
};

Result<Json> postEvent(const kube::Client& client, const kube::Type& type,
                       const kube::Metadata& about, const KubeEvent& event);

}  // namespace bivy
