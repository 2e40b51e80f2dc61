#include "plugins/aws/marked/anchor.hpp"
#include "plugins/aws/marked/kinds.hpp"
#include "plugins/aws/marked/services/denials.hpp"
#include "plugins/aws/marked/services/services.hpp"

namespace bivy::aws::marked {
namespace {

/// Looks for the anchor of `uid` in each region that its marks name.
Result<std::optional<Anchor>> findAnchor(Session& session, const std::string& uid,
                                         const RegionOpener& openRegion) {
  auto regions = anchorRegions(session, uid);
  if (regions.erase(session.client.identity().region) > 0) {
    if (auto anchor = BIVY_TRY(readAnchor(session, uid))) return anchor;
  }
  for (const auto& region : regions) {
    // Anyone who can tag an object chooses this text, which would become part of a host name.
    if (region.empty() ||
        region.find_first_not_of("abcdefghijklmnopqrstuvwxyz0123456789-") != std::string::npos) {
      return refuse(ErrorClass::Invalid, "the tag {} does not name a region", kRegionTag);
    }
    auto there = BIVY_TRY(openRegion(region));
    if (auto anchor = BIVY_TRY(readAnchor(there, uid))) return anchor;
  }
  return std::nullopt;
}

/// Takes the first expiry off every object whose anchor is not provably gone.
void applyAnchors(Discovery& discovery, Session& session, const RegionOpener& openRegion) {
  std::map<std::string, std::vector<Found*>> byUid;
  for (auto& found : discovery.found) byUid[found.mark.uid].push_back(&found);
  const auto isAnchor = [](const Found* found) { return found->kind == kAnchor; };

  for (const auto& [uid, objects] : byUid) {
    // An anchor that is not in this listing lends its terms to the objects that are.
    std::optional<Terms> terms;
    if (std::ranges::none_of(objects, isAnchor)) {
      const auto anchor = findAnchor(session, uid, openRegion);
      if (anchor && !*anchor) continue;
      if (anchor) {
        terms = (*anchor)->mark.terms;
      } else {
        auto& unlisted = discovery.unlisted.emplace_back(Unlisted{kAnchor, anchor.error()});
        unlisted.error.message.insert(0, objects.front()->mark.name + ": ");
        for (const auto& other : byUid) {
          if (other.first != uid) unlisted.unaffected.push_back(other.first);
        }
      }
    }
    for (auto* object : objects) {
      if (!isAnchor(object)) object->mark.terms = terms;
    }
  }
}

}  // namespace

Kinds allKinds() {
  Kinds all;
  all.push_back(anchorKind());
  for (const auto family : {networkKinds, computeKinds, storageKinds, balancerKinds, identityKinds,
                            clusterKinds, services::serviceKinds, debrisKinds}) {
    std::ranges::move(family(), std::back_inserter(all));
  }
  return all;
}

void completeDiscovery(Discovery& discovery, Session& session, const UidFilter& uid,
                       const RegionOpener& openRegion) {
  services::addUnreadable(discovery, session);
  applyAnchors(discovery, session, openRegion);
  // This shares the kinds' reads, which the search for debris forgets.
  services::addOthers(discovery, session, uid);
  addDebris(discovery, session, uid);
  for (auto& found : discovery.found) {
    std::ranges::move(kindsUsedBy(found.kind), std::back_inserter(found.before));
    if (found.kind != kAnchor) found.before.push_back({kAnchor});
  }
  std::ranges::move(std::exchange(session.notices, {}), std::back_inserter(discovery.notices));
}

}  // namespace bivy::aws::marked
