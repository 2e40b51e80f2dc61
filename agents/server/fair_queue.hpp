#pragma once

#include <algorithm>
#include <deque>
#include <list>
#include <map>
#include <optional>
#include <string>
#include <utility>

namespace bivy::server {

/// Hands out tasks from each account in turn, so that a long queue delays only its owner. The
/// caller must lock it.
template <class Task>
class FairQueue {
 public:
  explicit FairQueue(int maxRunning) : maxRunning_(maxRunning) {}

  void push(const std::string& account, Task task) {
    auto& queue = queues_[account];
    if (queue.tasks.empty()) turns_.push_back(&queue);
    queue.tasks.push_back(std::move(task));
  }

  bool empty() const { return turns_.empty(); }

  /// Returns nothing if every waiting account already runs as many tasks as it may.
  std::optional<Task> take() {
    const auto turn = std::ranges::find_if(
        turns_, [this](const AccountQueue* queue) { return queue->running < maxRunning_; });
    if (turn == turns_.end()) return std::nullopt;
    auto& queue = **turn;
    std::optional task(std::move(queue.tasks.front()));
    queue.tasks.pop_front();
    ++queue.running;
    turns_.erase(turn);
    if (!queue.tasks.empty()) turns_.push_back(&queue);
    return task;
  }

  /// Records that one of the account's running tasks has ended.
  void finish(const std::string& account) { --queues_.at(account).running; }

 private:
  struct AccountQueue {
    std::deque<Task> tasks;
    int running = 0;
  };

  int maxRunning_;
  std::map<std::string, AccountQueue> queues_;
  std::list<AccountQueue*> turns_;
};

}  // namespace bivy::server
