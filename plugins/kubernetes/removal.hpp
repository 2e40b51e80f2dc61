#pragma once

// The removal of one object of ours, whether bivy or helm made it.

#include "plugins/kubernetes/session.hpp"

namespace bivy::kubernetes {

/// The annotation of a namespace that may go with whatever it holds.
inline constexpr const char* kWipeKey = "bivy.dev/wipe";

/// Returns what would go with a namespace or a definition, apart from what Kubernetes put there.
/// Any other object has no contents.
Result<Objects> contentsOf(Connection& connection, const Object& object);

/// One step. An object that is to stay is `kept`, and so is one that holds such an object. One that
/// holds anything else is `InUse`.
Result<Removal> removeObject(Session& session, Connection& connection, const Object& object);

/// Returns up to five ids, and how many more there are.
std::string listed(const Objects& objects);

}  // namespace bivy::kubernetes
