#pragma once

#include "agents/server/context.hpp"

#include <deque>
#include <string>

namespace bivy::server {

/// One watcher's place in the store's history. Events are read when the watcher is ready for them,
/// so a slow one costs no memory.
class Feed {
 public:
  /// Throws a Refusal.
  Feed(ThreadContext& context, const Account& account, const api::WatchRequest& request);

  /// What it follows: a uid, or a namespace with a slash, or a slash alone for everything.
  std::string topic() const { return uid_.empty() ? namespaceName_ + '/' : uid_; }

  enum class Rest { More, CaughtUp, Ended };
  /// Adds a page of messages, which may be empty. Throws a Refusal.
  Rest read(ThreadContext& context, std::deque<api::WatchResponse>& out);

  /// Nothing up to `revision` is for it.
  void skipTo(Revision revision) { cursor_ = std::max(cursor_, revision); }

 private:
  std::string namespaceName_;
  std::string uid_;
  StringMap labels_;
  bool parts_;
  Revision cursor_ = 0;
  /// Up to here, only the events of live resources count.
  Revision replayUntil_ = 0;
};

}  // namespace bivy::server
