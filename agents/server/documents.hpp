#pragma once

// These functions read the documents of a request. They refuse mistakes as INVALID_ARGUMENT.

#include "agents/server/refusal.hpp"
#include "core/manifest/pool.hpp"

#include <vector>

namespace bivy::server {

inline constexpr int kMostDocuments = 100;

using TypedDocuments = google::protobuf::RepeatedPtrField<api::Resource>;
using Texts = google::protobuf::RepeatedPtrField<std::string>;
using ProtoMap = google::protobuf::Map<std::string, std::string>;

inline StringMap toMap(const ProtoMap& map) { return {map.begin(), map.end()}; }

/// Refuses a duration that is not positive, or is longer than a manifest may give.
Duration toDuration(const google::protobuf::Duration& duration, const std::string& field);

/// Reads `ttl` and `never_expires` from a message whose path, with its dot, is `prefix`.
template <class Message>
std::optional<Ttl> toTtl(const Message& message, const std::string& prefix = "") {
  if (!message.has_ttl()) return message.never_expires() ? std::optional(Ttl{}) : std::nullopt;
  if (message.never_expires()) refuseField(prefix + "never_expires", "takes no ttl beside it");
  return Ttl{toDuration(message.ttl(), prefix + "ttl")};
}

/// Refuses labels that a manifest could not have.
StringMap toLabels(const ProtoMap& labels);

void checkRequestId(const std::string& id);

std::vector<Manifest> readDocuments(const TypedDocuments& typed, const std::string& text,
                                    const Texts& texts, Overrides overrides);

/// Reads the documents of a Create or a Plan, with what the request adds to them.
template <class Request>
std::vector<Manifest> readDocuments(const Request& request, const std::string& namespaceName) {
  return readDocuments(request.resources(), request.manifest(), request.manifests(),
                       {.namespaceName = namespaceName,
                        .vars = toMap(request.vars()),
                        .flags = {toTtl(request), toLabels(request.labels())},
                        .takesPools = std::is_same_v<Request, api::PlanRequest>});
}

DeclaredPool readPoolDocument(const api::ApplyPoolRequest& request,
                              const std::string& namespaceName);

/// Whether a manifest was read from text, as opposed to a typed message.
inline bool wasText(const Manifest& manifest) { return !manifest.document->positions.empty(); }

/// Returns the manifests of `records`. The first gets the request's corrections.
std::vector<Manifest> rereadDocuments(const std::vector<Record>& records,
                                      const api::ResumeRequest& request);

}  // namespace bivy::server
