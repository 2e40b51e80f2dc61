// The calls that follow work under way, stop it, or start it again.

#include "agents/server/views.hpp"
#include "agents/server/write_calls.hpp"
#include "core/host/log.hpp"

namespace bivy::server {
namespace {

constexpr std::size_t kLongestReason = 256;
/// Proxies drop a call that stays silent for long.
constexpr Duration kLongestWait = 20s;
/// One answer has at most this many events of each resource.
constexpr std::int64_t kEventsPerResource = 256;

using ProtoUids = google::protobuf::RepeatedPtrField<std::string>;

void assign(ProtoUids& out, const Uids& uids) { out.Add(uids.begin(), uids.end()); }

/// Returns true if that was the last of the events.
bool fillEvents(WriteCall& call, const api::WaitRequest& request, api::WaitResponse& out) {
  std::vector<Entry> entries;
  bool complete = true;
  for (const auto& [uid, revision] : request.revisions()) {
    auto page = call.context().events.of(uid, revision, kEventsPerResource);
    complete &= std::ssize(page) < kEventsPerResource;
    (*out.mutable_revisions())[uid] = page.empty() ? revision : page.back().position;
    std::ranges::move(page, std::back_inserter(entries));
  }
  std::ranges::sort(entries, {}, &Entry::position);
  for (const auto& entry : entries) {
    if (entry.event.type == EventType::Requested) continue;
    auto& message = *out.add_events();
    message.set_name(entry.event.resource);
    message.set_namespace_(entry.namespaceName);
    fill(*message.mutable_event(), entry);
  }
  return complete;
}

void fillHalts(WriteCall& call, const api::WaitRequest& request, api::WaitResponse& out) {
  for (const auto& [uid, revision] : request.revisions()) {
    const auto error = call.writer.haltReason(uid);
    if (!error) continue;
    auto& halt = (*out.mutable_halts())[uid];
    fill(halt, *error, call.wording);
    halt.set_message(redact(halt.message()));
  }
}

/// Fails the creates of some resources, each once, whatever the server is doing with them.
class Cancellation {
 public:
  Cancellation(Writer& writer, Uids uids, std::string reason)
      : writer_(writer), untold_(std::move(uids)), reason_(std::move(reason)) {}

  /// Returns true once each failure is stored.
  bool operator()() {
    if (writer_.draining()) refuseWhileStopping();
    auto& engine = writer_.engine();
    std::erase_if(untold_, [&](const std::string& uid) {
      if (!writer_.context().store->get(uid).value().createPending()) return true;
      // A create that has halted needs a reconciler, and other work on it has to end first.
      if (!engine.atWorkOn(uid)) engine.create({uid});
      if (!engine.beingCreated(uid)) return false;
      engine.failCreate(uid, {ErrorClass::Fatal, reason_});
      told_.push_back(uid);
      return true;
    });
    std::erase_if(told_, [&](const std::string& uid) { return !engine.beingCreated(uid); });
    return untold_.empty() && told_.empty();
  }

 private:
  Writer& writer_;
  Uids untold_;
  Uids told_;
  std::string reason_;
};

}  // namespace

void checkWait(ThreadContext& context, WriteCall& call, const api::WaitRequest& request) {
  if (request.revisions().empty()) refuseField("revisions", "missing; give at least one uid");
  for (const auto& entry : request.revisions()) {
    context.findUid(call.account, entry.first, Right::Read);
  }
}

FollowUp wait(WriteCall& call, const api::WaitRequest& request, api::WaitResponse& out) {
  auto& runtime = *call.context().runtime;
  const auto deadline = runtime.now().boot + (request.at_once() ? 0s : kLongestWait);
  return {.settled = [&call, &request, &out, &runtime, deadline, first = true]() mutable {
    auto& writer = call.writer;
    // A stopping server halts all work, and its next start goes on with it.
    if (writer.draining()) refuseWhileStopping();
    bool working = false;
    bool news = std::exchange(first, false);
    for (const auto& [uid, revision] : request.revisions()) {
      working |= writer.working(uid);
      news |= writer.hasNewEvents(uid);
    }
    const bool answers = !working || runtime.now().boot >= deadline || call.cancelled();
    if (!answers && !news) return false;
    const bool complete = fillEvents(call, request, out);
    if (!answers && complete && out.events().empty()) return false;
    out.set_done(complete && !working);
    fillHalts(call, request, out);
    return true;
  }};
}

FollowUp cancel(WriteCall& call, const api::CancelRequest& request, api::CancelResponse& out) {
  auto& context = call.context();
  if (request.uids().empty()) refuseField("uids", "missing; give at least one");
  if (request.reason().size() > kLongestReason) {
    refuseField("reason", fmt::format("may have at most {} bytes", kLongestReason));
  }
  const auto reason = request.reason().empty() ? "interrupted" : request.reason();
  Uids pending;
  Uids going;
  for (const auto& uid : request.uids()) {
    const auto record = context.findUid(call.account, uid);
    if (record.createPending()) {
      call.audit(record);
      pending.push_back(uid);
    } else if (request.roll_back_destroyed() && record.deletedFor(DeletionCause::Requested)) {
      // A `bivy create` on the server's own store may have put other namespaces into the batch.
      for (const auto& member : context.store->members(record.requests.batch))
        context.findUid(call.account, member);
      call.audit(record);
      std::ranges::move(requestRollback(*context.store, record, context.now()).value_or(Uids{}),
                        std::back_inserter(going));
    }
  }
  assign(*out.mutable_rollback_uids(), going);
  return {.attend = std::move(going),
          .settled = Cancellation(call.writer, std::move(pending), reason)};
}

FollowUp reconcile(WriteCall& call, const api::ReconcileRequest& request,
                   api::ReconcileResponse& out) {
  auto& context = call.context();
  auto& store = *context.store;
  FollowUp work;
  if (!request.uids().empty()) {
    for (const auto& uid : request.uids()) context.findUid(call.account, uid);
    work.attend = applyPolicy(store, {request.uids().begin(), request.uids().end()}, context.now());
    assign(*out.mutable_other_uids(), work.attend);
    return work;
  }

  Words spaces{namespacesFor(context, call.account, request.namespace_(), Right::Use)};
  if (spaces.front().empty() && !call.account.operator_) {
    spaces = call.writer.runs().namespacesOf(call.account);
  }
  for (const auto& space : spaces) {
    auto backlog = findBacklog(store, space, context.now());
    for (auto& uid : backlog.creates) {
      // The caller waits for a create that is under way, but does not make it its own.
      if (call.writer.working(uid)) {
        out.add_other_uids(uid);
      } else {
        work.create.push_back(std::move(uid));
      }
    }
    std::ranges::move(backlog.others, std::back_inserter(work.attend));
    assign(*out.mutable_busy_uids(), backlog.busy);
    assign(*out.mutable_unknown_run_uids(), backlog.inUnknownRuns);
  }
  assign(*out.mutable_create_uids(), work.create);
  assign(*out.mutable_other_uids(), work.attend);
  return work;
}

}  // namespace bivy::server
