#include "agents/cli/commands/commands.hpp"
#include "agents/cli/local_backend.hpp"
#include "core/store/copy.hpp"

namespace bivy::cli {

int stateCopyCommand(App& app) {
  const auto from = absoluteAddress(app.args.source);
  const auto to = absoluteAddress(app.args.destination);
  if (!std::filesystem::exists(from + "/bivy.db")) throw refusal("{} has no store", from);
  if (std::error_code missing; std::filesystem::equivalent(from, to, missing)) {
    throw refusal("FROM and TO are the same store");
  }
  const auto source = openStoreAt(app, from, StoreAccess::Move);
  const auto destination = openStoreAt(app, to, StoreAccess::Create);
  destination->checkWritable();

  // The source closes first, so that no crash leaves two stores that both accept work.
  if (orRefuse(markMoved(from, to, [&] { return checkCopy(*source, *destination); }))) {
    app.console.notice(fmt::format("{} has been copied to {} already", from, to));
    return kDone;
  }
  const auto finish = fmt::format("bivy state copy {} {}", shellQuote(from), shellQuote(to));
  app.beginWork(finish);
  try {
    for (const auto& record : copyRecords(*source, *destination))
      app.console.notice("copied " + record.qualifiedName());
    markCopied(from);
  } catch (const StoreError& error) {
    app.console.error(error.what());
    app.console.notice("The folder keeps its records, and refuses other work. To finish, run: " +
                       finish);
    return kMayRemain;
  }
  app.console.notice(
      fmt::format("{} now refuses work. From now on, pass --state {}, or set BIVY_STATE", from,
                  shellQuote(to)));
  return kDone;
}

}  // namespace bivy::cli
