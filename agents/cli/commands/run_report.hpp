#pragma once

#include "agents/cli/amounts.hpp"
#include "agents/cli/app.hpp"
#include "agents/verify/junit.hpp"

#include <fstream>

namespace bivy::cli {

/// What a run tells at its end: the JUnit file, the cost, and the outcome in the summary.
class RunReport {
 public:
  enum Step { Create, Test, Destroy };

  /// Opens the file of --junit, or refuses.
  explicit RunReport(App& app);

  /// Records a step that has just ended. Only the command's own verdict is `Failed`, and any other
  /// trouble is an `Error`, so that a broken cloud is told from a broken test.
  void record(Step step, Instant began, junit::Outcome outcome, const std::string& message = {});

  /// Adds what these resources have cost since the command began. There is a cost for each uid.
  void addSpending(const Uids& uids, const std::vector<Cost>& costs);

  /// Writes the JUnit file, if one was asked for. Returns false if that fails.
  bool write();
  void summarise();

 private:
  /// Writes the JUnit file as it should read if bivy is killed, or fails, during `step`.
  void writeUnfinished(Step step);

  App& app_;
  std::ofstream file_;
  std::array<junit::Case, 3> cases_;
  Total spent_;
  bool hasCharges_ = false;
  std::set<std::string> notices_;
};

}  // namespace bivy::cli
