#pragma once

#include <bivy/host.hpp>
#include <bivy/messages.hpp>
#include <bivy/openstack/settings.hpp>

#include <array>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <set>
#include <string>
#include <vector>

namespace bivy::openstack {

struct Service {
  /// Its official type in the catalog, and the others that it goes by, the best first.
  std::string_view type;
  std::array<std::string_view, 4> aliases;
  /// Added to an endpoint that names no version, and put in place of an older one.
  std::string_view versionPath;
  /// The value of `OpenStack-API-Version`. Empty if the base version will do.
  std::string_view microversion;
};

inline constexpr Service kIdentity{"identity", {}, "/v3"};
inline constexpr Service kNetwork{"network", {}, "/v2.0"};
inline constexpr Service kImage{"image", {}, "/v2"};
/// From 2.69, which came with Stein, a listing shows that a cell is down.
inline constexpr Service kCompute{"compute", {}, "/v2.1", "compute 2.69"};
inline constexpr Service kBlockStorage{
    "block-storage", {"volumev3", "block-store", "volumev2", "volume"}, "/v3"};
/// From 3.43, which came with Pike, backups have metadata.
inline constexpr Service kBackupStorage{kBlockStorage.type, kBlockStorage.aliases,
                                        kBlockStorage.versionPath, "volume 3.43"};
inline constexpr Service kLoadBalancing{"load-balancer", {}, "/v2"};
inline constexpr Service kFileStorage{"shared-file-system", {"sharev2", "share"}, "/v2"};
inline constexpr Service kKeyManager{"key-manager", {}, "/v1"};

/// The setting with which a user says, by `false`, that a service is not to be used.
std::string switchOf(const Service& service);

/// An entry of the service catalog.
struct Endpoint {
  std::string type;
  std::string region;
  std::string interface;
  std::string url;
};

/// The outcome of a login.
struct Token {
  Settings settings;
  std::string secret;
  std::string project;
  std::string user;
  std::vector<Endpoint> catalog;
  /// Well before it expires, since a service may go on using it after it has answered.
  Time renewAt;
  std::vector<std::string> roles;
  /// How far the cloud's clock is ahead of ours.
  Duration clockOffset{};

  /// No value if the region lacks the service, or the settings turn it off. Lacking only the
  /// interface is an error.
  Result<std::optional<std::string>> urlOf(const Service& service, const std::string& region) const;
};

/// A request that accepts JSON and has the certificates of `settings`.
HttpRequest requestTo(std::string url, const Settings& settings);

/// The tokens of a process, one for each cloud and region. Several threads may use it at once.
class Login {
 public:
  using TokenResult = Result<std::shared_ptr<const Token>>;

  /// Logs in and says where that leads. `access` may name a `cloud` and a `region`.
  Result<Scope> scope(Host& host, const StringMap& access);
  /// Does the same for each region of the catalog.
  Result<std::vector<Scope>> scopesOfAllRegions(Host& host, StringMap access);

  /// A token for the project and user of `scope`.
  TokenResult tokenFor(Host& host, const Scope& scope);

  /// Another token, after `operation` answered `refusal` to `stale`. Gives back the refusal if a
  /// new token has been tried for that operation already.
  TokenResult renew(Host& host, const Scope& scope, const Token& stale,
                    const std::string& operation, Error refusal);

  /// The operation has taken a token, so its next refusal deserves a new one.
  void accepted(const Scope& scope, const std::string& operation);

 private:
  struct Cloud {
    std::shared_ptr<const Token> token;
    std::set<std::string> renewedFor;
  };

  /// These need the lock.
  Cloud& cloudOf(const Scope& scope);
  Result<Settings> settingsFor(Host& host, const StringMap& access);
  TokenResult logInTo(Host& host, const Scope& scope);

  std::mutex mutex_;
  /// By `Scope::access`, as a region may have a Keystone of its own.
  std::map<StringMap, Cloud> clouds_;
  std::set<std::string> warnedOf_;
};

}  // namespace bivy::openstack
