#pragma once

#include "core/host/provider.hpp"

#include <functional>
#include <future>
#include <vector>

namespace bivy {

/// This is asked several times a second while calls are out. True cancels them.
using GiveUp = std::function<bool()>;

/// Runs `read(item, limits)` for each item on a thread of its own, and returns the results in
/// order. The limits allow only reads.
template <class Item, class Read>
auto readInParallel(const std::vector<Item>& items, const Read& read, const GiveUp& giveUp) {
  using Reply = std::invoke_result_t<Read, const Item&, const CallLimits&>;
  const auto cancel = std::make_shared<std::atomic<bool>>();
  const CallLimits limits{.cancel = cancel};
  std::vector<std::future<Reply>> calls;
  calls.reserve(items.size());
  for (const auto& item : items) {
    calls.push_back(std::async(std::launch::async, [&] { return read(item, limits); }));
  }
  std::vector<Reply> replies;
  replies.reserve(calls.size());
  for (auto& call : calls) {
    while (call.wait_for(100ms) != std::future_status::ready) {
      if (giveUp && giveUp()) *cancel = true;
    }
    replies.push_back(call.get());
  }
  return replies;
}

}  // namespace bivy
