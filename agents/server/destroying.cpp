#include "agents/server/documents.hpp"
#include "agents/server/policy.hpp"
#include "agents/server/views.hpp"
#include "agents/server/write_calls.hpp"
#include "core/engine/sweep.hpp"
#include "core/host/log.hpp"
#include "core/policy/deletion.hpp"

namespace bivy::server {
namespace {

/// The answer to a sweep has only its first events. The log has all.
constexpr std::size_t kMostSweepEvents = 2000;

/// A sweep, with the services that it refers to.
struct RunningSweep {
  RunningSweep(Writer& writer, Provider& provider, SweepOptions options)
      : services(writer.context().services),
        sweep(services, writer.engine(), provider, std::move(options)) {
    services.onEvent = [this](const Event& event) {
      if (events.size() < kMostSweepEvents) events.push_back(event);
      log(LogLevel::Info, event.message.empty() ? enumName(event.type) : event.message,
          {{"event", enumName(event.type)}, {"sweep", event.resource}, {"part", event.part}});
    };
  }

  Services services;
  Sweep sweep;
  std::vector<Event> events;
};

void report(WriteCall& call, const RunningSweep& running, api::SweepResponse& out) {
  const auto& sweep = running.sweep;
  out.set_region(sweep.region());
  for (const auto& [group, verdict, removed] : sweep.groups()) {
    const auto terms = group.terms.value_or(Terms{});
    auto& message = *out.add_groups();
    message.set_uid(group.uid);
    message.set_name(group.name);
    if (terms.expires) fill(*message.mutable_expire_time(), *terms.expires);
    message.mutable_labels()->insert(terms.labels.begin(), terms.labels.end());
    message.set_held(terms.hold);
    message.set_owner(group.origin.owner);
    message.set_removed(removed);
    message.set_garbage(isGarbage(verdict));
    message.set_verdict(toApi<api::Verdict>(verdict));
    for (const auto& [kind, id] : group.parts) {
      auto& part = *message.add_parts();
      part.set_kind(kind);
      part.set_id(id);
    }
    if (message.garbage()) call.touched[group.uid] = group.name;
  }
  for (const auto& blocker : sweep.blockers()) fill(*out.add_blockers(), blocker, call.wording);
  for (const auto& each : sweep.kept()) fill(*out.add_kept(), each, call.wording);
  for (auto event : running.events) {
    event.message = redact(std::move(event.message));
    fill(*out.add_events(), Entry{.event = std::move(event)});
  }
  for (const auto& uid : sweep.delegated()) {
    const auto record = call.context().store->get(uid).value();
    call.audit(record);
    fill(*out.add_destroying(), call.context(), record);
  }
}

std::vector<Record> namedBy(ThreadContext& context, const Account& account,
                            const api::DestroyRequest& request) {
  if (request.uids().empty()) return {context.find(account, request)};
  if (!request.name().empty() || !request.uid().empty()) {
    refuseField("uids", "takes no name or uid beside it");
  }
  std::vector<Record> records;
  for (const auto& uid : request.uids()) records.push_back(context.findUid(account, uid));
  return records;
}

}  // namespace

void findGone(ThreadContext& context, WriteCall& call, const api::DestroyRequest& request) {
  call.gone = goneAndKeptForEver(context.services, uidsOf(namedBy(context, call.account, request)));
}

FollowUp destroy(WriteCall& call, const api::DestroyRequest& request, api::DestroyResponse& out) {
  auto& context = call.context();
  const auto named = namedBy(context, call.account, request);
  const auto uids = uidsOf(named);
  auto deleted = orRefuse(requestDeletion(
      *context.store, uids, {.cascade = request.cascade(), .gone = call.gone}, context.now()));
  const bool repeated = std::ranges::all_of(
      named, [](const Record& each) { return each.leaving() || !each.status.live(); });
  FollowUp followUp;
  for (std::size_t i = 0; i < deleted.size(); ++i) {
    const auto record = context.store->get(deleted[i]).value();
    fill(*out.add_resources(), context, record);
    if (!record.status.live()) continue;
    if (!repeated) call.audit(record, i < named.size() ? "" : "with " + named.front().name());
    followUp.attend.push_back(record.uid);
  }
  return followUp;
}

FollowUp reportOutcome(WriteCall& call, const api::ReportOutcomeRequest& request,
                       api::ReportOutcomeResponse& out) {
  auto& context = call.context();
  const bool passed = request.outcome() == api::TEST_OUTCOME_PASSED;
  if (!passed && request.outcome() != api::TEST_OUTCOME_FAILED) {
    refuseField("outcome", "say whether the test passed or failed");
  }
  if (request.names().empty() || request.names_size() > kMostDocuments) {
    refuseField("names", fmt::format("give 1 to {} names", kMostDocuments));
  }
  auto uidsByName = toMap(request.uids());
  for (const auto& [name, uid] : uidsByName) {
    if (std::ranges::count(request.names(), name) == 0)
      refuseField("uids", "a key is not in names");
  }

  Uids named;
  Uids due;
  for (const auto& name : request.names()) {
    const auto record = context.find(call.account, request.namespace_(), name, uidsByName[name]);
    named.push_back(record.uid);
    if (!record.status.live() || record.leaving()) continue;
    call.audit(record, passed ? "passed" : "failed");
    if (policy::endsWithTest(record.spec().destructionPolicy, passed)) due.push_back(record.uid);
  }
  auto deleted = requestDeletionWherePossible(*context.store, due, context.now());
  for (const auto& uid : named) {
    const auto record = context.store->get(uid).value();
    fill(*out.add_resources(), context, record);
    if (contains(due, uid) && !contains(deleted, uid)) out.add_spared(record.name());
  }
  return {.attend = std::move(deleted)};
}

FollowUp sweep(WriteCall& call, const api::SweepRequest& request, api::SweepResponse& out) {
  if (!call.account.operator_) throw Refusal{Code::PERMISSION_DENIED, "Sweep is for operators"};
  SweepOptions options{toMap(request.scope()),
                       {.force = request.force(), .labels = toLabels(request.labels())},
                       request.delete_()};
  auto& provider = requireListable(call.account, call.context().services.providers,
                                   request.provider(), options.access);
  const auto& keys = provider.description().scopeKeys;
  for (const auto& [key, value] : options.access) {
    if (!contains(keys, key)) refuseField(memberPath("scope", key), "the keys are " + join(keys));
  }
  if (!request.uid().empty()) options.selection.uid = request.uid();
  if (request.force() && request.uid().empty()) refuseField("force", "needs a uid");
  if (!request.namespace_().empty() && request.namespace_() != kEveryNamespace) {
    options.selection.namespaceName =
        call.context().namespaceFor(call.account, request.namespace_(), Right::Use);
  }

  const auto sweeping = std::make_shared<RunningSweep>(call.writer, provider, std::move(options));
  return {.settled = [&call, &out, sweeping] {
    auto& running = sweeping->sweep;
    if (call.writer.draining()) running.halt();
    running.step();
    if (!running.finished()) return false;
    // The command line repeats the sweep once the server is back.
    if (call.writer.draining() && call.wording == Wording::Cli) refuseWhileStopping();
    report(call, *sweeping, out);
    return true;
  }};
}

}  // namespace bivy::server
