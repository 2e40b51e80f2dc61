#include "plugins/openstack/zones.hpp"

#include "plugins/openstack/marks.hpp"

namespace bivy::openstack {
namespace {

/// The server is looked up and not listed in `needs`, which would replace a volume, and lose its
/// data, whenever the server is replaced.
Result<std::string> zoneOfServer(Session& session, const Mark& volume) {
  const auto key = serverKeyOf(volume.part);
  for (const auto& server : BIVY_TRY(session.inventory(kServers))) {
    const auto mark = describedMark(server);
    if (!mark || mark->uid != volume.uid || mark->part != key) continue;
    // Until it has a host, a server may show the cloud's default zone.
    if (!server.text("hostId").empty()) return server.text("OS-EXT-AZ:availability_zone");
  }
  return refuse(ErrorClass::Transient, "its zone will be that of {}, which has none yet", key);
}

}  // namespace

Result<std::optional<std::string>> zoneForVolume(Session& session, const VolumeSpec& spec,
                                                 const Mark& mark) {
  if (spec.zone) return spec.zone;
  const auto ofCinder = BIVY_TRY(session.zones(kVolumeZones));
  if (ofCinder.size() < 2) return std::nullopt;
  const auto ofNova = BIVY_TRY(session.zones(kServerZones));

  // A boot volume with no zone stays in Cinder's default, and Nova takes the server there if it
  // must.
  std::string zone;
  if (spec.serverZone) {
    zone = withoutHost(*spec.serverZone);
  } else if (ofNova.size() == 1) {
    zone = ofNova.front();
  } else if (!spec.image && std::ranges::find_first_of(ofNova, ofCinder) != ofNova.end()) {
    zone = BIVY_TRY(zoneOfServer(session, mark));
  }
  return std::ranges::count(ofCinder, zone) > 0 ? std::optional(zone) : std::nullopt;
}

}  // namespace bivy::openstack
