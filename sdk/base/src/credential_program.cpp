#include <bivy/credential_program.hpp>

#include <bivy/process.hpp>

namespace bivy {

Result<std::string> runCredentialProgram(const std::string& source,
                                         std::vector<std::string> command,
                                         const StringMap& variables) {
  auto program = command.at(0);
  auto captured = captureOutput({.argv = std::move(command),
                                 .environment = variables,
                                 .program = std::move(program),
                                 .name = source},
                                {.timeout = 1min, .maxOutputBytes = 1 << 20});
  if (!captured) return badCredentials("{}", captured.error().message);
  if (captured->status == 0) return std::move(captured->output);
  return badCredentials("{} failed with status {}", source, captured->status);
}

}  // namespace bivy
