#pragma once

// The flags of `bivy eksctl`, which are eksctl's own.

#include "agents/cli/command_line.hpp"

namespace bivy::cli {

/// Stands in `Arguments::files` for the ClusterConfig that the flags come to.
inline constexpr const char* kFlagsFile = "<flags>";

void addEksctlCreateFlags(CLI::App& app, Arguments& args);
void addEksctlDeleteFlags(CLI::App& app, Arguments& args);

/// Checks the flags against each other, and fills in what follows from them.
void finishEksctlFlags(Arguments& args);

/// Returns the ClusterConfig of `kFlagsFile`.
std::string eksctlFile(const EksctlArguments& flags);

}  // namespace bivy::cli
