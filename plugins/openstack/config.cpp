#include "plugins/openstack/config.hpp"

#include <arpa/inet.h>

#include <array>
#include <charconv>

namespace bivy::openstack {
namespace {

/// Nova takes 65535 characters of base64.
constexpr std::size_t kMaxUserDataBytes = std::size_t{65535} / 4 * 3;
/// Leaves room for the gateway, DHCP and a few servers.
constexpr int kSmallestSubnet = 29;

/// The prefix length of a range whose address is the first in it, as in `10.0.0.0/24`.
std::optional<int> prefixOf(const std::string& range, int family) {
  const auto slash = range.find('/');
  std::array<unsigned char, sizeof(in6_addr)> address{};
  if (slash == std::string::npos ||
      ::inet_pton(family, range.substr(0, slash).c_str(), address.data()) != 1) {
    return std::nullopt;
  }
  const int bits = family == AF_INET ? 32 : 128;
  int prefix = -1;
  std::from_chars(range.data() + slash + 1, range.data() + range.size(), prefix);
  if (prefix < 0 || prefix > bits || range.substr(slash + 1) != std::to_string(prefix)) {
    return std::nullopt;
  }
  for (int bit = prefix; bit < bits; ++bit) {
    if ((address[bit / 8] & (0x80 >> (bit % 8))) != 0) return std::nullopt;
  }
  return prefix;
}

Result<> checkNetwork(const NetworkConfig& network) {
  if (network.id && (network.cidr || !network.dnsServers.empty())) {
    return invalidField(network.cidr ? "network.cidr" : "network.dnsServers",
                        "an existing network is never changed; remove this, or `id`");
  }
  if (!network.id && network.subnet) {
    return invalidField("network.subnet",
                        "this picks a subnet of an existing network; set `id` too");
  }
  const auto prefix = prefixOf(network.cidr.value_or(kDefaultCidr), AF_INET).value_or(0);
  if (prefix < 8 || prefix > kSmallestSubnet) {
    return invalidField("network.cidr",
                        "expected an IPv4 range from /8 to /29, written with its first address, "
                        "such as 10.0.0.0/24");
  }
  for (std::size_t i = 0; i < network.dnsServers.size(); ++i) {
    if (prefixOf(network.dnsServers[i] + "/32", AF_INET)) continue;
    return invalidField(fmt::format("network.dnsServers[{}]", i), "expected an IPv4 address");
  }
  return {};
}

Result<> checkRule(const RuleSpec& rule, const std::string& path) {
  if (rule.from != kFromSelf && !prefixOf(rule.from, AF_INET) && !prefixOf(rule.from, AF_INET6)) {
    return invalidField(path + ".from",
                        "expected self, or a range written with its first address, such as "
                        "192.0.2.0/24 or 192.0.2.7/32");
  }
  if (rule.port && rule.protocol != "tcp" && rule.protocol != "udp") {
    return invalidField(path + ".port", "a port needs the protocol tcp or udp");
  }
  if (rule.lastPort && (!rule.port || *rule.lastPort < *rule.port)) {
    return invalidField(path + ".lastPort", "this ends a range; set `port` to where it starts");
  }
  return {};
}

Result<> checkFloatingIp(bool wanted, const Config& config, const std::string& path) {
  if (!wanted || config.network.externalNetwork) return {};
  return invalidField(path + ".floatingIp", "set network.externalNetwork to where it comes from");
}

/// No two items of the list at `path` may have the same `field`.
template <class Item, class Value>
Result<> checkDistinct(const std::vector<Item>& items, Value Item::* member, std::string_view path,
                       std::string_view field) {
  std::set<Value> seen;
  for (std::size_t i = 0; i < items.size(); ++i) {
    if (seen.insert(items[i].*member).second) continue;
    return invalidField(fmt::format("{}[{}].{}", path, i, field),
                        fmt::format("{} is there twice; choose another", items[i].*member));
  }
  return {};
}

Result<> checkServer(const ServerConfig& server, const Config& config, const std::string& path) {
  if (server.userData && server.userData->size() > kMaxUserDataBytes) {
    return invalidField(path + ".userData",
                        fmt::format("Nova takes at most {} bytes; have the script fetch the rest",
                                    kMaxUserDataBytes));
  }
  BIVY_TRY(checkDistinct(server.volumes, &VolumeConfig::name, path + ".volumes", "name"));
  return checkFloatingIp(server.floatingIp, config, path);
}

Result<> checkBalancer(const BalancerConfig& balancer, const Config& config) {
  const auto& listeners = balancer.listeners;
  for (std::size_t i = 0; i < listeners.size(); ++i) {
    if (std::ranges::count(config.servers, listeners[i].servers, &ServerConfig::name) > 0) continue;
    return invalidField(fmt::format("loadBalancer.listeners[{}].servers", i),
                        "expected the name of an entry of `servers`");
  }
  BIVY_TRY(checkDistinct(listeners, &ListenerConfig::port, "loadBalancer.listeners", "port"));
  return checkFloatingIp(balancer.floatingIp, config, "loadBalancer");
}

}  // namespace

Result<> checkConfig(const Config& config) {
  BIVY_TRY(checkNetwork(config.network));
  if (const auto* field = config.fieldForSecurityGroups();
      field != nullptr && config.network.turnsOffPortSecurity()) {
    return invalidField(field,
                        "without port security nothing is filtered; remove this, or "
                        "network.portSecurity");
  }
  for (std::size_t i = 0; i < config.ingress.size(); ++i) {
    BIVY_TRY(checkRule(config.ingress[i], fmt::format("ingress[{}]", i)));
  }
  BIVY_TRY(checkDistinct(config.servers, &ServerConfig::name, "servers", "name"));
  for (std::size_t i = 0; i < config.servers.size(); ++i) {
    BIVY_TRY(checkServer(config.servers[i], config, fmt::format("servers[{}]", i)));
  }
  return config.loadBalancer ? checkBalancer(*config.loadBalancer, config) : Result<>();
}

}  // namespace bivy::openstack
