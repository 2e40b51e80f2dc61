#include "agents/server/context.hpp"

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
               .scratch = shared.settings.state} {}

Record ThreadContext::find(const Account& account, const std::string& namespaceName,
                           const std::string& name, const std::string& uid) const {
  if (name.empty()) refuseField("name", "missing; this field is required");
  require("name", checkName(name));
  const auto space = namespaceFor(account, namespaceName, Code::NOT_FOUND);
  auto record = uid.empty() ? store->latest(space, name) : store->get(uid);
  if (record && record->name() == name && record->namespaceName() == space)
    return std::move(*record);
  throw Refusal{Code::NOT_FOUND, fmt::format("no resource \"{}\"{} in the namespace {}", name,
                                             uid.empty() ? "" : " with that uid", space)};
}

std::string namespaceFor(const Account& account, const std::string& asked, Code foreign) {
  if (asked.empty() || asked == account.namespace_) return account.namespace_;
  require("namespace", checkName(asked));
  if (account.operator_) return asked;
  refuseField("namespace",
              fmt::format("the account \"{}\" has only {}", account.name, account.namespace_),
              foreign);
}

std::string namespacesFor(const Account& account, const std::string& asked) {
  if (asked != "-") return namespaceFor(account, asked, Code::NOT_FOUND);
  return account.operator_ ? "" : account.namespace_;
}

}  // namespace bivy::server
