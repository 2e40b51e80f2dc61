#pragma once

#include "agents/import/target.hpp"

namespace bivy::import::testsys {

/// Translates a TestSys Resource into one manifest, or into none for a Test or an unknown agent.
/// docs/import.md lists the fields.
std::vector<Document> translate(const Field& document);

}  // namespace bivy::import::testsys
