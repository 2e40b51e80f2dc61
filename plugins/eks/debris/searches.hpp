#pragma once

// The kinds of debris, and their order of removal.

#include "plugins/eks/debris.hpp"

namespace bivy::eks {

struct Search {
  const char* kind;
  Result<Suspects> (*find)(aws::Session&, const Owners&);
  /// The kinds that it is removed after, and before.
  std::vector<ObjectRef> after;
  std::vector<ObjectRef> before;
  /// The object is deleted by a name that someone else may take next.
  bool userNamed = false;
};

/// Balancers come before their target groups.
std::vector<Search> searches();

/// Adds what `all` find of the debris of `owners`, and notices of its look-alikes. `session` shares
/// its reads.
void addDebrisOf(Discovery& discovery, aws::Session& session, const Owners& owners,
                 const std::vector<Search>& all);

/// The kinds that let bivy into the cluster, or carry it there. The cluster is asked about its data
/// before they go.
std::vector<ObjectRef> neededToAsk();

}  // namespace bivy::eks
