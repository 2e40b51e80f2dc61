// The call Claim. `ClaimQueue` decides those that find no member ready.

#include "agents/server/documents.hpp"
#include "agents/server/policy.hpp"
#include "agents/server/pool_access.hpp"
#include "agents/server/views.hpp"
#include "agents/server/write_calls.hpp"
#include "core/manifest/names.hpp"
#include "core/model/origin.hpp"

namespace bivy::server {
namespace {

PoolId poolOf(const Account& account, const api::ClaimRequest& request) {
  PoolId id{request.namespace_().empty() ? account.namespace_ : request.namespace_(),
            request.name()};
  require("namespace", checkName(id.namespace_));
  if (id.name.empty()) refuseField("name", "missing; this field is required");
  require("name", checkName(id.name));
  if (mayClaim(account, id)) return id;
  throw Refusal{Code::PERMISSION_DENIED,
                fmt::format("the account \"{}\" may not claim from {}; the operator can allow that "
                            "in its claimPools",
                            account.name, id.text())};
}

Claim claimOf(WriteCall& call, const api::ClaimRequest& request) {
  const auto& account = call.account;
  checkRequestId(request.request_id());
  const auto id = request.request_id().empty() ? randomHex(call.context().services.random(), 32)
                                               : request.request_id();
  // With the account in the id, no account can repeat another's claim.
  Claim wanted{.id = fmt::format("{}/{}", account.name, id),
               .owner = account.name,
               .labels = toLabels(request.labels()),
               .ttl = toTtl(request),
               .job = makeOrigin("", request.job()).job};
  if (wanted.ttl) require("ttl", checkTtl(account, *wanted.ttl));
  if (request.has_run()) {
    wanted.run =
        call.writer.runs().newRun(account, toDuration(request.run().heartbeat(), "run.heartbeat"));
  }
  return wanted;
}

void fillAnswer(ThreadContext& context, const std::vector<Record>& records,
                const api::ClaimRequest& request, api::ClaimResponse& out) {
  out.set_namespace_(records.front().namespaceName());
  std::optional<Time> expires;
  for (const auto& record : records) {
    expires = earliest(expires, record.requests.expires);
    auto& message = *out.add_resources();
    fill(message, context, record);
    if (request.cli_view()) {
      message.set_cli_view(cliViewOf(record, context.store->journal(record.uid)));
    }
    auto outputs = record.status.outputs;
    for (const auto& name : record.status.secretOutputs) {
      if (!request.show_secrets()) outputs.erase(name);
    }
    fill((*out.mutable_outputs())[record.name()], outputs);
  }
  if (expires) fill(*out.mutable_expire_time(), *expires);
}

/// Returns true once the member's marks last as long as its claim. If they cannot be made to, it
/// throws, and gives a new claim up.
bool marksLast(Claimant& claimant) {
  auto& writer = claimant.call.writer;
  auto& context = writer.context();
  auto& records = claimant.answer.records;
  for (auto& record : records) record = context.store->get(record.uid).value();
  const auto* unfit = policy::findUnfit(records);
  if (unfit == nullptr) return true;

  // In both cases the claim stands, for a repeat of its id.
  if (writer.draining()) refuseWhileStopping();
  if (claimant.call.cancelled()) throw Refusal{Code::CANCELLED, "the caller has gone"};

  const auto uids = uidsOf(records);
  const bool late = context.runtime->now().boot >= claimant.since + claimant.timeout;
  const auto atWork = [&](const std::string& uid) { return writer.engine().atWorkOn(uid); };
  if (!late && !unfit->leaving() && std::ranges::any_of(uids, atWork)) return false;

  const auto error = unfitError(claimant.answer, *unfit, writer.haltReason(unfit->uid));
  if (!claimant.answer.repeated) {
    writer.startWork({}, requestDeletionWherePossible(*context.store, uids, context.now()));
  }
  throw Refusal{.code = Code::UNAVAILABLE,
                .message = error.text(),
                .reason = api::REASON_CLOUD_FAILED,
                .uids = uids};
}

}  // namespace

FollowUp claim(WriteCall& call, const api::ClaimRequest& request, api::ClaimResponse& out) {
  auto& context = call.context();
  const auto id = poolOf(call.account, request);
  call.pool = id.text();
  const auto claimant = std::make_shared<Claimant>(
      Claimant{.call = call,
               .pool = id,
               .claim = claimOf(call, request),
               .waits = !request.no_wait(),
               .since = context.runtime->now().boot,
               .timeout = request.has_timeout() ? toDuration(request.timeout(), "timeout")
                                                : kDefaultTimeout});
  if (call.cancelled()) throw Refusal{Code::CANCELLED, "the caller has gone"};

  claimant->answer = claimant->takeTurn();
  const auto& records = claimant->answer.records;
  const bool hit = !records.empty();
  if (!hit) {
    call.writer.pools().enqueue(claimant);
  } else if (!claimant->answer.repeated) {
    call.writer.metrics().countClaim(id, true);
    call.writer.metrics().observeWait(id, 0s);
    call.writer.pools().tendSoon(id);
  }

  FollowUp followUp{.attend = uidsOf(records)};
  if (hit && policy::findUnfit(records) == nullptr) {
    fillAnswer(context, records, request, out);
    return followUp;
  }
  followUp.settled = [&call, &request, &out, claimant, counted = hit]() mutable {
    const auto& answer = claimant->answer;
    // A claim has missed only if the writer's step for pools has not served it either.
    if (!std::exchange(counted, true)) {
      call.writer.metrics().countClaim(claimant->pool, !answer.records.empty());
      if (claimant->waits && !claimant->decided()) call.announceWait(answer.ahead);
    }
    if (claimant->refusal) throw Refusal(*claimant->refusal);
    if (answer.records.empty() && call.writer.draining()) refuseWhileStopping();
    if (answer.records.empty() || !marksLast(*claimant)) return false;
    fillAnswer(call.context(), answer.records, request, out);
    return true;
  };
  return followUp;
}

}  // namespace bivy::server
