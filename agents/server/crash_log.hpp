#pragma once

#include <bivy/error.hpp>

#include <filesystem>
#include <functional>
#include <mutex>
#include <span>
#include <string>
#include <vector>

namespace bivy::server {

/// Finds out which plugin call keeps killing the process. For any thread.
///
/// Calls are noted in a mapped file, which costs no system call and survives any death of the
/// process. Each call that was out at a death gets strikes, and loses all when it next returns.
/// Calls with strikes run one at a time, so a bystander does not get a second from the same
/// culprit.
class CrashLog {
 public:
  /// With so many a call is set aside.
  static constexpr int kStrikes = 12;
  /// For a death while its plugin ran. A call that only waited gets one: it is likely a bystander.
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
    Skip,  ///< For a quick call on a thread that must not be held up by another suspect.
  };

  /// False, without running `work`, if the call is set aside.
  [[nodiscard]] bool run(const Call& call, Turn turn, const std::function<void()>& work);
  /// Within `run`: the call waits for the host to do `work`.
  void waitFor(const Call& call, const std::function<void()>& work);

  std::vector<Call> setAside() const;
  bool isSetAside(std::string_view subject) const;
  /// Its calls get one more try.
  void giveAnotherTry(std::string_view subject);
  /// Drops the strikes that `stale` picks, given the subject and the time of the latest.
  void forget(const std::function<bool(const std::string&, Time)>& stale);

 private:
  struct Slot;
  struct File;

  std::span<Slot> usedSlots() const;
  Slot* slotFor(const Call& call);

  int descriptor_;
  File* file_ = nullptr;
  /// No slot from here on is in use.
  std::size_t used_ = 0;
  mutable std::mutex mutex_;
  std::mutex suspectsTurn_;
};

}  // namespace bivy::server
