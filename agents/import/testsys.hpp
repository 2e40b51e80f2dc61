#pragma once

// TestSys's Resource documents as manifests. docs/import.md lists the fields.

#include "agents/import/slot.hpp"

namespace bivy::import::testsys {

/// Returns whether `manifest` has been written. For a Test or another agent it has not.
bool translate(const Field& document, Document& manifest);

}  // namespace bivy::import::testsys
