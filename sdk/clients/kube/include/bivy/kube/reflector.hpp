#pragma once

#include <bivy/kube/client.hpp>

#include <functional>

namespace bivy::kube {

/// Where `reflect` hands what it sees, all on its own thread. The last two may be empty.
struct Observer {
  /// An object is new, or has a new `resourceVersion`.
  std::function<void(Json object)> changed;
  /// Also for one that went, or was replaced by a namesake, while no watch was open.
  std::function<void(const Key& key)> deleted;
  /// After each complete listing. A kind that is not served counts as an empty one.
  std::function<void()> synced;
  /// It tries again by itself.
  std::function<void(const Error& error)> failed;
};

/// Lists and then watches, until the client's host is cancelled. It resumes a broken watch, lists
/// again when that is too old, and waits for a kind that is not served yet. Of each object it keeps
/// only the key, uid and version, so that callers hold what they need and no more.
void reflect(const Client& client, const Type& type, const Query& query, const Observer& observer);

}  // namespace bivy::kube
