#pragma once

// The AWS provider tags some types only in a second call. Where the creating call carries a text
// that bivy reads, an override file puts the short form of the mark at the end of that text.

#include "plugins/terraform/review/configuration.hpp"
#include "plugins/terraform/review/object.hpp"

namespace bivy::terraform {

/// Override files apply in the order of their names.
inline constexpr const char* kMarksFile = "zzzz_bivy_marks_override.tf";

/// Returns the text of `kMarksFile` for one folder, or empty text if it needs none. `code` has the
/// folder's files by name, and `textMark` is the short form.
std::string marksOverride(const StringMap& code, bool isTofu, const std::string& textMark);

/// Returns true if the call that creates a planned object will carry neither tags nor `textMark`.
bool isMarkedLate(const Object& object, const Configuration& configuration,
                  const std::string& textMark);

}  // namespace bivy::terraform
