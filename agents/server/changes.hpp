#pragma once

// The calls that change something. Each runs inside the steward's transaction, and either fills in
// its response and returns what is to follow, or throws a Refusal.

#include "agents/server/steward.hpp"
#include "core/manifest/manifest.hpp"

#include <string>
#include <vector>

namespace bivy::server {

/// One such call. It lasts until the call is answered.
struct Change {
  Steward& steward;
  const Account& account;
  std::string method;
  /// For the audit log: `namespace/name` by uid.
  StringMap touched;
  /// What `lookAtCloud` found, for a call that promises that a resource stays in the cloud.
  std::optional<Result<std::chrono::seconds>> cloudOffset;

  Desk& desk() const { return steward.desk(); }

  /// Writes into the resource's history who asked for what.
  void audit(const Record& record, const std::string& detail = "");
};

/// The part of Create that needs no store.
std::vector<Manifest> prepare(Desk& desk, const Account& account,
                              const api::CreateRequest& request);
Sequel create(Change& change, const api::CreateRequest& request,
              const std::vector<Manifest>& manifests, api::CreateResponse& out);
Sequel resume(Change& change, const api::ResumeRequest& request, api::ResumeResponse& out);

Sequel destroy(Change& change, const api::DestroyRequest& request, api::DestroyResponse& out);
Sequel reportOutcome(Change& change, const api::ReportOutcomeRequest& request,
                     api::ReportOutcomeResponse& out);
Sequel sweep(Change& change, const api::SweepRequest& request, api::SweepResponse& out);

/// Fills in `change.cloudOffset`. It calls a cloud, so it is not for the steward's thread.
void lookAtCloud(Desk& desk, const Record& record, Change& change);

Sequel extend(Change& change, const api::ExtendRequest& request, api::Resource& out);
Sequel setProtection(Change& change, const api::SetProtectionRequest& request, api::Resource& out);
Sequel release(Change& change, const api::ReleaseRequest& request, api::Resource& out);
Sequel addFinalizer(Change& change, const api::AddFinalizerRequest& request, api::Resource& out);
Sequel removeFinalizer(Change& change, const api::RemoveFinalizerRequest& request,
                       api::Resource& out);

inline void Change::audit(const Record& record, const std::string& detail) {
  touched[record.uid] = record.qualifiedName();
  desk().store->append(record.uid, {desk().now(), EventType::Requested, record.name(), "",
                                    fmt::format("{} by {}{}{}", method, account.name,
                                                detail.empty() ? "" : ": ", detail)});
}

}  // namespace bivy::server
