#pragma once

#include <algorithm>
#include <deque>
#include <list>
#include <map>
#include <optional>
#include <string>
#include <utility>

namespace bivy::server {

/// Tasks that are taken from each account in turn, so that a long queue delays only its owner.
/// The caller locks it.
template <class Task>
class FairQueue {
 public:
  explicit FairQueue(int mostAtOnce) : mostAtOnce_(mostAtOnce) {}

  void push(const std::string& account, Task task) {
    auto& line = lines_[account];
    if (line.tasks.empty()) turns_.push_back(&line);
    line.tasks.push_back(std::move(task));
  }

  bool empty() const { return turns_.empty(); }

  /// Nothing if all who wait have as many tasks under way as they may.
  std::optional<Task> take() {
    const auto turn = std::ranges::find_if(
        turns_, [this](const Line* line) { return line->underWay < mostAtOnce_; });
    if (turn == turns_.end()) return std::nullopt;
    auto& line = **turn;
    std::optional task(std::move(line.tasks.front()));
    line.tasks.pop_front();
    ++line.underWay;
    turns_.erase(turn);
    if (!line.tasks.empty()) turns_.push_back(&line);
    return task;
  }

  /// One of its tasks that were taken is over.
  void finish(const std::string& account) { --lines_.at(account).underWay; }

 private:
  struct Line {
    std::deque<Task> tasks;
    int underWay = 0;
  };

  int mostAtOnce_;
  std::map<std::string, Line> lines_;
  std::list<Line*> turns_;
};

}  // namespace bivy::server
