#include "agents/server/documents.hpp"
#include "agents/server/policy.hpp"
#include "agents/server/views.hpp"
#include "agents/server/write_calls.hpp"
#include "core/manifest/names.hpp"

namespace bivy::server {
namespace {

/// Returns the cloud's time. Refuses the call if `checkCloud` could not confirm the resource.
Time confirmedCloudTime(const WriteCall& call) {
  const auto offset = call.cloudOffset.value_or(0s);
  if (offset) return call.context().now() + *offset;
  if (offset.error().code == kGone) refuseWith(offset.error());
  refuseForCloud("the cloud could not be told, so nothing has changed", offset.error());
}

/// Commits an amendment, with `detail` for the audit trail, and answers at once.
FollowUp commit(WriteCall& call, const Record& record, const policy::Amendment& amendment,
                const std::string& detail, api::Resource& out) {
  auto& context = call.context();
  orRefuse(amend(*context.store, record.uid, amendment, confirmedCloudTime(call)));
  call.audit(record, detail);
  fill(out, context, context.store->get(record.uid).value());
  return {.attend = {record.uid}};
}

/// Commits an amendment, and answers once the marks in the cloud have been rewritten.
FollowUp commitAndAwait(WriteCall& call, const Record& before, const policy::Amendment& amendment,
                        const std::string& detail, api::Resource& out) {
  auto followUp = commit(call, before, amendment, detail, out);
  const Amended amended{before, call.context().store->get(before.uid)->requests};
  followUp.settled = [&call, &out, amended, undoes = promisesToKeep(amendment)] {
    auto& context = call.context();
    const auto record = context.store->get(amended.before.uid).value();
    if (record.deletion()) refuseInPhase(record);
    if (record.leaving()
            ? !record.status.live()
            : !marksOutdated(record, neighboursOf(*context.store, record), context.now())) {
      out.Clear();
      fill(out, context, record);
      if (!record.status.live()) fillParts(out, context.store->journal(record.uid));
      return true;
    }
    if (call.writer.engine().atWorkOn(record.uid)) return false;

    if (undoes) withdraw(*context.store, amended);
    const auto error = call.writer.haltReason(record.uid);
    if (error && error->code == kGone) refuseWith(*error);
    if (call.writer.draining()) refuseWhileStopping();
    refuseForCloud(fmt::format("the cloud could not be told, so {}",
                               undoes ? "nothing has changed" : "the server will try again"),
                   error.value_or(Error{.message = "the work on it has stopped"}));
  };
  return followUp;
}

}  // namespace

FollowUp extend(WriteCall& call, const api::ExtendRequest& request, api::Resource& out) {
  const auto ttl = toTtl(request);
  if (!ttl) refuseField("ttl", "is required, unless never_expires is set");
  require("ttl", checkTtl(call.account, *ttl));
  const auto record = call.context().find(call.account, request);
  return commitAndAwait(call, record, policy::Extend{*ttl}, formatTtl(*ttl), out);
}

FollowUp setProtection(WriteCall& call, const api::SetProtectionRequest& request,
                       api::Resource& out) {
  const auto record = call.context().find(call.account, request);
  if (request.protected_()) {
    require("protected", checkHold(call.account), Code::PERMISSION_DENIED);
    return commitAndAwait(call, record, policy::Protect{}, "on", out);
  }
  // An overdue resource expires as soon as its hold is gone, which is what was asked for.
  const auto& expires = record.status.terms.expires;
  const bool ends =
      record.leaving() || (expires && *expires <= record.status.cloudTime(call.context().now()));
  return (ends ? commit : commitAndAwait)(call, record, policy::Unprotect{}, "off", out);
}

FollowUp release(WriteCall& call, const api::ReleaseRequest& request, api::Resource& out) {
  auto& context = call.context();
  const auto record = context.find(call.account, request);
  require("name", checkRelease(call.account), Code::PERMISSION_DENIED);
  if (record.phase() == Phase::Released) {
    fill(out, context, record);
    fillParts(out, context.store->journal(record.uid));
    return {};
  }
  return request.force() ? commitAndAwait(call, record, policy::Abandon{}, "with force", out)
                         : commitAndAwait(call, record, policy::Release{}, "", out);
}

FollowUp addFinalizer(WriteCall& call, const api::AddFinalizerRequest& request,
                      api::Resource& out) {
  const auto& name = request.finalizer();
  require("finalizer", checkKey(name));
  const auto record = call.context().find(call.account, request);
  return commit(call, record, policy::AddFinalizer{name}, name, out);
}

FollowUp removeFinalizer(WriteCall& call, const api::RemoveFinalizerRequest& request,
                         api::Resource& out) {
  const auto& name = request.finalizer();
  require("finalizer", checkKey(name));
  const auto record = call.context().find(call.account, request);
  if (record.status.live() && contains(record.requests.finalizers, name)) {
    return commit(call, record, policy::RemoveFinalizer{name}, name, out);
  }
  fill(out, call.context(), record);
  return {};
}

}  // namespace bivy::server
