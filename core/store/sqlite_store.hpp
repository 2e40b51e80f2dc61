#pragma once

#include "core/store/store.hpp"

#include <filesystem>
#include <memory>

namespace bivy {

enum class StoreAccess {
  Read,    ///< Checks only the records for damage, which is quick however long the history is.
  Update,  ///< Like `Read`, it takes a missing store for an empty one and makes no file.
  Move,    ///< Like `Update`, but it also opens a store that `markMoved` has closed.
  Create,
  Serve,  ///< Like `Create`, with the larger caches that suit a process that writes all day.
};

/// Refuses text that cannot name a store's directory.
Result<> checkStateDirectory(std::string_view text);

/// Opens the store in `directory`, and migrates its format. Throws StoreError, leaving the files
/// as they were, if it is damaged or from a newer bivy.
std::unique_ptr<Store> openStore(const std::filesystem::path& directory, StoreAccess access);

/// Has the store in `directory` refuse all further work and name `destination`, if `check` passes.
/// Nobody can write between the check and the mark. A repeat succeeds with no check, and returns
/// true if `markCopied` has been called since.
Result<bool> markMoved(const std::filesystem::path& directory, const std::string& destination,
                       const std::function<Result<>()>& check);
void markCopied(const std::filesystem::path& directory);

/// Opens an empty store that lasts as long as the object.
std::unique_ptr<Store> openMemoryStore();

}  // namespace bivy
