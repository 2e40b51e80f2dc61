// The calls about a run that has started.

#include "agents/server/documents.hpp"
#include "agents/server/policy.hpp"
#include "agents/server/queries.hpp"
#include "agents/server/views.hpp"
#include "agents/server/write_calls.hpp"
#include "core/engine/admission.hpp"

namespace bivy::server {
namespace {

/// Refuses a namespace that no caller's run has, such as that of a `bivy run` on the same store.
std::string namespaceOfRun(WriteCall& call, const std::string& asked) {
  auto space = call.context().namespaceFor(call.account, asked, Right::Use);
  if (ownerOfRun(*call.context().store, space).empty()) {
    refuseField("namespace", "this server keeps no run there", Code::NOT_FOUND);
  }
  return space;
}

Uids keep(WriteCall& call, const std::string& space, Duration time) {
  auto& context = call.context();
  if (!context.store->group(runIdOf(space))->outcome) {
    return keepFailedRun(context.services, space, *cutTtl(call.account, {time}).length);
  }
  // The caller has lost the first answer, and the kept resources have left the run since.
  auto records = context.store->listLive(space);
  std::erase_if(records, [](const Record& record) { return record.leaving(); });
  return uidsOf(records);
}

}  // namespace

void getRun(ThreadContext& context, const Account& account, const api::GetRunRequest& request,
            api::Run& out) {
  const auto space = context.namespaceFor(account, request.namespace_(), Right::Read);
  const auto run = orRefuse(liveRunOf(*context.store, space));
  if (run.heartbeat) fill(*out.mutable_heartbeat(), *run.heartbeat);
}

FollowUp heartbeat(WriteCall& call, const api::HeartbeatRequest& request,
                   api::HeartbeatResponse& out) {
  auto uids = beat(call.context().services, runIdOf(namespaceOfRun(call, request.namespace_())));
  out.mutable_uids()->Add(uids.begin(), uids.end());
  return {.attend = std::move(uids)};
}

FollowUp endRun(WriteCall& call, const api::EndRunRequest& request, api::EndRunResponse& out) {
  auto& context = call.context();
  if (request.outcome() == api::RUN_OUTCOME_UNSPECIFIED || !RunOutcome_IsValid(request.outcome())) {
    refuseField("outcome", "say how the run ended");
  }
  const auto outcome = toCore<GroupOutcome>(request.outcome());
  const auto space = namespaceOfRun(call, request.namespace_());
  if (request.has_keep_failed()) {
    if (outcome != GroupOutcome::TestFailed) refuseField("keep_failed", "needs TEST_FAILED");
    const auto kept = keep(call, space, toDuration(request.keep_failed(), "keep_failed"));
    out.mutable_kept_uids()->Add(kept.begin(), kept.end());
  }
  auto uids = bivy::endRun(*context.store, space, outcome, context.now());
  for (const auto& uid : uids) call.audit(context.store->get(uid).value(), enumName(outcome));
  out.mutable_uids()->Add(uids.begin(), uids.end());
  return {.attend = std::move(uids)};
}

}  // namespace bivy::server
