#pragma once

// These functions convert the core's types to the API's messages.

#include "agents/server/context.hpp"

#include <map>

namespace bivy::server {

/// The API's enums list the core's values in the same order, after `UNSPECIFIED`.
template <class Api, class Core>
Api toApi(Core value) {
  return static_cast<Api>(static_cast<int>(value) + 1);
}

void fill(google::protobuf::Timestamp& out, Time time);
void fill(google::protobuf::Struct& out, const JsonObject& object);
void fill(api::Blocker& out, const Blocker& blocker);
void fill(api::Event& out, const Entry& entry);

/// Fills in everything but the parts.
void fill(api::Resource& out, ThreadContext& context, const Record& record);

using Observed = std::map<std::string, Observation>;
void fillParts(api::Resource& out, const Journal& journal, const Observed& observed = {});

}  // namespace bivy::server
