#include "agents/server/policy.hpp"

#include "agents/server/documents.hpp"
#include "core/engine/config.hpp"
#include "core/model/text.hpp"

#include <fnmatch.h>

namespace bivy::server {
namespace {

using CallKind = std::function<void(const Json&, const Schema&, const std::string& path)>;

/// Visits each value that the schema describes.
void walk(const Json& value, const Schema& schema, const std::string& path, const CallKind& kind) {
  kind(value, schema, path);
  if (const auto* members = value.if_object()) {
    for (const auto& [name, member] : *members) {
      const auto property = schema.properties.find(std::string(name));
      const auto* inner =
          property == schema.properties.end() ? schema.elements.get() : &property->second;
      if (inner != nullptr) walk(member, *inner, memberPath(path, name), kind);
    }
  } else if (const auto* items = value.if_array(); items != nullptr && schema.elements) {
    for (std::size_t i = 0; i < items->size(); ++i) {
      walk((*items)[i], *schema.elements, itemPath(path, i), kind);
    }
  }
}

bool mayHoldFile(const Schema& schema) {
  return schema.readsFile || (schema.elements && mayHoldFile(*schema.elements)) ||
         std::ranges::any_of(schema.properties,
                             [](const auto& each) { return mayHoldFile(each.second); });
}

std::string switchedOff(std::string_view what, Power power) {
  return fmt::format("{} off on this server; its operator can allow \"{}\"", what, enumName(power));
}

/// Returns why the account may not give a scope key this value, which is empty if the key is unset.
std::optional<std::string> checkScopeValue(const std::optional<Words>& patterns,
                                           const std::string& value) {
  if (!patterns) return std::nullopt;
  if (value.find("${") != std::string::npos) {
    return "this account must write it out, not take it from an output";
  }
  const auto fits = [&](const std::string& pattern) {
    return ::fnmatch(pattern.c_str(), value.c_str(), 0) == 0;
  };
  if (value.find('\0') == std::string::npos && std::ranges::any_of(*patterns, fits)) {
    return std::nullopt;
  }
  return *patterns == Words{""} ? "this account may not set it"
                                : "this account must set it to one of: " + join(*patterns);
}

/// Checks the scope keys that the provider restricts against the account's patterns.
Findings checkAccess(const Account& account, const Description& provider, const StringMap& access) {
  Findings findings;
  for (const auto& [keys, patterns] :
       {std::pair{&provider.cloudKeys, &account.clouds}, {&provider.roleKeys, &account.roles}}) {
    for (const auto& key : keys->value()) {
      if (auto objection = checkScopeValue(*patterns, valueOf(access, key))) {
        findings.push_back({key, std::move(*objection)});
      }
    }
  }
  return findings;
}

class Vetting {
 public:
  explicit Vetting(const Account& account) : account_(account) {}

  void check(const Manifest& manifest, Providers& providers) {
    manifest_ = &manifest;
    const auto& spec = manifest.resource.spec;
    if (spec.ttl && spec.destructionPolicy != DestructionPolicy::Never) {
      note(invalid_, "spec.ttl", checkTtl(account_, *spec.ttl));
    }
    if (spec.protected_) note(denied_, "spec.protected", checkHold(account_));
    if (spec.destructionPolicy == DestructionPolicy::Never) {
      note(denied_, "spec.destructionPolicy", checkRelease(account_));
    }
    if (!spec.hooks.preDestroy.empty() && !account_.may(Power::Hooks)) {
      note(denied_, "spec.hooks", switchedOff("hooks are", Power::Hooks));
    }
    if (auto objection = checkProvider(account_, providers, spec.provider)) {
      note(denied_, "spec.provider", std::move(objection));
    } else if (const auto provider = providers.find(spec.provider)) {
      if (manifest.file != kManifestField) checkNumbers(**provider);
      checkConfig(**provider);
    } else {
      note(invalid_, "spec.provider", provider.error().message);
    }
  }

  void conclude() {
    refuseOn(std::move(denied_), Code::PERMISSION_DENIED);
    refuseOn(std::move(invalid_));
  }

 private:
  void note(Problems& problems, const std::string& field, std::optional<std::string> message) {
    if (message) problems.push_back(manifest_->problem({field, std::move(*message)}));
  }

  /// A message keeps no trailing zero, so the version 1.30 would be read as 1.3.
  void checkNumbers(const Provider& provider) {
    walk(manifest_->resource.spec.config, provider.configSchema(), kConfigPath,
         [this](const Json& value, const Schema& schema, const std::string& path) {
           if (!value.is_double() || schema.type != Schema::Type::String) return;
           note(invalid_, path, "expected text, but found a number, which may have lost a zero");
         });
  }

  /// Outputs are left symbolic even where they are known, since they may change before their use.
  void checkConfig(const Provider& provider) {
    const Record record{.requests = {.document = manifest_->resource, .vars = manifest_->vars}};
    const auto config =
        resolveConfig(record, provider, [](const Reference&) { return std::optional<Json>(); });
    const auto& symbolic = config.expansion.symbolic;

    const auto access = accessOf(config.value.get_object(), provider.description());
    for (const auto& [key, message] : checkAccess(account_, provider.description(), access)) {
      note(denied_, memberPath(kConfigPath, key), message);
    }

    if (account_.may(Power::Files)) return;
    walk(config.value, provider.configSchema(), kConfigPath,
         [&](const Json& value, const Schema& schema, const std::string& path) {
           const bool readsFile = symbolic.contains(path)
                                      ? mayHoldFile(schema)
                                      : schema.readsFile && value != schema.fallback;
           if (readsFile)
             note(denied_, path, switchedOff("fields that read files are", Power::Files));
         });
  }

  const Account& account_;
  const Manifest* manifest_ = nullptr;
  Problems denied_;
  Problems invalid_;
};

}  // namespace

std::optional<std::string> checkProvider(const Account& account, Providers& providers,
                                         const std::string& name) {
  if (account.providers && !contains(*account.providers, name)) {
    return fmt::format("this account may use only: {}", join(*account.providers));
  }
  if (account.may(Power::Local)) return std::nullopt;
  const auto provider = providers.find(name);
  if (!provider || !(*provider)->description().runsPrograms.value()) return std::nullopt;
  return switchedOff(fmt::format("the provider {} is", name), Power::Local);
}

Ttl defaultTtlOf(const Account& account) {
  return checkTtl(account, kDefaultTtl) ? Ttl{account.maxTtl} : kDefaultTtl;
}

std::optional<std::string> checkTtl(const Account& account, Ttl ttl) {
  if (!account.maxTtl || (ttl.length && ttl.length <= account.maxTtl)) return std::nullopt;
  return "this account's longest ttl is " + formatDuration(*account.maxTtl);
}

std::optional<std::string> checkHold(const Account& account) {
  if (!account.maxTtl || account.may(Power::Hold)) return std::nullopt;
  return "it would outlive this account's longest ttl; the operator can allow \"hold\"";
}

std::optional<std::string> checkRelease(const Account& account) {
  if (!account.maxLive || account.may(Power::Hold)) return checkHold(account);
  return "it would escape this account's limit on resources; the operator can allow \"hold\"";
}

void checkAccessAllowed(const Account& account, const Description& provider,
                        const StringMap& access) {
  for (const auto& [key, message] : checkAccess(account, provider, access)) {
    refuseField(memberPath("scope", key), message, Code::PERMISSION_DENIED);
  }
}

void checkAllowed(const Account& account, Providers& providers,
                  const std::vector<Manifest>& manifests) {
  Vetting vetting(account);
  for (const auto& manifest : manifests) vetting.check(manifest, providers);
  vetting.conclude();
}

}  // namespace bivy::server
