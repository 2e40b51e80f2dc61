#pragma once

// The calls that change something. Each runs inside the writer's transaction, and either fills in
// its response and returns what is to follow, or throws a Refusal.

#include "agents/server/writer.hpp"
#include "core/engine/drift.hpp"
#include "core/manifest/manifest.hpp"

#include <string>
#include <vector>

namespace bivy::server {

/// The state of one call, which lasts until the call is answered.
struct WriteCall {
  Writer& writer;
  const Account& account;
  std::string method;
  Wording wording = Wording::Api;
  /// Returns true once the caller no longer waits for the answer.
  std::function<bool()> cancelled;
  /// Tells the caller, ahead of the answer, how many waiters are before it. Call it once at most.
  std::function<void(int ahead)> announceWait;
  /// The pool for the audit log, as `namespace/name`.
  std::string pool;
  /// The resources for the audit log, as `namespace/name` by uid.
  StringMap touched;
  /// What `checkCloud` found, for a call that promises that a resource stays in the cloud.
  std::optional<Result<std::chrono::seconds>> cloudOffset;
  /// What `findGone` found.
  Uids gone;
  /// The members that `checkMembers` found to have drifted.
  Words drifted;

  ThreadContext& context() const { return writer.context(); }

  /// Writes into the resource's history who asked for what.
  void audit(const Record& record, const std::string& detail = "") {
    touched[record.uid] = record.qualifiedName();
    auto text =
        fmt::format("{} by {}{}{}", method, account.name, detail.empty() ? "" : ": ", detail);
    context().store->append(
        record.uid, {context().now(), EventType::Requested, record.name(), "", std::move(text)});
  }
};

FollowUp create(WriteCall& call, const api::CreateRequest& request, api::CreateResponse& out);
FollowUp resume(WriteCall& call, const api::ResumeRequest& request, api::ResumeResponse& out);

/// Fills in `call.gone`. It calls a cloud, so it must not run on the writer's thread.
void findGone(ThreadContext& context, WriteCall& call, const api::DestroyRequest& request);
FollowUp destroy(WriteCall& call, const api::DestroyRequest& request, api::DestroyResponse& out);
FollowUp reportOutcome(WriteCall& call, const api::ReportOutcomeRequest& request,
                       api::ReportOutcomeResponse& out);
FollowUp sweep(WriteCall& call, const api::SweepRequest& request, api::SweepResponse& out);

/// Fills in `call.cloudOffset`. It calls a cloud, so it must not run on the writer's thread.
template <class Request>
void checkCloud(ThreadContext& context, WriteCall& call, const Request& request) {
  // The write refuses an unknown resource, once it has checked the rest of the request.
  std::ignore = attempt([&] {
    const auto time = confirmPresent(context.services, context.find(call.account, request));
    call.cloudOffset = time.map([&](Time cloud) { return clockOffset(cloud, context.now()); });
  });
}

FollowUp extend(WriteCall& call, const api::ExtendRequest& request, api::Resource& out);
FollowUp setProtection(WriteCall& call, const api::SetProtectionRequest& request,
                       api::Resource& out);
FollowUp release(WriteCall& call, const api::ReleaseRequest& request, api::Resource& out);
FollowUp addFinalizer(WriteCall& call, const api::AddFinalizerRequest& request, api::Resource& out);
FollowUp removeFinalizer(WriteCall& call, const api::RemoveFinalizerRequest& request,
                         api::Resource& out);

FollowUp heartbeat(WriteCall& call, const api::HeartbeatRequest& request,
                   api::HeartbeatResponse& out);
FollowUp endRun(WriteCall& call, const api::EndRunRequest& request, api::EndRunResponse& out);

/// Checks the caller's rights, which for many resources would hold up the writer.
void checkWait(ThreadContext& context, WriteCall& call, const api::WaitRequest& request);
/// Writes nothing, but only the writer knows which work is under way.
FollowUp wait(WriteCall& call, const api::WaitRequest& request, api::WaitResponse& out);
FollowUp cancel(WriteCall& call, const api::CancelRequest& request, api::CancelResponse& out);
FollowUp reconcile(WriteCall& call, const api::ReconcileRequest& request,
                   api::ReconcileResponse& out);

/// Fills in `call.drifted`. It calls a cloud, so it must not run on the writer's thread.
void checkMembers(ThreadContext& context, WriteCall& call, const api::ApplyPoolRequest& request);
FollowUp applyPool(WriteCall& call, const api::ApplyPoolRequest& request,
                   api::ApplyPoolResponse& out);
FollowUp deletePool(WriteCall& call, const api::DeletePoolRequest& request,
                    api::DeletePoolResponse& out);
FollowUp claim(WriteCall& call, const api::ClaimRequest& request, api::ClaimResponse& out);

}  // namespace bivy::server
