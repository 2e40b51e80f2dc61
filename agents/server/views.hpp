#pragma once

// These functions convert the core's types to the API's messages.

#include "agents/server/cli_view.hpp"
#include "agents/server/context.hpp"
#include "core/engine/preview.hpp"

namespace bivy::server {

void fill(google::protobuf::Timestamp& out, Time time);
void fill(google::protobuf::Duration& out, Duration duration);
void fill(google::protobuf::Struct& out, const JsonObject& object);
void fill(api::Blocker& out, const Blocker& blocker, Wording wording = Wording::Api);
void fill(api::Blocker& out, const KeptObject& kept, Wording wording = Wording::Api);
void fill(api::Failure& out, const Error& error, Wording wording = Wording::Api);
void fill(api::Violation& out, const Problem& problem, Wording wording);
void fill(api::Event& out, const Entry& entry);
void fill(api::Cost& out, const Cost& cost);

/// Fills in everything but the parts.
void fill(api::Resource& out, ThreadContext& context, const Record& record);

void fillParts(api::Resource& out, const Journal& journal, const Observed& observed = {});

// These functions return the text of a `cli_view` field.

std::string cliViewOf(const Record& record, const Journal& journal, bool showSecrets = false,
                      std::optional<Observed> observed = std::nullopt);
std::string cliViewOf(const Preview& preview, bool showSecrets);
std::string cliViewOf(const Description& description);

}  // namespace bivy::server
