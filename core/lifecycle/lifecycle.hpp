#pragma once

#include "core/lifecycle/context.hpp"
#include "core/lifecycle/creation.hpp"
#include "core/lifecycle/doubt.hpp"
#include "core/lifecycle/mark_check.hpp"
#include "core/lifecycle/marks.hpp"
#include "core/lifecycle/scope_check.hpp"
#include "core/lifecycle/teardown.hpp"
#include "core/policy/terms.hpp"

#include <optional>
#include <string>
#include <vector>

namespace bivy {

using policy::Peers;

/// Which destroys get their 30 minutes however short the timeout is, unless others hold them up.
enum class FullTimeoutFor { None, Rollbacks, All };

struct Limits {
  /// This overrides the document's timeout for a create, and 30 minutes for anything else.
  std::optional<Duration> timeout;
  FullTimeoutFor fullTimeoutFor = FullTimeoutFor::None;
  /// Without this, the lifecycle only confirms or withdraws a deletion.
  bool mayDestroy = true;
};

enum class Ending {
  Done,     ///< All that was asked for holds.
  Failed,   ///< The create failed; `onFailure` applies.
  Expired,  ///< The create ran into the expiry.
  Halted,   ///< It cannot go on now. A later command continues from the journal.
};

struct Outcome {
  Ending ending = Ending::Done;
  std::optional<Error> error;
};

/// The error code for a resource of which the cloud has nothing left.
inline constexpr const char* kGone = "gone";
Error goneFromTheCloud();

/// Takes one resource to where its requests want it. It does no I/O and reads no clock: each
/// `advance` looks at the record, the journal and `agenda.now`, edits the first two, and puts the
/// next calls on the agenda.
class Lifecycle {
 public:
  /// `context` and `record` must outlive it. `record.requests` may be replaced between calls.
  Lifecycle(LifecycleContext& context, Record& record, Limits limits);

  /// Creates or resumes, once the marker is set. Without this, only requests are served.
  void create(JsonObject config, StringMap access);

  /// Gives every `scope` call the config's secret scope keys, which no stored scope has.
  void useSecretAccess(StringMap access) { access_ = secretAccess_ = std::move(access); }

  /// Fails a create, begun or not. Any other work goes on.
  void failCreate(Error error);

  /// Stops all work, once the calls that are out have returned.
  void halt(Error error);

  void advance(const Peers& peers);

  /// Whether `advance` has edited the record's requests since the last call.
  bool takeRequestsEdited() { return std::exchange(requestsEdited_, false); }
  bool stopping() const { return stopping_.has_value(); }

  /// The outcome is set when there is nothing more to do. No call is out by then.
  const std::optional<Outcome>& outcome() const { return outcome_; }

 private:
  void advanceCreation(const Peers& peers);
  bool finishPostCreate();
  void advanceMarks(const Peers& peers);
  void advanceDestruction(const Peers& peers);
  bool rewriteMarks(const Terms& wanted);
  bool confirmScope(const Peers& peers);
  bool knowMarks(const Peers& peers);
  std::string adoptMarks(const Peers& peers);
  void startOnCloudTime(const Peers& peers);
  bool confirmDeletion(const Peers& peers);
  void withdrawDeletion(std::string reason);
  void beginDestruction();
  bool clearToTearDown(const Peers& peers);
  bool finalizersOutOfTime(const Peers& peers);
  void keepHeartbeat(const Peers& peers);
  void tearDown(const Peers& peers);
  bool outOfTime(bool heldByOthers);

  void stop(Ending ending, std::optional<Error> error);
  void conclude();
  void forget(Phase phase, std::string message);

  LifecycleContext& context_;
  Record& record_;
  Limits limits_;
  Instant since_;
  StringMap access_;
  StringMap secretAccess_;
  ScopeCheck scopeCheck_;
  Marks marks_;
  std::optional<Creation> creation_;
  std::optional<PostCreateRunner> postCreate_;
  std::optional<MarkCheck> markCheck_;
  bool marksKnown_ = false;
  HookRunner hooks_;
  std::optional<Teardown> teardown_;
  /// `deleting_` is set when a deletion is seen, and `destroying_` when it is confirmed.
  bool deleting_ = false;
  bool destroying_ = false;
  std::vector<std::string> dependenciesGoing_;
  Instant nextBeat_;
  bool requestsEdited_ = false;
  /// The outcome that the lifecycle will have once its calls have returned.
  std::optional<Outcome> stopping_;
  std::optional<Outcome> outcome_;
};

}  // namespace bivy
