#pragma once

#include <bivy/error.hpp>

#include <unistd.h>

#include <cstdio>
#include <string>
#include <utility>

namespace bivy {

/// Owns a file descriptor.
class Fd {
 public:
  Fd() = default;
  explicit Fd(int fd) : fd_(fd) {}
  Fd(Fd&& other) noexcept : fd_(std::exchange(other.fd_, -1)) {}
  Fd& operator=(Fd&& other) noexcept {
    std::swap(fd_, other.fd_);
    return *this;
  }
  ~Fd() {
    if (fd_ >= 0) ::close(fd_);
  }

  int get() const { return fd_; }
  explicit operator bool() const { return fd_ >= 0; }

 private:
  int fd_ = -1;
};

inline constexpr std::size_t kMaxFileBytes = 16 << 20;

/// Reads a file or a pipe to its end, and refuses more than `kMaxFileBytes`.
Result<std::string> readFile(const std::string& path);
/// Reads an open stream in the same way. A null `stream` is reported with `errno`.
Result<std::string> readFile(const std::string& name, std::FILE* stream);

/// Replaces a file with one that only its owner can read. A reader sees the old text or the new.
Result<> writePrivately(const std::string& path, std::string_view text);

}  // namespace bivy
