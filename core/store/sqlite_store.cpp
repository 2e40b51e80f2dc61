#include "core/store/sqlite_store.hpp"

#include "core/manifest/secrets.hpp"
#include "core/store/formats.hpp"
#include "core/store/sqlite_event_log.hpp"
#include "core/store/worker_lock.hpp"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cstring>

#define BIVY_SELECT "SELECT uid, requests, status, seq FROM resources"

// The SQL form of `Record::phase`.
#define BIVY_PHASE \
  "iif(ended = 0 AND requests -> '$.desired.deletion' NOTNULL, 'Destroying', status ->> 'phase')"

// The conditions of a `Query` that every index leaves to be checked, and its order.
#define BIVY_MATCHES                                                                     \
  " seq >= ?1 AND ?2 IN ('', namespace) AND (?3 = '[]' OR " BIVY_PHASE                   \
  " IN (SELECT value FROM json_each(?3)))"                                               \
  " AND (?4 = '{}' OR NOT EXISTS (SELECT key, value FROM json_each(?4)"                  \
  "   EXCEPT SELECT key, value FROM json_each(requests, '$.document.metadata.labels')))" \
  " AND ?5 IN ('', name) ORDER BY seq"

namespace bivy {
namespace {

namespace fs = std::filesystem;

class SqliteStore final : public Store {
 public:
  /// With no `lock`, nobody else can open the database.
  SqliteStore(Database database, std::unique_ptr<WorkerLock> lock)
      : database_(std::move(database)),
        lock_(std::move(lock)),
        lockId_(lock_ ? lock_->fileId() : "") {
    database_.runScript(
        "PRAGMA synchronous = FULL; PRAGMA foreign_keys = ON; PRAGMA temp_store = MEMORY;"
        "PRAGMA secure_delete = ON;");
    upgrade();
  }
  SqliteStore(const SqliteStore&) = delete;
  SqliteStore& operator=(const SqliteStore&) = delete;
  ~SqliteStore() override {
    if (logHasSecrets_) database_.truncateLog(2s);
  }

  Result<> atomically(const std::function<Result<>()>& work) override {
    if (database_.inTransaction()) {
      database_.run("SAVEPOINT inner");
      auto result = work();
      if (!result) database_.run("ROLLBACK TO inner");
      database_.run("RELEASE inner");
      return result;
    }
    database_.run("BEGIN IMMEDIATE");
    try {
      auto result = work();
      database_.run(result ? "COMMIT" : "ROLLBACK");
      return result;
    } catch (...) {
      database_.rollBack();
      throw;
    }
  }

  std::optional<Record> get(const std::string& uid) override {
    return first(select(BIVY_SELECT " WHERE uid = ?", {uid}));
  }

  std::optional<Record> latest(const std::string& namespaceName, const std::string& name) override {
    return first(select(BIVY_SELECT " WHERE namespace = ? AND name = ? ORDER BY seq DESC LIMIT 1",
                        {namespaceName, name}));
  }

  void scan(const Query& query, const Visitor& visit) override {
    const auto onRow = [&](const Row& row) { return visit(recordIn(row), row.integer(3)); };
    const auto phases = encode(query.phases);
    const auto labels = encode(query.labels);
    if (query.overdueAt) {
      return database_.runWhile(
          BIVY_SELECT
          " INDEXED BY by_expiry WHERE ended = 0"
          " AND NOT status ->> '$.terms.hold' AND requests -> '$.desired.deletion' ISNULL AND"
          " unixepoch(status ->> '$.terms.expires') - ifnull(status ->> 'clockOffsetSeconds', 0)"
          " <= unixepoch(?6) AND" BIVY_MATCHES,
          {query.from, query.namespaceName, phases, labels, query.name,
           formatTime(*query.overdueAt)},
          onRow);
    }
    const bool liveOnly =
        std::ranges::all_of(query.phases, [](Phase phase) { return Status{phase}.live(); });
    database_.runWhile(liveOnly ? BIVY_SELECT " INDEXED BY by_age WHERE ended = 0 AND" BIVY_MATCHES
                                : BIVY_SELECT " WHERE" BIVY_MATCHES,
                       {query.from, query.namespaceName, phases, labels, query.name}, onRow);
  }

  std::map<Phase, std::int64_t> countLive(const std::string& namespaceName) override {
    std::map<Phase, std::int64_t> counts;
    database_.run("SELECT json_quote(" BIVY_PHASE
                  "), count(*) FROM resources INDEXED BY by_age"
                  " WHERE ended = 0 AND ? IN ('', namespace) GROUP BY 1",
                  {namespaceName}, [&](const Row& row) {
                    counts[database_.decode<Phase>(row.text(0))] = row.integer(1);
                  });
    return counts;
  }

  std::vector<Record> referrers(const Record& record) override {
    return select(BIVY_SELECT
                  " JOIN mentions USING (uid)"
                  " WHERE mentions.namespace = ? AND mentions.name = ? AND ended = 0 ORDER BY seq",
                  {record.namespaceName(), record.name()});
  }

  std::optional<Group> group(const std::string& id) override {
    std::optional<Group> group;
    database_.run("SELECT value FROM groups WHERE id = ?", {id},
                  [&](const Row& row) { group = database_.decode<Group>(row.text(0)); });
    return group;
  }

  Uids members(const std::string& groupId) override {
    Uids uids;
    database_.run(
        "SELECT uid FROM members JOIN resources USING (seq) WHERE id = ? ORDER BY members.rowid",
        {groupId}, [&](const Row& row) { uids.emplace_back(row.text(0)); });
    return uids;
  }

  void snapshot(const std::function<void()>& read) override {
    if (database_.inTransaction()) return read();
    // Unlike `atomically`, this holds up no writer.
    database_.run("BEGIN");
    const std::unique_ptr<Database, void (*)(Database*)> end(
        &database_, [](Database* database) { database->rollBack(); });
    read();
  }

  Journal journal(const std::string& uid) override {
    std::map<std::string, Part> parts;
    database_.run("SELECT key, part FROM parts WHERE uid = ?", {uid}, [&](const Row& row) {
      parts.emplace(row.text(0), database_.decode<Part>(row.text(1)));
    });
    return Journal(std::move(parts));
  }

  std::vector<Event> events(const std::string& uid) override {
    std::vector<Event> events;
    database_.run("SELECT event FROM events WHERE uid = ? ORDER BY seq", {uid},
                  [&](const Row& row) { events.push_back(database_.decode<Event>(row.text(0))); });
    return events;
  }

  void saveRequests(const Record& record) override {
    joinOrBegin([&] {
      database_.run(
          "INSERT INTO resources (uid, namespace, name, requests, status) VALUES (?, ?, ?, ?, ?)"
          " ON CONFLICT (uid) DO UPDATE SET requests = excluded.requests",
          {record.uid, record.namespaceName(), record.name(), encode(record.requests),
           encode(Status{})});
      database_.run("DELETE FROM mentions WHERE uid = ?", {record.uid});
      for (const auto* names : {&record.spec().dependsOn, &record.spec().conflictsWith}) {
        for (const auto& name : *names) {
          database_.run("INSERT OR IGNORE INTO mentions VALUES (?, ?, ?)",
                        {record.uid, record.namespaceName(), name});
        }
      }
    });
  }

  bool saveProgress(const Lease& lease, const Status& status, const Journal& journal) override {
    bool fenced = false;
    joinOrBegin([&] {
      fenced = epochOf(lease.uid) != lease.epoch;
      if (fenced) return;
      // Most commits change only parts. Writing the same status would still rework its indexes.
      const std::int64_t ended = status.endedAt.value_or(Time()).time_since_epoch().count();
      database_.run("UPDATE resources SET status = ?1, ended = ?2 WHERE uid = ?3 AND status <> ?1",
                    {encode(status), ended, lease.uid});
      for (const auto& key : journal.edited()) {
        if (const auto* part = journal.find(key)) {
          savePart(lease.uid, key, *part);
        } else {
          database_.run("DELETE FROM parts WHERE uid = ? AND key = ?", {lease.uid, key});
        }
      }
      if (!status.live()) scrub(get(lease.uid).value());
    });
    return !fenced;
  }

  void saveGroup(const Group& group, const Uids& newMembers) override {
    joinOrBegin([&] {
      database_.run("INSERT OR REPLACE INTO groups VALUES (?, ?)", {group.id, encode(group)});
      for (const auto& uid : newMembers) {
        database_.run("INSERT OR IGNORE INTO members SELECT seq, ? FROM resources WHERE uid = ?",
                      {group.id, uid});
      }
    });
  }

  void append(const std::string& uid, const Event& event) override {
    database_.run("INSERT INTO events (uid, event) VALUES (?, ?)", {uid, encode(event)});
  }

  void dropTombstonesBefore(Time time) override {
    // The latest event stays, so that no later one gets a number that has been used.
    database_.run(
        "DELETE FROM resources WHERE ended <> 0 AND ended < ?"
        " AND uid IS NOT (SELECT uid FROM events ORDER BY seq DESC LIMIT 1)",
        {std::int64_t{time.time_since_epoch().count()}});
  }

  std::optional<Pool> pool(const PoolId& id) override {
    std::optional<Pool> pool;
    database_.run("SELECT value FROM pools WHERE namespace = ? AND name = ?",
                  {id.namespace_, id.name},
                  [&](const Row& row) { pool = database_.decode<Pool>(row.text(0)); });
    return pool;
  }

  std::vector<Pool> pools(const std::string& namespaceName) override {
    std::vector<Pool> pools;
    database_.run("SELECT value FROM pools WHERE ? IN ('', namespace) ORDER BY namespace, name",
                  {namespaceName},
                  [&](const Row& row) { pools.push_back(database_.decode<Pool>(row.text(0))); });
    return pools;
  }

  void savePool(const Pool& pool) override {
    const auto& [space, name] = pool.id;
    logHasSecrets_ |= pool.deleted;
    if (pool.ended()) {
      return database_.run("DELETE FROM pools WHERE namespace = ? AND name = ?", {space, name});
    }
    database_.run("INSERT OR REPLACE INTO pools VALUES (?, ?, ?)", {space, name, encode(pool)});
  }

  std::optional<Lease> acquire(const std::string& uid) override {
    std::optional<Lease> lease;
    joinOrBegin([&] {
      if (heldByOther(uid)) return;
      // RETURNING would make a temporary table, which costs more than the second statement.
      database_.run("UPDATE resources SET holder = ?, epoch = epoch + 1 WHERE uid = ?",
                    {self(), uid});
      lease = Lease{uid, epochOf(uid)};
    });
    return lease;
  }

  void giveUp(const Lease& lease) override {
    database_.run("UPDATE resources SET holder = 0 WHERE uid = ? AND epoch = ?",
                  {lease.uid, lease.epoch});
  }

  bool heldByOther(const std::string& uid) override {
    const auto holder = database_.integer("SELECT holder FROM resources WHERE uid = ?", {uid});
    return holder != 0 && holder != self() && alive(holder);
  }

  WorkerId self() const override { return lock_ ? lock_->id() : 1; }
  bool alive(WorkerId worker) override { return lock_ ? lock_->alive(worker) : worker == self(); }

  std::string lockId() const override { return lockId_; }

  std::int64_t pollChanges() override { return database_.integer("PRAGMA data_version"); }
  EventLog* eventLog() override { return &eventLog_; }

  /// While a reader is in the way, the write-ahead log is left for the next call.
  void purgeSecrets() override { logHasSecrets_ = logHasSecrets_ && !database_.truncateLog(10ms); }

 private:
  using Row = Database::Row;

  Record recordIn(const Row& row) const {
    return {std::string(row.text(0)), database_.decode<Requests>(row.text(1)),
            database_.decode<Status>(row.text(2))};
  }

  std::int64_t epochOf(const std::string& uid) {
    return database_.integer("SELECT epoch FROM resources WHERE uid = ?", {uid});
  }

  void upgrade() {
    const auto current = [this] {
      return database_.integer("PRAGMA user_version") == kSqliteFormat;
    };
    if (current()) return;
    commit([&] {
      // Another process may have been quicker.
      if (current()) return;
      upgradeTables(database_);
      for (const auto& record : listTombstones(std::nullopt)) scrub(record);
    });
    // Pages that were freed before may still hold secrets.
    database_.runScript("VACUUM");
    logHasSecrets_ = true;
  }

  void savePart(const std::string& uid, const std::string& key, const Part& part) {
    database_.run(
        "INSERT INTO parts VALUES (?, ?, ?) ON CONFLICT DO UPDATE SET part = excluded.part",
        {uid, key, encode(part)});
  }

  /// A cloud or a process may have quoted a variable that nothing marks as secret.
  void scrubMessages(const Record& tombstone) {
    const auto& [uid, requests, status] = tombstone;
    std::map<std::int64_t, Event> events;
    database_.run("SELECT seq, event FROM events WHERE uid = ?", {uid}, [&](const Row& row) {
      events[row.integer(0)] = database_.decode<Event>(row.text(1));
    });
    for (auto& [seq, event] : events) {
      if (!maskVariables(event.message, requests.vars)) continue;
      database_.run("UPDATE events SET event = ? WHERE seq = ?", {encode(event), seq});
    }
    if (auto masked = status;
        masked.failure && maskVariables(masked.failure->message, requests.vars)) {
      database_.run("UPDATE resources SET status = ? WHERE uid = ?", {encode(masked), uid});
    }
  }

  void scrub(const Record& tombstone) {
    database_.run("UPDATE resources SET requests = ? WHERE uid = ?",
                  {encode(withoutSecrets(tombstone.requests)), tombstone.uid});
    if (!tombstone.requests.vars.empty()) scrubMessages(tombstone);
    const auto kept = journal(tombstone.uid);
    for (const auto& [key, part] : kept.parts()) savePart(tombstone.uid, key, withoutSecrets(part));
    logHasSecrets_ = true;
  }

  /// Runs work that cannot fail, and so needs no savepoint.
  void joinOrBegin(const std::function<void()>& work) {
    database_.inTransaction() ? work() : commit(work);
  }

  template <class T>
  static std::string encode(const T& value) {
    return serialize(toJson(value));
  }

  std::vector<Record> select(const char* sql, std::initializer_list<Database::Value> values) {
    std::vector<Record> records;
    database_.run(sql, values, [&](const Row& row) { records.push_back(recordIn(row)); });
    return records;
  }

  static std::optional<Record> first(std::vector<Record> records) {
    return records.empty() ? std::nullopt : std::optional(std::move(records.front()));
  }

  Database database_;
  SqliteEventLog eventLog_{database_};
  std::unique_ptr<WorkerLock> lock_;
  std::string lockId_;
  bool logHasSecrets_ = false;
};

[[noreturn]] void cannotCreate(const fs::path& path, const std::string& cause) {
  throw StoreError(fmt::format("cannot create the store {}: {}", path.string(), cause));
}

/// The file appears whole or not at all, so an empty one always means damage.
void createFile(const fs::path& file) {
  std::error_code error;
  if (fs::create_directories(file.parent_path(), error)) {
    fs::permissions(file.parent_path(), fs::perms::owner_all, error);
  }
  if (error) cannotCreate(file, error.message());
  std::string draft = file.string() + ".XXXXXX";
  const int descriptor = ::mkstemp(draft.data());
  if (descriptor < 0) cannotCreate(file, std::strerror(errno));
  ::close(descriptor);

  const std::unique_ptr<const char, int (*)(const char*)> removeDraft(draft.c_str(), ::unlink);
  {
    Database database(draft);
    database.runScript("PRAGMA journal_mode = MEMORY; PRAGMA synchronous = FULL;");
    createTables(database);
    database.runScript("PRAGMA journal_mode = WAL;");
  }
  // Another process may have been quicker. SQLite syncs the directory when it makes its log.
  if (::link(draft.c_str(), file.c_str()) != 0 && errno != EEXIST) {
    cannotCreate(file, std::strerror(errno));
  }
}

void verify(Database& database, const fs::path& file, StoreAccess access) {
  if (database.integer("PRAGMA application_id") != kApplicationId) {
    throw database.damaged("it is not a bivy store");
  }
  const auto version = database.integer("PRAGMA user_version");
  if (version < kOldestSqliteFormat) throw database.damaged("no release wrote its format");
  if (version > kSqliteFormat) {
    throw StoreError(fmt::format(
        "the store {} has format {}, from a newer bivy; this one reads format {}, so upgrade. {}",
        file.string(), version, kSqliteFormat, kSweepAdvice));
  }
  database.run(access == StoreAccess::Read ? "PRAGMA quick_check(resources)" : "PRAGMA quick_check",
               {}, [&](const Database::Row& row) {
                 if (row.text(0) != "ok") throw database.damaged(row.text(0));
               });
}

std::string movedTo(Database& database) {
  std::string destination;
  if (database.integer("SELECT count(*) FROM sqlite_schema WHERE name = 'moved'") == 0) return "";
  database.run("SELECT destination FROM moved", {},
               [&](const Database::Row& row) { destination = row.text(0); });
  return destination;
}

/// Throws if it cannot tell, since a store that may not be read is not an empty one.
bool isThere(const fs::path& path) {
  struct stat info{};
  if (::lstat(path.c_str(), &info) == 0) return true;
  if (errno == ENOENT) return false;
  throw StoreError(fmt::format("cannot use the store {}: {}", path.string(), std::strerror(errno)));
}

}  // namespace

Result<> checkStateDirectory(std::string_view text) {
  if (text.empty()) return refuse(ErrorClass::Invalid, "--state is empty");
  const auto scheme = text.find("://");
  if (scheme == std::string_view::npos || text.find('/') < scheme) return {};
  return refuse(ErrorClass::Invalid, "--state takes a directory on this machine, not a {} address",
                text.substr(0, scheme + 3));
}

Result<bool> markMoved(const fs::path& directory, const std::string& destination,
                       const std::function<Result<>()>& check) {
  Database database(fs::absolute(directory) / "bivy.db");
  database.runScript("PRAGMA synchronous = FULL; BEGIN IMMEDIATE");
  if (const auto earlier = movedTo(database); !earlier.empty()) {
    if (earlier == destination) return database.integer("SELECT copied FROM moved") != 0;
    return refuse(ErrorClass::Conflict, "the store {} has moved to {}", directory.string(),
                  earlier);
  }
  BIVY_TRY(check());
  // The triggers stop a process that has the store open already.
  database.runScript(R"(
    CREATE TABLE moved (destination TEXT NOT NULL, copied INTEGER NOT NULL);
    CREATE TRIGGER no_insert BEFORE INSERT ON resources BEGIN SELECT RAISE(ABORT, 'it has moved'); END;
    CREATE TRIGGER no_pool BEFORE INSERT ON pools BEGIN SELECT RAISE(ABORT, 'it has moved'); END;
    CREATE TRIGGER no_update BEFORE UPDATE ON resources BEGIN SELECT RAISE(ABORT, 'it has moved'); END;
  )");
  database.run("INSERT INTO moved VALUES (?, 0)", {destination});
  database.run("COMMIT");
  return false;
}

void markCopied(const fs::path& directory) {
  Database(fs::absolute(directory) / "bivy.db").run("UPDATE moved SET copied = 1");
}

std::unique_ptr<Store> openMemoryStore() {
  Database database(":memory:");
  createTables(database);
  return std::make_unique<SqliteStore>(std::move(database), nullptr);
}

std::unique_ptr<Store> openStore(const fs::path& directory, StoreAccess access) {
  const auto file = fs::absolute(directory) / "bivy.db";
  const bool hasLog = isThere(file.string() + "-wal");
  if (!isThere(file)) {
    if (hasLog) {
      throw StoreError(fmt::format("the store {} is damaged: only its log is left. {}",
                                   file.string(), kSweepAdvice));
    }
    if (access < StoreAccess::Create) return openMemoryStore();
    createFile(file);
  }

  Database database(file);
  if (std::error_code error; fs::file_size(file, error) == 0) throw database.damaged("it is empty");
  database.checkpointOnClose(!hasLog);
  verify(database, file, access);
  if (const auto destination = movedTo(database);
      !destination.empty() && access != StoreAccess::Move) {
    throw StoreError(
        fmt::format("the store {} has moved; use --state {}", directory.string(), destination));
  }
  database.checkpointOnClose(true);
  if (access == StoreAccess::Serve) {
    database.runScript("PRAGMA cache_size = -32000; PRAGMA wal_autocheckpoint = 8000");
  }
  return std::make_unique<SqliteStore>(std::move(database),
                                       std::make_unique<WorkerLock>(directory / "workers.lock"));
}

}  // namespace bivy
