#include "plugins/local/posix.hpp"

#include <dirent.h>
#include <fcntl.h>
#include <array>
#include <climits>
#include <cstdio>
#include <memory>
#include <system_error>

namespace bivy::local {
namespace {

ErrorClass classOf(int error) {
  switch (error) {
    case EACCES:
    case EPERM:
    case EROFS:
      return ErrorClass::Denied;
    case EDQUOT:
    case ENOSPC:
      return ErrorClass::Quota;
    case EBUSY:
    case ENOTEMPTY:
      return ErrorClass::InUse;
    case EAGAIN:
    case EINTR:
    case EMFILE:
    case ENFILE:
    case ENOMEM:
      return ErrorClass::Transient;
    default:
      return ErrorClass::Fatal;
  }
}

std::string pathTo(const Fd& file) { return fmt::format("/proc/self/fd/{}", file.get()); }

Result<struct statx> describe(const Fd& file, const std::string& path) {
  struct statx facts{};
  if (::statx(file.get(), "", AT_EMPTY_PATH, STATX_MODE, &facts) != 0) return cannot("read", path);
  return facts;
}

bool isMountPoint(const struct statx& child, const struct statx& parent) {
  if ((child.stx_attributes_mask & STATX_ATTR_MOUNT_ROOT) != 0) {
    return (child.stx_attributes & STATX_ATTR_MOUNT_ROOT) != 0;
  }
  return child.stx_dev_major != parent.stx_dev_major || child.stx_dev_minor != parent.stx_dev_minor;
}

Result<> removeEntry(const Fd& parent, const std::string& name, const std::string& path,
                     int flags) {
  if (::unlinkat(parent.get(), name.c_str(), flags) == 0 || errno == ENOENT) return {};
  return cannot("remove", path);
}

/// Each level of a walk holds a descriptor, so what lies deeper is moved to the top for later.
class TreeRemoval {
 public:
  TreeRemoval(const Fd& top, const std::string& path) : top_(top), path_(path) {}

  Result<> run() {
    do {
      hoisted_ = false;
      BIVY_TRY(clear(top_, path_, 0));
    } while (hoisted_);
    return {};
  }

 private:
  static constexpr int kMaxDepth = 32;

  Result<> clear(const Fd& directory, const std::string& path, int depth) {
    Result<> outcome;
    for (const auto& name : BIVY_TRY(listNames(directory, path))) {
      auto removed = remove(directory, name, fmt::format("{}/{}", path, name), depth);
      if (outcome) outcome = std::move(removed);
    }
    return outcome;
  }

  Result<> remove(const Fd& parent, const std::string& name, const std::string& path, int depth) {
    const Fd directory = BIVY_TRY(openForRemoval(parent, name, path));
    if (!directory) return removeEntry(parent, name, path, 0);
    if (depth == kMaxDepth) return hoist(parent, name, path);
    BIVY_TRY(clear(directory, path, depth + 1));
    return removeEntry(parent, name, path, AT_REMOVEDIR);
  }

  Result<> hoist(const Fd& parent, const std::string& name, const std::string& path) {
    std::string vacant;
    do {
      vacant = fmt::format("deep-{}", ++hoists_);
    } while (BIVY_TRY(typeOf(top_, vacant)));
    if (::renameat(parent.get(), name.c_str(), top_.get(), vacant.c_str()) != 0) {
      return cannot("remove", path);
    }
    hoisted_ = true;
    return {};
  }

  const Fd& top_;
  const std::string& path_;
  int hoists_ = 0;
  bool hoisted_ = false;
};

}  // namespace

Failure cannot(std::string_view action, std::string_view object, int error) {
  return fail(classOf(error), "cannot {} {}: {}", action, object,
              std::generic_category().message(error));
}

Fd openAt(const Fd& directory, const std::string& name, int flags, mode_t mode) {
  return Fd(::openat(directory.get(), name.c_str(), flags | O_CLOEXEC | O_NOFOLLOW, mode));
}

Result<std::optional<mode_t>> typeOf(const Fd& directory, const std::string& name) {
  struct stat facts{};
  if (::fstatat(directory.get(), name.c_str(), &facts, AT_SYMLINK_NOFOLLOW) == 0) {
    return facts.st_mode & S_IFMT;
  }
  if (errno == ENOENT) return std::nullopt;
  return cannot("look for", name);
}

Result<std::optional<std::string>> readLink(const Fd& directory, const std::string& name) {
  std::array<char, PATH_MAX> target{};
  const auto size = ::readlinkat(directory.get(), name.c_str(), target.data(), target.size());
  if (size >= 0) return std::string(target.data(), size);
  if (errno == ENOENT || errno == EINVAL) return std::nullopt;
  return cannot("read", name);
}

Result<std::vector<std::string>> listNames(const Fd& directory, const std::string& path) {
  const std::unique_ptr<DIR, int (*)(DIR*)> stream(::opendir(pathTo(directory).c_str()),
                                                   ::closedir);
  if (!stream) return cannot("list", path);
  std::vector<std::string> names;
  while (true) {
    errno = 0;
    const auto* entry = ::readdir(stream.get());
    if (entry == nullptr) break;
    const std::string_view name = entry->d_name;
    if (name != "." && name != "..") names.emplace_back(name);
  }
  if (errno != 0) return cannot("list", path);
  return names;
}

Result<Fd> openDirectory(const Fd& parent, const std::string& name) {
  Fd directory = openAt(parent, name, O_PATH | O_DIRECTORY);
  if (directory || errno == ENOENT || errno == ENOTDIR) return directory;
  return cannot("open", name);
}

Result<Fd> openForRemoval(const Fd& parent, const std::string& name, const std::string& path) {
  Fd directory = BIVY_TRY(openDirectory(parent, name));
  if (!directory) return directory;
  const auto facts = BIVY_TRY(describe(directory, path));
  if (isMountPoint(facts, BIVY_TRY(describe(parent, path)))) {
    return Failure(Error{.class_ = ErrorClass::InUse,
                         .message = "a file system is mounted in the directory; unmount it",
                         .holders = {{"mount", path}}});
  }
  if ((facts.stx_mode & S_IRWXU) != S_IRWXU) {
    // Through the descriptor, since the name may be a symlink by now. If this fails, whatever
    // needed the right will say so.
    ::chmod(pathTo(directory).c_str(), facts.stx_mode | S_IRWXU);
  }
  return directory;
}

Result<> removeTree(const Fd& parent, const std::string& name, const std::string& path) {
  const Fd top = BIVY_TRY(openForRemoval(parent, name, path));
  if (top) BIVY_TRY(TreeRemoval(top, path).run());
  return removeEntry(parent, name, path, top ? AT_REMOVEDIR : 0);
}

}  // namespace bivy::local
