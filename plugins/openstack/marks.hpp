#pragma once

// How a mark is written where OpenStack takes text in a create call:
//
//   bivy <uid> <part> <attempt>[;<expiry or never>;<hold or nothing>;<key=value,…>;<name>]

#include <bivy/mark.hpp>
#include <bivy/openstack/reply.hpp>

#include <optional>
#include <string>

namespace bivy::openstack {

inline constexpr const char* kProvider = "openstack";

/// Users put it on debris that is to stay: as a tag, or as a key of its metadata.
inline constexpr const char* kKeepTag = "bivy.dev/keep";

/// What fits in a description and a name together, whatever the values.
inline constexpr int kMaxLabels = 4;
inline constexpr int kMaxLabelKeyLength = 32;

/// `bivy-<short uid>-<part>`. It proves nothing.
std::string nameOf(const Mark& mark);

/// The uid, part and attempt.
std::string compactMark(const Mark& mark);

/// The whole mark as a `description`. What is too long for that goes on in the `name`.
JsonObject wholeMark(const Mark& mark);

/// Reads either form. `name` is that of the object whose description `text` is.
std::optional<Mark> readMark(std::string text, const std::string& name = {});

/// The mark in an object's description.
inline std::optional<Mark> describedMark(const Object& object) {
  return readMark(object.text("description"), object.text("name"));
}

/// What a Kubernetes cluster on the resource's servers should be called. It has the whole uid, so
/// that debris can be traced when nothing else is left.
std::string clusterNameOf(const std::string& uid);

/// The uid of the one cluster that an object names, in the places where Kubernetes writes it.
std::optional<std::string> clusterNamedBy(const Object& object);

/// Whether an object has `kKeepTag`, with any value or none.
bool hasKeepTag(const Object& object);

}  // namespace bivy::openstack
