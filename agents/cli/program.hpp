#pragma once

#include "agents/cli/app.hpp"

namespace bivy::cli {

/// Runs a command line, and returns its exit status. `connect` makes the backend for a server.
/// Without it, the program that has one takes the place of this process when a server is chosen.
int runProgram(int argc, char** argv, MakeBackend connect);

}  // namespace bivy::cli
