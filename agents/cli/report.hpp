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

/// One resource as the store has it and, after --refresh, as the cloud does.
struct Snapshot {
  Record record;
  Journal journal;
  std::optional<Observed> observed;

  /// Returns what the cloud shows of a ready part, if that is anything but ready.
  std::optional<std::string> driftOf(const std::string& key) const;
  /// Returns the document with `metadata.uid` and `status`.
  Json document() const;
};

/// With -o json, prints the resources' documents as an array.
void printDocuments(App& app, const Uids& uids);

/// Names the objects that were kept for their data. Returns true if one was kept unasked.
bool reportKept(App& app, const std::vector<KeptObject>& kept);

/// Puts the earliest expiry of those resources that stay into the summary, and names any that
/// differs. Returns the resource that has it, if it is to expire.
std::optional<Record> reportExpiries(App& app, const Uids& uids);

/// Names what remains of these resources and why, and puts that and what to do into the summary.
/// Returns true if anything remains.
bool reportRemains(App& app, const Uids& uids);

}  // namespace bivy::cli
