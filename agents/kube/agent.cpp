#include "agents/kube/agent.hpp"

#include "agents/kube/controller/resource_object.hpp"
#include "core/engine/drift.hpp"
#include "core/engine/engine.hpp"
#include "core/engine/preview.hpp"
#include "core/host/installation.hpp"
#include "core/host/log.hpp"
#include "core/model/text.hpp"
#include "core/policy/admission.hpp"

#include <linux/filter.h>
#include <linux/seccomp.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <array>
#include <cstring>

namespace bivy::pods {
namespace {

constexpr int kDone = 0;
constexpr int kFailed = 1;
constexpr int kHalted = 3;

void logEvent(const Event& event) {
  log(LogLevel::Info,
      fmt::format("{}{}{}: {}{}{}", event.resource, event.part.empty() ? "" : "/", event.part,
                  enumName(event.type), event.message.empty() ? "" : ": ", event.message));
}

/// kubectl reads an unquoted 1.30 as 1.3, so a fraction that is `read` as text may be wrong.
void findLostDigits(const Json& given, const Json& read, const std::string& path,
                    Problems& problems) {
  if (given.is_double() && read.is_string()) {
    auto message = plainText(given) + " may have lost digits, as 1.30 does; put it in quotes";
    problems.push_back({.field = path, .message = std::move(message)});
  } else if (given.is_object() && read.is_object()) {
    for (const auto& [key, member] : given.get_object()) {
      const auto* other = read.get_object().if_contains(key);
      if (other != nullptr) findLostDigits(member, *other, memberPath(path, key), problems);
    }
  } else if (given.is_array() && read.is_array()) {
    for (std::size_t i = 0; i < std::min(given.get_array().size(), read.get_array().size()); ++i) {
      findLostDigits(given.at(i), read.at(i), itemPath(path, i), problems);
    }
  }
}

/// Asks the provider, with no network, whether the resource can become `document`.
Result<> check(const Services& services, const Record& record, const Resource& document) {
  Problems problems;
  const std::vector manifests{readManifest("spec", toJson(document), {}, problems)};
  const auto previews = preview(services, manifests, problems);
  for (const auto& each : previews) {
    findLostDigits(document.spec.config, each.normalised.spec.config, "spec.config", problems);
  }
  for (const auto& [name, value] : document.spec.vars) {
    findLostDigits(value, "it may go into text", memberPath("spec.vars", name), problems);
  }
  if (!problems.empty()) return refuseProblems(problems);

  if (const auto objection = policy::checkPlace(record, previews.at(0).access)) {
    return refuse(ErrorClass::Conflict, "{}: {}", objection->field, objection->message);
  }
  std::vector<std::string> replaced;
  for (const auto& change : previews.at(0).changes.value_or(std::vector<PartChange>())) {
    if (change.destructive) replaced.push_back(change.key);
  }
  if (replaced.empty()) return {};
  return refuse(ErrorClass::Conflict,
                "the edit would replace parts that are ready ({}); undo it, or delete the "
                "Resource and apply it again",
                join(replaced));
}

/// Accepts or refuses the proposed fields, and returns whether the engine is to create.
bool reviewProposal(const Services& services, KubeStore& store, const std::string& uid) {
  const auto stored = store.stored(uid);
  const auto& proposal = stored.assignment.proposal;
  if (!proposal) return false;

  auto document = stored.requests.document;
  const bool resumes = stored.status.scope && *proposal == CheckedFields::of(document);
  proposal->applyTo(document);
  auto verdict = resumes ? Result<>() : check(services, stored, document);
  if (!verdict) {
    verdict.error().message = redact(verdict.error().message);
    log(LogLevel::Warning, verdict.error().message);
  }
  store.edit(uid, [&](StoredRecord& draft) {
    if (verdict) {
      proposal->applyTo(draft.requests.document);
      draft.refusal.reset();
      return true;
    }
    draft.refusal = verdict.error();
    draft.note({services.runtime.now().wall, EventType::Failed, "", "", verdict.error().message});
    if (!draft.status.scope && draft.holding.holder == 0) {
      draft.status.phase = Phase::Failed;
      draft.status.failure = verdict.error();
    }
    return true;
  });
  // A refused edit leaves a create that was under way to finish as it began.
  return verdict || store.stored(uid).status.phase == Phase::Creating;
}

/// Compares the record with the cloud, and only reads. A cloud that cannot be read is not drift.
int checkForDrift(const Services& services, KubeStore& store, const std::string& uid) {
  const Record record = store.stored(uid);
  const auto observed = observeParts(services, record);
  std::optional<std::string> drift;
  if (observed && asObserved(record, store.journal(uid), *observed).phase() == Phase::Failed) {
    drift = "parts that were ready are missing or dead";
  }
  const auto finding =
      observed ? drift : "could not be checked: " + redact(observed.error().text());
  if (finding) log(LogLevel::Warning, *finding);
  const auto now = services.runtime.now().wall;
  store.edit(uid, [&](StoredRecord& draft) {
    draft.drift = drift;
    if (finding) draft.note({now, EventType::Notice, record.name(), "", *finding});
    return draft.assignment.finished = true;
  });
  return observed ? kDone : kHalted;
}

/// A plugin may still be called, since `forbidPrograms` stops what it would start by itself.
Result<> refuseInConfinement(const Record& /*record*/, Programs programs) {
  if (programs == Programs::OfPlugin) return {};
  return refuse(ErrorClass::Denied,
                "a destroy in the controller's namespace runs no program; remove what is left by "
                "other means, and then give the Resource the annotation {}=true",
                kAbandonAnnotation);
}

Outcome work(const Services& services, KubeStore& store, const AgentOptions& options,
             const std::atomic<bool>& interrupted) {
  Engine engine(services);
  reviewProposal(services, store, options.uid) ? engine.create({options.uid})
                                               : engine.attend({options.uid});
  for (bool halted = false; !engine.idle();) {
    engine.step();
    const auto& stored = store.stored(options.uid);
    const bool deleted = stored.deletion() && !stored.deletionProvisional();
    const bool unwanted = stored.assignment.recalledAt || (deleted && !options.destroys);
    if ((interrupted || unwanted) && !std::exchange(halted, true)) {
      engine.halt({ErrorClass::Transient,
                   unwanted ? "stopped by the controller" : "the agent's pod was stopped"});
    }
  }
  return engine.outcomes().at(options.uid);
}

}  // namespace

int runAgent(const RecordSecrets& secrets, Providers& providers, Runtime& runtime,
             const Settings& settings, const AgentOptions& options,
             const std::atomic<bool>& interrupted) {
  auto uids = options.dependencies;
  uids.push_back(options.uid);
  KubeStore store(secrets, runtime, {uids, options.assignment, settings.lease});
  const Services services{.store = store,
                          .providers = providers,
                          .runtime = runtime,
                          .onEvent = logEvent,
                          .settle = settings.settle,
                          .limits = {.mayDestroy = options.destroys},
                          .environment = {{"PATH", commandPath()}},
                          .scratch = std::filesystem::temp_directory_path(),
                          .permit = options.confined ? refuseInConfinement : nullptr};
  try {
    const bool begun = store.edit(options.uid, [&](StoredRecord& stored) {
      auto& assignment = stored.assignment;
      if (assignment.finished || (assignment.order.task == Task::Destroy) != options.destroys) {
        return false;
      }
      return assignment.started = true;
    });
    if (!begun) throw StoreError("there is no such work for this agent");
    if (store.stored(options.uid).assignment.order.task == Task::Check) {
      return checkForDrift(services, store, options.uid);
    }

    const auto [ending, error] = work(services, store, options, interrupted);
    const auto reason = ending == Ending::Halted ? redact(error.value().text()) : "";
    if (!reason.empty()) log(LogLevel::Warning, reason);
    if (store.stored(options.uid).status.live()) {
      store.edit(options.uid, [&](StoredRecord& stored) {
        stored.assignment.trouble = reason;
        return stored.assignment.finished = true;
      });
    }
    if (ending == Ending::Halted) return kHalted;
    return store.stored(options.uid).status.phase == Phase::Failed ? kFailed : kDone;
  } catch (const StoreError& error) {
    log(LogLevel::Warning, error.what());
    return kHalted;
  }
}

Result<> forbidPrograms() {
  // Another ABI has other call numbers, but only code that is already loaded could use them.
  std::array<sock_filter, 5> filter{{
      BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(seccomp_data, nr)),
      BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_execve, 2, 0),
      BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_execveat, 1, 0),
      BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
      BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | EPERM),
  }};
  const sock_fprog program{filter.size(), filter.data()};
  if (::prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0 &&
      ::syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, SECCOMP_FILTER_FLAG_TSYNC, &program) == 0) {
    return {};
  }
  return refuse(ErrorClass::Fatal, "cannot confine this agent: {}", std::strerror(errno));
}

}  // namespace bivy::pods
