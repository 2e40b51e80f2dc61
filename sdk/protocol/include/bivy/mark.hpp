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

  bool operator==(const Mark&) const = default;
};
BOOST_DESCRIBE_STRUCT(Mark, (), (uid, name, provider, part, attempt, terms))

/// The twelve digits of a uid that go into names.
inline std::string shortUid(std::string uid) {
  std::erase(uid, '-');
  return uid.substr(0, 12);
}

}  // namespace bivy
