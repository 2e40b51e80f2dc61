#pragma once

#include "plugins/eks/debris/data.hpp"
#include "plugins/eks/debris/failure_timer.hpp"

namespace bivy::eks {

/// Reads from clusters whether their data is to be kept or deleted. Any thread may use it.
///
/// It remembers answers for a short while, because a slow one can outlast the intent under which it
/// was to be written. What it remembers is never needed after a crash.
class ReclaimPolicyReader {
 public:
  ReclaimPolicyReader();

  /// Returns a value of `kAnswerTag` for each object, by id. Fails while asking again may help.
  Result<StringMap> answersFor(aws::Session& session, const std::string& uid,
                               const std::string& cluster, const DataType& type,
                               const DataObjects& objects);

 private:
  struct Remembered {
    std::string answer;
    Time at;
  };

  StringMap recall(Time now, const DataObjects& objects);
  Result<StringMap> ask(aws::Session& session, const std::string& uid, const std::string& cluster,
                        const DataType& type, const DataObjects& objects);

  FailureTimer failures_;
  std::mutex mutex_;
  /// The recent answers, by the object's id.
  std::map<std::string, Remembered> answers_;
};

}  // namespace bivy::eks
