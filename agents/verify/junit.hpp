#pragma once

#include <bivy/time.hpp>

#include <string>
#include <vector>

namespace bivy::junit {

enum class Outcome {
  Passed,
  Failed,  ///< What was tested is wrong.
  Error,   ///< The test could not be carried out.
  Skipped,
};

struct Case {
  std::string suite;
  std::string name;
  Duration time{};
  Outcome outcome = Outcome::Passed;
  /// These two are written unless the case has passed.
  std::string message;
  std::string type;
};

/// Returns a JUnit XML report, with the suites in the order of their first cases.
std::string toXml(const std::string& name, const std::vector<Case>& cases);

}  // namespace bivy::junit
