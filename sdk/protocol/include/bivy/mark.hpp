#pragma once

#include <bivy/json.hpp>
#include <bivy/time.hpp>

#include <algorithm>
#include <optional>
#include <string>

namespace bivy {

/// The half of a mark that can be rewritten.
struct Terms {
  /// Absent: never.
  std::optional<Time> expires;
  /// Protected or released: sweep leaves it alone.
  bool hold = false;
  StringMap labels;

  bool operator==(const Terms&) const = default;
};
BOOST_DESCRIBE_STRUCT(Terms, (), (expires, hold, labels))

/// Who asked for a resource, and when. It is for people to read, and decides nothing. Its texts
/// have only ASCII letters, digits, spaces and `_.:/=+-@`, and may be empty.
struct Origin {
  /// At most 64 characters. A claim from a pool changes it.
  std::string owner;
  /// The address of the CI job, in at most 256 characters. A claim changes it too.
  std::string job;
  std::optional<Time> createdAt;

  bool operator==(const Origin&) const = default;
};
BOOST_DESCRIBE_STRUCT(Origin, (), (owner, job, createdAt))

/// Ownership, written on a part in the call that creates it.
struct Mark {
  std::string uid;
  /// `namespace/name`.
  std::string name;
  std::string provider;
  std::string part;
  int attempt = 0;
  /// Always there in a request. In a listing, absent for links, debris and compact marks.
  std::optional<Terms> terms;
  /// Write it beside the terms, as far as there is room.
  std::optional<Origin> origin;

  bool operator==(const Mark&) const = default;
};
BOOST_DESCRIBE_STRUCT(Mark, (), (uid, name, provider, part, attempt, terms, origin))

/// The twelve digits of a uid that go into names.
inline std::string shortUid(std::string uid) {
  std::erase(uid, '-');
  return uid.substr(0, 12);
}

}  // namespace bivy
