#include "agents/server/documents.hpp"
#include "agents/server/policy.hpp"
#include "agents/server/views.hpp"
#include "agents/server/write_calls.hpp"
#include "core/engine/sweep.hpp"
#include "core/host/log.hpp"
#include "core/policy/deletion.hpp"

namespace bivy::server {
namespace {

/// A sweep, with the services that it refers to.
struct RunningSweep {
  RunningSweep(Writer& writer, Provider& provider, SweepOptions options)
      : services(writer.context().services),
        sweep(services, writer.engine(), provider, std::move(options)) {
    services.onEvent = [](const Event& event) {
      log(LogLevel::Info, event.message.empty() ? enumName(event.type) : event.message,
          {{"event", enumName(event.type)}, {"sweep", event.resource}, {"part", event.part}});
    };
  }

  Services services;
  Sweep sweep;
};

void report(WriteCall& call, const Sweep& sweep, api::SweepResponse& out) {
  for (const auto& [group, verdict, removed] : sweep.groups()) {
    const auto terms = group.terms.value_or(Terms{});
    auto& message = *out.add_groups();
    message.set_uid(group.uid);
    message.set_name(group.name);
    if (terms.expires) fill(*message.mutable_expire_time(), *terms.expires);
    message.mutable_labels()->insert(terms.labels.begin(), terms.labels.end());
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
  for (const auto& blocker : sweep.blockers()) fill(*out.add_blockers(), blocker);
  for (const auto& each : sweep.kept()) fill(*out.add_kept(), toBlocker(each));
  for (const auto& uid : sweep.delegated()) {
    const auto record = call.context().store->get(uid).value();
    call.audit(record);
    fill(*out.add_destroying(), call.context(), record);
  }
}

}  // namespace

FollowUp destroy(WriteCall& call, const api::DestroyRequest& request, api::DestroyResponse& out) {
  auto& context = call.context();
  const auto named = context.find(call.account, request);
  if (!named.status.live()) {
    fill(*out.add_resources(), context, named);
    return {};
  }
  auto deleted = orRefuse(
      requestDeletion(*context.store, {named.uid}, {.cascade = request.cascade()}, context.now()));
  for (const auto& uid : deleted) {
    const auto record = context.store->get(uid).value();
    if (!named.leaving()) call.audit(record, uid == named.uid ? "" : "with " + named.name());
    fill(*out.add_resources(), context, record);
  }
  return {.attend = std::move(deleted)};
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
  auto& providers = call.context().services.providers;
  require("provider", checkProvider(call.account, providers, request.provider()),
          Code::PERMISSION_DENIED);
  const auto provider = providers.find(request.provider());
  if (!provider) refuseField("provider", provider.error().message);

  SweepOptions options{toMap(request.scope()),
                       {.force = request.force(), .labels = toLabels(request.labels())},
                       request.delete_()};
  const auto& keys = (*provider)->description().scopeKeys;
  for (const auto& [key, value] : options.access) {
    if (!contains(keys, key)) refuseField(memberPath("scope", key), "the keys are " + join(keys));
  }
  checkAccessAllowed(call.account, (*provider)->description(), options.access);
  if (!request.uid().empty()) options.selection.uid = request.uid();
  if (request.force() && request.uid().empty()) refuseField("force", "needs a uid");
  if (!request.namespace_().empty() && request.namespace_() != "-") {
    options.selection.namespaceName = namespacesFor(call.account, request.namespace_());
  }

  const auto sweeping = std::make_shared<RunningSweep>(call.writer, **provider, std::move(options));
  return {.settled = [&call, &out, sweeping] {
    auto& running = sweeping->sweep;
    if (call.writer.draining()) running.halt();
    running.step();
    if (running.finished()) report(call, running, out);
    return running.finished();
  }};
}

}  // namespace bivy::server
