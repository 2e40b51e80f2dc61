#include "core/store/worker_lock.hpp"

#include "core/store/store.hpp"

#include <fcntl.h>
#include <unistd.h>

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

bool WorkerLock::alive(WorkerId worker) const {
  auto lock = byteOf(worker);
  // Not knowing counts as alive: a takeover needs proof.
  return worker == id_ || ::fcntl(descriptor_, F_OFD_GETLK, &lock) != 0 || lock.l_type != F_UNLCK;
}

}  // namespace bivy
