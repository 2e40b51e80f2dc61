#include "core/host/program_call.hpp"

#include <cstdlib>
#include <cstring>
#include <filesystem>

namespace bivy {

namespace fs = std::filesystem;

Result<ProgramResult> ProgramCall::run(const Program& program) {
  BIVY_TRY(permit_.allowed);
  if (const auto result = results_.find(program.name); result != results_.end()) {
    return result->second;
  }
  if (program.argv.empty()) return refuse(ErrorClass::Fatal, "{} has no command", program.name);
  if (!mayMutate_ && (program.mutating || !program.save.empty() || !program.stateFile.empty())) {
    return refuse(ErrorClass::Fatal, "{} would change something, in a call that may only read",
                  program.name);
  }
  if (!pending_) pending_ = program;
  return Failure(
      Error{ErrorClass::Transient, program.name + " has not run", true, kProgramPending});
}

Result<std::string> ProgramCall::workspace() {
  BIVY_TRY(permit_.allowed);
  if (!workspace_.empty()) return workspace_;
  auto path = fs::absolute(permit_.workspacePrefix + "XXXXXX").string();
  if (::mkdtemp(path.data()) == nullptr) {
    return refuse(ErrorClass::Fatal, "cannot make {}: {}", path, std::strerror(errno));
  }
  return workspace_ = path;
}

void ProgramCall::finish(Result<ProgramResult> result) {
  results_.emplace(std::exchange(pending_, std::nullopt).value().name, std::move(result));
}

void ProgramCall::removeWorkspace() {
  std::error_code ignored;
  if (!workspace_.empty()) fs::remove_all(std::exchange(workspace_, {}), ignored);
}

void ProgramCall::removeWorkspaces(const std::string& prefix) {
  std::error_code ignored;
  for (const auto& entry : fs::directory_iterator(fs::path(prefix).parent_path(), ignored)) {
    if (entry.path().string().starts_with(prefix)) fs::remove_all(entry.path(), ignored);
  }
}

}  // namespace bivy
