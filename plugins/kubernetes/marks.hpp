#pragma once

// The marks of the provider's objects and releases.

#include "plugins/kubernetes/connection.hpp"

namespace bivy::kubernetes {

inline constexpr const char* kProvider = "kubernetes";
/// The annotation with the object's own id. Controllers copy annotations, and a copy is not ours.
inline constexpr const char* kIdKey = "bivy.dev/id";
/// The annotation with the kind of part.
inline constexpr const char* kKindKey = "bivy.dev/kind";
inline constexpr const char* kKeepKey = "bivy.dev/keep";

/// Returns the annotations of the terms and the origin. Those that are to be absent are null, as in
/// a merge patch.
JsonObject annotationsOf(const Mark& mark);

/// Returns the object's mark, with the terms that it bears, if the provider made that very object.
std::optional<Mark> markOf(const Object& object);

/// Helm writes only labels on a release, which have no room for a name or for the user's labels.
StringMap releaseLabels(const Mark& mark);
/// Returns the mark on one of helm's Secrets.
std::optional<Mark> releaseMarkOf(const kube::Metadata& secret);

/// Returns the annotation or label that asks for the object to stay, or empty text.
std::string keepRequestOn(const kube::Metadata& metadata);

}  // namespace bivy::kubernetes
