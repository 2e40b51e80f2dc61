#pragma once

#include "tests/sim/worker.hpp"

namespace bivy::sim {

/// Holds the cloud's own truth against what the store claims, and adds to the cloud's `violations`.
/// The cloud itself notices duplicates, and deletes that hit a stranger.
class Auditor {
 public:
  Auditor(ModelCloud& cloud, const VirtualRuntime& timeline) : cloud_(cloud), timeline_(timeline) {}

  /// P1 and P3, for a call that `worker` has just sent. `disk` is the current state.
  void onMutation(const ModelCloud::Call& call, const std::string& uid, const Worker& worker,
                  Disk& disk);
  /// P2, P6 and P7.
  void afterStep(Disk& disk);
  /// P5 and P6: `uid` was reported gone, so none of it may exist from now on.
  void expectGone(const std::string& uid) { gone_.insert(uid); }
  /// Nobody may delete anything of `uid` before `until`, on the timeline.
  void expectKept(const std::string& uid, Duration until, std::string why) {
    kept_[uid] = {until, std::move(why)};
  }

 private:
  void checkNamed(const Record& record);

  ModelCloud& cloud_;
  const VirtualRuntime& timeline_;
  std::set<std::string> gone_;
  std::map<std::string, std::pair<Duration, std::string>> kept_;
};

}  // namespace bivy::sim
