#pragma once

// Decides which objects of a plan or a state would go with the mark.

#include "plugins/terraform/review/configuration.hpp"
#include "plugins/terraform/review/types.hpp"

namespace bivy::terraform {

/// Ordered from the worst to the best.
enum class Cover {
  None,
  /// The object or its container has the mark, but only the program can remove it.
  NeedsProgram,
  /// Removal by marks leaves nothing of the object.
  Whole,
};

/// Returns true if the object's type takes the provider's default tags.
bool takesDefaultTags(const Object& object);

class Coverage {
 public:
  /// `configuration` is null for a state, whose values are all known. Both must outlive this.
  /// `textMark` is the short form of a plan's mark.
  Coverage(const std::vector<Object>& objects, const Configuration* configuration,
           std::string textMark = {});

  Cover of(const Object& object);
  /// Returns the worst cover among the objects that this one lives in or links.
  Cover ofContainers(const Object& object);

  /// Where an unknown argument gets its value.
  struct Unknowns {
    /// Each object with the attribute that is read from it.
    std::vector<std::pair<const Object*, std::string>> reads;
    std::set<std::string> functions;

    /// If true, the argument is not set, and it is unknown because the provider computes it.
    bool empty() const;
  };

  /// Looks through each object whose attribute only repeats an argument, unless it is one of
  /// `stopAt`.
  Unknowns unknownsOf(const Object& object, std::string_view path, std::string_view stopAt) const;

 private:
  Cover judge(const Object& object);
  /// Returns no value if the attribute is not set.
  std::optional<Cover> ofAttribute(const Object& object, std::string_view path,
                                   const Container& container);
  Cover ofKnown(const Object& object, std::string_view value, const Container& container);
  Cover ofUnknown(const Unknowns& unknowns, const Container& container);
  bool dependsOn(const Object& object, const Object& other);

  const Configuration* configuration_;
  std::string textMark_;
  std::multimap<std::string, const Object*> byResource_;
  std::multimap<std::string, const Object*, std::less<>> byIdentifier_;
  std::map<const Object*, Cover> judged_;
  std::map<std::string, std::set<std::string>> dependencies_;
};

}  // namespace bivy::terraform
