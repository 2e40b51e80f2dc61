#pragma once

// These classes read another tool's document so that nothing in it can be overlooked: a value
// counts as honoured only once it has been taken, and `Source::reportUnread` names all the others.

#include "agents/import/import.hpp"

#include <map>
#include <optional>
#include <set>
#include <string>
#include <vector>

namespace bivy::import {

/// The settings and diagnostics of one file's translation. Sets drop repeated reports.
struct Context {
  std::string file;
  Options options;
  std::set<Problem> problems;
  std::set<Problem> warnings;
};

class Field;

/// A foreign document, and how much of it has been read. Its fields must not outlive it.
class Source {
 public:
  /// `rootPath` is where the document lies, if it is inside another.
  Source(const Document& document, Context& context, std::string rootPath = "");

  Field root();
  void reportUnread();

  /// Returns every path that was asked for, written or not.
  const std::set<std::string>& requestedPaths() const { return requestedPaths_; }

 private:
  friend class Field;

  const Document& document_;
  Context& context_;
  std::string rootPath_;
  /// eksctl's keys match in any case, and nearly all its fields shape what a test runs on.
  bool isEksctl_;
  std::set<std::string> requestedPaths_;
  std::set<const Json*> taken_;
  /// The mappings and lists that were looked into, with the names that are known in each.
  std::map<const Json*, std::vector<std::string>> opened_;
};

/// A place in a Source, whether or not anything is written there. A value of the wrong type is
/// reported, and then reads as absent.
class Field {
 public:
  /// Whether the field is set. Both tools read null and empty text as "not set".
  explicit operator bool() const;
  bool isMapping() const { return value_->is_object(); }
  bool isList() const { return value_->is_array(); }
  /// Returns the value without taking it.
  const Json& peek() const { return *value_; }
  const std::string& key() const { return key_; }
  Position position() const;
  Context& context() const { return source_->context_; }

  // These look inside, and take nothing.
  Field operator[](std::string_view key) const;
  std::vector<Field> items() const;
  std::vector<Field> members() const;

  // These take the value, with all that is inside it.
  const Json& take() const;
  std::string text() const;
  std::optional<bool> flag() const;
  std::optional<std::int64_t> integer() const;

  /// Takes a field that bivy can honour with one value only. Any other value is unsupported.
  void acceptOnly(const Json& only, std::string_view why) const;
  /// Declares members that the other tool has and bivy lacks, so that they are not called misspelt.
  void unsupportedIfSet(std::initializer_list<std::string_view> keys) const;
  /// Declares one such member, with a reason or advice.
  void unsupportedIfSet(std::string_view key, std::string_view why) const;

  /// Declares a member whose loss would not change what a test runs on, unless it is false.
  void ignorableIfSet(std::string_view key, std::string_view why) const;

  /// Reports a problem. Outside eksctl's files, `ignoreUnsupported` makes that a warning.
  void unsupported(std::string_view why) const;
  void reject(std::string message) const;
  void warn(std::string message) const;

 private:
  friend class Source;

  Field(Source& source, const Json* value, std::string path, std::string key = "")
      : source_(&source), value_(value), path_(std::move(path)), key_(std::move(key)) {}

  Field member(std::string_view key) const;
  void leaveOut(std::string_view why, bool mayBeIgnored) const;
  Problem problem(std::string message) const;
  /// Whether the value is that kind of container. A value of another kind is reported.
  bool open(boost::json::kind kind) const;
  void reportUnread(const std::vector<std::string>& known) const;

  Source* source_;
  /// This points to a shared null if nothing is written.
  const Json* value_;
  std::string path_;
  std::string key_;
};

/// Whether the value is null, or an empty text, list or mapping.
bool isBlank(const Json& value);

/// Refuses a field that still holds a shell variable such as `${CLUSTER_NAME}`, and says if it did.
bool rejectUnfilled(const Field& field);

/// The same for a name or region, in which `$NAME` and `{{ name }}` can only be placeholders too.
bool rejectTemplate(const Field& field);

}  // namespace bivy::import
