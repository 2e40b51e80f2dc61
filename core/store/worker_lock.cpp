#include "core/store/worker_lock.hpp"

#include "core/store/store.hpp"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>
#include <fstream>

#include <cstring>
#include <random>

namespace bivy {
namespace {

struct flock byteOf(WorkerId worker) {
  return {.l_type = F_WRLCK, .l_whence = SEEK_SET, .l_start = worker, .l_len = 1};
}

WorkerId randomId() {
  std::random_device device;
  return std::uniform_int_distribution<WorkerId>(1, WorkerId{1} << 62)(device);
}

}  // namespace

WorkerLock::WorkerLock(const std::filesystem::path& file)
    : descriptor_(::open(file.c_str(), O_RDWR | O_CREAT | O_CLOEXEC, 0600)), id_(randomId()) {
  auto lock = byteOf(id_);
  if (descriptor_ >= 0 && ::fcntl(descriptor_, F_OFD_SETLK, &lock) == 0) return;
  const auto message = fmt::format("cannot lock {}: {}", file.string(), std::strerror(errno));
  if (descriptor_ >= 0) ::close(descriptor_);
  throw StoreError(message);
}

WorkerLock::~WorkerLock() { ::close(descriptor_); }

std::string WorkerLock::fileId() const {
  struct statx info{};
  if (::statx(descriptor_, "", AT_EMPTY_PATH, STATX_INO | STATX_BTIME, &info) != 0) {
    throw StoreError(fmt::format("cannot read the lock file: {}", std::strerror(errno)));
  }
  // An inode number recurs on other machines. With no birth time, only the boot tells them apart.
  std::string machine;
  const bool dated = (info.stx_mask & STATX_BTIME) != 0;
  std::ifstream(dated ? "/etc/machine-id" : "/proc/sys/kernel/random/boot_id") >> machine;
  return fmt::format("{:.8}-{}-{}.{}", machine, info.stx_ino, info.stx_btime.tv_sec,
                     info.stx_btime.tv_nsec);
}

bool WorkerLock::alive(WorkerId worker) const {
  auto lock = byteOf(worker);
  // Not knowing counts as alive: a takeover needs proof.
  return worker == id_ || ::fcntl(descriptor_, F_OFD_GETLK, &lock) != 0 || lock.l_type != F_UNLCK;
}

}  // namespace bivy
