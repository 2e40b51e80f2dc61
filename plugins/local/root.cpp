#include "plugins/local/root.hpp"

#include "plugins/local/supervisor/contract.hpp"

#include <fcntl.h>
#include <sys/file.h>
#include <array>
#include <cctype>
#include <charconv>
#include <filesystem>
#include <thread>

namespace bivy::local {
namespace {

/// A mark reads `bivy-mark <format> <JSON>`.
constexpr std::string_view kMagic = "bivy-mark ";
constexpr int kFormat = 1;

constexpr const char* kMarkSuffix = ".mark";
constexpr const char* kNextMarkSuffix = ".next";

/// The suffixes of a part's entries, in the order of their removal.
constexpr std::array kSuffixes{kDraftSuffix,           kNextMarkSuffix,        kLogSuffix,
                               supervisor::kPidSuffix, supervisor::kEndSuffix, kMarkSuffix};

constexpr auto kLockTimeout = 5s;

bool isPlain(unsigned char letter) {
  return letter < 0x80 && (std::isalnum(letter) != 0 || letter == '-' || letter == '_');
}

/// The text itself if it can be part of a file name, and otherwise its FNV-1a hash.
std::string nameFor(const std::string& text) {
  if (!text.empty() && text.size() < 64 && std::ranges::all_of(text, isPlain)) return text;
  std::uint64_t hash = 0xcbf29ce484222325;
  for (const unsigned char byte : text) hash = (hash ^ byte) * 0x100000001b3;
  return fmt::format("{:016x}", hash);
}

Result<> makePrivateDirectories(const std::string& path) {
  std::filesystem::path prefix;
  for (const auto& step : std::filesystem::path(path)) {
    prefix /= step;
    if (::mkdir(prefix.c_str(), S_IRWXU) != 0 && errno != EEXIST) {
      return cannot("make", prefix.native());
    }
  }
  return {};
}

}  // namespace

PartKey PartKey::parse(std::string_view text) {
  const auto slash = text.find('/');
  if (slash == std::string_view::npos) return {std::string(text)};
  return {std::string(text.substr(0, slash)), std::string(text.substr(slash + 1))};
}

std::string PartKey::text() const { return subject.empty() ? kind : kind + '/' + subject; }

std::string stemOf(const std::string& uid, const PartKey& key) {
  auto owner = nameFor(shortUid(uid));
  if (key.subject.empty()) return owner;
  return fmt::format("{}.{}-{}", owner, nameFor(key.kind), nameFor(key.subject));
}

std::string stemOf(const Mark& mark) { return stemOf(mark.uid, PartKey::parse(mark.part)); }

// Closing would not do: a child that another thread has just forked shares the descriptor.
Root::Lock::~Lock() {
  if (fd_) ::flock(fd_.get(), LOCK_UN);
}

Result<Root> Root::open(const std::string& path) {
  Fd fd(::open(path.c_str(), O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC));
  if (!fd && errno == ENOENT) return Root(path, {});
  struct stat facts{};
  if (!fd || ::fstat(fd.get(), &facts) != 0) return cannot("open the local root", path);
  if (facts.st_uid != ::geteuid()) {
    return refuse(ErrorClass::Denied,
                  "the local root {} belongs to user {}; set BIVY_LOCAL_ROOT to a folder of yours",
                  path, facts.st_uid);
  }
  if ((facts.st_mode & (S_IWGRP | S_IWOTH)) != 0) {
    return refuse(ErrorClass::Denied,
                  "other users can write to the local root {}; run chmod go-w on it, or set "
                  "BIVY_LOCAL_ROOT to a private folder",
                  path);
  }
  return Root(path, std::move(fd));
}

Result<> Root::make() {
  if (fd_) return {};
  BIVY_TRY(makePrivateDirectories(path_));
  *this = BIVY_TRY(open(path_));
  return {};
}

std::string Root::pathOf(const std::string& name) const {
  return std::filesystem::path(path_) / name;
}

Result<Root::Lock> Root::lock() const {
  if (!fd_) return Lock({});
  Fd fd = openAt(fd_, ".", O_RDONLY);
  if (!fd) return cannot("lock", path_);
  const auto deadline = std::chrono::steady_clock::now() + kLockTimeout;
  while (::flock(fd.get(), LOCK_EX | LOCK_NB) != 0) {
    if (errno != EWOULDBLOCK) return cannot("lock", path_);
    if (std::chrono::steady_clock::now() > deadline) {
      return refuse(ErrorClass::Transient, "another process keeps {} locked", path_);
    }
    std::this_thread::sleep_for(1ms);
  }
  return Lock(std::move(fd));
}

Result<RootListing> Root::survey(const std::optional<std::string>& uid) const {
  RootListing survey;
  if (!fd_) return survey;
  // A listing may miss an entry that is being replaced.
  const auto held = BIVY_TRY(lock());
  const auto prefix = uid ? stemOf(*uid, {}) + '.' : "";
  for (const auto& name : BIVY_TRY(listNames(fd_, path_))) {
    if (!name.starts_with(prefix) || !name.ends_with(kMarkSuffix)) continue;
    auto record = readMark(name);
    if (!record) {
      survey.unreadable.push_back(std::move(record).error());
    } else if (*record && (!uid || (*record)->mark.uid == *uid)) {
      survey.records.push_back(std::move(**record));
    }
  }
  return survey;
}

Result<std::optional<Record>> Root::read(const std::string& uid, const PartKey& key) const {
  if (!fd_) return std::nullopt;
  auto record = BIVY_TRY(readMark(stemOf(uid, key) + kMarkSuffix));
  if (record && (record->mark.uid != uid || record->mark.part != key.text())) return std::nullopt;
  return record;
}

Result<std::optional<Record>> Root::readMark(const std::string& name) const {
  const auto text = BIVY_TRY(readLink(fd_, name));
  if (!text || !text->starts_with(kMagic)) return std::nullopt;

  int format = 0;
  const char* end = text->data() + text->size();
  const char* json = std::from_chars(text->data() + kMagic.size(), end, format).ptr;
  if (format > kFormat) {
    return refuse(ErrorClass::Fatal, "the mark {} is in format {}; use the newer bivy that made it",
                  pathOf(name), format);
  }
  auto record = fromJsonText<Record>({json, end});
  if (format != kFormat || !record) {
    return refuse(ErrorClass::Fatal, "the mark {} is damaged; remove it and its part by hand",
                  pathOf(name));
  }
  // A copy under another name owns nothing.
  if (stemOf(record->mark) + kMarkSuffix != name) return std::nullopt;
  return *std::move(record);
}

Result<bool> Root::occupied(const std::string& stem) const {
  if (!fd_) return false;
  for (const char* suffix : kSuffixes) {
    if (BIVY_TRY(typeOf(fd_, stem + suffix))) return true;
  }
  return BIVY_TRY(typeOf(fd_, stem)).has_value();
}

Result<> Root::write(const Lock& /*lock*/, const Record& record) const {
  const auto text = fmt::format("{}{} {}", kMagic, kFormat, serialize(toJson(record)));
  const auto stem = stemOf(record.mark);
  const auto name = stem + kMarkSuffix;
  const auto link = [&](const std::string& as) {
    return ::symlinkat(text.c_str(), fd_.get(), as.c_str()) == 0;
  };

  if (link(name)) return {};
  if (errno == EEXIST) {
    const auto next = stem + kNextMarkSuffix;
    ::unlinkat(fd_.get(), next.c_str(), 0);
    if (link(next) && ::renameat(fd_.get(), next.c_str(), fd_.get(), name.c_str()) == 0) return {};
  }
  if (errno != ENAMETOOLONG) return cannot("write", pathOf(name));
  return refuse(ErrorClass::Invalid,
                "a mark of {} bytes is too long for the file system of {}; use shorter labels",
                text.size(), path_);
}

Result<> Root::erase(const Lock& /*lock*/, const Mark& mark) const {
  const auto stem = stemOf(mark);
  for (const char* suffix : kSuffixes) {
    BIVY_TRY(removeTree(fd_, stem + suffix, pathOf(stem + suffix)));
  }
  return {};
}

}  // namespace bivy::local
