#pragma once

#include "core/store/sqlite_store.hpp"

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <vector>

namespace bivy {

/// Numbers the events of a store, in the order of their commits.
using Revision = std::int64_t;

/// An event with its place in the store's history.
struct Entry {
  Revision revision = 0;
  std::string uid;
  std::string namespaceName;
  Event event;
};

struct RecordFilter {
  /// Empty: all of them.
  std::string namespaceName;
  StringMap labels;
  /// Empty: those that are live.
  std::vector<Phase> phases;
};

/// What an accepted request with an id made.
struct Receipt {
  std::vector<std::string> uids;
  /// Of the request. Empty if it was accepted before format 3.
  std::string digest;
};

/// What a server keeps in a store and asks of it, beyond what the engine does. No question that
/// is asked for each request or at each tick reads more than its answer. Throws StoreError.
class Ledger {
 public:
  explicit Ledger(SqlStore& store) : store_(store), database_(store.database()) {}

  /// All that `read` sees is of one moment. It holds up no writer.
  void snapshot(const std::function<void()>& read);

  /// Gives `take` up to `size` records, oldest first, while it returns true. Returns where the next
  /// page starts, if there is one. The first starts at 0.
  std::optional<std::int64_t> list(const RecordFilter& filter, std::int64_t from, std::int64_t size,
                                   const std::function<bool(const Record&)>& take);
  std::int64_t countLive(const std::string& namespaceName);
  std::map<Phase, std::int64_t> countLiveByPhase();
  std::string namespaceOf(const std::string& uid);
  /// Those whose expiry has come, and whose deletion is not requested yet.
  std::vector<std::string> overdue(Time now);
  /// When the oldest deletion that has blockers was requested.
  std::optional<Time> oldestBlockedDeletion();

  /// A receipt lasts as long as its resources and their tombstones.
  void saveReceipt(const std::string& namespaceName, const std::string& requestId,
                   const Receipt& receipt);
  Receipt receipt(const std::string& namespaceName, const std::string& requestId);

  /// A create or resume is owed from when it is accepted until it is ready or has failed. The phase
  /// cannot tell that of a resume.
  void setOwed(const std::string& uid, bool owed);
  bool isOwed(const std::string& uid);
  std::vector<std::string> owed();

  /// Changes when another process commits.
  std::int64_t foreignCommits() { return database_.integer("PRAGMA data_version"); }

  Revision head();
  /// No event after this has been dropped.
  Revision horizon();
  /// The revision just before the first event of any live resource in the namespace, or in all.
  Revision startOfLive(const std::string& namespaceName);
  /// The events in (`after`, `upTo`]. An empty namespace stands for all.
  std::vector<Entry> entries(const std::string& namespaceName, Revision after, Revision upTo);
  /// At most `size` events of one resource.
  std::vector<Entry> entriesOf(const std::string& uid, Revision after, std::int64_t size);

 private:
  std::vector<std::string> texts(const char* sql, std::initializer_list<Database::Value> values);
  std::vector<Entry> selectEntries(const char* sql, std::initializer_list<Database::Value> values);

  SqlStore& store_;
  Database& database_;
};

}  // namespace bivy
