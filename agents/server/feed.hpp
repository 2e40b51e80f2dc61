#pragma once

#include "agents/server/context.hpp"

#include <deque>

namespace bivy::server {

/// One watcher's place in the store's history. Events are read when the watcher is ready for them,
/// so a slow one costs no memory.
class Feed {
 public:
  /// `account` must outlive the last `read`. Throws a Refusal.
  Feed(ThreadContext& context, const Account& account, const api::WatchRequest& request);

  /// Returns what the feed follows: a uid, `NAMESPACE/`, or `/` for everything.
  std::string topic() const { return uid_.empty() ? namespaceName_ + '/' : uid_; }

  enum class Progress { More, CaughtUp, Ended };
  /// Adds a page of messages, which may be empty. Throws a Refusal.
  Progress read(ThreadContext& context, std::deque<api::WatchResponse>& out);

  /// Skips the events up to `revision`, which the caller knows to be of other topics.
  void skipTo(Revision revision) { cursor_ = std::max(cursor_, revision); }

 private:
  const Account& account_;
  std::string namespaceName_;
  std::string uid_;
  StringMap labels_;
  bool parts_;
  Revision cursor_ = 0;
  /// Up to this revision, only the events of live resources are sent.
  Revision replayUntil_ = 0;
};

}  // namespace bivy::server
