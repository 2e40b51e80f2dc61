#pragma once

#include "agents/client/records.hpp"

namespace bivy::client {

/// Follows the server's work on some resources, prints its events, and notes how it ends. To a
/// command it looks like an engine of its own.
class Progress {
 public:
  /// The arguments must outlive this object.
  Progress(cli::App& app, Connection& connection, Records& records)
      : app_(app), connection_(connection), records_(records) {}

  /// Call this before each request that starts work, so that none of its events is missed.
  void beforeRequest();

  void follow(const Uids& uids, bool creates);
  /// Prints the events of work that has ended already.
  void catchUp(const std::string& uid);
  /// Waits for news, for at most one tick.
  void step();
  /// Stops waiting. The server's work goes on.
  void giveUp(const Error& error);

  bool idle() const { return followed_.empty(); }
  Uids creates() const;
  const std::map<std::string, Outcome>& outcomes() const { return outcomes_; }

  FullTimeoutFor fullTimeoutFor = FullTimeoutFor::None;
  /// The members of a pool have the same names, so the events of these namespaces name theirs.
  std::set<std::string> members;

 private:
  struct Followed {
    bool creates = false;
    /// The latest reason for a halt that the server has given.
    std::optional<Error> halt;
    /// When a create stops waiting for what other commands are creating.
    Instant startBy = Instant::max();
  };

  std::string shownName(const std::string& namespaceName, const std::string& name) const;
  void print(const api::WaitResponse& response);
  void finish();
  bool outOfTime();
  void failIfStillWaiting(const std::string& uid);

  cli::App& app_;
  Connection& connection_;
  Records& records_;
  std::map<std::string, Followed> followed_;
  /// By uid: the revision up to which its events are printed, or came before this command.
  std::map<std::string, std::int64_t> revisions_;
  std::int64_t revisionBeforeRequest_ = 0;
  std::map<std::string, Outcome> outcomes_;
  Instant since_;
  Instant repeatAt_;
  api::WaitResponse response_;
  std::unique_ptr<Attempt> attempt_;
};

}  // namespace bivy::client
