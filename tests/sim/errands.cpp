#include "tests/sim/errands.hpp"

#include "core/engine/admission.hpp"
#include "core/engine/drift.hpp"

namespace bivy::sim::errands {
namespace {

constexpr const char* kNamespace = "default";

Errand admitted(const std::vector<Manifest>& manifests, const CreateOptions& options) {
  return [&manifests, options, next = Instant(), tries = 0](Worker& worker) mutable {
    const auto now = worker.runtime.now().boot;
    if (!worker.engine.idle() || now < next) return false;
    next = now + kSettle / 2;
    const auto admission = admit(worker.services, manifests, options);
    worker.engine.create(uidsOf(admission.admitted));
    worker.engine.attend(applyPolicy(worker.store, uidsOf(admission.leftovers), worker.now()));
    return (admission.busy.empty() && admission.leftovers.empty()) || ++tries == 4;
  };
}

}  // namespace

Errand create(const std::vector<Manifest>& manifests) {
  return admitted(manifests, {.replace = true});
}

Errand run(const std::vector<Manifest>& manifests, Duration heartbeat) {
  return [&manifests, heartbeat, next = Instant(), beats = 0](Worker& worker) mutable {
    const auto now = worker.runtime.now().boot;
    if (now < next) return false;
    const auto spare = worker.runtime.random() % 2 == 0 ? heartbeat : 2s;
    next = now + heartbeat - Duration(worker.runtime.random() % spare.count());
    if (beats++ == 0) {
      const CreateOptions options{
          .replace = true, .runRole = RunRole::Owner, .heartbeat = heartbeat};
      const auto admission = admit(worker.services, manifests, options);
      worker.engine.create(uidsOf(admission.admitted));
      return admission.admitted.empty();
    }
    const bool over = beats > 5;
    worker.engine.attend(
        over ? endRun(worker.store, kNamespace, GroupOutcome::TestPassed, worker.now())
             : beat(worker.services, runIdOf(kNamespace)));
    return over;
  };
}

Errand steadyRun(const std::vector<Manifest>& manifests, Duration heartbeat, Duration length) {
  return [&manifests, heartbeat, length, next = Instant(),
          end = std::optional<Instant>()](Worker& worker) mutable {
    const auto now = worker.runtime.now().boot;
    if (now < next) return false;
    next = now + heartbeat / kBeatsPerHeartbeat;
    if (!end) {
      end = now + length;
      const CreateOptions options{.runRole = RunRole::Owner, .heartbeat = heartbeat};
      worker.engine.create(uidsOf(admit(worker.services, manifests, options).admitted));
    } else if (now < *end) {
      worker.engine.attend(beat(worker.services, runIdOf(kNamespace)));
    } else {
      worker.engine.attend(
          endRun(worker.store, kNamespace, GroupOutcome::TestPassed, worker.now()));
    }
    return now >= *end;
  };
}

Errand destroy(std::string name, bool cascade) {
  return [name = std::move(name), cascade](Worker& worker) {
    if (const auto record = worker.store.findLive(kNamespace, name)) {
      worker.engine.attend(
          requestDeletion(worker.store, {record->uid}, {.cascade = cascade}, worker.now())
              .value_or(Uids{}));
    }
    return true;
  };
}

Errand destroyAll() {
  return [](Worker& worker) {
    const auto all = uidsOf(worker.store.listLive(kNamespace));
    worker.engine.attend(requestDeletion(worker.store, all, {.force = true}, worker.now()).value());
    return true;
  };
}

Errand resume() {
  return [](Worker& worker) {
    const auto work = findBacklog(worker.store, std::nullopt, worker.now());
    spareWhatIsReady(worker.store, work.creates);
    worker.engine.attend(work.others);
    worker.engine.create(work.creates);
    return true;
  };
}

Errand amend(std::string name, policy::Amendment amendment) {
  return [name = std::move(name), amendment = std::move(amendment)](Worker& worker) {
    const auto record = worker.store.findLive(kNamespace, name);
    if (!record) return true;
    const auto now = confirmPresent(worker.services, *record);
    if (now && bivy::amend(worker.store, record->uid, amendment, *now)) {
      worker.engine.attend({record->uid});
    }
    return true;
  };
}

Errand extend(std::string name, Duration ttl) {
  return amend(std::move(name), policy::Extend{{ttl}});
}

Errand protect(std::string name, bool protect) {
  return protect ? amend(std::move(name), policy::Protect{})
                 : amend(std::move(name), policy::Unprotect{});
}

Errand noteOutcome(GroupOutcome outcome) {
  return [outcome](Worker& worker) {
    auto run = worker.store.group(runIdOf(kNamespace)).value();
    run.outcome = outcome;
    worker.store.saveGroup(run, {});
    return true;
  };
}

Errand sweep(ModelCloud& cloud, std::optional<std::string> uid) {
  return [&cloud, uid = std::move(uid)](Worker& worker) {
    worker.named = uid;
    worker.sweep.emplace(worker.services, worker.engine, cloud,
                         SweepOptions{.selection = {uid, uid.has_value()}, .remove = true});
    return true;
  };
}

}  // namespace bivy::sim::errands
