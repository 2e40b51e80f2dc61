#pragma once

#include <bivy/error.hpp>

#include <filesystem>
#include <functional>
#include <mutex>
#include <span>
#include <string>
#include <vector>

namespace bivy::server {

/// Finds out which plugin call keeps killing the process. Any thread may use it.
///
/// Calls are noted in a mapped file, which costs no system call and survives any death of the
/// process. Each call that was out at a death gets strikes, and loses all when it next returns.
/// Calls with strikes run one at a time, so a bystander does not get a second from the same
/// culprit.
class CrashLog {
 public:
  /// A call with this many strikes is set aside.
  static constexpr int kStrikes = 12;
  /// The strikes for a crash while the call ran plugin code. A call that only waited gets one.
  static constexpr int kStrikesInPlugin = 4;

  struct Call {
    /// A resource's uid or, for a call that has none, a digest of the request.
    std::string subject;
    std::string verb;
  };

  /// Throws StoreError, also if another process has the file open.
  CrashLog(const std::filesystem::path& file, Time now);
  CrashLog(const CrashLog&) = delete;
  CrashLog& operator=(const CrashLog&) = delete;
  ~CrashLog();

  enum class Turn {
    Wait,
    Skip,  ///< The call is quick, and its thread must not wait for another call with strikes.
  };

  /// Returns false, without running `work`, if the call is set aside.
  [[nodiscard]] bool run(const Call& call, Turn turn, const std::function<void()>& work);
  /// Records, from within `run`, that the call only waits while the host does `work`.
  void waitFor(const Call& call, const std::function<void()>& work);

  std::vector<Call> setAside() const;
  bool isSetAside(std::string_view subject) const;
  /// Gives the calls of `subject` one more try.
  void allowRetry(std::string_view subject);
  /// Drops the strikes that `stale` picks, given the subject and the time of the latest.
  void forget(const std::function<bool(const std::string&, Time)>& stale);

 private:
  struct Slot;
  struct File;

  std::span<Slot> usedSlots() const;
  Slot* slotFor(const Call& call);

  int descriptor_;
  File* file_ = nullptr;
  /// No slot from this index on is in use.
  std::size_t used_ = 0;
  mutable std::mutex mutex_;
  std::mutex suspectMutex_;
};

}  // namespace bivy::server
