#include "core/store/database.hpp"

#include <sqlite3.h>

namespace bivy {
namespace {

constexpr int kBusyMilliseconds = 60'000;

}  // namespace

std::int64_t Database::Row::integer(int column) const {
  return sqlite3_column_int64(statement_, column);
}

std::string_view Database::Row::text(int column) const {
  const auto* data = reinterpret_cast<const char*>(sqlite3_column_text(statement_, column));
  return {data, static_cast<std::size_t>(sqlite3_column_bytes(statement_, column))};
}

void Database::Close::operator()(sqlite3* connection) const { sqlite3_close(connection); }
void Database::Close::operator()(sqlite3_stmt* statement) const { sqlite3_finalize(statement); }

Database::Database(std::string path) : path_(std::move(path)) {
  // One thread uses a connection, and SQLite's statistics would lock for every allocation.
  [[maybe_unused]] static const int configured = sqlite3_config(SQLITE_CONFIG_MEMSTATUS, 0);
  sqlite3* connection = nullptr;
  const int status = sqlite3_open_v2(path_.c_str(), &connection,
                                     SQLITE_OPEN_READWRITE | SQLITE_OPEN_NOMUTEX, nullptr);
  connection_.reset(connection);
  check(status);
  sqlite3_busy_timeout(connection, kBusyMilliseconds);
}

void Database::run(const char* sql, std::initializer_list<Value> values,
                   const std::function<void(const Row&)>& onRow) {
  runWhile(sql, values, [&](const Row& row) {
    if (onRow) onRow(row);
    return true;
  });
}

void Database::runWhile(const char* sql, std::initializer_list<Value> values,
                        const std::function<bool(const Row&)>& onRow) {
  auto& cached = statements_[sql];
  if (!cached) {
    sqlite3_stmt* prepared = nullptr;
    check(sqlite3_prepare_v2(connection_.get(), sql, -1, &prepared, nullptr));
    cached.reset(prepared);
  }
  const std::unique_ptr<sqlite3_stmt, decltype(&sqlite3_reset)> statement(cached.get(),
                                                                          sqlite3_reset);
  int index = 0;
  for (const auto& value : values) {
    const auto* text = std::get_if<std::string_view>(&value);
    ++index;
    check(text == nullptr
              ? sqlite3_bind_int64(statement.get(), index, std::get<std::int64_t>(value))
              : sqlite3_bind_text64(statement.get(), index, text->data(), text->size(),
                                    SQLITE_STATIC, SQLITE_UTF8));
  }
  int status = SQLITE_ROW;
  while ((status = sqlite3_step(statement.get())) == SQLITE_ROW) {
    if (!onRow(Row(statement.get()))) return;
  }
  check(status);
}

std::int64_t Database::integer(const char* sql, std::initializer_list<Value> values) {
  std::int64_t value = 0;
  run(sql, values, [&](const Row& row) { value = row.integer(0); });
  return value;
}

void Database::runScript(const std::string& sql) {
  check(sqlite3_exec(connection_.get(), sql.c_str(), nullptr, nullptr, nullptr));
}

bool Database::inTransaction() const { return sqlite3_get_autocommit(connection_.get()) == 0; }

void Database::rollBack() noexcept {
  if (inTransaction()) sqlite3_exec(connection_.get(), "ROLLBACK", nullptr, nullptr, nullptr);
}

bool Database::truncateLog(Duration patience) noexcept {
  sqlite3_busy_timeout(connection_.get(), static_cast<int>(patience.count()));
  const int status = sqlite3_wal_checkpoint_v2(connection_.get(), nullptr,
                                               SQLITE_CHECKPOINT_TRUNCATE, nullptr, nullptr);
  sqlite3_busy_timeout(connection_.get(), kBusyMilliseconds);
  return status == SQLITE_OK;
}

void Database::checkpointOnClose(bool enabled) {
  sqlite3_db_config(connection_.get(), SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, enabled ? 0 : 1, nullptr);
}

StoreError Database::damaged(std::string_view cause) const {
  return StoreError(fmt::format("the store {} is damaged: {}. {}", path_, cause, kSweepAdvice));
}

void Database::check(int status) const {
  if (status == SQLITE_OK || status == SQLITE_DONE) return;
  const auto* cause = sqlite3_errmsg(connection_.get());
  if (status == SQLITE_CORRUPT || status == SQLITE_NOTADB || status == SQLITE_ERROR) {
    throw damaged(cause);
  }
  throw StoreError(fmt::format("cannot use the store {}: {}{}", path_, cause,
                               status == SQLITE_IOERR ? "; is the disk full?" : ""));
}

}  // namespace bivy
