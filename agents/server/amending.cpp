#include "agents/server/changes.hpp"
#include "agents/server/documents.hpp"
#include "agents/server/policy.hpp"
#include "agents/server/views.hpp"
#include "core/engine/drift.hpp"
#include "core/manifest/names.hpp"

namespace bivy::server {
namespace {

/// The cloud's time, if it still has the resource.
Time presentAt(const Change& change) {
  const auto offset = change.cloudOffset.value_or(0s);
  if (offset) return change.desk().now() + *offset;
  if (offset.error().code == kGone) refuseWith(offset.error());
  throw Refusal{Code::UNAVAILABLE,
                "the cloud could not be told, so nothing has changed: " + offset.error().text()};
}

/// Commits an amendment, with `detail` for the audit trail, and answers at once.
Sequel commit(Change& change, const Record& record, const policy::Amendment& amendment,
              const std::string& detail, api::Resource& out) {
  auto& desk = change.desk();
  orRefuse(amend(*desk.store, record.uid, amendment, presentAt(change)));
  change.audit(record, detail);
  fill(out, desk, desk.store->get(record.uid).value());
  return {.attend = {record.uid}};
}

/// The same, and answers once the cloud's marks say so too.
Sequel seeThrough(Change& change, const Record& before, const policy::Amendment& amendment,
                  const std::string& detail, api::Resource& out) {
  auto sequel = commit(change, before, amendment, detail, out);
  const Amended amended{before, change.desk().store->get(before.uid)->requests};
  sequel.settled = [&change, &out, amended, undoes = promisesToKeep(amendment)] {
    auto& desk = change.desk();
    const auto record = desk.store->get(amended.before.uid).value();
    if (record.deletion()) {
      throw Refusal{Code::FAILED_PRECONDITION,
                    fmt::format("\"{}\" is {}", record.name(), enumName(record.phase()))};
    }
    if (record.leaving() ? !record.status.live()
                         : !marksOutdated(record, neighboursOf(*desk.store, record), desk.now())) {
      out.Clear();
      fill(out, desk, record);
      if (!record.status.live()) fillParts(out, desk.store->journal(record.uid));
      return true;
    }
    if (change.steward.engine().atWorkOn(record.uid)) return false;

    if (undoes) withdraw(*desk.store, amended);
    const auto error = change.steward.haltOf(record.uid);
    if (error && error->code == kGone) refuseWith(*error);
    throw Refusal{Code::UNAVAILABLE,
                  fmt::format("the cloud could not be told, so {}: {}",
                              undoes ? "nothing has changed" : "the server will try again",
                              error ? error->text() : "the work on it has stopped")};
  };
  return sequel;
}

void deny(const char* field, const std::optional<std::string>& objection) {
  if (objection) refuseField(field, *objection, Code::PERMISSION_DENIED);
}

}  // namespace

void lookAtCloud(Desk& desk, const Record& record, Change& change) {
  change.cloudOffset = confirmPresent(desk.services, record).map([&](Time time) {
    return clockOffset(time, desk.now());
  });
}

Sequel extend(Change& change, const api::ExtendRequest& request, api::Resource& out) {
  const auto ttl = toTtl(request);
  if (!ttl) refuseField("ttl", "is required, unless never_expires is set");
  if (const auto objection = checkTtl(change.account, *ttl)) refuseField("ttl", *objection);
  const auto record = change.desk().find(change.account, request);
  return seeThrough(change, record, policy::Extend{*ttl}, formatTtl(*ttl), out);
}

Sequel setProtection(Change& change, const api::SetProtectionRequest& request, api::Resource& out) {
  const auto record = change.desk().find(change.account, request);
  if (request.protected_()) {
    deny("protected", checkHold(change.account));
    return seeThrough(change, record, policy::Protect{}, "on", out);
  }
  // An overdue resource expires as soon as its hold is gone, which is what was asked for.
  const auto& expires = record.status.terms.expires;
  const bool ends =
      record.leaving() || (expires && *expires <= record.status.cloudTime(change.desk().now()));
  return (ends ? commit : seeThrough)(change, record, policy::Unprotect{}, "off", out);
}

Sequel release(Change& change, const api::ReleaseRequest& request, api::Resource& out) {
  auto& desk = change.desk();
  const auto record = desk.find(change.account, request);
  deny("name", checkRelease(change.account));
  if (record.phase() == Phase::Released) {
    fill(out, desk, record);
    fillParts(out, desk.store->journal(record.uid));
    return {};
  }
  return request.force() ? seeThrough(change, record, policy::Abandon{}, "with force", out)
                         : seeThrough(change, record, policy::Release{}, "", out);
}

Sequel addFinalizer(Change& change, const api::AddFinalizerRequest& request, api::Resource& out) {
  const auto& name = request.finalizer();
  if (const auto problem = checkKey(name)) refuseField("finalizer", *problem);
  const auto record = change.desk().find(change.account, request);
  return commit(change, record, policy::AddFinalizer{name}, name, out);
}

Sequel removeFinalizer(Change& change, const api::RemoveFinalizerRequest& request,
                       api::Resource& out) {
  const auto& name = request.finalizer();
  if (const auto problem = checkKey(name)) refuseField("finalizer", *problem);
  const auto record = change.desk().find(change.account, request);
  if (record.status.live() && contains(record.requests.finalizers, name)) {
    return commit(change, record, policy::RemoveFinalizer{name}, name, out);
  }
  fill(out, change.desk(), record);
  return {};
}

}  // namespace bivy::server
