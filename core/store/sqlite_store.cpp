#include "core/store/sqlite_store.hpp"

#include "core/manifest/secrets.hpp"
#include "core/store/worker_lock.hpp"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cstring>

namespace bivy {
namespace {

namespace fs = std::filesystem;

constexpr std::int64_t kApplicationId = 0x62697679;  // "bivy"
constexpr std::int64_t kFormatVersion = 3;

// `ended` is 0 while a resource is live, and `holder` is 0 while nobody has its lease.
constexpr const char* kFormat1 = R"(
  CREATE TABLE resources (
    seq INTEGER PRIMARY KEY, uid TEXT NOT NULL UNIQUE, namespace TEXT NOT NULL, name TEXT NOT NULL,
    ended INTEGER NOT NULL DEFAULT 0, epoch INTEGER NOT NULL DEFAULT 0,
    holder INTEGER NOT NULL DEFAULT 0, requests TEXT NOT NULL, status TEXT NOT NULL);
  CREATE INDEX by_name ON resources (namespace, name);
  CREATE UNIQUE INDEX one_live ON resources (namespace, name) WHERE ended = 0;
  CREATE TABLE mentions (
    uid TEXT NOT NULL REFERENCES resources (uid) ON DELETE CASCADE,
    namespace TEXT NOT NULL, name TEXT NOT NULL, PRIMARY KEY (uid, name));
  CREATE INDEX by_mention ON mentions (namespace, name);
  CREATE TABLE parts (
    uid TEXT NOT NULL REFERENCES resources (uid) ON DELETE CASCADE,
    key TEXT NOT NULL, part TEXT NOT NULL, PRIMARY KEY (uid, key));
  CREATE TABLE events (
    seq INTEGER PRIMARY KEY, uid TEXT NOT NULL REFERENCES resources (uid) ON DELETE CASCADE,
    event TEXT NOT NULL);
  CREATE INDEX by_resource ON events (uid);
)";

// Format 2 adds what a server needs. See ledger.hpp.
constexpr const char* kFormat2 = R"(
  CREATE INDEX by_end ON resources (ended) WHERE ended <> 0;
  CREATE INDEX by_batch ON resources (requests ->> 'batch') WHERE ended = 0;
  CREATE INDEX by_expiry ON resources (unixepoch(status ->> '$.terms.expires'))
    WHERE ended = 0 AND NOT status ->> '$.terms.hold' AND requests -> 'deletion' ISNULL;
  CREATE TABLE owed (seq INTEGER PRIMARY KEY REFERENCES resources (seq) ON DELETE CASCADE);
  CREATE TABLE receipts (
    uid TEXT NOT NULL REFERENCES resources (uid) ON DELETE CASCADE,
    namespace TEXT NOT NULL, request TEXT NOT NULL);
  CREATE INDEX by_request ON receipts (namespace, request);
  CREATE INDEX by_receiver ON receipts (uid);
  CREATE TABLE horizon (seq INTEGER NOT NULL);
  INSERT INTO horizon VALUES (0);
  CREATE TRIGGER raise_horizon AFTER DELETE ON events BEGIN
    UPDATE horizon SET seq = old.seq WHERE seq < old.seq;
  END;
  PRAGMA user_version = 2;
)";

// Format 3 judges expiries by the cloud's time, and knows each receipt's request. Its records may
// have `ttl: never` and a provisional deletion, and its tombstones hold no secrets.
constexpr const char* kFormat3 = R"(
  DROP INDEX by_expiry;
  CREATE INDEX by_expiry ON resources (
    unixepoch(status ->> '$.terms.expires') - ifnull(status ->> 'clockOffsetSeconds', 0))
    WHERE ended = 0 AND NOT status ->> '$.terms.hold' AND requests -> 'deletion' ISNULL;
  ALTER TABLE receipts ADD COLUMN digest TEXT NOT NULL DEFAULT '';
  PRAGMA user_version = 3;
)";

void createTables(Database& database) {
  database.runScript(fmt::format("BEGIN; {} {} {} PRAGMA application_id = {}; COMMIT;", kFormat1,
                                 kFormat2, kFormat3, kApplicationId));
}

class SqliteStore final : public SqlStore {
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
    return first(select("SELECT uid, requests, status FROM resources WHERE uid = ?", {uid}));
  }

  std::optional<Record> latest(const std::string& namespaceName, const std::string& name) override {
    return first(
        select("SELECT uid, requests, status FROM resources WHERE namespace = ? AND name = ?"
               " ORDER BY seq DESC LIMIT 1",
               {namespaceName, name}));
  }

  std::vector<Record> listLive(const std::optional<std::string>& namespaceName) override {
    return select(
        "SELECT uid, requests, status FROM resources INDEXED BY one_live"
        " WHERE ended = 0 AND ?1 IN ('', namespace) ORDER BY seq",
        {namespaceName.value_or("")});
  }

  std::vector<Record> listTombstones(const std::optional<std::string>& namespaceName) override {
    if (!namespaceName) {
      return select("SELECT uid, requests, status FROM resources WHERE ended <> 0 ORDER BY seq",
                    {});
    }
    return select(
        "SELECT uid, requests, status FROM resources INDEXED BY by_name"
        " WHERE namespace = ? AND ended <> 0 ORDER BY seq",
        {*namespaceName});
  }

  std::vector<Record> referrers(const Record& record) override {
    return select(
        "SELECT uid, requests, status FROM mentions JOIN resources USING (uid)"
        " WHERE mentions.namespace = ? AND mentions.name = ? AND ended = 0 ORDER BY seq",
        {record.namespaceName(), record.name()});
  }

  std::vector<Record> listBatch(const std::string& batch) override {
    return select(
        "SELECT uid, requests, status FROM resources INDEXED BY by_batch"
        " WHERE ended = 0 AND requests ->> 'batch' = ? ORDER BY seq",
        {batch});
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
    std::ignore = joinOrBegin([&]() -> Result<> {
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
      return {};
    });
  }

  bool saveProgress(const Lease& lease, const Status& status, const Journal& journal) override {
    const auto save = [&]() -> Result<> {
      if (database_.integer("SELECT epoch FROM resources WHERE uid = ?", {lease.uid}) !=
          lease.epoch) {
        return refuse(ErrorClass::Conflict, "fenced");
      }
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
      return {};
    };
    return joinOrBegin(save).has_value();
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

  std::optional<Lease> acquire(const std::string& uid) override {
    std::optional<Lease> lease;
    std::ignore = joinOrBegin([&]() -> Result<> {
      if (heldByOther(uid)) return {};
      lease = Lease{uid, database_.integer("UPDATE resources SET holder = ?, epoch = epoch + 1"
                                           " WHERE uid = ? RETURNING epoch",
                                           {self(), uid})};
      return {};
    });
    return lease;
  }

  void release(const Lease& lease) override {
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

  bool changedElsewhere() override {
    const auto version = database_.integer("PRAGMA data_version");
    return std::exchange(dataVersion_, version) != version;
  }

  Database& database() override { return database_; }

  void purgeLog() override { logHasSecrets_ = logHasSecrets_ && !database_.truncateLog(10ms); }

  Record recordIn(const Database::Row& row) const override {
    return {std::string(row.text(0)), database_.decode<Requests>(row.text(1)),
            database_.decode<Status>(row.text(2))};
  }

 private:
  using Row = Database::Row;

  void upgrade() {
    const auto version = [this] { return database_.integer("PRAGMA user_version"); };
    if (version() == kFormatVersion) return;
    std::ignore = atomically([&]() -> Result<> {
      // Another process may have been quicker.
      if (version() < 2) database_.runScript(kFormat2);
      if (version() < 3) {
        database_.runScript(kFormat3);
        for (const auto& record : listTombstones(std::nullopt)) scrub(record);
      }
      return {};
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

  /// For work that has written nothing when it fails, and so needs no savepoint.
  Result<> joinOrBegin(const std::function<Result<>()>& work) {
    return database_.inTransaction() ? work() : atomically(work);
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
  std::unique_ptr<WorkerLock> lock_;
  std::string lockId_;
  std::int64_t dataVersion_ = 0;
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
  if (const auto version = database.integer("PRAGMA user_version"); version > kFormatVersion) {
    throw StoreError(fmt::format(
        "the store {} has format {}, from a newer bivy; this one reads format {}, so upgrade. {}",
        file.string(), version, kFormatVersion, kSweepAdvice));
  }
  database.run(access == StoreAccess::Read ? "PRAGMA quick_check(resources)" : "PRAGMA quick_check",
               {}, [&](const Database::Row& row) {
                 if (row.text(0) != "ok") throw database.damaged(row.text(0));
               });
}

/// "Cannot tell" is not "no": a store that may not be read is not an empty one.
bool isThere(const fs::path& path) {
  struct stat info{};
  if (::lstat(path.c_str(), &info) == 0) return true;
  if (errno == ENOENT) return false;
  throw StoreError(fmt::format("cannot use the store {}: {}", path.string(), std::strerror(errno)));
}

}  // namespace

std::optional<std::string> checkStateDirectory(std::string_view text) {
  if (text.empty()) return "--state is empty";
  const auto scheme = text.find("://");
  if (scheme == std::string_view::npos || text.find('/') < scheme) return std::nullopt;
  return fmt::format("--state takes a directory on this machine, not a {} address",
                     text.substr(0, scheme + 3));
}

std::unique_ptr<SqlStore> openMemoryStore() {
  Database database(":memory:");
  createTables(database);
  return std::make_unique<SqliteStore>(std::move(database), nullptr);
}

std::unique_ptr<SqlStore> openStore(const fs::path& directory, StoreAccess access) {
  const auto file = fs::absolute(directory) / "bivy.db";
  const bool hasLog = isThere(file.string() + "-wal");
  if (!isThere(file)) {
    if (hasLog) {
      throw StoreError(fmt::format("the store {} is damaged: only its log is left. {}",
                                   file.string(), kSweepAdvice));
    }
    if (access != StoreAccess::Create) return openMemoryStore();
    createFile(file);
  }

  Database database(file);
  if (std::error_code error; fs::file_size(file, error) == 0) throw database.damaged("it is empty");
  database.checkpointOnClose(!hasLog);
  verify(database, file, access);
  database.checkpointOnClose(true);
  return std::make_unique<SqliteStore>(std::move(database),
                                       std::make_unique<WorkerLock>(directory / "workers.lock"));
}

}  // namespace bivy
