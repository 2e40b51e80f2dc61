#pragma once

// The calls that change something. Each runs inside the writer's transaction, and either fills in
// its response and returns what is to follow, or throws a Refusal.

#include "agents/server/writer.hpp"
#include "core/manifest/manifest.hpp"

#include <string>
#include <vector>

namespace bivy::server {

/// One such call. It lasts until the call is answered.
struct WriteCall {
  Writer& writer;
  const Account& account;
  std::string method;
  /// For the audit log: `namespace/name` by uid.
  StringMap touched;
  /// What `lookAtCloud` found, for a call that promises that a resource stays in the cloud.
  std::optional<Result<std::chrono::seconds>> cloudOffset;

  ThreadContext& context() const { return writer.context(); }

  /// Writes into the resource's history who asked for what.
  void audit(const Record& record, const std::string& detail = "");
};

/// The part of Create that needs no store.
std::vector<Manifest> prepare(ThreadContext& context, const Account& account,
                              const api::CreateRequest& request);
FollowUp create(WriteCall& change, const api::CreateRequest& request,
                const std::vector<Manifest>& manifests, api::CreateResponse& out);
FollowUp resume(WriteCall& change, const api::ResumeRequest& request, api::ResumeResponse& out);

FollowUp destroy(WriteCall& change, const api::DestroyRequest& request, api::DestroyResponse& out);
FollowUp reportOutcome(WriteCall& change, const api::ReportOutcomeRequest& request,
                       api::ReportOutcomeResponse& out);
FollowUp sweep(WriteCall& change, const api::SweepRequest& request, api::SweepResponse& out);

/// Fills in `change.cloudOffset`. It calls a cloud, so it is not for the writer's thread.
void lookAtCloud(ThreadContext& context, const Record& record, WriteCall& change);

FollowUp extend(WriteCall& change, const api::ExtendRequest& request, api::Resource& out);
FollowUp setProtection(WriteCall& change, const api::SetProtectionRequest& request,
                       api::Resource& out);
FollowUp release(WriteCall& change, const api::ReleaseRequest& request, api::Resource& out);
FollowUp addFinalizer(WriteCall& change, const api::AddFinalizerRequest& request,
                      api::Resource& out);
FollowUp removeFinalizer(WriteCall& change, const api::RemoveFinalizerRequest& request,
                         api::Resource& out);

inline void WriteCall::audit(const Record& record, const std::string& detail) {
  touched[record.uid] = record.qualifiedName();
  context().store->append(record.uid, {context().now(), EventType::Requested, record.name(), "",
                                       fmt::format("{} by {}{}{}", method, account.name,
                                                   detail.empty() ? "" : ": ", detail)});
}

}  // namespace bivy::server
