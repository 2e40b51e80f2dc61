#pragma once

// What commands say about resources.

#include "agents/cli/app.hpp"

#include <map>
#include <string>
#include <vector>

namespace bivy::cli {

std::string describe(const Blocker& blocker);

std::string describeExpiry(const Terms& terms);

/// Returns the parts that may exist, as `kind id`, but for those that `named` has.
std::vector<std::string> partsLeft(const Journal& journal, const std::vector<Blocker>& named = {});

/// Returns the document with `metadata.uid` and `status`. `observed` is what a refresh saw.
Json toDocument(const Record& record, const Journal& journal,
                const std::map<std::string, Observation>* observed = nullptr);

/// With -o json, prints the resources' documents as an array.
void printDocuments(App& app, const Uids& uids);

/// Names the objects that were kept for their data. Returns true if one was kept unasked.
bool reportKept(App& app, const std::vector<KeptObject>& kept);

/// Names what remains of these resources, why, and what to do. Returns true if anything does.
bool reportRemains(App& app, const Uids& uids);

}  // namespace bivy::cli
