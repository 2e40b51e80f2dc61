#pragma once

#include "agents/server/context.hpp"
#include "agents/server/fair_queue.hpp"

#include <condition_variable>
#include <functional>
#include <mutex>
#include <thread>
#include <vector>

namespace bivy::server {

/// Receives the end of a task: its refusal, or nothing on success.
using Done = std::function<void(std::optional<Refusal>)>;

/// A thread pool for work that writes nothing, and so need not wait for a commit.
class Readers {
 public:
  /// One account may keep only `share` of the threads busy.
  Readers(const SharedContext& server, int threads, int share);
  /// Finishes the queued tasks.
  ~Readers();

  /// Runs `work` and then `done`, on one of the threads.
  void submit(const std::string& account, std::function<void(ThreadContext&)> work, Done done);

 private:
  struct Task {
    std::string account;
    std::function<void(ThreadContext&)> work;
    Done done;
  };

  void serve();

  SharedContext server_;
  std::mutex mutex_;
  std::condition_variable changed_;
  FairQueue<Task> queue_;
  bool stopping_ = false;
  std::vector<std::jthread> threads_;
};

}  // namespace bivy::server
