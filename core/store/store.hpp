#pragma once

#include "core/model/event.hpp"
#include "core/model/journal.hpp"
#include "core/model/record.hpp"

#include <functional>
#include <optional>
#include <stdexcept>
#include <string>
#include <vector>

namespace bivy {

/// The store cannot be read or written. Whatever was being committed was not.
class StoreError : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

/// The right to write one resource's status and journal.
struct Lease {
  std::string uid;
  /// Rises with each takeover.
  std::int64_t epoch = 0;
  /// The previous holder may still be running.
  bool fenced = false;
};

/// Durable records, for one thread. Every method may throw StoreError, and is a transaction of its
/// own unless it is called inside `atomically`.
class Store {
 public:
  virtual ~Store() = default;

  /// Commits all that `work` does, or nothing if it fails or throws. Other writers wait meanwhile.
  virtual Result<> atomically(const std::function<Result<>()>& work) = 0;

  /// Tombstones too.
  virtual std::optional<Record> get(const std::string& uid) = 0;
  /// The live resource of that name or, failing that, its latest tombstone.
  virtual std::optional<Record> latest(const std::string& namespaceName,
                                       const std::string& name) = 0;
  /// Oldest first, in one namespace or all.
  virtual std::vector<Record> listLive(const std::optional<std::string>& namespaceName) = 0;
  /// Oldest first, in one namespace or all.
  virtual std::vector<Record> listTombstones(const std::optional<std::string>& namespaceName) = 0;
  /// Live resources that name this one in `dependsOn` or `conflictsWith`.
  virtual std::vector<Record> referrers(const Record& record) = 0;
  /// The live resources of one batch, oldest first.
  virtual std::vector<Record> listBatch(const std::string& batch) {
    auto records = listLive(std::nullopt);
    std::erase_if(records, [&](const Record& record) { return record.requests.batch != batch; });
    return records;
  }
  virtual Journal journal(const std::string& uid) = 0;
  virtual std::vector<Event> events(const std::string& uid) = 0;

  /// Inserts a new record, or replaces the requests of a stored one.
  virtual void saveRequests(const Record& record) = 0;
  /// Saves the status and the edited parts. False, with nothing saved, if the lease has passed on.
  [[nodiscard]] virtual bool saveProgress(const Lease& lease, const Status& status,
                                          const Journal& journal) = 0;
  virtual void append(const std::string& uid, const Event& event) = 0;
  virtual void dropTombstonesBefore(Time time) = 0;

  /// Nothing while another live worker holds it.
  virtual std::optional<Lease> acquire(const std::string& uid) = 0;
  virtual void release(const Lease& lease) = 0;
  virtual bool heldByOther(const std::string& uid) = 0;

  virtual WorkerId self() const = 0;
  virtual bool alive(WorkerId worker) = 0;
  /// Names what `alive` goes by. A worker that had another one may be alive all the same.
  virtual std::string lockId() const { return {}; }
  /// Another worker has committed since the last call.
  virtual bool changedElsewhere() = 0;

  std::optional<Record> findLive(const std::string& namespaceName, const std::string& name) {
    auto record = latest(namespaceName, name);
    return record && record->status.live() ? record : std::nullopt;
  }

  /// `atomically`, for work that returns a value.
  template <class Work>
  auto transact(Work work) {
    std::invoke_result_t<Work> result;
    std::ignore = atomically([&]() -> Result<> {
      result = work();
      return result ? Result<>() : Failure(result.error());
    });
    return result;
  }
};

}  // namespace bivy
