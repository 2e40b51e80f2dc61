#pragma once

// This is all that libbivy_conformance exports. It needs no test framework.

#include <bivy/host.hpp>

#include <functional>
#include <string>
#include <vector>

namespace bivy::conformance {

/// A cloud answers one request, and is also given the fake clock's time.
using Cloud = std::function<Result<HttpResponse>(const HttpRequest&, Time)>;

/// Returns a line for each broken rule, each object that is left and each fault in the manifest.
/// Other providers that the manifest names are looked for beside `plugin`, then in
/// BIVY_PLUGIN_PATH.
[[gnu::visibility("default")]] std::vector<std::string> run(const std::string& plugin,
                                                            const std::string& manifest,
                                                            const Cloud& cloud);

}  // namespace bivy::conformance
