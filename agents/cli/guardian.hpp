#pragma once

#include "agents/cli/app.hpp"

#include <bivy/file.hpp>

#include <string>

namespace bivy::cli {

/// A detached `bivy guard`, which destroys a run's namespace if this process ends without having
/// dismissed it. It learns of that end by a pipe closing, so SIGKILL cannot hide it.
class Guardian {
 public:
  /// Throws a Refusal if it cannot be started.
  Guardian(const App& app, const std::string& namespaceName);

  void dismiss() const;
  /// The guardian waits for as long as any process has this descriptor open.
  int lifeline() const { return lifeline_.get(); }

 private:
  Fd lifeline_;
};

}  // namespace bivy::cli
