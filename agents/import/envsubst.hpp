#pragma once

// `${NAME}` is filled in after the file has been parsed, so that a value stays text whatever it
// holds.

#include "agents/import/field.hpp"

namespace bivy::import {

/// Rewrites each `${NAME}` of a file as text of the same length that may stand in any YAML scalar.
std::string markVariables(const std::string& text);

/// Fills the marked variables in from the environment. One that is not set is a problem. In a
/// `manifest`, `${` in a value is escaped, as it would begin a reference.
void fillVariables(Document& document, bool manifest, Context& context);

}  // namespace bivy::import
