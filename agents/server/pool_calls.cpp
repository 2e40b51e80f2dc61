// The calls that apply, list and delete pools.

#include "agents/server/documents.hpp"
#include "agents/server/policy.hpp"
#include "agents/server/pool_access.hpp"
#include "agents/server/queries.hpp"
#include "agents/server/views.hpp"
#include "agents/server/write_calls.hpp"
#include "core/engine/pools.hpp"
#include "core/host/log.hpp"
#include "core/manifest/names.hpp"

namespace bivy::server {
namespace {

/// Each pool takes some of the writer's time, even if it has no member.
constexpr std::size_t kMostPools = 100;

void fillPool(api::Pool& out, ThreadContext& context, const Pool& pool) {
  const auto summary = inspectPool(*context.store, pool, context.now());
  out.set_name(pool.id.name);
  out.set_namespace_(pool.id.namespace_);
  auto& spec = *out.mutable_spec();
  spec.set_size(summary.size);
  spec.set_max(summary.max);
  fill(*spec.mutable_max_age(), pool.spec.maxAge);
  fill(*spec.mutable_claim_ttl(), pool.spec.claimTtl);
  fill(*spec.mutable_idle_after(), pool.spec.idleAfter);
  fill(*spec.mutable_check_every(), pool.spec.checkEvery);

  auto& status = *out.mutable_status();
  status.set_state(toApi<api::PoolState>(summary.state));
  status.set_ready(summary.ready);
  status.set_filling(summary.filling);
  status.set_claimed(summary.claimed);
  status.set_leaving(summary.leaving);
  status.set_waiting(summary.waiting);
  status.set_failures(summary.failures);
  status.set_failure(redact(summary.failure));
  // The writer leaves a pool alone that was applied to another copy of the store.
  const auto usable = requirePool(*context.store, pool.id);
  status.set_obstacle(usable ? valueOf(pool.annotations, kObstacle) : usable.error().message);
}

void fillMembers(api::PoolStatus& out, Store& store, const Pool& pool) {
  for (const auto& member : pool.members) {
    auto& message = *out.add_members();
    message.set_namespace_(member.name);
    message.set_state(toApi<api::MemberState>(member.state));
    for (const auto& record : recordsOf(store, member)) message.add_uids(record.uid);
  }
}

DeclaredPool readPool(ThreadContext& context, WriteCall& call,
                      const api::ApplyPoolRequest& request) {
  auto& store = *context.store;
  const auto space =
      context.namespaceFor(call.account, request.namespace_(), Right::Use, Code::PERMISSION_DENIED);
  if (store.group(runIdOf(space)) || !membershipOf(store, space).poolNamespace.empty()) {
    refuseField("namespace", "a pool outlives any run or member; give it another");
  }
  auto declared = readPoolDocument(request, space);
  call.pool = declared.head->id.text();
  return declared;
}

/// Returns the creates of the pool's wanted members that have halted.
Uids haltedFills(Writer& writer, const Pool& pool) {
  Uids uids;
  for (const auto& member : pool.members) {
    if (member.state != MemberState::Filling || member.revision != pool.template_.revision)
      continue;
    for (const auto& record : recordsOf(*writer.context().store, member)) {
      if (record.createPending() && writer.haltReason(record.uid)) uids.push_back(record.uid);
    }
  }
  return uids;
}

}  // namespace

void checkMembers(ThreadContext& context, WriteCall& call, const api::ApplyPoolRequest& request) {
  const auto pool = context.store->pool(readPool(context, call, request).head->id);
  if (pool) call.drifted = findDrift(context.services, *pool);
}

FollowUp applyPool(WriteCall& call, const api::ApplyPoolRequest& request,
                   api::ApplyPoolResponse& out) {
  auto& context = call.context();
  const auto& settings = context.server.settings;
  const auto declared = readPool(context, call, request);
  const auto id = declared.head->id;
  // An operator's pool in the namespace of an account keeps to that account's limits too.
  const auto* owner =
      orRefuse(accountOf(settings, {.id = id, .annotations = {{kAppliedBy, call.account.name}}}));
  checkAllowed(call.account, context.services.providers, declared.manifests);
  if (owner != &call.account) checkAllowed(*owner, context.services.providers, declared.manifests);

  if (!context.store->pool(id) && context.store->pools(id.namespace_).size() >= kMostPools) {
    throw Refusal{Code::RESOURCE_EXHAUSTED,
                  fmt::format("a namespace may have {} pools; delete one first", kMostPools),
                  api::REASON_TOO_MANY_RESOURCES};
  }

  Problems problems;
  bivy::applyPool(context.services, declared, settings.state, problems);
  refuseOn(std::move(problems));
  const auto applied = orRefuse(editPool(*context.store, id, [&](Pool& pool) {
    pool.annotations[kAppliedBy] = call.account.name;
    for (const auto& member : call.drifted) {
      policy::retireMember(pool, member);
      const auto* found = pool.member(member);
      if (found != nullptr && !found->claim) out.add_drifted(member);
    }
  }));
  call.writer.pools().tendNext(id);
  // The writer tends the pool before it settles the call.
  return {.create = haltedFills(call.writer, applied), .settled = [&context, &out, applied] {
            fillPool(*out.mutable_pool(), context,
                     context.store->pool(applied.id).value_or(applied));
            return true;
          }};
}

FollowUp deletePool(WriteCall& call, const api::DeletePoolRequest& request,
                    api::DeletePoolResponse& out) {
  auto& context = call.context();
  if (request.name().empty()) refuseField("name", "missing; this field is required");
  require("name", checkName(request.name()));
  const PoolId id{context.namespaceFor(call.account, request.namespace_(), Right::Use),
                  request.name()};
  call.pool = id.text();
  auto going = bivy::deletePool(context.services, id);
  if (!going) throw poolRefusal(going.error());
  for (const auto& uid : *going) {
    call.audit(context.store->get(uid).value());
    out.add_uids(uid);
  }
  call.writer.pools().tendNext(id);
  return {.attend = *std::move(going)};
}

void listPools(ThreadContext& context, const Account& account, const api::ListPoolsRequest& request,
               api::ListPoolsResponse& out) {
  const auto& asked = request.namespace_();
  const auto space = checkName(asked) && mayClaimIn(account, asked)
                         ? asked
                         : namespacesFor(context, account, asked, Right::Read);
  NamespaceFilter readable(context, account, Right::Read);
  context.store->snapshot([&] {
    for (const auto& pool : context.store->pools(space)) {
      const bool reads = readable.allows(pool.id.namespace_);
      if (!reads && !mayClaim(account, pool.id)) continue;
      auto& message = *out.add_pools();
      fillPool(message, context, pool);
      if (reads && request.include_members()) {
        fillMembers(*message.mutable_status(), *context.store, pool);
      }
    }
  });
}

}  // namespace bivy::server
