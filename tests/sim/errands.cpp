#include "tests/sim/errands.hpp"

#include "core/engine/admission.hpp"
#include "core/engine/amendments.hpp"
#include "core/engine/drift.hpp"
#include "core/engine/recovery.hpp"

namespace bivy::sim::errands {
namespace {

constexpr const char* kNamespace = "default";

Errand admitted(const std::vector<Manifest>& manifests, const CreateOptions& options) {
  return [&manifests, options, next = Instant(), tries = 0](Worker& worker) mutable {
    const auto now = worker.runtime.now().boot;
    if (!worker.engine.idle() || now < next) return false;
    next = now + kSettle / 2;
    const auto admission = admit(worker.services, manifests, options);
    worker.engine.attend(admission.uids, Goal::Create);
    worker.engine.attend(expireOverdue(worker.store, uidsOf(admission.leftovers), worker.now()));
    worker.engine.attend(uidsOf(admission.leftovers));
    return (admission.busy.empty() && admission.leftovers.empty()) || ++tries == 4;
  };
}

/// `change` gets the cloud's time.
Errand amend(std::string name,
             std::function<Result<>(Store&, const std::string& uid, Time now)> change) {
  return [name = std::move(name), change = std::move(change)](Worker& worker) {
    const auto record = worker.store.findLive(kNamespace, name);
    if (!record) return true;
    const auto now = confirmPresent(worker.services, *record);
    if (now && change(worker.store, record->uid, *now)) worker.engine.attend({record->uid});
    return true;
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
      const CreateOptions options{.replace = true, .startsRun = true, .heartbeat = heartbeat};
      const auto admission = admit(worker.services, manifests, options);
      worker.engine.attend(admission.uids, Goal::Create);
      return admission.uids.empty();
    }
    const bool over = beats > 5;
    worker.engine.attend(over
                             ? endRun(worker.store, kNamespace, RunEnding::TestPassed, worker.now())
                             : beat(worker.services, kNamespace, heartbeat));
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
      const CreateOptions options{.startsRun = true, .heartbeat = heartbeat};
      worker.engine.attend(admit(worker.services, manifests, options).uids, Goal::Create);
    } else if (now < *end) {
      worker.engine.attend(beat(worker.services, kNamespace, heartbeat));
    } else {
      worker.engine.attend(endRun(worker.store, kNamespace, RunEnding::TestPassed, worker.now()));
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
    const auto work = takeUpUnfinished(worker.store, std::nullopt, worker.now());
    worker.engine.attend(work.others);
    worker.engine.attend(work.creates, Goal::Create);
    return true;
  };
}

Errand extend(std::string name, Duration ttl) {
  return amend(std::move(name), [ttl](Store& store, const std::string& uid, Time now) {
    return bivy::extend(store, uid, {ttl}, now);
  });
}

Errand protect(std::string name, bool protect) {
  return amend(std::move(name), [protect](Store& store, const std::string& uid, Time now) {
    return setProtection(store, uid, protect, now);
  });
}

Errand release(std::string name) {
  return amend(std::move(name), [](Store& store, const std::string& uid, Time now) {
    return bivy::release(store, uid, false, now);
  });
}

Errand addFinalizer(std::string name, std::string finalizer) {
  return amend(std::move(name),
               [finalizer = std::move(finalizer)](Store& store, const std::string& uid, Time) {
                 return bivy::addFinalizer(store, uid, finalizer);
               });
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
