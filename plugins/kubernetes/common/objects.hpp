#pragma once

// Kubernetes objects as parts, for every provider that makes some. The mark is in their
// annotations, and its uid and provider are labels too, so that they can be selected.

#include <bivy/kube/client.hpp>
#include <bivy/messages.hpp>

namespace bivy::kubernetes {

inline constexpr const char* kUidKey = "bivy.dev/uid";
inline constexpr const char* kProviderKey = "bivy.dev/provider";
inline constexpr const char* kNameKey = "bivy.dev/name";
inline constexpr const char* kPartKey = "bivy.dev/part";
inline constexpr const char* kAttemptKey = "bivy.dev/attempt";

/// Replaces a member that is missing or null, as in a chart's empty `annotations:`.
JsonObject& mappingIn(JsonObject& object, std::string_view member);

/// Adds the mark, without its terms, to an object's or a template's `metadata`.
void addMark(JsonObject& metadata, const Mark& mark);

/// Makes the object with its mark, by one server-side apply that never changes an existing object.
Result<Json> createMarked(const kube::Client& client, const kube::Type& type, JsonObject object,
                          const Mark& mark);
/// Returns true if `createMarked` failed because the name is taken.
bool isNameClash(const Error& error);

/// Deletes just that object, unless that is under way.
Result<Removal> deleteObject(const kube::Client& client, const kube::Type& type, const Json& object,
                             kube::Propagation propagation = kube::Propagation::Background);

/// These two take a type that the cluster does not serve to have no objects.
Result<std::vector<Json>> listIfServed(const kube::Client& client, const kube::Type& type,
                                       const kube::Query& query = {});
Result<std::optional<Json>> findIfServed(const kube::Client& client, const kube::Type& type,
                                         const kube::Key& key);

/// Returns the type of a CustomResourceDefinition's objects.
kube::Type definedBy(const Json& definition);

/// Returns `Ready`, or else `Pending` or `Failed` with the reason.
Observation readinessOf(const Json& object);

}  // namespace bivy::kubernetes
