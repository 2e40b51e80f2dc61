#include "agents/cli/program.hpp"
#include "agents/client/server_backend.hpp"

int main(int argc, char** argv) {
  return bivy::cli::runProgram(argc, argv, bivy::client::makeServerBackend);
}
