#include "agents/server/context.hpp"

#include "agents/server/pattern.hpp"
#include "agents/server/policy.hpp"
#include "agents/server/pool_access.hpp"
#include "agents/server/runs.hpp"
#include "core/host/installation.hpp"
#include "core/manifest/names.hpp"

namespace bivy::server {

ThreadContext::ThreadContext(const SharedContext& shared, std::unique_ptr<Store> opened,
                             std::size_t threads)
    : server(shared),
      store(std::move(opened)),
      events(*store->eventLog()),
      runtime(makeSystemRuntime(threads)),
      services{.store = *store,
               .providers = shared.plugins,
               .runtime = *runtime,
               .settle = shared.settings.settle,
               .environment = {{"BIVY_STATE", shared.settings.state}, {"PATH", commandPath()}},
               .scratch = shared.settings.state,
               .directory = shared.settings.state,
               .permit = [this](const Record& record, Programs programs) {
                 return checkStillAllowed(server.settings, *store, record, programs);
               }} {}

Right ThreadContext::rightIn(const Account& account, const std::string& namespaceName) const {
  if (account.operator_ || namespaceName == account.namespace_ ||
      ownerOfRun(*store, namespaceName) == account.name) {
    return Right::Use;
  }
  const auto [poolNamespace, claimer] = membershipOf(*store, namespaceName);
  if (claimer == account.name) return Right::Use;
  // The pool's own account gets no more than this in a member, which another may yet claim.
  const auto reads = [&](const std::string& space) {
    return !space.empty() &&
           (space == account.namespace_ || fitsAny(space, account.readNamespaces));
  };
  return reads(namespaceName) || reads(poolNamespace) ? Right::Read : Right::None;
}

std::string ThreadContext::namespaceFor(const Account& account, const std::string& asked,
                                        Right needed, Code foreign) const {
  if (asked.empty()) return account.namespace_;
  require("namespace", checkName(asked));
  const auto right = rightIn(account, asked);
  if (right >= needed) return asked;
  if (right == Right::Read) {
    refuseField("namespace",
                fmt::format("the account \"{}\" may only read {}, without its secrets",
                            account.name, asked),
                Code::PERMISSION_DENIED);
  }
  refuseField("namespace",
              fmt::format("the account \"{}\" may not use {}; its own is {}", account.name, asked,
                          account.namespace_),
              foreign);
}

Record ThreadContext::find(const Account& account, const std::string& namespaceName,
                           const std::string& name, const std::string& uid, Right needed) const {
  if (name.empty() && !uid.empty()) return findUid(account, uid, needed);
  if (name.empty()) refuseField("name", "missing; this field is required");
  require("name", checkName(name));
  const auto space = namespaceFor(account, namespaceName, needed);
  auto record = uid.empty() ? store->latest(space, name) : store->get(uid);
  if (record && record->name() == name && record->namespaceName() == space)
    return std::move(*record);
  throw Refusal{Code::NOT_FOUND, fmt::format("no resource \"{}\"{} in the namespace {}", name,
                                             uid.empty() ? "" : " with that uid", space)};
}

Record ThreadContext::findUid(const Account& account, const std::string& uid, Right needed) const {
  auto record = store->get(uid);
  if (!record || rightIn(account, record->namespaceName()) == Right::None) {
    throw Refusal{Code::NOT_FOUND, "no resource has that uid"};
  }
  namespaceFor(account, record->namespaceName(), needed);
  return std::move(*record);
}

std::string namespacesFor(const ThreadContext& context, const Account& account,
                          const std::string& asked, Right needed) {
  return asked == kEveryNamespace ? "" : context.namespaceFor(account, asked, needed);
}

bool NamespaceFilter::allows(const std::string& namespaceName) {
  const auto [entry, isNew] = known_.try_emplace(namespaceName);
  if (isNew) entry->second = context_.rightIn(account_, namespaceName) >= needed_;
  return entry->second;
}

}  // namespace bivy::server
