#include "core/engine/programs.hpp"

#include "core/engine/environment.hpp"
#include "core/engine/trust.hpp"

namespace bivy {
namespace {

std::string workspacePrefix(const Services& services, const Record& record) {
  return fmt::format("{}/{}.work-", services.scratch, record.uid);
}

bool runsPrograms(const Provider& provider) {
  return provider.description().runsPrograms.value_or(false);
}

}  // namespace

Result<StringMap> variablesFor(const Services& services, const Record& record) {
  CommandEnvironment environment(services.scratch, services.environment);
  BIVY_TRY(environment.addWithDependencies(record, [&](const std::string& name) {
    return services.store.findLive(record.namespaceName(), name);
  }));
  return environment.variables();
}

const std::string& configDirectory(const Record& record) {
  const auto& requests = record.requests;
  return requests.manifestDirectory ? *requests.manifestDirectory : requests.directory;
}

Dispatcher::Owner programOwner(const Services& services, const Record& record,
                               const Provider& provider) {
  if (!runsPrograms(provider)) {
    return {.uid = record.uid,
            .programs = {programsRefused("the provider does not declare runsPrograms")}};
  }
  const auto environment = [&]() -> Result<StringMap> {
    try {
      return variablesFor(services, record);
    } catch (const StoreError& error) {
      return refuse(ErrorClass::Transient, "{}", error.what());
    }
  };
  return {
      .uid = record.uid,
      .programs = {checkPrograms(services, record, provider), workspacePrefix(services, record)},
      .environment = environment};
}

void removeWorkspaces(const Services& services, const Record& record, const Provider& provider) {
  if (runsPrograms(provider)) ProgramCall::removeWorkspaces(workspacePrefix(services, record));
}

}  // namespace bivy
