#pragma once

// The operator's settings: the flags, and the file that schemas/server.schema.json describes.

#include "core/host/address.hpp"

#include <bivy/json.hpp>
#include <bivy/problems.hpp>

#include <filesystem>
#include <optional>
#include <string>
#include <variant>
#include <vector>

namespace bivy::server {

/// A feature that is off unless the operator allows it, as is each provider that runs programs.
enum class Power {
  Hooks,
  Files,  ///< Config fields that name a file on the server.
  Hold,   ///< Getting round an account's limits by protection or release.
};
BOOST_DESCRIBE_ENUM(Power, Hooks, Files, Hold)

using Words = std::vector<std::string>;

/// Describes the OIDC tokens that log in as an account.
struct OidcRule {
  std::string issuer;
  std::string audience;
  /// A token must have each of these claims, with a value that matches the shell pattern.
  StringMap claims;
};
BOOST_DESCRIBE_STRUCT(OidcRule, (), (issuer, audience, claims))

struct Account {
  std::string name;
  std::string namespace_;
  Words tokenSha256;
  Words certificateNames;
  std::vector<OidcRule> oidc;
  bool operator_ = false;
  /// Shell patterns of the other namespaces that the account may read, without their secrets.
  Words readNamespaces;
  /// Shell patterns, as `NAMESPACE/NAME`, of the pools of others that the account may claim from.
  Words claimPools;

  std::optional<std::int64_t> maxLive;
  std::optional<Duration> maxTtl;
  std::optional<Words> providers;
  std::optional<Words> clouds;
  std::optional<Words> roles;
  /// The names of powers, and of providers that run programs.
  Words allow;

  int maxCalls = 256;
  int maxWatches = 1000;
  std::optional<int> requestsPerSecond;

  bool may(Power power) const;
  bool mayRun(const std::string& provider) const;
};
BOOST_DESCRIBE_STRUCT(Account, (),
                      (name, namespace_, tokenSha256, certificateNames, oidc, operator_,
                       readNamespaces, claimPools, maxLive, maxTtl, providers, clouds, roles, allow,
                       maxCalls, maxWatches, requestsPerSecond))

/// The members are file names in the config, and PEM text once the files have been read.
struct Tls {
  std::string certificate;
  std::string key;
  std::string clientCa;
};
BOOST_DESCRIBE_STRUCT(Tls, (), (certificate, key, clientCa))

struct Config {
  std::optional<Tls> tls;
  std::vector<Account> accounts;
  Duration watchStall = 30s;
  /// How often the keys of each OIDC issuer are fetched.
  Duration oidcRefresh = 10min;
};
BOOST_DESCRIBE_STRUCT(Config, (), (tls, accounts, watchStall, oidcRefresh))

struct Settings : Config {
  std::filesystem::path state;
  std::string listen;
  std::string metrics;
  Words pluginDirectories;
  std::optional<Duration> settle;
  int threads = 32;
  bool verbose = false;
  /// The words of `--allow`, which every account has too.
  Words allowed;
  /// The account of every caller, if the config has no accounts.
  std::optional<Account> anonymous;
};

inline constexpr int kBadUsage = 2;

/// Returns the settings, or prints help or errors and returns the exit status.
std::variant<Settings, int> readSettings(int argc, char** argv);

/// Returns an error for each allowed word that names neither a power nor one of `providers`.
Words unknownPowers(const Settings& settings, const Words& providers);

}  // namespace bivy::server

template <>
inline constexpr bool bivy::kLowerCamelCase<bivy::server::Power> = true;
