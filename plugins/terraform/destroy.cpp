#include "plugins/terraform/module.hpp"
#include "plugins/terraform/module_files.hpp"
#include "plugins/terraform/workspace.hpp"

namespace bivy::terraform {
namespace {

/// The folder may have files that the record lacks, but its code must be what was applied. One
/// answer serves all of the verb's calls, since the workspace is laid out by it.
Result<std::optional<std::filesystem::path>> unchangedFolder(Workspace& workspace,
                                                             const ModuleSpec& spec,
                                                             const std::string& directory) {
  const auto folder = folderOf(spec.module, directory);
  if (!folder) return std::nullopt;
  const auto compare = [&]() -> Result<JsonObject> {
    const auto present = readModule(*folder);
    return JsonObject{{"unchanged", present && present->digest == spec.digest}};
  };
  return BIVY_TRY(workspace.once("digest", compare)).at("unchanged") == true ? folder
                                                                             : std::nullopt;
}

/// Leaves in `saved` the state as it is afterwards.
Result<> runDestroy(Host& host, Account& account, const DestroyRequest& request, Saved& saved) {
  BIVY_TRY(host.workspace());
  const auto spec = BIVY_TRY(fromJson<ModuleSpec>(request.spec.value_or(JsonObject{})));
  const auto program = BIVY_TRY(findProgram(saved.program));
  auto variables = BIVY_TRY(account.variables(host, request.scope));
  auto workspace = BIVY_TRY(Workspace::open(host, program, std::move(variables)));
  const auto folder = BIVY_TRY(unchangedFolder(workspace, spec, request.directory));
  BIVY_TRY(workspace.initialize(folder, saved, spec.vars));
  auto destroyed = workspace.destroy({{"destroys", saved.destroys + 1}});
  if (auto state = workspace.state(); state && !destroyed) saved.state = *std::move(state);
  return destroyed;
}

}  // namespace

// No reply here is an acknowledgement, as the apply stays in doubt for a settle however it ended.
Result<Removal> destroyModule(Host& host, Account& account, const DestroyRequest& request) {
  auto saved = BIVY_TRY(fromJson<Saved>(request.saved));
  if (!saved.state) return sdk::notFound();
  if (const auto state = State::read(*saved.state); state && state->empty()) return sdk::notFound();

  auto destroyed = runDestroy(host, account, request, saved);
  if (destroyed) return sdk::notFound();
  auto& error = destroyed.error();
  if (error.retryable()) return Failure(error);
  if (const auto left = State::read(saved.state.value_or(Json()));
      left && marksSuffice(*left, saved)) {
    host.log(
        LogLevel::Warning,
        fmt::format("the module's objects are removed by their marks, since {}", error.message));
    return sdk::notFound();
  }
  // A destroy that has run may get further the next time.
  if (error.class_ == ErrorClass::Fatal) error.class_ = ErrorClass::Transient;
  return Failure(error);
}

}  // namespace bivy::terraform
