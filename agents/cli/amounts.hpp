#pragma once

// Lengths of time, sums of money and texts, rounded or cut for people.

#include <bivy/messages.hpp>

#include <optional>
#include <string>
#include <vector>

namespace bivy::cli {

/// Returns such as `40ms`, `2.5s` or `12m5s`.
std::string describeTime(Duration time);

/// Returns at most two units, and no seconds above two minutes: `45s`, `3h12m`, `2d4h`.
std::string describeAge(Duration age);

/// Returns such as `1 part` or `3 parts`.
std::string countOf(std::size_t count, std::string_view noun);

/// Returns the text as one printable line of at most so many columns.
std::string shorten(std::string_view text, std::size_t columns);

/// The sum of some charges.
struct Total {
  /// It is absent if nothing has a price.
  std::optional<double> dollars;
  /// What the sum leaves out.
  std::vector<std::string> unpriced;

  /// Adds the charges for that long. With no charges, `whose` becomes unpriced.
  void add(const std::vector<Charge>& charges, const std::string& whose, Duration time = 1h);

  /// A sum of zero that leaves something out is no price.
  bool hasPrice() const { return dollars && (*dollars != 0 || unpriced.empty()); }
  /// Returns such as `$0.347`, with a `+` if it leaves something out; or `no price`.
  std::string rate() const;
  /// Returns whole cents, as `about $1.39`, `at least $1.39` or `less than $0.01`. It needs
  /// `dollars`.
  std::string about() const;
};

}  // namespace bivy::cli
