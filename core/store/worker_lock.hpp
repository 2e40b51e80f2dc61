#pragma once

#include "core/model/record.hpp"

#include <filesystem>

namespace bivy {

/// Shows other processes that this one is alive: it locks the byte of a shared file at the offset
/// of its id. The kernel drops the lock when the process dies, so nothing ever needs unlocking.
class WorkerLock {
 public:
  /// Throws StoreError.
  explicit WorkerLock(const std::filesystem::path& file);
  WorkerLock(const WorkerLock&) = delete;
  WorkerLock& operator=(const WorkerLock&) = delete;
  ~WorkerLock();

  WorkerId id() const { return id_; }
  /// Returns an id that differs for a copy of the file, and for one that was made again.
  std::string fileId() const;
  bool alive(WorkerId worker) const;

 private:
  int descriptor_;
  WorkerId id_;
};

}  // namespace bivy
