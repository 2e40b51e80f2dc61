#pragma once

#include "agents/cli/app.hpp"

namespace bivy::cli {

/// Returns the backend that works in this process, on the folder or bucket of --state.
std::unique_ptr<Backend> makeLocalBackend(App& app);

/// Returns the same text for all spellings of a folder or a bucket, from any working directory.
std::string absoluteAddress(const std::string& address);

/// Opens the store in a folder or a bucket. Throws StoreError.
std::unique_ptr<Store> openStoreAt(App& app, const std::string& address, StoreAccess access);

}  // namespace bivy::cli
