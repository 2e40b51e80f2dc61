#pragma once

// How a mark is written where OpenStack takes text in a create call:
//
//   bivy <uid> <part> <attempt>[;<expiry or never>;<hold or nothing>;<key=value,…>;<name>]
//
// The whole form goes on with `;<time of creation>;<owner>;<job>`, as far as there is room.

#include <bivy/mark.hpp>
#include <bivy/openstack/reply.hpp>

#include <optional>
#include <string>

namespace bivy::openstack {

inline constexpr const char* kProvider = "openstack";

inline constexpr std::size_t kUidLength = 32;
/// The metadata key that holds the mark of a volume, backup or share.
inline constexpr const char* kMarkKey = "bivy.dev/mark";

/// These limits let any labels fit in a description and a name together.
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

bool isUid(std::string_view text);

}  // namespace bivy::openstack
