#include "agents/cli/app.hpp"
#include "agents/cli/commands/commands.hpp"

namespace bivy::cli {

int convertCommand(App&) { throw Refusal{{"convert is not available"}}; }

}  // namespace bivy::cli
