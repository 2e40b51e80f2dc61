#pragma once

#include "core/lifecycle/build.hpp"
#include "core/lifecycle/marks.hpp"
#include "core/lifecycle/site.hpp"
#include "core/lifecycle/teardown.hpp"
#include "core/model/record.hpp"

#include <optional>

namespace bivy {

/// One create or resume, once the scope is known: plan, remove what the plan replaces, build, and
/// remove twins.
class Creation {
 public:
  Creation(Site& site, Record& record, const Marks& marks, JsonObject config)
      : site_(site), record_(record), marks_(marks), config_(std::move(config)), build_(site) {}

  /// True once everything is ready. `marksSettled`: no mark is waiting to be rewritten.
  bool advance(const Terms& terms, bool marksSettled);

  std::optional<Error> failure() const { return failure_ ? failure_ : build_.failure(); }
  std::string waitingFor() const;

 private:
  enum class Stage { Plan, Doom, Retire, Build, Tidy };

  void plan();
  void doomUnreachableParts(const Terms& wanted);
  void doomOutdatedParts(const Terms& wanted);
  void removeAllBut(const std::function<bool(const Found&)>& stays);
  bool retire();
  bool tidy();

  Site& site_;
  Record& record_;
  const Marks& marks_;
  JsonObject config_;
  Stage stage_ = Stage::Plan;
  Pace planPace_;
  Plan plan_;
  std::optional<Teardown> teardown_;
  Build build_;
  std::optional<Error> failure_;
};

}  // namespace bivy
