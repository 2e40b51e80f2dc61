#include "tests/sim/errands.hpp"

#include "core/engine/admission.hpp"
#include "core/engine/amendments.hpp"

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

Errand amend(std::string name, std::function<Result<>(Worker&, const std::string& uid)> change) {
  return [name = std::move(name), change = std::move(change)](Worker& worker) {
    const auto record = worker.store.findLive(kNamespace, name);
    if (record && change(worker, record->uid)) worker.engine.attend({record->uid});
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
      const CreateOptions options{
          .replace = true, .run = worker.store.self(), .heartbeat = heartbeat};
      const auto admission = admit(worker.services, manifests, options);
      worker.engine.attend(admission.uids, Goal::Create);
      return admission.uids.empty();
    }
    const bool over = beats > 5;
    worker.engine.attend(over
                             ? endRun(worker.store, kNamespace, RunEnding::TestPassed, worker.now())
                             : beat(worker.store, kNamespace, heartbeat, worker.now()));
    return over;
  };
}

Errand destroy(std::string name) {
  return [name = std::move(name)](Worker& worker) {
    if (const auto record = worker.store.findLive(kNamespace, name)) {
      worker.engine.attend(
          requestDeletion(worker.store, {record->uid}, {.cascade = true}, worker.now())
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
  return amend(std::move(name), [ttl](Worker& worker, const std::string& uid) {
    return bivy::extend(worker.store, uid, ttl, worker.now());
  });
}

Errand protect(std::string name, bool protect) {
  return amend(std::move(name), [protect](Worker& worker, const std::string& uid) {
    return setProtection(worker.store, uid, protect, worker.now());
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
