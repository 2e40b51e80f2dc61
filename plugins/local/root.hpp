#pragma once

// The folder that holds all parts and their marks.
//
// A part's entries share a stem. Its mark, `<stem>.mark`, is a symlink whose target is the text of
// the mark: the one thing that every Linux file system makes, with its content, in a single call.
// It is written before the other entries and removed after them.

#include "plugins/local/posix.hpp"

#include <bivy/host.hpp>
#include <bivy/mark.hpp>

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

namespace bivy::local {

/// What a process is given before it starts, and how far its end has come.
struct Run {
  /// See `supervisor::kTagLimit`.
  std::int64_t tag = 0;
  std::optional<int> port;
  Time started;
  /// When it was sent SIGTERM.
  std::optional<Time> terminated;
};
BOOST_DESCRIBE_STRUCT(Run, (), (tag, port, started, terminated))

/// The content of a mark.
struct Record {
  Mark mark;
  std::optional<Run> run;
};
BOOST_DESCRIBE_STRUCT(Record, (), (mark, run))

/// A part's key, `kind` or `kind/subject`, taken apart. The subject is a path or a process name.
struct PartKey {
  std::string kind;
  std::string subject;

  static PartKey parse(std::string_view text);
  std::string text() const;
};

/// Returns the name of a part's entries without their suffixes. It is never a path.
std::string stemOf(const std::string& uid, const PartKey& key);
std::string stemOf(const Mark& mark);

inline constexpr const char* kDraftSuffix = ".draft";
inline constexpr const char* kLogSuffix = ".log";

struct RootListing {
  std::vector<Record> records;
  /// Marks that are damaged, or in a newer format.
  std::vector<Error> unreadable;
};

class Root {
 public:
  /// Excludes other threads and processes. It leaves no file, and dies with its last descriptor.
  class Lock {
   public:
    explicit Lock(Fd fd) : fd_(std::move(fd)) {}
    Lock(Lock&&) = default;
    ~Lock();

    const Fd& fd() const { return fd_; }

   private:
    Fd fd_;
  };

  /// Refuses a folder that another user could change. One that does not exist holds nothing.
  static Result<Root> open(const std::string& path);

  /// Makes the folder if it does not exist.
  Result<> make();

  const Fd& fd() const { return fd_; }
  std::string pathOf(const std::string& name) const;

  /// Holders only make a few system calls, so after a short wait this fails as `Transient`.
  Result<Lock> lock() const;

  /// The marks of one uid, or of all.
  Result<RootListing> survey(const std::optional<std::string>& uid) const;

  /// Nothing if there is no mark, or if it is that of another uid or part.
  Result<std::optional<Record>> read(const std::string& uid, const PartKey& key) const;

  /// Whether any entry has this stem, ours or not.
  Result<bool> occupied(const std::string& stem) const;

  /// Makes or replaces a mark, atomically.
  Result<> write(const Lock& lock, const Record& record) const;

  /// Removes the entries that accompany a mark, and then the mark.
  Result<> erase(const Lock& lock, const Mark& mark) const;

 private:
  Root(std::string path, Fd fd) : path_(std::move(path)), fd_(std::move(fd)) {}

  Result<std::optional<Record>> readMark(const std::string& name) const;

  std::string path_;
  Fd fd_;
};

/// What the kinds work with during one call.
class Session {
 public:
  Session(Host& callHost, Root openRoot) : host(callHost), root(std::move(openRoot)) {}

  /// Taken once, so that all kinds list the same instant.
  const Result<RootListing>& survey(const std::optional<std::string>& uid) {
    if (!survey_) survey_ = root.survey(uid);
    return *survey_;
  }

  Host& host;
  Root root;

 private:
  std::optional<Result<RootListing>> survey_;
};

}  // namespace bivy::local
