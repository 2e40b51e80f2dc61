#pragma once

// A record in a shared store is someone else's input. These functions decide what it may use here.

#include "core/engine/config.hpp"
#include "core/engine/services.hpp"

namespace bivy {

/// Returns the provider of a stored record. Refuses one that would run another machine's programs.
Result<Provider*> providerFor(const Services& services, const Record& record);

bool mayRunHooks(const Services& services, const Record& record);

/// Refuses a config from another machine that names a file on this one.
Result<> checkFiles(const Services& services, const Record& record, const ResolvedConfig& config,
                    const Provider& provider);

/// Refuses to admit another machine's document, which would make it this machine's own, unless all
/// that it uses is allowed.
Result<> checkForeignDocument(const Allowed& allowed, const Resource& document,
                              const ResolvedConfig& config, const Provider& provider);

}  // namespace bivy
