#pragma once

#include "agents/verify/checks.hpp"

#include <list>
#include <optional>
#include <string>
#include <vector>

namespace bivy::verify {

/// Which trials to run. The basic checks always run.
struct Choice {
  /// Names or families. Empty: all.
  std::vector<std::string> only;
  /// At most this many for each resource, spread over the families.
  std::optional<int> sample;
  std::uint64_t seed = 0;
};

enum class Grade {
  Passed,
  Failed,
  Skipped,  ///< It ran, and could not do all that it is meant to.
  NotRun,
};
BOOST_DESCRIBE_ENUM(Grade, Passed, Failed, Skipped, NotRun)

struct CheckResult {
  std::string resource;
  std::string provider;
  std::string check;
  Grade result = Grade::NotRun;
  std::optional<Violation> violation;
  std::string remark;
  Duration time{};

  /// The broken rule with its part, or else the remark.
  std::string detail() const;
};
BOOST_DESCRIBE_STRUCT(CheckResult, (), (resource, provider, check, result, violation, remark, time))

/// What the checks will make for one document, at most.
struct Estimate {
  std::string resource;
  std::string provider;
  /// Others depend on it, so it is made once and kept, and is not checked itself.
  bool kept = false;
  /// Absent while its parts depend on outputs that are not known.
  std::optional<int> creates;
  std::map<std::string, int> createsByKind;
  std::vector<std::string> checks;
  std::vector<std::string> warnings;

  std::string text() const;
};
BOOST_DESCRIBE_STRUCT(Estimate, (),
                      (resource, provider, kept, creates, createsByKind, checks, warnings))

struct Report {
  std::vector<Estimate> estimates;
  std::vector<CheckResult> checks;
  std::vector<Leftover> leftovers;
  bool interrupted = false;

  int count(Grade grade) const;
  /// As JUnit XML, with a suite for each resource.
  std::string junit() const;
};
BOOST_DESCRIBE_STRUCT(Report, (), (estimates, checks, leftovers, interrupted))

struct Progress {
  /// The count has changed, now that what the resource depends on exists.
  std::function<void(const Estimate&)> onNewEstimate = [](const Estimate&) {};
  std::function<void(const CheckResult&)> onStart = [](const CheckResult&) {};
  std::function<void(const CheckResult&)> onResult = [](const CheckResult&) {};
};

/// The conformance suite, for each document that no other depends on.
class Suite {
 public:
  /// Reads and checks the files, and may read from the cloud. It makes nothing. If anything goes to
  /// `problems`, it must not be run.
  Suite(Bench bench, const std::vector<SourceFile>& files, Overrides overrides, Choice choice,
        Problems& problems);

  const std::vector<Estimate>& estimates() const { return report_.estimates; }

  /// Stops at the first broken rule, and cleans up however it ends.
  Report run(const Progress& progress);

 private:
  void makeDisposable(Manifest& manifest, std::optional<Ttl> ttl);
  void rejectUnknownChoices(Problems& problems) const;
  std::vector<Trial> choose(const Preview& preview) const;
  Estimate estimate(const Preview& preview) const;

  bool keep(const Manifest& manifest);
  bool examine(const Manifest& manifest, Estimate& announced);
  /// Runs one check, and records how it went. False if no other is to follow.
  bool attempt(const Manifest& manifest, const std::string& name,
               const std::function<Remark()>& check);
  void renewBases();
  void cleanUp(Life& life);

  Bench bench_;
  Choice choice_;
  std::string namespace_;
  /// In dependency order, as the report's estimates are.
  std::vector<Manifest> manifests_;
  std::set<std::string> dependedOn_;
  std::list<Life> bases_;
  Progress progress_;
  Report report_;
};

}  // namespace bivy::verify

template <>
inline constexpr bool bivy::kLowerCamelCase<bivy::verify::Grade> = true;
