#pragma once

// Reading another tool's document so that nothing in it can be overlooked: a value counts as
// honoured only once it has been taken, and `Source::reportRest` names all the others.

#include "agents/import/import.hpp"

#include <map>
#include <optional>
#include <set>
#include <string>
#include <vector>

namespace bivy::import {

/// Where a translation's problems and warnings go.
struct Report {
  std::string file;
  Options options;
  Problems problems;
  Problems warnings;
};

class Field;

/// A foreign document, and how much of it has been read. Its fields must not outlive it.
class Source {
 public:
  /// `rootPath` is where the document lies, if it is inside another.
  Source(const Document& document, Report& report, std::string rootPath = "")
      : document_(document), report_(report), rootPath_(std::move(rootPath)) {}

  Field root();
  void reportRest();

  /// Every path that was asked for, written or not.
  const std::set<std::string>& asked() const { return asked_; }

 private:
  friend class Field;

  const Document& document_;
  Report& report_;
  std::string rootPath_;
  std::set<std::string> asked_;
  std::set<const Json*> taken_;
  /// The mappings and lists that were looked into, with the names that are known in each.
  std::map<const Json*, std::vector<std::string>> opened_;
};

/// A place in a Source, whether or not anything is written there. A value of the wrong type is
/// reported, and then reads as absent.
class Field {
 public:
  /// False for null and for empty text too, as both tools read those as "not set".
  explicit operator bool() const;
  bool isMapping() const { return value_ != nullptr && value_->is_object(); }
  bool isList() const { return value_ != nullptr && value_->is_array(); }
  /// The value, without taking it.
  const Json& peek() const;
  const std::string& key() const { return key_; }
  Position position() const;
  Report& report() const { return source_->report_; }

  // These look inside, and take nothing.
  Field operator[](std::string_view key) const;
  std::vector<Field> items() const;
  std::vector<Field> members() const;

  // These take the value, with all that is inside it.
  const Json& take() const;
  std::string text() const;
  std::optional<bool> flag() const;
  std::optional<std::int64_t> integer() const;

  /// Takes a value that says what bivy does anyway. Any other is unsupported.
  void restates(const Json& usual, std::string_view why) const;
  /// Members that the other tool has and bivy lacks, so that they are not called misspelt.
  void lacks(std::initializer_list<std::string_view> keys) const;
  /// The same for one member, with a reason or advice.
  void lacks(std::string_view key, std::string_view why) const;

  void unsupported(std::string_view why) const;
  void reject(std::string message) const;
  void warn(std::string message) const;

 private:
  friend class Source;

  Field(Source& source, const Json* value, std::string path, std::string key = "")
      : source_(&source), value_(value), path_(std::move(path)), key_(std::move(key)) {}

  Field member(std::string_view key) const;
  Problem problem(std::string message) const;
  /// Whether it can be looked into as that kind of container.
  bool open(boost::json::kind kind) const;
  void reportRest(const std::vector<std::string>& known) const;

  Source* source_;
  const Json* value_;
  std::string path_;
  std::string key_;
};

/// It asks for nothing, whatever the field means: null, or an empty text, list or mapping.
bool isBlank(const Json& value);

/// Refuses a field that still holds a shell variable such as `${CLUSTER_NAME}`.
bool rejectUnfilled(const Field& field);

}  // namespace bivy::import
