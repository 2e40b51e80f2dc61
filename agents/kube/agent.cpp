#include "agents/kube/agent.hpp"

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

/// kubectl has read an unquoted 1.30 as 1.3, so a fraction that is `read` as text may be another
/// than the one that was written.
void findLostDigits(const Json& given, const Json& read, const std::string& path,
                    std::vector<std::string>& faults) {
  if (given.is_double() && read.is_string()) {
    faults.push_back(fmt::format("{}: {} may have lost digits, as 1.30 does; put it in quotes",
                                 path, plainText(given)));
  } else if (given.is_object() && read.is_object()) {
    for (const auto& [key, member] : given.get_object()) {
      const auto* other = read.get_object().if_contains(key);
      if (other != nullptr) findLostDigits(member, *other, memberPath(path, key), faults);
    }
  } else if (given.is_array() && read.is_array()) {
    for (std::size_t i = 0; i < std::min(given.get_array().size(), read.get_array().size()); ++i) {
      findLostDigits(given.at(i), read.at(i), itemPath(path, i), faults);
    }
  }
}

/// Asks the provider, with no network, whether the resource can become `document`.
Result<> check(const Services& services, const Record& record, const Resource& document) {
  Problems problems;
  const std::vector manifests{readManifest("spec", toJson(document), {}, problems)};
  const auto previews = preview(services, manifests, problems);
  std::vector<std::string> faults;
  for (const auto& each : problems) faults.push_back(each.field + ": " + each.message);
  for (const auto& each : previews) {
    findLostDigits(document.spec.config, each.normalised.spec.config, "spec.config", faults);
  }
  for (const auto& [name, value] : document.spec.vars) {
    findLostDigits(value, "it may go into text", memberPath("spec.vars", name), faults);
  }
  if (!faults.empty()) return refuse(ErrorClass::Invalid, "{}", join(faults, "; "));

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

/// Takes the proposed revision or refuses it, and returns whether the engine is to create.
bool weighProposal(const Services& services, KubeStore& store, const std::string& uid) {
  const auto dossier = store.dossier(uid);
  const auto& proposal = dossier.assignment.proposal;
  if (!proposal) return false;

  auto document = dossier.requests.document;
  const bool resumes = dossier.status.scope && *proposal == Revision::of(document);
  proposal->applyTo(document);
  auto verdict = resumes ? Result<>() : check(services, dossier, document);
  if (!verdict) {
    verdict.error().message = redact(verdict.error().message);
    log(LogLevel::Warning, verdict.error().message);
  }
  store.edit(uid, [&](Dossier& draft) {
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
  return verdict || store.dossier(uid).status.phase == Phase::Creating;
}

Outcome work(const Services& services, KubeStore& store, const Brief& brief,
             const std::atomic<bool>& interrupted) {
  Engine engine(services);
  weighProposal(services, store, brief.uid) ? engine.create({brief.uid})
                                            : engine.attend({brief.uid});
  for (bool halted = false; !engine.idle();) {
    engine.step();
    const auto& dossier = store.dossier(brief.uid);
    const bool doomed = dossier.deletion() && !dossier.deletionProvisional();
    const bool unwanted = dossier.assignment.recalledAt || (doomed && !brief.destroys);
    if ((interrupted || unwanted) && !std::exchange(halted, true)) {
      engine.halt({ErrorClass::Transient,
                   unwanted ? "stopped by the controller" : "the agent's pod was stopped"});
    }
  }
  return engine.outcomes().at(brief.uid);
}

}  // namespace

int runAgent(const Dossiers& dossiers, Providers& providers, Runtime& runtime,
             const Settings& settings, const Brief& brief, const std::atomic<bool>& interrupted) {
  auto uids = brief.dependencies;
  uids.push_back(brief.uid);
  KubeStore store(dossiers, runtime, {uids, brief.assignment, settings.lease});
  const Services services{.store = store,
                          .providers = providers,
                          .runtime = runtime,
                          .onEvent = logEvent,
                          .settle = settings.settle,
                          .limits = {.mayDestroy = brief.destroys},
                          .environment = {{"PATH", commandPath()}},
                          .scratch = std::filesystem::temp_directory_path()};
  try {
    const bool begun = store.edit(brief.uid, [&](Dossier& dossier) {
      auto& assignment = dossier.assignment;
      if (assignment.finished || (assignment.order.task == Task::Destroy) != brief.destroys) {
        return false;
      }
      return assignment.started = true;
    });
    if (!begun) throw StoreError("there is no such work for this agent");

    const auto [ending, error] = work(services, store, brief, interrupted);
    const auto trouble = ending == Ending::Halted ? redact(error.value().text()) : "";
    if (!trouble.empty()) log(LogLevel::Warning, trouble);
    if (store.dossier(brief.uid).status.live()) {
      store.edit(brief.uid, [&](Dossier& dossier) {
        dossier.assignment.trouble = trouble;
        return dossier.assignment.finished = true;
      });
    }
    if (ending == Ending::Halted) return kHalted;
    return store.dossier(brief.uid).status.phase == Phase::Failed ? kFailed : kDone;
  } catch (const StoreError& error) {
    log(LogLevel::Warning, error.what());
    return kHalted;
  }
}

Result<> forbidPrograms() {
  // Calls of another ABI have other numbers, but only a program that is already here could use
  // them.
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
