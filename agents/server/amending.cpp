#include "agents/server/documents.hpp"
#include "agents/server/policy.hpp"
#include "agents/server/views.hpp"
#include "agents/server/write_calls.hpp"
#include "core/engine/drift.hpp"
#include "core/manifest/names.hpp"

namespace bivy::server {
namespace {

/// The cloud's time, if it still has the resource.
Time presentAt(const WriteCall& change) {
  const auto offset = change.cloudOffset.value_or(0s);
  if (offset) return change.context().now() + *offset;
  if (offset.error().code == kGone) refuseWith(offset.error());
  throw Refusal{Code::UNAVAILABLE,
                "the cloud could not be told, so nothing has changed: " + offset.error().text()};
}

/// Commits an amendment, with `detail` for the audit trail, and answers at once.
FollowUp commit(WriteCall& change, const Record& record, const policy::Amendment& amendment,
                const std::string& detail, api::Resource& out) {
  auto& context = change.context();
  orRefuse(amend(*context.store, record.uid, amendment, presentAt(change)));
  change.audit(record, detail);
  fill(out, context, context.store->get(record.uid).value());
  return {.attend = {record.uid}};
}

/// The same, and answers once the cloud's marks say so too.
FollowUp commitAndAwait(WriteCall& change, const Record& before, const policy::Amendment& amendment,
                        const std::string& detail, api::Resource& out) {
  auto followUp = commit(change, before, amendment, detail, out);
  const Amended amended{before, change.context().store->get(before.uid)->requests};
  followUp.settled = [&change, &out, amended, undoes = promisesToKeep(amendment)] {
    auto& context = change.context();
    const auto record = context.store->get(amended.before.uid).value();
    if (record.deletion()) {
      throw Refusal{Code::FAILED_PRECONDITION,
                    fmt::format("\"{}\" is {}", record.name(), enumName(record.phase()))};
    }
    if (record.leaving()
            ? !record.status.live()
            : !marksOutdated(record, neighboursOf(*context.store, record), context.now())) {
      out.Clear();
      fill(out, context, record);
      if (!record.status.live()) fillParts(out, context.store->journal(record.uid));
      return true;
    }
    if (change.writer.engine().atWorkOn(record.uid)) return false;

    if (undoes) withdraw(*context.store, amended);
    const auto error = change.writer.haltOf(record.uid);
    if (error && error->code == kGone) refuseWith(*error);
    throw Refusal{Code::UNAVAILABLE,
                  fmt::format("the cloud could not be told, so {}: {}",
                              undoes ? "nothing has changed" : "the server will try again",
                              error ? error->text() : "the work on it has stopped")};
  };
  return followUp;
}

void deny(const char* field, const std::optional<std::string>& objection) {
  if (objection) refuseField(field, *objection, Code::PERMISSION_DENIED);
}

}  // namespace

void lookAtCloud(ThreadContext& context, const Record& record, WriteCall& change) {
  change.cloudOffset = confirmPresent(context.services, record).map([&](Time time) {
    return clockOffset(time, context.now());
  });
}

FollowUp extend(WriteCall& change, const api::ExtendRequest& request, api::Resource& out) {
  const auto ttl = toTtl(request);
  if (!ttl) refuseField("ttl", "is required, unless never_expires is set");
  if (const auto objection = checkTtl(change.account, *ttl)) refuseField("ttl", *objection);
  const auto record = change.context().find(change.account, request);
  return commitAndAwait(change, record, policy::Extend{*ttl}, formatTtl(*ttl), out);
}

FollowUp setProtection(WriteCall& change, const api::SetProtectionRequest& request,
                       api::Resource& out) {
  const auto record = change.context().find(change.account, request);
  if (request.protected_()) {
    deny("protected", checkHold(change.account));
    return commitAndAwait(change, record, policy::Protect{}, "on", out);
  }
  // An overdue resource expires as soon as its hold is gone, which is what was asked for.
  const auto& expires = record.status.terms.expires;
  const bool ends =
      record.leaving() || (expires && *expires <= record.status.cloudTime(change.context().now()));
  return (ends ? commit : commitAndAwait)(change, record, policy::Unprotect{}, "off", out);
}

FollowUp release(WriteCall& change, const api::ReleaseRequest& request, api::Resource& out) {
  auto& context = change.context();
  const auto record = context.find(change.account, request);
  deny("name", checkRelease(change.account));
  if (record.phase() == Phase::Released) {
    fill(out, context, record);
    fillParts(out, context.store->journal(record.uid));
    return {};
  }
  return request.force() ? commitAndAwait(change, record, policy::Abandon{}, "with force", out)
                         : commitAndAwait(change, record, policy::Release{}, "", out);
}

FollowUp addFinalizer(WriteCall& change, const api::AddFinalizerRequest& request,
                      api::Resource& out) {
  const auto& name = request.finalizer();
  if (const auto problem = checkKey(name)) refuseField("finalizer", *problem);
  const auto record = change.context().find(change.account, request);
  return commit(change, record, policy::AddFinalizer{name}, name, out);
}

FollowUp removeFinalizer(WriteCall& change, const api::RemoveFinalizerRequest& request,
                         api::Resource& out) {
  const auto& name = request.finalizer();
  if (const auto problem = checkKey(name)) refuseField("finalizer", *problem);
  const auto record = change.context().find(change.account, request);
  if (record.status.live() && contains(record.requests.finalizers, name)) {
    return commit(change, record, policy::RemoveFinalizer{name}, name, out);
  }
  fill(out, change.context(), record);
  return {};
}

}  // namespace bivy::server
