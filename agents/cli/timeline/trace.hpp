#pragma once

// Timelines as OpenTelemetry traces, in OTLP's JSON over HTTP. Without an endpoint in the `OTEL_`
// variables, nothing is sent.

#include "agents/cli/app.hpp"

namespace bivy::cli {

/// Sends the stages of these resources that have ended since then.
Result<> sendTrace(App& app, const std::vector<Record>& records, Time since = {});

/// Sends what this command has done. A failure is only a warning.
void traceWork(App& app);

}  // namespace bivy::cli
