// What the cloud is certain to refuse, found out before anything is made.

#include "plugins/openstack/balancers.hpp"
#include "plugins/openstack/config.hpp"
#include "plugins/openstack/zones.hpp"

namespace bivy::openstack {
namespace {

Result<> require(Session& session, const Service& service, std::string field) {
  if (BIVY_TRY(session.client.offers(service))) return {};
  return invalidField(std::move(field),
                      fmt::format("this needs the {} service, which the cloud's catalog lacks in "
                                  "this region; remove it, or use another region",
                                  service.type));
}

/// With no `offered`, the cloud has not said what it has.
Result<> requireOneOf(const std::vector<std::string>& offered, const std::string& name,
                      std::string field) {
  if (offered.empty() || std::ranges::count(offered, name) > 0) return {};
  return invalidField(std::move(field), fmt::format("the cloud has no \"{}\"; use one of: {}", name,
                                                    fmt::join(offered, ", ")));
}

Result<> checkZones(Session& session, const ServerConfig& server, const std::string& path) {
  // An admin may name a host alone, as `:host`.
  if (const auto zone = withoutHost(server.zone.value_or("")); !zone.empty()) {
    const auto zones = BIVY_TRY(session.zones(kServerZones));
    BIVY_TRY(requireOneOf(zones, zone, path + ".zone"));
  }
  const auto checkVolume = [&](const VolumeConfig& volume, const std::string& at) -> Result<> {
    if (!volume.zone) return {};
    return requireOneOf(BIVY_TRY(session.zones(kVolumeZones)), *volume.zone, at + ".zone");
  };
  if (server.bootVolume) BIVY_TRY(checkVolume(*server.bootVolume, path + ".bootVolume"));
  for (std::size_t i = 0; i < server.volumes.size(); ++i) {
    BIVY_TRY(checkVolume(server.volumes[i], fmt::format("{}.volumes[{}]", path, i)));
  }
  return {};
}

/// Nova's default policy lets only an admin boot from an image on a flavor with no disk. A cloud
/// with no Cinder must allow it.
Result<bool> mayBootWithoutDisk(Session& session) {
  if (std::ranges::count(BIVY_TRY(session.client.token())->roles, "admin") > 0) return true;
  return !BIVY_TRY(session.client.offers(kBlockStorage));
}

Result<> checkSizes(Session& session, const ServerConfig& server, const Object& image,
                    const Object& flavor, const std::string& path) {
  const auto neededRam = image.number("min_ram").value_or(0);
  if (flavor.number("ram").value_or(neededRam) < neededRam) {
    return invalidField(
        path + ".flavor",
        fmt::format("the image needs {} MiB of RAM; choose a larger flavor", neededRam));
  }
  constexpr long kGiB = 1L << 30;
  const auto neededDisk = std::max({1L, image.number("min_disk").value_or(0),
                                    (image.number("size").value_or(0) + kGiB - 1) / kGiB});
  if (server.bootVolume) {
    if (server.bootVolume->size >= neededDisk) return {};
    return invalidField(path + ".bootVolume.size",
                        fmt::format("the image needs at least {} GiB", neededDisk));
  }
  const auto disk = flavor.number("disk").value_or(neededDisk);
  if (disk >= neededDisk || (disk == 0 && BIVY_TRY(mayBootWithoutDisk(session)))) return {};
  return invalidField(
      path + ".flavor",
      fmt::format("this flavor has {}; add `bootVolume: {{size: N}}` with at least {} GiB, or "
                  "choose another flavor",
                  disk == 0 ? "no disk" : "too small a disk for the image", neededDisk));
}

Result<> checkServer(Session& session, const ServerConfig& server, const PlanRequest& request,
                     const std::string& path) {
  BIVY_TRY(require(session, kCompute, path));
  BIVY_TRY(require(session, kImage, path));
  if (server.bootVolume) BIVY_TRY(require(session, kBlockStorage, path + ".bootVolume"));
  if (!server.volumes.empty()) BIVY_TRY(require(session, kBlockStorage, path + ".volumes"));
  const auto image = BIVY_TRY(session.resolve(kImages, server.image, path + ".image"));
  const auto flavor = BIVY_TRY(session.resolve(kFlavors, server.flavor, path + ".flavor"));
  // Servers that are there already are left to Nova, whose policy may allow more.
  if (request.knows(keyOf(kind::kServer, server, 1))) return {};
  BIVY_TRY(checkZones(session, server, path));
  return checkSizes(session, server, image, flavor, path);
}

Result<> checkNetworkNames(Session& session, const Config& config) {
  if (const auto& name = config.network.externalNetwork) {
    const auto* field = "network.externalNetwork";
    if (!BIVY_TRY(session.resolve(kNetworks, *name, field)).flag("router:external")) {
      return invalidField(field,
                          "this network is not external; `openstack network list "
                          "--external` shows those that are");
    }
  }
  if (const auto borrowed = config.network.borrowed()) {
    if (BIVY_TRY(session.subnetOf(*borrowed)).id().empty() && config.loadBalancer) {
      return invalidField("network.subnet", "set this to the subnet for the load balancer");
    }
  }
  for (std::size_t i = 0; i < config.securityGroups.size(); ++i) {
    const auto field = fmt::format("securityGroups[{}]", i);
    BIVY_TRY(session.resolve(kSecurityGroups, config.securityGroups[i], field));
  }
  return {};
}

Result<> checkPortSecurity(Session& session, const Config& config, const Object& network,
                           CloudFacts& facts) {
  if (config.loadBalancer && !facts.balancerUsesOvn && !hasPortSecurity(network) &&
      config.loadBalancer->provider.value_or("amphora").starts_with("amphora")) {
    return invalidField("loadBalancer",
                        "Octavia's amphorae need a network with port security; use another "
                        "network, or another `provider`");
  }
  if (config.servers.empty() || network.project() == session.client.project()) return {};
  const auto& wanted = config.network.portSecurity;
  if (wanted && *wanted != hasPortSecurity(network)) {
    return invalidField("network.portSecurity",
                        "only the project that owns the network may change this; remove it");
  }
  if (hasPortSecurity(network) || wanted) return {};
  constexpr const char* kOpen =
      "the network has port security off and is another project's, so nothing filters what reaches "
      "the servers";
  if (const auto* field = config.fieldForSecurityGroups()) {
    return invalidField(field, fmt::format("{}; remove this, or use another network", kOpen));
  }
  facts.warnings.push_back(fmt::format("{}; `network.portSecurity: false` accepts that", kOpen));
  return {};
}

Result<bool> balancerUsesOvn(Session& session, const BalancerConfig& balancer) {
  BIVY_TRY(require(session, kLoadBalancing, "loadBalancer"));
  if (!balancer.provider) return BIVY_TRY(defaultBalancerProvider(session)) == kOvn;
  const auto providers = BIVY_TRY(balancerProviders(session));
  BIVY_TRY(requireOneOf(providers, *balancer.provider, "loadBalancer.provider"));
  return balancer.provider == kOvn;
}

}  // namespace

Result<CloudFacts> checkAgainstCloud(Session& session, const Config& config,
                                     const PlanRequest& request) {
  session.distrustDirectory();
  CloudFacts facts;
  if (config.loadBalancer) {
    facts.balancerUsesOvn = BIVY_TRY(balancerUsesOvn(session, *config.loadBalancer));
  }
  for (std::size_t i = 0; i < config.servers.size(); ++i) {
    BIVY_TRY(checkServer(session, config.servers[i], request, fmt::format("servers[{}]", i)));
  }
  BIVY_TRY(checkNetworkNames(session, config));
  if (const auto borrowed = config.network.borrowed()) {
    const auto network = BIVY_TRY(session.resolve(kNetworks, borrowed->network));
    BIVY_TRY(checkPortSecurity(session, config, network, facts));
  }
  return facts;
}

}  // namespace bivy::openstack
