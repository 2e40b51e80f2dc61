#include "core/store/ledger.hpp"

// As `Record::phase`.
#define BIVY_PHASE \
  "iif(ended = 0 AND requests -> 'deletion' NOTNULL, 'Destroying', status ->> 'phase')"

namespace bivy {

using Row = Database::Row;

void Ledger::snapshot(const std::function<void()>& read) {
  database_.run("BEGIN");
  const std::unique_ptr<Database, void (*)(Database*)> end(
      &database_, [](Database* database) { database->rollBack(); });
  read();
}

std::optional<std::int64_t> Ledger::list(const RecordFilter& filter, std::int64_t from,
                                         std::int64_t size,
                                         const std::function<bool(const Record&)>& take) {
  std::optional<std::int64_t> next;
  database_.run(
      "SELECT uid, requests, status, seq FROM resources"
      " WHERE seq >= ?1 AND ?2 IN ('', namespace)"
      " AND iif(?3 = '[]', ended = 0, " BIVY_PHASE
      " IN (SELECT value FROM json_each(?3)))"
      " AND (?4 = '{}' OR NOT EXISTS (SELECT key, value FROM json_each(?4)"
      "   EXCEPT SELECT key, value FROM json_each(requests, '$.document.metadata.labels')))"
      " ORDER BY seq LIMIT ?5",
      {from, filter.namespaceName, serialize(toJson(filter.phases)),
       serialize(toJson(filter.labels)), size + 1},
      [&](const Row& row) {
        if (size > 0) {
          size = take(store_.recordIn(row)) ? size - 1 : 0;
        } else if (!next) {
          next = row.integer(3);
        }
      });
  return next;
}

std::int64_t Ledger::countLive(const std::string& namespaceName) {
  return database_.integer(
      "SELECT count(*) FROM resources INDEXED BY one_live WHERE ended = 0 AND namespace = ?",
      {namespaceName});
}

std::map<Phase, std::int64_t> Ledger::countLiveByPhase() {
  std::map<Phase, std::int64_t> counts;
  database_.run(
      "SELECT json_quote(" BIVY_PHASE
      "), count(*) FROM resources INDEXED BY one_live WHERE ended = 0 GROUP BY 1",
      {}, [&](const Row& row) { counts[database_.decode<Phase>(row.text(0))] = row.integer(1); });
  return counts;
}

std::string Ledger::namespaceOf(const std::string& uid) {
  const auto names = texts("SELECT namespace FROM resources WHERE uid = ?", {uid});
  return names.empty() ? "" : names.front();
}

std::vector<std::string> Ledger::overdue(Time now) {
  return texts(
      "SELECT uid FROM resources INDEXED BY by_expiry"
      " WHERE ended = 0 AND NOT status ->> '$.terms.hold' AND requests -> 'deletion' ISNULL"
      " AND unixepoch(status ->> '$.terms.expires') - ifnull(status ->> 'clockOffsetSeconds', 0)"
      " <= unixepoch(?)",
      {formatTime(now)});
}

std::optional<Time> Ledger::oldestBlockedDeletion() {
  const auto times = texts(
      "SELECT requests ->> '$.deletion.time' FROM resources INDEXED BY one_live"
      " WHERE ended = 0 AND requests -> 'deletion' NOTNULL AND status -> 'blockers' <> '[]'"
      " ORDER BY 1 LIMIT 1",
      {});
  return times.empty() ? std::nullopt : parseTime(times.front());
}

void Ledger::saveReceipt(const std::string& namespaceName, const std::string& requestId,
                         const Receipt& receipt) {
  for (const auto& uid : receipt.uids) {
    database_.run("INSERT INTO receipts VALUES (?, ?, ?, ?)",
                  {uid, namespaceName, requestId, receipt.digest});
  }
}

Receipt Ledger::receipt(const std::string& namespaceName, const std::string& requestId) {
  Receipt receipt;
  database_.run(
      "SELECT uid, digest FROM receipts WHERE namespace = ? AND request = ? ORDER BY rowid",
      {namespaceName, requestId}, [&](const Row& row) {
        receipt.uids.emplace_back(row.text(0));
        receipt.digest = row.text(1);
      });
  return receipt;
}

void Ledger::setOwed(const std::string& uid, bool owed) {
  database_.run(owed ? "INSERT OR IGNORE INTO owed SELECT seq FROM resources WHERE uid = ?"
                     : "DELETE FROM owed WHERE seq = (SELECT seq FROM resources WHERE uid = ?)",
                {uid});
}

bool Ledger::isOwed(const std::string& uid) {
  return database_.integer("SELECT 1 FROM owed JOIN resources USING (seq) WHERE uid = ?", {uid}) !=
         0;
}

std::vector<std::string> Ledger::owed() {
  return texts("SELECT uid FROM owed JOIN resources USING (seq) WHERE ended = 0 ORDER BY seq", {});
}

Revision Ledger::head() { return database_.integer("SELECT max(seq) FROM events"); }

Revision Ledger::horizon() { return database_.integer("SELECT seq FROM horizon"); }

Revision Ledger::startOfLive(const std::string& namespaceName) {
  return database_.integer(
      "SELECT coalesce(min((SELECT min(seq) FROM events WHERE uid = resources.uid)) - 1,"
      "   (SELECT max(seq) FROM events))"
      " FROM resources INDEXED BY one_live WHERE ended = 0 AND ? IN ('', namespace)",
      {namespaceName});
}

std::vector<Entry> Ledger::entries(const std::string& namespaceName, Revision after,
                                   Revision upTo) {
  return selectEntries(
      "SELECT events.seq, uid, namespace, event FROM events CROSS JOIN resources USING (uid)"
      " WHERE events.seq > ? AND events.seq <= ? AND ? IN ('', namespace) ORDER BY events.seq",
      {after, upTo, namespaceName});
}

std::vector<Entry> Ledger::entriesOf(const std::string& uid, Revision after, std::int64_t size) {
  return selectEntries(
      "SELECT events.seq, uid, namespace, event FROM resources CROSS JOIN events USING (uid)"
      " WHERE uid = ? AND events.seq > ? ORDER BY events.seq LIMIT ?",
      {uid, after, size});
}

std::vector<std::string> Ledger::texts(const char* sql,
                                       std::initializer_list<Database::Value> values) {
  std::vector<std::string> texts;
  database_.run(sql, values, [&](const Row& row) { texts.emplace_back(row.text(0)); });
  return texts;
}

std::vector<Entry> Ledger::selectEntries(const char* sql,
                                         std::initializer_list<Database::Value> values) {
  std::vector<Entry> entries;
  database_.run(sql, values, [&](const Row& row) {
    entries.push_back({row.integer(0), std::string(row.text(1)), std::string(row.text(2)),
                       database_.decode<Event>(row.text(3))});
  });
  return entries;
}

}  // namespace bivy
