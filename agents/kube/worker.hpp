#pragma once

#include "agents/kube/api.hpp"
#include "agents/kube/work_queue.hpp"

namespace bivy {

/// Runs `step`, which returns a `Result<Recheck>`, for one item at a time until the queue is
/// closed. A step that fails is repeated after a pause that doubles.
template <class Item, class Step>
void runWorker(const kube::Client& client, WorkQueue<Item>& queue, Step step) {
  constexpr Duration kFirstBackoff = 100ms;
  constexpr Duration kLongestBackoff = 15s;
  std::map<Item, Duration> backoffs;
  while (const auto item = queue.take()) {
    const Result<Recheck> recheck = step(*item);
    if (recheck) {
      backoffs.erase(*item);
      if (*recheck) queue.add(*item, **recheck);
      continue;
    }
    const auto& error = recheck.error();
    const bool overtaken = error.code == kube::kConflict || error.code == kube::kNotFound;
    client.host().log(overtaken || client.host().cancelled() ? LogLevel::Debug : LogLevel::Warning,
                      error.text());
    auto& backoff = backoffs[*item];
    backoff = std::clamp(backoff * 2, kFirstBackoff, kLongestBackoff);
    queue.add(*item, backoff);
  }
}

}  // namespace bivy
