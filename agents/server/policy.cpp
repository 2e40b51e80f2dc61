#include "agents/server/policy.hpp"

#include "agents/server/documents.hpp"
#include "agents/server/pattern.hpp"
#include "agents/server/pool_access.hpp"
#include "core/engine/config.hpp"
#include "core/engine/places.hpp"
#include "core/model/text.hpp"

namespace bivy::server {
namespace {

Failure switchedOff(std::string_view what, std::string_view power) {
  return refuse(ErrorClass::Invalid, "{} off on this server; its operator can allow \"{}\"", what,
                power);
}

/// Checks the value of a scope key, which is empty if the key is unset.
Result<> checkScopeValue(const Words& patterns, const std::string& value) {
  if (value.find("${") != std::string::npos) {
    return refuse(ErrorClass::Invalid,
                  "this account must write it out, not take it from an output");
  }
  if (fitsAny(value, patterns)) return {};
  if (patterns == Words{""}) return refuse(ErrorClass::Invalid, "this account may not set it");
  return refuse(ErrorClass::Invalid, "this account must set it to one of: {}", join(patterns));
}

/// Checks the scope keys that the provider restricts against the account's patterns.
Findings checkAccess(const Account& account, const Description& provider, const StringMap& access) {
  Findings findings;
  for (const auto& [keys, patterns] :
       {std::pair{&provider.cloudKeys, &account.clouds}, {&provider.roleKeys, &account.roles}}) {
    if (!*patterns) continue;
    for (const auto& key : keys->value()) {
      const auto allowed = checkScopeValue(**patterns, valueOf(access, key));
      if (!allowed) findings.push_back({key, allowed.error().message});
    }
  }
  return findings;
}

/// A protobuf number keeps no trailing zero, so the version 1.30 would be read as 1.3.
void checkNumbers(const Manifest& manifest, const Provider& provider, Problems& invalid) {
  forEachValue(manifest.resource.spec.config, provider.configSchema(), kConfigPath,
               [&](const Json& value, const Schema& schema, const std::string& path) {
                 if (!value.is_double() || schema.type != Schema::Type::String) return;
                 invalid.push_back(manifest.problem(
                     {path, "expected text, but found a number, which may have lost a zero"}));
               });
}

/// Outputs are left symbolic even where they are known, since they may change before their use.
void checkConfig(const Account& account, const Manifest& manifest, const Provider& provider,
                 Problems& denied) {
  const Record record{.requests = {.document = manifest.resource, .vars = manifest.vars}};
  const auto config =
      resolveConfig(record, provider, [](const Reference&) { return std::optional<Json>(); });
  const auto access = accessOf(config.value.get_object(), provider.description());
  for (const auto& [key, message] : checkAccess(account, provider.description(), access)) {
    denied.push_back(manifest.problem({memberPath(kConfigPath, key), message}));
  }

  if (account.may(Power::Files)) return;
  const auto filesOff =
      switchedOff("fields that read files are", enumName(Power::Files)).value().message;
  for (const auto& path : fileFields(config, provider))
    denied.push_back(manifest.problem({path, filesOff}));
}

Result<> checkMayRun(const Account& account, const std::string& provider) {
  if (account.mayRun(provider)) return {};
  return switchedOff(fmt::format("the provider {} is", provider), provider);
}

/// Returns the account whose powers a record uses. It has none if it came from a `bivy` command on
/// the server's store, or from a version that did not note the account.
std::optional<Account> accountBehind(const Settings& settings, Store& store, const Record& record) {
  const Account removed{.allow = settings.allowed};
  const auto batch = store.group(record.requests.batch);
  if (batch && batch->annotations.contains(kAskedBy)) {
    const auto found =
        std::ranges::find(settings.accounts, batch->annotations.at(kAskedBy), &Account::name);
    return found == settings.accounts.end() ? removed : *found;
  }
  const auto poolNamespace = membershipOf(store, record.namespaceName()).poolNamespace;
  if (poolNamespace.empty()) return std::nullopt;
  const auto pools = store.pools(poolNamespace);
  const auto pool = std::ranges::find_if(
      pools, [&](const Pool& each) { return each.member(record.namespaceName()) != nullptr; });
  if (pool == pools.end() || !pool->annotations.contains(kAppliedBy)) return std::nullopt;
  const auto* account = accountOf(settings, *pool).value_or(nullptr);
  return account == nullptr ? removed : *account;
}

}  // namespace

Result<> checkProviderListed(const Account& account, const std::string& name) {
  if (!account.providers || contains(*account.providers, name)) return {};
  return refuse(ErrorClass::Invalid, "this account may use only: {}", join(*account.providers));
}

Result<> checkProvider(const Account& account, Providers& providers, const std::string& name) {
  BIVY_TRY(checkProviderListed(account, name));
  const auto provider = providers.find(name);
  if (!provider || !(*provider)->description().runsPrograms.value()) return {};
  return checkMayRun(account, name);
}

Result<> checkStillAllowed(const Settings& settings, Store& store, const Record& record,
                           Programs programs) {
  const auto account = accountBehind(settings, store, record);
  if (!account) return {};
  if (programs == Programs::Hooks) return checkHooks(*account);
  const auto& provider = record.spec().provider;
  // The destroy of `local` starts nothing, and is what ends the account's programs.
  if (programs == Programs::OfPlugin && provider == "local" && record.deletion()) return {};
  return checkMayRun(*account, provider);
}

Result<> checkHooks(const Account& account) {
  if (account.may(Power::Hooks)) return {};
  return switchedOff("hooks are", enumName(Power::Hooks));
}

Ttl cutTtl(const Account& account, Ttl ttl) {
  return checkTtl(account, ttl) ? ttl : Ttl{account.maxTtl};
}

Result<> checkTtl(const Account& account, Ttl ttl) {
  if (!account.maxTtl || (ttl.length && ttl.length <= account.maxTtl)) return {};
  return refuse(ErrorClass::Invalid, "this account's longest ttl is {}",
                formatDuration(*account.maxTtl));
}

Result<> checkMemberTtl(const Account& account, const PoolSpec& spec) {
  const auto allowed = checkTtl(account, spec.memberTtl());
  if (allowed) return {};
  return refuse(ErrorClass::Invalid, "maxAge and claimTtl come to {}, but {}",
                formatTtl(spec.memberTtl()), allowed.error().message);
}

Result<> checkHold(const Account& account) {
  if (!account.maxTtl || account.may(Power::Hold)) return {};
  return refuse(ErrorClass::Invalid,
                "it would outlive this account's longest ttl; the operator can allow \"hold\"");
}

Result<> checkRelease(const Account& account) {
  if (!account.maxLive || account.may(Power::Hold)) return checkHold(account);
  return refuse(
      ErrorClass::Invalid,
      "it would escape this account's limit on resources; the operator can allow \"hold\"");
}

Provider& requireListable(const Account& account, Providers& providers, const std::string& name,
                          const StringMap& access) {
  require("provider", checkProviderListed(account, name), Code::PERMISSION_DENIED);
  const auto provider = providers.find(name);
  if (!provider) refuseField("provider", provider.error().message);
  const auto& description = (*provider)->description();
  // The host runs no program for a listing, but a plugin may run one that a kubeconfig names.
  if (!accessFor(description, access).empty() && !description.destroysWithoutPrograms) {
    require("provider", checkProvider(account, providers, name), Code::PERMISSION_DENIED);
  }
  for (const auto& [key, message] : checkAccess(account, description, access)) {
    refuseField(memberPath("scope", key), message, Code::PERMISSION_DENIED);
  }
  return **provider;
}

void checkAllowed(const Account& account, Providers& providers,
                  const std::vector<Manifest>& manifests) {
  Problems denied;
  Problems invalid;
  for (const auto& pool : poolsIn(manifests)) {
    const auto allowed = checkMemberTtl(account, pool.head->spec);
    if (!allowed) invalid.push_back(pool.head->problem({"spec.maxAge", allowed.error().message}));
  }
  for (const auto& manifest : manifests) {
    const auto note = [&](Problems& problems, const char* field, const Result<>& check) {
      if (!check) problems.push_back(manifest.problem({field, check.error().message}));
    };
    const auto& spec = manifest.resource.spec;
    if (spec.destructionPolicy == DestructionPolicy::Never) {
      note(denied, "spec.destructionPolicy", checkRelease(account));
    } else if (spec.ttl) {
      note(invalid, "spec.ttl", checkTtl(account, *spec.ttl));
    }
    if (spec.protected_) note(denied, "spec.protected", checkHold(account));
    if (spec.hooks.any()) note(denied, "spec.hooks", checkHooks(account));
    if (const auto allowed = checkProvider(account, providers, spec.provider); !allowed) {
      note(denied, "spec.provider", allowed);
    } else if (const auto provider = providers.find(spec.provider)) {
      if (!wasText(manifest)) checkNumbers(manifest, **provider, invalid);
      checkConfig(account, manifest, **provider, denied);
    } else {
      note(invalid, "spec.provider", Failure(provider.error()));
    }
  }
  refuseOn(std::move(denied), Code::PERMISSION_DENIED);
  refuseOn(std::move(invalid));
}

}  // namespace bivy::server
