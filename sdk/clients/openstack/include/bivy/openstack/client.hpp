#pragma once

#include <bivy/openstack/login.hpp>
#include <bivy/openstack/reply.hpp>

#include <optional>
#include <string>
#include <vector>

namespace bivy::openstack {

/// The objects of one kind in a REST API.
struct Collection {
  Service service;
  std::string_view path;
  /// The members that wrap one object and a listing. Glance and Barbican wrap no single object.
  std::string_view singular;
  std::string_view plural;
  /// Added to `path` for a listing that has whole objects.
  std::string_view detail;
  /// It is cut off with no link to the rest, which an `offset` reaches.
  bool pagedByOffset = false;
  /// The `limit` to ask for, where the default is small or makes the service ignore `offset`.
  int pageSize = 0;
};

inline constexpr Collection kNetworks{kNetwork, "/networks", "network", "networks"};
inline constexpr Collection kSubnets{kNetwork, "/subnets", "subnet", "subnets"};
inline constexpr Collection kRouters{kNetwork, "/routers", "router", "routers"};
inline constexpr Collection kPorts{kNetwork, "/ports", "port", "ports"};
inline constexpr Collection kFloatingIps{kNetwork, "/floatingips", "floatingip", "floatingips"};
inline constexpr Collection kSecurityGroups{kNetwork, "/security-groups", "security_group",
                                            "security_groups"};
inline constexpr Collection kRules{kNetwork, "/security-group-rules", "security_group_rule",
                                   "security_group_rules"};
inline constexpr Collection kImages{kImage, "/images", "", "images"};
inline constexpr Collection kFlavors{kCompute, "/flavors", "flavor", "flavors", "/detail"};
inline constexpr Collection kKeyPairs{kCompute, "/os-keypairs", "keypair", "keypairs"};
inline constexpr Collection kServers{kCompute, "/servers", "server", "servers", "/detail"};
inline constexpr Collection kServerGroups{
    kCompute, "/os-server-groups", "server_group", "server_groups", "", true};
inline constexpr Collection kVolumes{kBlockStorage, "/volumes", "volume", "volumes", "/detail"};
inline constexpr Collection kSnapshots{kBlockStorage, "/snapshots", "snapshot", "snapshots",
                                       "/detail"};
inline constexpr Collection kLoadBalancers{kLoadBalancing, "/lbaas/loadbalancers", "loadbalancer",
                                           "loadbalancers"};
inline constexpr Collection kListeners{kLoadBalancing, "/lbaas/listeners", "listener", "listeners"};
inline constexpr Collection kPools{kLoadBalancing, "/lbaas/pools", "pool", "pools"};
inline constexpr Collection kBalancerProviders{kLoadBalancing, "/lbaas/providers", "provider",
                                               "providers"};
inline constexpr Collection kServerZones{kCompute, "/os-availability-zone", "",
                                         "availabilityZoneInfo"};
inline constexpr Collection kVolumeZones{kBlockStorage, "/os-availability-zone", "",
                                         "availabilityZoneInfo"};
inline constexpr Collection kBackups{kBackupStorage, "/backups", "backup", "backups", "/detail"};
inline constexpr Collection kShares{kFileStorage, "/shares", "share", "shares",
                                    "/detail",    true,      1000};
inline constexpr Collection kShareSnapshots{kFileStorage, "/snapshots", "snapshot", "snapshots",
                                            "/detail",    true,         1000};
inline constexpr Collection kSecrets{kKeyManager, "/secrets", "", "secrets", "", true, 100};

/// One request.
struct Call {
  Service service;
  std::string method;
  /// Its name in logs and errors, such as `create port`.
  std::string action;
  /// With its query, and escaped.
  std::string path;
  JsonObject body;
  /// A member that the reply must have.
  std::string_view member;
};

/// Text as one segment of a path, or as a value in a query.
std::string escape(std::string_view text);
std::string pathOf(const Collection& collection, const std::string& id);

/// Calls OpenStack in one scope, for the length of one plugin call.
///
/// A GET is briefly retried; anything else is sent once. A listing is all its pages, or an error.
class Client {
 public:
  Client(Host& host, Login& login, Scope scope)
      : host_(host), login_(login), scope_(std::move(scope)) {}

  std::string project() const { return valueOf(scope_.identity, "project"); }
  const Scope& scope() const { return scope_; }
  /// The token that calls are made with.
  Login::TokenResult token() { return login_.tokenFor(host_, scope_); }
  /// The time by the cloud's clock.
  Result<Time> now();

  /// Whether the catalog has the service in this region.
  Result<bool> offers(const Service& service);

  Result<Object> send(const Call& call);

  /// All that the credentials can see, in any project. Services ignore some filters in silence.
  Result<std::vector<Object>> list(const Collection& collection, const StringMap& filters = {});
  /// Only the objects of this project, even for an admin.
  Result<std::vector<Object>> listOwn(const Collection& collection, StringMap filters = {});
  /// No value if the service does not know the id.
  Result<std::optional<Object>> find(const Collection& collection, const std::string& id);

  /// `envelope` goes in the request beside the object.
  Result<Object> create(const Collection& collection, JsonObject fields, JsonObject envelope = {});
  Result<Object> update(const Collection& collection, const std::string& id, JsonObject fields);
  /// False if the service does not know the id.
  Result<bool> remove(const Collection& collection, const std::string& id,
                      std::string_view query = {});

 private:
  Result<Object> sendWith(const Token& token, const Call& call);
  Result<Object> readPage(const Collection& collection, const std::string& query);
  Result<std::vector<Object>> listByMarker(const Collection& collection, const std::string& query);
  Result<std::vector<Object>> listByOffset(const Collection& collection, const std::string& query);

  Host& host_;
  Login& login_;
  Scope scope_;
};

}  // namespace bivy::openstack
