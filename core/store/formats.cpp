#include "core/store/formats.hpp"

namespace bivy {
namespace {

// `ended` is 0 while a resource is live, and `holder` is 0 while nobody has its lease.
constexpr const char* kTablesSinceFormat2 = R"(
  CREATE TABLE resources (
    seq INTEGER PRIMARY KEY, uid TEXT NOT NULL UNIQUE, namespace TEXT NOT NULL, name TEXT NOT NULL,
    ended INTEGER NOT NULL DEFAULT 0, epoch INTEGER NOT NULL DEFAULT 0,
    holder INTEGER NOT NULL DEFAULT 0, requests TEXT NOT NULL, status TEXT NOT NULL);
  CREATE INDEX by_name ON resources (namespace, name);
  CREATE UNIQUE INDEX one_live ON resources (namespace, name) WHERE ended = 0;
  CREATE INDEX by_end ON resources (ended) WHERE ended <> 0;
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
  CREATE TABLE horizon (seq INTEGER NOT NULL);
  INSERT INTO horizon VALUES (0);
  CREATE TRIGGER raise_horizon AFTER DELETE ON events BEGIN
    UPDATE horizon SET seq = old.seq WHERE seq < old.seq;
  END;
)";

constexpr const char* kTablesSinceFormat4 = R"(
  CREATE INDEX by_age ON resources (seq, namespace) WHERE ended = 0;
  CREATE INDEX by_expiry ON resources (
    unixepoch(status ->> '$.terms.expires') - ifnull(status ->> 'clockOffsetSeconds', 0))
    WHERE ended = 0 AND NOT status ->> '$.terms.hold' AND requests -> '$.desired.deletion' ISNULL;
  CREATE TABLE groups (id TEXT PRIMARY KEY, value TEXT NOT NULL) WITHOUT ROWID;
  CREATE TABLE members (
    seq INTEGER NOT NULL REFERENCES resources (seq) ON DELETE CASCADE,
    id TEXT NOT NULL, UNIQUE (seq, id));
  CREATE INDEX by_group ON members (id);
  CREATE TRIGGER drop_empty_group AFTER DELETE ON members BEGIN
    DELETE FROM groups WHERE id = old.id AND NOT EXISTS (SELECT 1 FROM members WHERE id = old.id);
  END;
)";

constexpr const char* kTablesSinceFormat5 = R"(
  CREATE TABLE pools (
    namespace TEXT NOT NULL, name TEXT NOT NULL, value TEXT NOT NULL, PRIMARY KEY (namespace, name));
  PRAGMA user_version = 5;
)";

// Each batch, each run and each of bivyd's request ids becomes a group. A run has ended unless a
// live record names its owner. A create is pending if bivyd owed it, or if it is half made.
constexpr const char* kMoveToFormat4 = R"(
  UPDATE resources SET requests = json_set(requests, '$.owner', ifnull(requests ->> 'run', 0),
      '$.run', 'run/' || namespace)
    WHERE requests -> 'run' NOTNULL OR requests -> 'heartbeat' NOTNULL;
  INSERT INTO members
    SELECT seq, requests ->> 'batch' FROM resources WHERE requests ->> 'batch' <> '' UNION ALL
    SELECT seq, requests ->> 'run' FROM resources WHERE requests -> 'run' NOTNULL;
  INSERT INTO members SELECT seq, printf('request/%s/%s', receipts.namespace, request)
    FROM receipts JOIN resources USING (uid) ORDER BY receipts.rowid;
  INSERT OR IGNORE INTO groups SELECT requests ->> 'run', json_object(
      'id', requests ->> 'run', 'heartbeat', requests ->> 'heartbeat',
      'owner', json_object('worker', requests ->> 'owner', 'lockId', requests ->> 'runLockId'),
      'outcome', iif(ended <> 0 OR requests ->> 'owner' = 0, 'OwnerDied', NULL))
    FROM resources WHERE requests -> 'run' NOTNULL ORDER BY ended, requests ->> 'owner' = 0;
  INSERT OR IGNORE INTO groups SELECT id, json_object('id', id) FROM members;
  UPDATE resources SET requests = json_set(requests, '$.generation', 1)
    WHERE ended = 0 AND (seq IN owed OR status ->> 'phase' = 'Creating');
  DROP TABLE owed;
  DROP TABLE receipts;
)";

/// The members that `Desired` has taken the place of.
struct GoalFlags {
  bool protect = false;
  bool release = false;
  bool abandon = false;
  std::optional<Deletion> deletion;
};
BOOST_DESCRIBE_STRUCT(GoalFlags, (), (protect, release, abandon, deletion))

void upgradeToFormat4(Database& database) {
  database.runScript(fmt::format("DROP INDEX by_batch; DROP INDEX by_expiry; {} {}",
                                 kTablesSinceFormat4, kMoveToFormat4));
  std::map<std::int64_t, std::string> upgraded;
  database.run("SELECT seq, requests FROM resources", {}, [&](const Database::Row& row) {
    const auto requests = upgradeRequests(database.decode<Json>(row.text(1)));
    if (!requests) throw database.damaged("a record cannot be read: " + requests.error().text());
    upgraded[row.integer(0)] = serialize(toJson(*requests));
  });
  for (const auto& [seq, requests] : upgraded) {
    database.run("UPDATE resources SET requests = ? WHERE seq = ?", {requests, seq});
  }
}

}  // namespace

void createTables(Database& database) {
  database.runScript(fmt::format("BEGIN; {} {} {} PRAGMA application_id = {}; COMMIT;",
                                 kTablesSinceFormat2, kTablesSinceFormat4, kTablesSinceFormat5,
                                 kApplicationId));
}

void upgradeTables(Database& database) {
  if (database.integer("PRAGMA user_version") < 4) upgradeToFormat4(database);
  database.runScript(kTablesSinceFormat5);
}

Result<Requests> upgradeRequests(const Json& stored) {
  const auto flags = BIVY_TRY(fromJson<GoalFlags>(stored));
  auto requests = BIVY_TRY(fromJson<Requests>(stored));
  auto& desired = requests.desired;
  desired = desired.withProtection(flags.protect);
  if (flags.release) desired = desired.released();
  if (flags.deletion) desired = desired.destroyed(*flags.deletion);
  if (flags.abandon) desired = desired.abandoned();
  return requests;
}

}  // namespace bivy
