#include "agents/server/readers.hpp"

namespace bivy::server {

Readers::Readers(const SharedContext& server, int threads, int share)
    : server_(server), queue_(share) {
  threads_.reserve(threads);
  for (int i = 0; i < threads; ++i) threads_.emplace_back([this] { serve(); });
}

Readers::~Readers() {
  const std::lock_guard lock(mutex_);
  stopping_ = true;
  changed_.notify_all();
}

void Readers::submit(const std::string& account, std::function<void(ThreadContext&)> work,
                     Done done) {
  {
    const std::lock_guard lock(mutex_);
    queue_.push(account, {account, std::move(work), std::move(done)});
  }
  changed_.notify_one();
}

void Readers::serve() {
  std::optional<ThreadContext> context;
  std::unique_lock lock(mutex_);
  while (true) {
    std::optional<Task> task;
    changed_.wait(lock, [&] { return (task = queue_.take()) || stopping_; });
    if (!task) return;
    lock.unlock();
    task->done(attempt([&] {
      if (!context) context.emplace(server_, openStore(server_.settings.state, StoreAccess::Read));
      task->work(*context);
    }));
    lock.lock();
    queue_.finish(task->account);
  }
}

}  // namespace bivy::server
