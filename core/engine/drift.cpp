#include "core/engine/drift.hpp"

#include "core/engine/config.hpp"
#include "core/engine/programs.hpp"
#include "core/engine/trust.hpp"
#include "core/host/log.hpp"

namespace bivy {
namespace {

/// Loads the provider and journal of a record that has a scope, and checks that the credentials
/// still lead to that scope.
Result<std::pair<Provider*, LifecycleContext>> connect(const Services& services,
                                                       const Record& record) {
  auto& provider = *BIVY_TRY(providerFor(services, record));
  // Resolving the config keeps its secrets out of the logs.
  resolveConfig(record, provider, storedOutputs(services.store, record));
  auto context = services.contextFor(provider);
  context.journal = services.store.journal(record.uid);
  context.directory = configDirectory(record);
  context.scope =
      BIVY_TRY(provider.call(ScopeRequest{record.status.scope->access}, {.uid = record.uid}));
  BIVY_TRY(checkIdentity(*record.status.scope, context.scope));
  return std::pair(&provider, std::move(context));
}

}  // namespace

Result<std::map<std::string, Observation>> observeParts(const Services& services,
                                                        const Record& record) {
  std::map<std::string, Observation> seen;
  if (!record.status.scope || !record.status.live()) return seen;
  auto [provider, context] = BIVY_TRY(connect(services, record));

  std::optional<Error> failure;
  for (const auto& [key, part] : context.journal.parts()) {
    if (!part.mayExist() || part.discovered) continue;
    const auto store = [&, key = key](const Result<Observation>& outcome) {
      if (!outcome) {
        failure = outcome.error();
        return;
      }
      auto& shown = seen[key] = {outcome->state, outcome->id, {}, redact(outcome->reason)};
      for (const auto& difference : outcome->drift) shown.drift.push_back(redact(difference));
    };
    context.agenda.ask(StatusRequest{context.requestFor(part), part.id}, store);
  }
  Dispatcher dispatcher(services.runtime, *provider, context,
                        programOwner(services, record, *provider));
  while (!context.agenda.idle()) {
    dispatcher.dispatch(context.agenda.now.boot);
    services.runtime.wait(services.runtime.now().boot + 20ms);
    dispatcher.poll();
  }
  if (failure) return Failure(*failure);
  return seen;
}

Record asObserved(Record record, const Journal& journal,
                  const std::map<std::string, Observation>& observed) {
  std::vector<std::string> lost;
  for (const auto& [key, seen] : observed) {
    const auto* part = journal.find(key);
    if (part != nullptr && part->ready() && isLost(seen.state)) lost.push_back(key);
  }
  if (lost.empty() || record.phase() != Phase::Ready) return record;
  record.status.phase = Phase::Failed;
  record.status.failure =
      Error{.message =
                fmt::format("{} of its {} parts {} missing or dead; create it again, or destroy it",
                            lost.size(), observed.size(), lost.size() == 1 ? "is" : "are")};
  return record;
}

Time cloudNow(const Services& services, const Record& record) {
  const auto now = services.runtime.now().wall;
  const auto& scope = record.status.scope;
  const auto provider =
      scope ? services.providers.find(record.spec().provider).value_or(nullptr) : nullptr;
  const auto reported = provider != nullptr ? provider->cloudTime(*scope) : std::nullopt;
  return reported ? now + clockOffset(*reported, now) : record.status.cloudTime(now);
}

Result<Time> confirmPresent(const Services& services, const Record& record) {
  if (!record.status.scope || record.phase() == Phase::Destroying || !record.status.live()) {
    return cloudNow(services, record);
  }
  const auto [provider, context] = BIVY_TRY(connect(services, record));
  bool gone = false;
  for (const auto& [key, part] : context.journal.parts()) {
    // A part with no terms of its own may be a link between things that are only borrowed.
    if (!part.ready() || !context.kindOf(part).retaggable) continue;
    const auto seen =
        provider->call(StatusRequest{context.requestFor(part), part.id}, {.uid = record.uid});
    // A failed read is ignored: the rewrite of the marks retries, and also notices what is gone.
    gone = seen && isGone(seen->state);
    if (!gone) break;
  }
  if (gone) return Failure(goneFromTheCloud());
  return cloudNow(services, record);
}

Uids goneAndKeptForEver(const Services& services, Uids uids) {
  std::erase_if(uids, [&](const std::string& uid) {
    const auto record = services.store.get(uid).value();
    if (record.spec().destructionPolicy != DestructionPolicy::Never) return true;
    const auto present = confirmPresent(services, record);
    return present || present.error().code != kGone;
  });
  return uids;
}

}  // namespace bivy
