#pragma once

// The checks. Each throws a Violation at the first rule that it finds broken.

#include "agents/verify/life.hpp"

#include <string>
#include <vector>

namespace bivy::verify {

/// What a check that found no fault has to add.
struct Remark {
  std::string text;
  /// It could not do all that it is meant to.
  bool incomplete = false;
};

/// A step in a resource's first life, which no fault is injected into.
struct BasicCheck {
  const char* name;
  /// `neighbour` is a second life of the same manifest, which one of the checks uses.
  Remark (*run)(Life& life, Life& neighbour);
};

/// In order: they create it, inspect it, and destroy it.
const std::vector<BasicCheck>& basicChecks();

/// A further life, under faults.
struct Trial {
  /// The trials of one family differ only in their part.
  std::string family;
  Script script;
  bool losesState = false;

  std::string name() const { return script.part.empty() ? family : family + ':' + script.part; }
  void run(Life& life) const;
};

/// All that there are for a plan with these keys.
std::vector<Trial> trialsFor(const std::vector<std::string>& parts);

}  // namespace bivy::verify
