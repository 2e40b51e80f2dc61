#pragma once

// What the hooks of a resource, and the programs of its provider, get on this machine.

#include "core/engine/dispatcher.hpp"
#include "core/engine/services.hpp"

namespace bivy {

/// Returns the variables with the outputs of `record` and of all that it depends on.
Result<StringMap> variablesFor(const Services& services, const Record& record);

/// Returns the folder where the relative paths of the record's config start.
const std::string& configDirectory(const Record& record);

/// Returns an owner whose calls may run programs, if the record is trusted with that. `services`
/// and `record` must outlive it.
Dispatcher::Owner programOwner(const Services& services, const Record& record,
                               const Provider& provider);

/// Removes the workspaces that killed processes have left for a resource that has ended.
void removeWorkspaces(const Services& services, const Record& record, const Provider& provider);

}  // namespace bivy
