#pragma once

#include "core/store/database.hpp"

namespace bivy {

/// The table `events`, whose row numbers are the positions.
class SqliteEventLog final : public EventLog {
 public:
  explicit SqliteEventLog(Database& database) : database_(database) {}

  std::int64_t head() override { return database_.integer("SELECT max(seq) FROM events"); }
  std::int64_t horizon() override { return database_.integer("SELECT seq FROM horizon"); }

  std::int64_t startOfLive(const std::string& namespaceName) override {
    return database_.integer(
        "SELECT coalesce(min((SELECT min(seq) FROM events WHERE uid = resources.uid)) - 1,"
        "   (SELECT max(seq) FROM events))"
        " FROM resources INDEXED BY one_live WHERE ended = 0 AND ? IN ('', namespace)",
        {namespaceName});
  }

  std::vector<Entry> between(const std::string& namespaceName, std::int64_t after,
                             std::int64_t upTo) override {
    return select(
        "SELECT events.seq, uid, namespace, event FROM events CROSS JOIN resources USING (uid)"
        " WHERE events.seq > ? AND events.seq <= ? AND ? IN ('', namespace) ORDER BY events.seq",
        {after, upTo, namespaceName});
  }

  std::vector<Entry> of(const std::string& uid, std::int64_t after, std::int64_t limit) override {
    return select(
        "SELECT events.seq, uid, namespace, event FROM resources CROSS JOIN events USING (uid)"
        " WHERE uid = ? AND events.seq > ? ORDER BY events.seq LIMIT ?",
        {uid, after, limit});
  }

 private:
  std::vector<Entry> select(const char* sql, std::initializer_list<Database::Value> values) {
    std::vector<Entry> entries;
    database_.run(sql, values, [&](const Database::Row& row) {
      entries.push_back({row.integer(0), std::string(row.text(1)), std::string(row.text(2)),
                         database_.decode<Event>(row.text(3))});
    });
    return entries;
  }

  Database& database_;
};

}  // namespace bivy
