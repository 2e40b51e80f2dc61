#pragma once

// What an inventory has seen of each resource in one region.

#include "plugins/aws/account/prices.hpp"
#include "plugins/aws/session.hpp"

namespace bivy::aws {

/// How far the terms on an object can be trusted. A later value outranks an earlier one.
enum class Authority {
  None,       ///< The object has no terms.
  First,      ///< They were copied when the object was made, and are never rewritten.
  Rewritten,  ///< `extend` and `protect` keep them up to date.
};

struct Sighting {
  Mark mark;
  Authority authority = Authority::None;
  /// The anchor's region, if a mark that was handed out names one.
  std::string homeRegion;
  bool hasAnchor = false;
  /// An object was seen that cannot be a deleted one.
  bool exists = false;
  std::vector<Usage> usage;
};

/// An object that the tagging API lists.
struct TaggedObject {
  /// Such as `ec2:vpc`, or `s3` where the service has one type.
  std::string type;
  /// The rest of its ARN.
  std::string id;
  Tags tags;
};

/// Lists the objects of the region that pass a filter of `GetResources`.
Result<std::vector<TaggedObject>> taggedObjects(Session& session, JsonObject filter);

class Sightings {
 public:
  /// Records the mark among `tags`, and returns its resource, or null if there is no mark.
  Sighting* add(std::string_view type, const Tags& tags, bool exists);

  /// By uid.
  std::map<std::string, Sighting> resources;
  /// The resources that own a VPC, by its id, and a node group, by `cluster/group`.
  std::map<std::string, Sighting*> vpcs;
  std::map<std::string, Sighting*> nodeGroups;
  /// The names of clusters that may have a mark.
  std::set<std::string> clusterNames;
};

/// Reads the clusters, instances, volumes, NAT gateways, addresses and balancers of the region, and
/// adds each to the usage of the resource that it belongs to.
Result<> addUsage(Session& session, PriceList& prices, Sightings& sightings);

}  // namespace bivy::aws
