#pragma once

#include <bivy/json.hpp>

#include <string>
#include <vector>

namespace bivy {

/// Runs a program that hands out credentials, and returns what it printed. It is looked for on
/// `PATH`, gets `variables` on top of ours and an empty input, and has a minute. Its errors go to
/// ours. A failure names `source`, and is `kBadCredentials`.
Result<std::string> runCredentialProgram(const std::string& source,
                                         std::vector<std::string> command,
                                         const StringMap& variables = {});

}  // namespace bivy
