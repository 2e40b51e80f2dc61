#include "agents/server/changes.hpp"
#include "agents/server/documents.hpp"
#include "agents/server/policy.hpp"
#include "agents/server/views.hpp"
#include "core/engine/amendments.hpp"
#include "core/engine/drift.hpp"
#include "core/engine/relations.hpp"
#include "core/manifest/names.hpp"

namespace bivy::server {
namespace {

enum class OnHalt { Withdraw, Keep };

bool inForce(Desk& desk, const Record& record) {
  const auto& [uid, requests, status] = record;
  if (requests.release || requests.abandon) return !status.live();
  if (!status.startedAt) return true;
  return status.terms == wantedTerms(record, peersOf(*desk.store, record, desk.now()));
}

/// For a change that has just been written: answers once the cloud's marks say so too.
Sequel seeThrough(Change& change, const Record& before, OnHalt onHalt, api::Resource& out) {
  const auto settled = [&change, &out, onHalt, before,
                        asked = change.desk().store->get(before.uid)->requests] {
    auto& desk = change.desk();
    const auto record = desk.store->get(before.uid).value();
    if (record.requests.deletion && !asked.abandon) {
      throw Refusal{Code::FAILED_PRECONDITION,
                    fmt::format("\"{}\" is {}", record.name(), enumName(record.phase()))};
    }
    if (inForce(desk, record)) {
      fill(out, desk, record);
      if (!record.status.live()) fillParts(out, desk.store->journal(record.uid));
      return true;
    }
    if (change.steward.engine().atWorkOn(record.uid)) return false;

    if (onHalt == OnHalt::Withdraw) withdraw(*desk.store, record.uid, before.requests, asked);
    const auto error = change.steward.haltOf(record.uid);
    if (error && error->code == kGone) refuseWith(*error);
    throw Refusal{
        Code::UNAVAILABLE,
        fmt::format("the cloud could not be told, so {}: {}",
                    onHalt == OnHalt::Keep ? "the server will try again" : "nothing has changed",
                    error ? error->text() : "the work on it has stopped")};
  };
  return {.attend = {before.uid}, .settled = settled};
}

/// The cloud's time, if it still has the resource.
Time presentAt(const Change& change) {
  const auto offset = change.cloudOffset.value_or(0s);
  if (offset) return change.desk().now() + *offset;
  if (offset.error().code == kGone) refuseWith(offset.error());
  throw Refusal{Code::UNAVAILABLE,
                "the cloud could not be told, so nothing has changed: " + offset.error().text()};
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
  auto& desk = change.desk();
  const auto ttl = toTtl(request);
  if (!ttl) refuseField("ttl", "is required, unless never_expires is set");
  if (const auto objection = checkTtl(change.account, *ttl)) refuseField("ttl", *objection);
  const auto record = desk.find(change.account, request);
  orRefuse(bivy::extend(*desk.store, record.uid, *ttl, presentAt(change)));
  change.audit(record, formatTtl(*ttl));
  return seeThrough(change, record, OnHalt::Withdraw, out);
}

Sequel setProtection(Change& change, const api::SetProtectionRequest& request, api::Resource& out) {
  auto& desk = change.desk();
  const bool protect = request.protected_();
  const auto record = desk.find(change.account, request);
  if (protect) deny("protected", checkHold(change.account));
  orRefuse(bivy::setProtection(*desk.store, record.uid, protect, presentAt(change)));
  change.audit(record, protect ? "on" : "off");
  if (protect) return seeThrough(change, record, OnHalt::Withdraw, out);

  // An overdue resource expires as soon as its hold is gone, which is what was asked for.
  const auto& expires = record.status.terms.expires;
  if (record.leaving() || (expires && *expires <= record.status.cloudTime(desk.now()))) {
    fill(out, desk, desk.store->get(record.uid).value());
    return {.attend = {record.uid}};
  }
  // Some holds may be gone already, so a failure cannot be taken back.
  return seeThrough(change, record, OnHalt::Keep, out);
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
  orRefuse(bivy::release(*desk.store, record.uid, request.force(), presentAt(change)));
  change.audit(record, request.force() ? "with force" : "");
  return seeThrough(change, record, OnHalt::Withdraw, out);
}

Sequel addFinalizer(Change& change, const api::AddFinalizerRequest& request, api::Resource& out) {
  auto& desk = change.desk();
  if (const auto problem = checkKey(request.finalizer())) refuseField("finalizer", *problem);
  const auto record = desk.find(change.account, request);
  orRefuse(bivy::addFinalizer(*desk.store, record.uid, request.finalizer()));
  change.audit(record, request.finalizer());
  fill(out, desk, desk.store->get(record.uid).value());
  return {.attend = {record.uid}};
}

Sequel removeFinalizer(Change& change, const api::RemoveFinalizerRequest& request,
                       api::Resource& out) {
  auto& desk = change.desk();
  if (const auto problem = checkKey(request.finalizer())) refuseField("finalizer", *problem);
  const auto record = desk.find(change.account, request);
  if (!record.status.live() || !contains(record.requests.finalizers, request.finalizer())) {
    fill(out, desk, record);
    return {};
  }
  orRefuse(bivy::removeFinalizer(*desk.store, record.uid, request.finalizer()));
  change.audit(record, request.finalizer());
  fill(out, desk, desk.store->get(record.uid).value());
  return {.attend = {record.uid}};
}

}  // namespace bivy::server
