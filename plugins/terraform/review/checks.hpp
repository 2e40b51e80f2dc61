#pragma once

// The checks that the review makes of each object in a plan.

#include "plugins/terraform/review/coverage.hpp"
#include "plugins/terraform/review/provider_block.hpp"

namespace bivy::terraform {

struct Context {
  const Configuration& configuration;
  const Allowed& allowed;
  Coverage coverage;
  Review& result;
  /// The subjects and reasons of the refusals so far.
  std::set<std::pair<std::string, std::string>> refused;

  /// The instances of a resource that are refused for one reason share one refusal.
  void refuse(const Object& object, std::string_view reason) {
    refuseOnce(object.resource, object.address, reason);
  }
  void refuseOnce(const std::string& subject, std::string_view address, std::string_view reason);

  /// Returns true if the module sets the argument to a value that only the apply will know.
  bool isSetLater(const Object& object, std::string_view path) const {
    return object.isUnknown(path) && !coverage.unknownsOf(object, path, "*").empty();
  }
};

/// Returns true if the plan shows the whole mark among the object's tags.
bool showsMark(const Context& context, const Object& object);
/// Refuses an object that takes default tags and might not get the mark as it is.
void checkTags(Context& context, const Object& object, const ProviderBlock& provider);

/// Refuses an object that is not created, but is a stranger's. Returns false if it did.
bool checkTakeOver(Context& context, const Object& object);
/// Lists the name of a new object whose create would adopt an older one, or refuses the object.
void checkAdoption(Context& context, const Object& object, const std::string& region);

/// Reads the `lifecycle` block of an object of any provider.
void checkLifecycle(Context& context, const Object& object);
/// Reads the arguments that keep or protect an AWS object.
void checkDeletion(Context& context, const Object& object);

}  // namespace bivy::terraform
