#include "agents/cli/program.hpp"

int main(int argc, char** argv) { return bivy::cli::runProgram(argc, argv, nullptr); }
