#include "core/engine/drift.hpp"

#include "core/engine/config.hpp"
#include "core/engine/dispatcher.hpp"
#include "core/host/log.hpp"

namespace bivy {

Result<std::map<std::string, Observation>> observeParts(const Services& services,
                                                        const Record& record) {
  std::map<std::string, Observation> seen;
  if (!record.status.scope || !record.status.live()) return seen;
  auto& provider = *BIVY_TRY(services.providers.find(record.spec().provider));
  resolveConfig(record, provider, storedOutputs(services.store, record));  // Learns its secrets.

  auto site = services.siteFor(provider);
  site.journal = services.store.journal(record.uid);
  site.scope =
      BIVY_TRY(provider.call(ScopeRequest{record.status.scope->access}, {.uid = record.uid}));
  BIVY_TRY(checkIdentity(*record.status.scope, site.scope));

  std::optional<Error> failure;
  for (const auto& [key, part] : site.journal.parts()) {
    if (!part.mayExist() || part.discovered) continue;
    site.agenda.ask(StatusRequest{site.requestFor(part), part.id},
                    [&, key = key](const Result<Observation>& outcome) {
                      if (!outcome) {
                        failure = outcome.error();
                        return;
                      }
                      seen[key] = {outcome->state, outcome->id, {}, redact(outcome->reason)};
                    });
  }
  Dispatcher dispatcher(services.runtime, provider, site.agenda, {record.uid});
  dispatcher.dispatch(site.agenda.now.boot);
  while (!site.agenda.idle()) services.runtime.wait(services.runtime.now().boot + 1s);
  if (failure) return Failure(*failure);
  return seen;
}

}  // namespace bivy
