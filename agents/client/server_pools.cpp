#include "agents/client/server_pools.hpp"

#include "agents/cli/signals.hpp"
#include "agents/client/documents.hpp"
#include "core/policy/claims.hpp"

namespace bivy::client {
namespace {

/// The server ends a wait itself, but counts its timeout anew when the call is repeated.
constexpr Duration kTimeoutSlack = 2s;

template <class Request>
Request requestAbout(const PoolId& id) {
  Request request;
  request.set_namespace_(id.namespace_);
  request.set_name(id.name);
  return request;
}

Failure failureOf(const Answer& answer) {
  if (answer.is(api::REASON_NO_POOL)) {
    return Failure(Error{ErrorClass::Conflict, answer.message, true, policy::kNoPool});
  }
  const bool mistaken = answer.code == Code::INVALID_ARGUMENT ||
                        answer.code == Code::PERMISSION_DENIED || answer.code == Code::NOT_FOUND;
  return refuse(mistaken ? ErrorClass::Invalid : ErrorClass::Conflict, "{}", answer.message);
}

PoolSummary toSummary(const api::Pool& message) {
  const auto& status = message.status();
  return {{message.namespace_(), message.name()},
          toCore<PoolState>(status.state()),
          message.spec().size(),
          message.spec().max(),
          status.ready(),
          status.filling(),
          status.claimed(),
          status.leaving(),
          status.waiting(),
          status.failures(),
          status.failure()};
}

}  // namespace

void ServerPools::apply(const DeclaredPool& pool) {
  if (!std::exchange(requested_, true)) progress_.beforeRequest();
  const auto request = requestOf<api::ApplyPoolRequest>(pool, app_.args.vars);
  api::ApplyPoolResponse response;
  const auto answer = connection_.call(&Stub::AsyncApplyPool, request, response);
  if (answer.refusal && !answer.refusal->violations().empty() &&
      !answer.refusal->violations(0).source().empty()) {
    cli::refuseOn(problemsOf(answer.refusal->violations(), pool));
  }
  if (!answer.ok()) throw cli::Refusal{{answer.message}};
  for (const auto& member : response.drifted()) {
    app_.console.notice(member + " has drifted, and is replaced");
  }
}

Result<Uids> ServerPools::remove(const PoolId& id) {
  if (!std::exchange(requested_, true)) progress_.beforeRequest();
  api::DeletePoolResponse response;
  const auto answer =
      connection_.call(&Stub::AsyncDeletePool, requestAbout<api::DeletePoolRequest>(id), response);
  if (!answer.ok()) return failureOf(answer);
  Uids going(response.uids().begin(), response.uids().end());
  for (const auto& uid : going) progress_.members.insert(app_.stored(uid).namespaceName());
  return going;
}

std::vector<PoolSummary> ServerPools::list(const std::string& namespaceName) {
  api::ListPoolsRequest request;
  request.set_namespace_(namespaceName.empty() ? "-" : namespaceName);
  request.set_include_members(!kept_.empty());
  api::ListPoolsResponse response;
  const auto answer = connection_.call(&Stub::AsyncListPools, request, response);
  if (!answer.ok()) throw cli::Refusal{{answer.message}};

  std::vector<PoolSummary> summaries;
  for (const auto& pool : response.pools()) {
    const PoolId& id = summaries.emplace_back(toSummary(pool));
    if (!kept_.contains(id)) continue;
    obstacles_[id] = pool.status().obstacle();
    follow(pool.status());
  }
  return summaries;
}

void ServerPools::follow(const api::PoolStatus& status) {
  Uids uids;
  for (const auto& member : status.members()) {
    const bool leaving = member.state() == api::MEMBER_STATE_LEAVING;
    if (member.state() == api::MEMBER_STATE_CLAIMED) continue;
    if (!followed_.emplace(member.namespace_(), leaving).second) continue;
    progress_.members.insert(member.namespace_());
    uids.insert(uids.end(), member.uids().begin(), member.uids().end());
  }
  progress_.follow(uids, false);
}

Result<std::vector<Record>> ServerPools::claim(const PoolId& id, Claim claim) {
  auto request = requestAbout<api::ClaimRequest>(id);
  request.set_request_id(claim.id);
  request.set_job(claim.job);
  setTtl(request, claim.ttl);
  request.mutable_labels()->insert(claim.labels.begin(), claim.labels.end());
  if (app_.args.timeout) *request.mutable_timeout() = toMessage(*app_.args.timeout);
  request.set_no_wait(app_.args.noWait);
  if (claim.run) {
    *request.mutable_run()->mutable_heartbeat() = toMessage(claim.run->heartbeat.value());
  }
  request.set_cli_view(true);

  api::ClaimResponse response;
  if (const auto answer = awaitMember(std::move(request), response); !answer.ok()) {
    // The server keeps the member of a repeat, but nobody else knows an id that was drawn here.
    if (answer.is(api::REASON_CLOUD_FAILED) && !answer.refusal->uids().empty() &&
        app_.args.requestId.empty()) {
      const auto member = app_.stored(answer.refusal->uids(0)).namespaceName();
      app_.backend().requestDeletion(uidsOf(app_.listLive(member)));
    }
    return failureOf(answer);
  }
  // A run goes on to follow the member, and must not print how that was made.
  if (claim.run) progress_.beforeRequest();
  std::vector<Record> records;
  for (const auto& each : response.resources()) records.push_back(records_.take(each));
  return records;
}

Answer ServerPools::awaitMember(api::ClaimRequest request, api::ClaimResponse& response) {
  const auto timeout = app_.args.timeout.value_or(kDefaultTimeout);
  const auto deadline = app_.runtime->now().boot + timeout + kTimeoutSlack;
  const auto giveUp = [&] {
    return cli::signals::interrupted() || app_.runtime->now().boot >= deadline;
  };
  bool told = false;
  const auto tell = [&](const Headers& headers) {
    const auto header = headers.find(server::kAheadHeader);
    if (header == headers.end() || std::exchange(told, true)) return;
    const std::string ahead(header->second.data(), header->second.size());
    app_.console.notice(fmt::format("no member of \"{}\" is ready; waiting{}", request.name(),
                                    ahead == "0" ? "" : " behind " + ahead));
  };
  auto answer = connection_.call(&Stub::AsyncClaim, request, response, giveUp, tell);
  if (answer.code != Code::CANCELLED) return answer;

  // The server may have handed a member over just then, which must not be left to its expiry.
  request.set_no_wait(true);
  response.Clear();
  answer = connection_.call(&Stub::AsyncClaim, request, response);
  if (!answer.is(api::REASON_NONE_READY)) return answer;
  answer.message = cli::signals::interrupted()
                       ? "interrupted"
                       : fmt::format("timed out after {}, waiting for a member of \"{}\"",
                                     formatDuration(timeout), request.name());
  return answer;
}

void ServerPools::keep(const PoolId& id, Keeping keeping) {
  if (keeping == Keeping::Background) return;
  kept_.insert(id);
  keepUntil_ = app_.runtime->now().boot + app_.args.timeout.value_or(kDefaultTimeout);
}

void ServerPools::step() {
  if (app_.runtime->now().boot >= keepUntil_) stopKeeping();
}

std::optional<Error> ServerPools::errorOf(const PoolId& id) {
  const auto obstacle = obstacles_.find(id);
  if (obstacle == obstacles_.end() || obstacle->second.empty()) return std::nullopt;
  return Error{.message = obstacle->second};
}

void ServerPools::stopKeeping() {
  if (kept_.empty()) return;
  kept_.clear();
  progress_.giveUp({ErrorClass::Transient, "the server goes on with it"});
}

}  // namespace bivy::client
