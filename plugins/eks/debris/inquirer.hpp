#pragma once

#include "plugins/eks/debris/data.hpp"
#include "plugins/eks/debris/patience.hpp"

namespace bivy::eks {

/// Asks clusters what is to become of their data. Several threads may use it at once.
///
/// It remembers answers for a short while, because a slow one can outlast the intent under which it
/// was to be written. What it remembers is never needed after a crash.
class Inquirer {
 public:
  Inquirer();

  /// A value of `kAnswerTag` for each of the objects, by id. It fails while asking again may help.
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

  Patience patience_;
  std::mutex mutex_;
  /// By the object's id.
  std::map<std::string, Remembered> answers_;
};

}  // namespace bivy::eks
