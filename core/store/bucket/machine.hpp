#pragma once

#include "core/model/text.hpp"
#include "core/store/bucket/namespace_state.hpp"
#include "core/store/worker_lock.hpp"

namespace bivy::bucket {

/// What a machine keeps to itself: a lock file that shows which of its processes are alive, and a
/// key that tells its own records from those of others.
class Machine {
 public:
  /// Makes `directory` if it is missing. Throws StoreError.
  Machine(const std::filesystem::path& directory, const Clock& clock, const Random& random);

  WorkerId self() const { return lock_.id(); }
  /// Workers with the same id share the lock file.
  const std::string& id() const { return id_; }
  /// Returns true only for a process of this machine that has ended.
  bool sawEnd(const Writer& writer) const {
    return writer.machine == id_ && !lock_.alive(writer.id);
  }

  std::string signDocument(const Entry& entry) const;
  std::string signJournal(const Entry& entry) const;
  std::string signTemplate(const Pool& pool) const;
  Authorship authorship(const Entry& entry) const;

 private:
  std::string sign(const Json& value) const;

  std::string key_;
  WorkerLock lock_;
  std::string id_;
};

}  // namespace bivy::bucket
