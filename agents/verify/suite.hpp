#pragma once

#include "agents/verify/checks.hpp"

#include <list>
#include <optional>
#include <string>
#include <vector>

namespace bivy::verify {

/// Selects the fault checks to run. The basic checks always run.
struct CheckFilter {
  /// The names or families of the checks. If this is empty, all run.
  std::vector<std::string> only;
  /// At most this many checks run for each resource, spread over the families.
  std::optional<int> sample;
  std::uint64_t seed = 0;
  /// The same documents with changes that can be made in place. With none, no update is checked.
  std::vector<SourceFile> changedFiles;
};

enum class CheckStatus {
  Passed,
  Failed,
  Skipped,  ///< The check ran, and could not do all that it is meant to.
  NotRun,
};
BOOST_DESCRIBE_ENUM(CheckStatus, Passed, Failed, Skipped, NotRun)

struct CheckResult {
  std::string resource;
  std::string provider;
  std::string check;
  CheckStatus result = CheckStatus::NotRun;
  std::optional<Violation> violation;
  std::string remark;
  Duration time{};

  /// Returns the broken rule with its part, or else the remark.
  std::string detail() const;
};
BOOST_DESCRIBE_STRUCT(CheckResult, (), (resource, provider, check, result, violation, remark, time))

/// What the checks will make for one document, at most.
struct Estimate {
  std::string resource;
  std::string provider;
  /// Others depend on the resource, so it is made once and kept, and is not checked itself.
  bool kept = false;
  /// The count is absent while the parts depend on outputs that are not known.
  std::optional<int> creates;
  std::map<std::string, int> createsByKind;
  std::vector<std::string> checks;
  std::vector<std::string> warnings;

  bool operator==(const Estimate&) const = default;
  std::string text() const;
};
BOOST_DESCRIBE_STRUCT(Estimate, (),
                      (resource, provider, kept, creates, createsByKind, checks, warnings))

struct Report {
  std::vector<Estimate> estimates;
  std::vector<CheckResult> checks;
  std::vector<Leftover> leftovers;
  bool interrupted = false;

  int count(CheckStatus status) const;
  /// Renders the report as JUnit XML, with a suite for each resource.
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
  /// Reads and checks the files, and may read from the cloud. This makes nothing. If anything goes
  /// to `problems`, the suite must not be run.
  Suite(Context context, const std::vector<SourceFile>& files, Overrides overrides,
        CheckFilter filter, Problems& problems);

  const std::vector<Estimate>& estimates() const { return report_.estimates; }

  /// Stops at the first broken rule, and cleans up however it ends.
  Report run(const Progress& progress);

 private:
  void makeDisposable(Manifest& manifest, std::optional<Ttl> ttl);
  void readChanged(const Overrides& overrides, std::optional<Ttl> ttl, Problems& problems);
  const Manifest* changedFor(const std::string& name) const;
  void rejectUnknownChecks(Problems& problems) const;
  std::vector<FaultCheck> selectChecks(const Preview& preview) const;
  Estimate estimate(const Preview& preview) const;

  bool createDependency(const Manifest& manifest);
  bool checkDocument(const Manifest& manifest, Estimate& announced);
  /// Runs one check, and records how it went. Returns false if no other is to follow.
  bool runCheck(const Manifest& manifest, const std::string& name,
                const std::function<CheckNote()>& check);
  void renewDependencies();
  void cleanUp(TestResource& resource);

  Context context_;
  CheckFilter filter_;
  std::string namespace_;
  /// The manifests are in dependency order, as the report's estimates are.
  std::vector<Manifest> manifests_;
  std::vector<Manifest> changed_;
  std::set<std::string> dependedOn_;
  std::list<TestResource> dependencies_;
  Progress progress_;
  Report report_;
};

}  // namespace bivy::verify

template <>
inline constexpr bool bivy::kLowerCamelCase<bivy::verify::CheckStatus> = true;
