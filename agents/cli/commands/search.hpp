#pragma once

// What `list`, `sweep` and `destroy --uid` share: they look in the clouds, and need no store.

#include "agents/cli/app.hpp"

namespace bivy::cli {

/// Names the places that were not read. Returns true if something may be there.
///
/// A provider with no credentials is only mentioned, unless the search has reached no cloud though
/// it `needsCloud`. So a janitor whose login is missing does not pass for one that found nothing.
bool reportGaps(App& app, const Places& places, bool needsCloud);

/// Returns a scope for each provider in each place.
std::vector<ProviderScope> scopesIn(const Places& places);

/// Sweeps, prints the groups, and returns the exit status. `complete` is false if the search for
/// the scopes had a gap.
int sweepAndReport(App& app, const std::vector<ProviderScope>& scopes, const Selection& selection,
                   bool removes, bool complete);

/// Refuses a start of a uid that fits more than one of them.
void refuseIfSeveral(const Uids& matches, const std::string& prefix);

/// Destroys the resource of --uid by its marks.
int destroyByMarks(App& app);

}  // namespace bivy::cli
