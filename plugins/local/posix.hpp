#pragma once

// File system calls relative to an open directory. None follows a symlink in `name`.
// A `path` is only for messages.

#include <bivy/error.hpp>
#include <bivy/file.hpp>

#include <sys/stat.h>
#include <unistd.h>
#include <cerrno>
#include <optional>
#include <string>
#include <utility>
#include <vector>

namespace bivy::local {

/// "cannot `action` `object`: why", classed by the error number.
Failure cannot(std::string_view action, std::string_view object, int error = errno);

/// Always close-on-exec. On failure the result is empty and `errno` says why.
Fd openAt(const Fd& directory, const std::string& name, int flags, mode_t mode = 0);

/// The `S_IFMT` bits of an entry, or nothing if there is no such entry.
Result<std::optional<mode_t>> typeOf(const Fd& directory, const std::string& name);

/// Nothing if there is no such entry, or if it is not a symlink.
Result<std::optional<std::string>> readLink(const Fd& directory, const std::string& name);

Result<std::vector<std::string>> listNames(const Fd& directory, const std::string& path);

/// The result is empty if there is no such entry, or if it is anything but a directory.
Result<Fd> openDirectory(const Fd& parent, const std::string& name);

/// Opens like `openDirectory`, and lets the owner empty the directory. A mount point is `InUse`.
Result<Fd> openForRemoval(const Fd& parent, const std::string& name, const std::string& path);

/// Removes as much of an entry as it can, and returns the first error.
Result<> removeTree(const Fd& parent, const std::string& name, const std::string& path);

}  // namespace bivy::local
