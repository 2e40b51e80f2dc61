#pragma once

#include "core/store/database.hpp"
#include "core/store/store.hpp"

#include <filesystem>
#include <memory>

namespace bivy {

enum class StoreAccess {
  Read,    ///< Checks only the records for damage, which is quick however long the history is.
  Update,  ///< Like `Read`, it takes a missing store for an empty one and makes no file.
  Create,
};

/// A store in SQLite, of which a `Ledger` can ask more.
class SqlStore : public Store {
 public:
  virtual Database& database() = 0;
  /// Empties the write-ahead log if it still has the secrets of a resource that has ended. Closing
  /// the store does too. While a reader is in the way, it is left for the next call.
  virtual void purgeLog() = 0;
  /// From a row that starts with `uid, requests, status`.
  virtual Record recordIn(const Database::Row& row) const = 0;
};

/// Why `text` cannot name a store's directory, if it cannot.
std::optional<std::string> checkStateDirectory(std::string_view text);

/// The store in `directory`, brought up to the current format. Throws StoreError, leaving the files
/// as they were, if it is damaged or from a newer bivy.
std::unique_ptr<SqlStore> openStore(const std::filesystem::path& directory, StoreAccess access);

/// An empty store that lasts as long as the object.
std::unique_ptr<SqlStore> openMemoryStore();

}  // namespace bivy
