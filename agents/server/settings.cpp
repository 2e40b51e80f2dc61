#include "agents/server/settings.hpp"

#include "agents/server/oidc.hpp"
#include "core/engine/trust.hpp"
#include "core/manifest/names.hpp"
#include "core/manifest/settings_file.hpp"
#include "core/model/text.hpp"
#include "core/store/sqlite_store.hpp"

#include <bivy/yaml.hpp>

#include <CLI/CLI.hpp>

namespace bivy::server {
namespace {

namespace fs = std::filesystem;

constexpr Duration kShortestOidcRefresh = 1s;

void loadPem(Tls& tls, const fs::path& folder, Findings& findings) {
  for (const auto& [field, value] : {std::pair{"tls.certificate", &tls.certificate},
                                     {"tls.key", &tls.key},
                                     {"tls.clientCa", &tls.clientCa}}) {
    if (value->empty()) continue;
    const auto text = readFile(folder / *value);
    if (!text) {
      findings.push_back({field, text.error().message});
    } else if (text->find("-----BEGIN ") == std::string::npos) {
      findings.push_back({field, *value + " is not a PEM file"});
    }
    *value = text.value_or("");
  }
}

void checkAccounts(Config& config, Findings& findings) {
  std::set<std::string> taken;
  for (std::size_t i = 0; i < config.accounts.size(); ++i) {
    auto& account = config.accounts[i];
    const auto reject = [&](const char* field, const std::string& message) {
      findings.push_back({memberPath(itemPath("accounts", i), field), message});
    };
    const auto requireName = [&](const char* field, const std::string& name) {
      if (const auto valid = checkName(name); !valid) reject(field, valid.error().message);
    };
    const auto claim = [&](const char* field, const Words& values) {
      for (const auto& value : values) {
        if (!taken.insert(field + (' ' + value)).second) reject(field, "another account has it");
      }
    };
    requireName("name", account.name);
    if (account.namespace_.empty()) {
      account.namespace_ = account.name;
    } else {
      requireName("namespace", account.namespace_);
    }
    claim("name", {account.name});
    claim("tokenSha256", account.tokenSha256);
    claim("certificateNames", account.certificateNames);
    if (account.tokenSha256.empty() && account.certificateNames.empty() && account.oidc.empty()) {
      reject("name", "nobody could log in as it; give it tokenSha256, certificateNames or oidc");
    }
    for (std::size_t j = 0; j < account.oidc.size(); ++j) {
      for (const auto& [field, message] : checkRule(account.oidc[j])) {
        reject(memberPath(itemPath("oidc", j), field).c_str(), message);
      }
    }
    if (!account.certificateNames.empty() && (!config.tls || config.tls->clientCa.empty())) {
      reject("certificateNames", "they can be checked only with tls.clientCa");
    }
    if (account.maxTtl == 0s) reject("maxTtl", "must be longer than 0s");
    if (account.operator_) continue;
    // With no list, a tenant gets only the server's default credentials.
    account.clouds = account.clouds.value_or(Words{""});
    account.roles = account.roles.value_or(Words{""});
  }
}

Words readConfig(const fs::path& file, Config& config) {
  const auto bytes = readFile(file);
  if (!bytes) return {bytes.error().message};
  constexpr std::string_view kSchema =
#include "schemas/server.schema.json.inc"
      ;
  auto parsed = SettingsFile::parse(file, *bytes, kSchema);
  if (!parsed) return {parsed.error().text()};

  if (auto& findings = parsed->findings; findings.empty()) {
    config = fromJson<Config>(parsed->document.root).value();
    checkAccounts(config, findings);
    if (config.oidcRefresh < kShortestOidcRefresh) {
      findings.push_back(
          {"oidcRefresh", "must be at least " + formatDuration(kShortestOidcRefresh)});
    }
    if (config.tls) loadPem(*config.tls, file.parent_path(), findings);
  }
  Words errors;
  for (const auto& problem : parsed->problems()) errors.push_back(problem.text());
  return errors;
}

}  // namespace

bool Account::may(Power power) const { return contains(allow, enumName(power)); }

bool Account::mayRun(const std::string& provider) const { return contains(allow, provider); }

std::variant<Settings, int> readSettings(int argc, char** argv) {
  Settings settings;
  std::string configFile;
  CLI::App app("Creates and destroys test environments for callers over gRPC.", "bivyd");
  app.set_version_flag("--version", "bivyd " BIVY_VERSION);
  app.add_option("--state", settings.state, "The directory of the store")
      ->type_name("DIR")
      ->envname("BIVY_STATE")
      ->required();
  app.add_option("--listen", settings.listen, "Serve here; port 0 takes a free one")
      ->type_name("HOST:PORT")
      ->check(checkAddress)
      ->required();
  app.add_option("--config", configFile, "Accounts and TLS")->type_name("FILE");
  app.add_option("--allow", settings.allowed, "Let every caller use these")
      ->type_name("hooks|files|PROVIDER")
      ->delimiter(',');
  app.add_option("--metrics", settings.metrics, "Serve Prometheus metrics here, at /metrics")
      ->type_name("HOST:PORT")
      ->check(checkAddress);
  app.add_option("--plugin-dir", settings.pluginDirectories,
                 "Look for plugins here, before $BIVY_PLUGIN_PATH")
      ->type_name("DIR");
  app.add_option_function<std::string>(
         "--settle",
         [&](const std::string& text) {
           settings.settle = parseDuration(text);
           if (!settings.settle)
             throw CLI::ValidationError("--settle", "expected a unit, as in 90s");
         },
         "How long a call may take to show in a cloud")
      ->type_name("DURATION")
      ->envname("BIVY_SETTLE");
  app.add_option("--threads", settings.threads, "How many plugin calls may be out at once")
      ->check(CLI::Range(2, 512))
      ->capture_default_str();
  app.add_flag("-v,--verbose", settings.verbose, "Also log the events of parts, and HTTP calls");
  try {
    app.parse(argc, argv);
  } catch (const CLI::ParseError& error) {
    return app.exit(error) == 0 ? 0 : kBadUsage;
  }

  auto errors = configFile.empty() ? Words() : readConfig(configFile, settings);
  if (errors.empty() && !isLoopback(settings.listen) &&
      (!settings.tls || settings.accounts.empty())) {
    errors.push_back(fmt::format(
        "{} is not a loopback address, so it needs TLS and authentication: pass --config with "
        "tls and accounts",
        settings.listen));
  }
  if (const auto valid = checkStateDirectory(settings.state.native()); !valid)
    errors.push_back(valid.error().message);
  for (const auto& error : errors) fmt::print(stderr, "error: {}\n", printable(error));
  if (!errors.empty()) return kBadUsage;

  for (auto& account : settings.accounts) {
    std::ranges::copy(settings.allowed, std::back_inserter(account.allow));
  }
  if (settings.accounts.empty()) {
    settings.anonymous = Account{.name = "anonymous",
                                 .namespace_ = "default",
                                 .operator_ = true,
                                 .allow = settings.allowed,
                                 .maxCalls = 4096,
                                 .maxWatches = 100'000};
  }
  settings.state = fs::absolute(settings.state);
  return settings;
}

Words unknownPowers(const Settings& settings, const Words& providers) {
  Words errors;
  Words powers{enumName(Power::Hooks), enumName(Power::Files)};
  const auto check = [&](const std::string& place, const std::string& word) {
    const auto known = checkAllowWord(word, powers, providers);
    if (!known) errors.push_back(place + ": " + known.error().message);
  };
  for (const auto& word : settings.allowed) check("--allow", word);
  powers.emplace_back(enumName(Power::Hold));
  for (std::size_t i = 0; i < settings.accounts.size(); ++i) {
    for (const auto& word : settings.accounts[i].allow) {
      if (!contains(settings.allowed, word)) check(itemPath("accounts", i) + ".allow", word);
    }
  }
  return errors;
}

}  // namespace bivy::server
