#pragma once

#include "core/store/store.hpp"

#include <cstdint>
#include <functional>
#include <initializer_list>
#include <map>
#include <memory>
#include <string>
#include <variant>

struct sqlite3;
struct sqlite3_stmt;

namespace bivy {

/// One SQLite connection, with its prepared statements. Throws StoreError.
class Database {
 public:
  using Value = std::variant<std::int64_t, std::string_view>;

  class Row {
   public:
    explicit Row(sqlite3_stmt* statement) : statement_(statement) {}
    std::int64_t integer(int column) const;
    std::string_view text(int column) const;

   private:
    sqlite3_stmt* statement_;
  };

  /// The file must exist, unless it is `:memory:`.
  explicit Database(std::string path);

  /// Runs one statement. `sql` is a literal: its address keys the cache.
  void run(const char* sql, std::initializer_list<Value> values = {},
           const std::function<void(const Row&)>& onRow = {});
  /// Runs one statement, and stops as soon as `onRow` returns false.
  void runWhile(const char* sql, std::initializer_list<Value> values,
                const std::function<bool(const Row&)>& onRow);
  /// Returns the first column of the last row, or 0.
  std::int64_t integer(const char* sql, std::initializer_list<Value> values = {});
  void runScript(const std::string& sql);

  bool inTransaction() const;
  void rollBack() noexcept;
  /// Checkpoints the write-ahead log and empties it. Returns false if others were in the way for
  /// longer than `patience`.
  bool truncateLog(Duration patience) noexcept;
  /// Closing folds the write-ahead log into the file, unless this is turned off.
  void checkpointOnClose(bool enabled);

  StoreError damaged(std::string_view cause) const;

  /// Reads a struct from the JSON in a column.
  template <class T>
  T decode(std::string_view text) const {
    auto value = fromJsonText<T>(text);
    if (!value) throw damaged("a record cannot be read: " + value.error().text());
    return std::move(*value);
  }

 private:
  struct Close {
    void operator()(sqlite3* connection) const;
    void operator()(sqlite3_stmt* statement) const;
  };

  void check(int status) const;

  std::string path_;
  std::unique_ptr<sqlite3, Close> connection_;
  std::map<const char*, std::unique_ptr<sqlite3_stmt, Close>> statements_;
};

/// What to do about a store that cannot be used.
inline constexpr const char* kSweepAdvice =
    "It was left untouched. What it recorded still carries its marks: find and remove that with "
    "`bivy sweep --provider NAME`, which needs no store";

}  // namespace bivy
