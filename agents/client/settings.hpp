#pragma once

#include "agents/cli/app.hpp"

namespace bivy::client {

using cli::ServerOptions;
using cli::Words;

/// The server that the user has chosen, and how to log in. All paths are absolute.
struct Settings {
  /// Reads the flags, the context and the variables, which count in that order. Throws a Refusal.
  explicit Settings(const cli::Arguments& args);

  ServerOptions options;
  /// The flags that a shell with the same variables needs.
  Words typedFlags;
  /// The flags that a shell with none of them needs. No flag holds a token.
  Words allFlags;

  /// Returns the same options as variables, with blanks for those that would stand in their way.
  StringMap variables() const;
};

}  // namespace bivy::client
