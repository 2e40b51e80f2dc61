#pragma once

// A record in a shared store is someone else's input. These functions decide what it may use here.

#include "core/engine/config.hpp"
#include "core/engine/services.hpp"

namespace bivy {

/// Refuses a word of `--allow` that names neither one of `powers` nor a provider.
Result<> checkAllowWord(const std::string& word, std::vector<std::string> powers,
                        const std::vector<std::string>& providers);

/// Returns the provider of a stored record. Refuses one that would run programs that are not
/// allowed, except for a destroy that can go on without them.
Result<Provider*> providerFor(const Services& services, const Record& record);

/// Refuses, with `programsRefused`, to run a program of the provider for the record.
Result<> checkPrograms(const Services& services, const Record& record, const Provider& provider);

/// Whether the record's hooks are this machine's own, or allowed.
bool mayRunHooks(const Services& services, const Record& record);

/// Refuses, with `programsRefused`, hooks that the agent does not permit.
Result<> checkHooksPermitted(const Services& services, const Record& record);

/// Refuses a config from another machine that names a file on this one.
Result<> checkFiles(const Services& services, const Record& record, const ResolvedConfig& config,
                    const Provider& provider);

/// Refuses to admit another machine's document, which would make it this machine's own, unless all
/// that it uses is allowed.
Result<> checkForeignDocument(const Allowed& allowed, const Resource& document,
                              const ResolvedConfig& config, const Provider& provider);

}  // namespace bivy
