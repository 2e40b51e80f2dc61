#pragma once

#include <bivy/host.hpp>
#include <bivy/messages.hpp>
#include <bivy/openstack/settings.hpp>

#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <set>
#include <string>
#include <vector>

namespace bivy::openstack {

struct Service {
  /// Its type in the catalog, and an older one that means the same.
  std::string_view type;
  std::string_view alias;
  /// Added to an endpoint that names no version.
  std::string_view versionPath;
  /// Empty if the base version will do.
  std::string_view microversion;
};

inline constexpr Service kIdentity{"identity", "", "/v3"};
inline constexpr Service kNetwork{"network", "", "/v2.0"};
inline constexpr Service kImage{"image", "", "/v2"};
/// From 2.69, which came with Stein, a listing shows that a cell is down.
inline constexpr Service kCompute{"compute", "", "/v2.1", "2.69"};
inline constexpr Service kBlockStorage{"block-storage", "volumev3", "/v3"};
inline constexpr Service kLoadBalancing{"load-balancer", "", "/v2"};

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

  /// No value if the region lacks the service. Lacking only the interface is an error.
  Result<std::optional<std::string>> urlOf(const Service& service, const std::string& region) const;
};

/// A request that accepts JSON and has the certificates of `settings`.
HttpRequest requestTo(std::string url, const Settings& settings);

/// The tokens of a process, one for each cloud. Several threads may use it at once.
class Login {
 public:
  using TokenResult = Result<std::shared_ptr<const Token>>;

  /// Logs in and says where that leads. `access` may name a `cloud` and a `region`.
  Result<Scope> scope(Host& host, const StringMap& access);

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

  std::mutex mutex_;
  std::map<std::string, Cloud> clouds_;
};

}  // namespace bivy::openstack
