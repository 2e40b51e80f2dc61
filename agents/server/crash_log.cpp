#include "agents/server/crash_log.hpp"

#include "core/store/store.hpp"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/mman.h>
#include <unistd.h>

#include <cstring>

namespace bivy::server {
namespace {

constexpr std::int64_t kFormatVersion = 1;

template <std::size_t Size>
struct FixedText {
  std::array<char, Size> bytes;

  std::string_view view() const { return {bytes.data(), ::strnlen(bytes.data(), Size)}; }
  bool is(std::string_view text) const { return view() == text.substr(0, Size); }
  void assign(std::string_view text) {
    bytes = {};
    text.copy(bytes.data(), Size);
  }
};

}  // namespace

struct CrashLog::Slot {
  FixedText<64> subject;
  FixedText<16> verb;
  std::int16_t running;
  std::int16_t waiting;
  std::int32_t strikes;
  Time struckAt;

  bool free() const { return running == 0 && strikes == 0; }
};

struct CrashLog::File {
  std::int64_t version;
  std::array<Slot, 4096> slots;
};

CrashLog::CrashLog(const std::filesystem::path& file, Time now)
    : descriptor_(::open(file.c_str(), O_RDWR | O_CREAT | O_CLOEXEC, 0600)) {
  const auto require = [&](bool holds, const char* cause = nullptr) {
    if (holds) return;
    const StoreError error(fmt::format("cannot use {}: {}", file.string(),
                                       cause == nullptr ? std::strerror(errno) : cause));
    ::close(descriptor_);
    throw StoreError(error);
  };
  require(descriptor_ >= 0);
  // Unlike flock's, this lock is not shared with a child that has yet to start its program.
  require(::lockf(descriptor_, F_TLOCK, 0) == 0, "another bivyd serves this state directory");
  std::int64_t version = 0;
  require(::pread(descriptor_, &version, sizeof(version), 0) >= 0);
  require(version <= kFormatVersion, "it is from a newer bivyd; upgrade, or remove the file");
  // Once the blocks are allocated, a full disk cannot fault a write to the mapping.
  errno = ::posix_fallocate(descriptor_, 0, sizeof(File));
  require(errno == 0);
  void* mapping = ::mmap(nullptr, sizeof(File), PROT_READ | PROT_WRITE, MAP_SHARED, descriptor_, 0);
  require(mapping != MAP_FAILED);

  file_ = static_cast<File*>(mapping);
  file_->version = kFormatVersion;
  for (std::size_t i = 0; i < file_->slots.size(); ++i) {
    auto& slot = file_->slots[i];
    if (slot.free()) continue;
    used_ = i + 1;
    if (slot.running == 0) continue;
    slot.strikes += slot.running > slot.waiting ? kStrikesInPlugin : 1;
    slot.struckAt = now;
    slot.running = slot.waiting = 0;
  }
}

CrashLog::~CrashLog() {
  ::munmap(file_, sizeof(File));
  ::close(descriptor_);
}

std::span<CrashLog::Slot> CrashLog::usedSlots() const { return {file_->slots.data(), used_}; }

/// Returns null if the file is full. The call then goes unrecorded.
CrashLog::Slot* CrashLog::slotFor(const Call& call) {
  Slot* spare = nullptr;
  for (auto& slot : usedSlots()) {
    if (slot.free()) {
      if (spare == nullptr) spare = &slot;
    } else if (slot.subject.is(call.subject) && slot.verb.is(call.verb)) {
      return &slot;
    }
  }
  if (spare == nullptr && used_ < file_->slots.size()) spare = &file_->slots[used_++];
  if (spare == nullptr) return nullptr;
  spare->subject.assign(call.subject);
  spare->verb.assign(call.verb);
  return spare;
}

bool CrashLog::run(const Call& call, Turn turn, const std::function<void()>& work) {
  std::unique_lock alone(suspectMutex_, std::defer_lock);
  std::unique_lock lock(mutex_);
  auto* slot = slotFor(call);
  if (slot != nullptr && slot->strikes >= kStrikes) return false;
  if (slot != nullptr && slot->strikes > 0 && turn == Turn::Wait) {
    lock.unlock();
    alone.lock();
    lock.lock();
    slot = slotFor(call);
  }
  if (slot != nullptr) ++slot->running;
  lock.unlock();

  work();

  lock.lock();
  if (slot != nullptr) {
    --slot->running;
    slot->strikes = 0;
  }
  return true;
}

void CrashLog::waitFor(const Call& call, const std::function<void()>& work) {
  std::unique_lock lock(mutex_);
  auto* slot = slotFor(call);
  if (slot != nullptr && slot->running == 0) slot = nullptr;
  if (slot != nullptr) ++slot->waiting;
  lock.unlock();

  work();

  lock.lock();
  if (slot != nullptr) --slot->waiting;
}

std::vector<CrashLog::Call> CrashLog::setAside() const {
  const std::lock_guard lock(mutex_);
  std::vector<Call> calls;
  for (const auto& slot : usedSlots()) {
    if (slot.strikes < kStrikes) continue;
    calls.push_back({std::string(slot.subject.view()), std::string(slot.verb.view())});
  }
  return calls;
}

bool CrashLog::isSetAside(std::string_view subject) const {
  const std::lock_guard lock(mutex_);
  return std::ranges::any_of(usedSlots(), [&](const Slot& slot) {
    return slot.strikes >= kStrikes && slot.subject.is(subject);
  });
}

void CrashLog::allowRetry(std::string_view subject) {
  const std::lock_guard lock(mutex_);
  for (auto& slot : usedSlots()) {
    if (slot.subject.is(subject)) slot.strikes = std::min(slot.strikes, kStrikes - 1);
  }
}

void CrashLog::forget(const std::function<bool(const std::string&, Time)>& stale) {
  const std::lock_guard lock(mutex_);
  for (auto& slot : usedSlots()) {
    if (slot.strikes > 0 && stale(std::string(slot.subject.view()), slot.struckAt))
      slot.strikes = 0;
  }
}

}  // namespace bivy::server
