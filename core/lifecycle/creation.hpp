#pragma once

#include "core/lifecycle/build.hpp"
#include "core/lifecycle/context.hpp"
#include "core/lifecycle/health_check.hpp"
#include "core/lifecycle/hooks.hpp"
#include "core/lifecycle/marks.hpp"
#include "core/lifecycle/teardown.hpp"
#include "core/model/record.hpp"

#include <optional>

namespace bivy {

/// Runs one create or resume, once the scope is known: plans, checks what exists, removes what is
/// lost or replaced, builds, and removes duplicates.
class Creation {
 public:
  Creation(LifecycleContext& context, Record& record, const Marks& marks, JsonObject config)
      : context_(context),
        record_(record),
        marks_(marks),
        config_(std::move(config)),
        health_(context),
        hooks_(context, record, hooksDone_),
        build_(context) {}

  /// Returns true once every part is ready. `marksSettled` says that no mark awaits a rewrite.
  bool advance(const Terms& terms, bool marksSettled);

  std::optional<Error> failure() const { return failure_ ? failure_ : build_.failure(); }
  std::string waitingFor() const;
  Instant latestStep() const { return build_.latestStep(); }

 private:
  enum class Stage {
    Plan,
    CheckHealth,
    SelectOutdated,
    RemoveOutdated,
    RemoveUnsaved,
    Build,
    RemoveDuplicates
  };

  void plan();
  void checkHealth();
  bool runHooks();
  void selectUntaggableParts(const Terms& wanted);
  void selectOutdatedParts(const Terms& wanted);
  void removeAllBut(const std::function<bool(const Found&)>& stays,
                    Instant blindUntil = Instant::min());
  bool halfMade(const Part& part) const;
  void selectUnsavedObjects();
  bool removeSelected();
  bool removeDuplicates();

  LifecycleContext& context_;
  Record& record_;
  const Marks& marks_;
  JsonObject config_;
  Stage stage_ = Stage::Plan;
  Backoff planBackoff_;
  Plan plan_;
  HealthCheck health_;
  /// This list is not stored, since the resource's own destroy must run every hook again.
  std::vector<std::string> hooksDone_;
  HookRunner hooks_;
  std::optional<Teardown> teardown_;
  Build build_;
  std::optional<Error> failure_;
};

}  // namespace bivy
