#pragma once

#include <bivy/host.hpp>

#include <map>
#include <optional>
#include <string>

namespace bivy {

/// The programs of one provider call, which is made again after each of them. One thread at a time
/// may use it.
class ProgramCall {
 public:
  /// Where a resource's calls may run programs, or why they may not.
  struct Permit {
    Result<> allowed = programsRefused("this command runs no programs");
    /// The path of each workspace begins with this.
    std::string workspacePrefix;
  };

  /// `permit` must outlive the call.
  ProgramCall(const Permit& permit, bool mayMutate) : permit_(permit), mayMutate_(mayMutate) {}
  ProgramCall(const ProgramCall&) = delete;
  ProgramCall& operator=(const ProgramCall&) = delete;
  ~ProgramCall() { removeWorkspace(); }

  // These two serve `Host`, which describes them.
  Result<ProgramResult> run(const Program& program);
  Result<std::string> workspace();

  /// Returns the program that the verb has asked for, which is to run before it is called again.
  const std::optional<Program>& pending() const { return pending_; }
  /// Notes that the pending program has started.
  void start() { mutated_ |= pending_->mutating; }
  void finish(Result<ProgramResult> result);

  /// Whether a mutating program has started, so that no failure of the call is a refusal.
  bool mutated() const { return mutated_; }

  void removeWorkspace();
  /// Removes the workspaces that a process has left as it died.
  static void removeWorkspaces(const std::string& prefix);

 private:
  const Permit& permit_;
  bool mayMutate_;
  bool mutated_ = false;
  std::string workspace_;
  std::optional<Program> pending_;
  std::map<std::string, Result<ProgramResult>> results_;
};

}  // namespace bivy
