#pragma once

// The client reads and translates the user's files itself, and sends each resource as a text of its
// own. So what the server finds wrong can be traced back to a file and a line.

#include "agents/client/connection.hpp"

namespace bivy::client {

using Violations = google::protobuf::RepeatedPtrField<api::Violation>;

/// Returns the one namespace of the manifests. Throws a Refusal if they have several.
const std::string& namespaceOf(const std::vector<Manifest>& manifests);

/// Returns the resource or pool as it was written or translated, without its namespace.
std::string textOf(const Source& source);

Problems problemsOf(const Violations& violations, const std::vector<Manifest>& manifests);
Problems problemsOf(const Violations& violations, const DeclaredPool& pool);

/// Sets `ttl` or `never_expires`.
template <class Message>
void setTtl(Message& message, const std::optional<Ttl>& ttl) {
  if (ttl && ttl->length) *message.mutable_ttl() = toMessage(*ttl->length);
  message.set_never_expires(ttl == Ttl{});
}

/// Returns a Create or a Plan of the manifests, with what the command line adds to them.
template <class Request>
Request requestOf(const std::vector<Manifest>& manifests, const StringMap& vars) {
  Request request;
  request.set_namespace_(namespaceOf(manifests));
  for (const auto& manifest : manifests) request.add_manifests(textOf(manifest));
  request.mutable_vars()->insert(vars.begin(), vars.end());
  const auto& [ttl, labels] = manifests.front().flags;
  request.mutable_labels()->insert(labels.begin(), labels.end());
  setTtl(request, ttl);
  request.set_cli_view(true);
  return request;
}

/// Returns an ApplyPool or a Plan of the pool, with what the command line adds to it.
template <class Request>
Request requestOf(const DeclaredPool& pool, const StringMap& vars) {
  Request request;
  request.set_namespace_(pool.head->id.namespace_);
  request.set_manifest(textOf(*pool.head));
  // The server would refuse a variable that only another pool of the command uses.
  for (const auto& [name, value] : vars) {
    for (const auto& manifest : pool.manifests) {
      if (manifest.vars.contains(name)) (*request.mutable_vars())[name] = value;
    }
  }
  const auto& labels = pool.manifests.front().flags.labels;
  request.mutable_labels()->insert(labels.begin(), labels.end());
  return request;
}

}  // namespace bivy::client
