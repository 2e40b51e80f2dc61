#pragma once

// The documents of a request as manifests. What is wrong with them is thrown as INVALID_ARGUMENT.

#include "agents/server/refusal.hpp"
#include "core/manifest/manifest.hpp"
#include "core/model/record.hpp"

#include <string>
#include <vector>

namespace bivy::server {

inline constexpr int kMostDocuments = 100;
inline constexpr const char* kManifestField = "manifest";

using TypedDocuments = google::protobuf::RepeatedPtrField<api::Resource>;
using WordMap = google::protobuf::Map<std::string, std::string>;

inline StringMap toMap(const WordMap& map) { return {map.begin(), map.end()}; }

/// Refuses one that is not positive, or is beyond what a manifest may say.
Duration toDuration(const google::protobuf::Duration& duration, const std::string& field);

/// Refuses what a manifest could not have as labels.
/// The `ttl` and `never_expires` of a message whose path, with its dot, is `prefix`.
template <class Message>
std::optional<Ttl> toTtl(const Message& message, const std::string& prefix = "") {
  if (!message.has_ttl()) return message.never_expires() ? std::optional(Ttl{}) : std::nullopt;
  if (message.never_expires()) refuseField(prefix + "never_expires", "takes no ttl beside it");
  return Ttl{toDuration(message.ttl(), prefix + "ttl")};
}

StringMap toLabels(const WordMap& labels);

std::vector<Manifest> readDocuments(const TypedDocuments& typed, const std::string& text,
                                    Overrides overrides);

/// The manifests that `records` were made from. The first gets the request's corrections.
std::vector<Manifest> readAgain(const std::vector<Record>& records,
                                const api::ResumeRequest& request);

}  // namespace bivy::server
