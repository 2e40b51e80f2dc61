#pragma once

// Divides what a listing shows between the module's program and bivy.

#include "plugins/terraform/module.hpp"

namespace bivy::terraform {

/// Takes out of one region's listing what the program is to remove, or to go on with. `module` is
/// the journal's part, which is not gone yet. `elapsed` is the time since the teardown began.
void leaveToProgram(Discovery& listing, const KnownPart& module, const Saved& saved,
                    const State& state, Duration elapsed);

/// Returns what the user should know of objects that no listing shows.
Words noticesOf(const KnownPart& module, const Saved& saved);

}  // namespace bivy::terraform
