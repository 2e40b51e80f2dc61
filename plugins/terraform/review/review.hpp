#pragma once

// Reads a plan before it is applied, and a state before it is resumed or destroyed.
// docs/providers/terraform-plans.md gives the rules.

#include "plugins/aws/session.hpp"

#include <bivy/json.hpp>
#include <bivy/messages.hpp>

#include <optional>
#include <set>
#include <string>
#include <vector>

namespace bivy::terraform {

/// What the resource's config lets a plan do.
struct Allowed {
  std::string account;
  /// Empty if the config has no region, so that any AWS object is refused.
  std::vector<std::string> regions;
  /// The tags that the program gets in `TF_AWS_DEFAULT_TAGS_*`.
  StringMap mark;
};

/// A name whose create would take over an object that has it already.
struct NameToCheck {
  std::string address;
  std::string region;
  std::string kind;
  std::string name;
};

struct Review {
  /// Each names the address, the reason and what to do.
  std::vector<std::string> refusals;
  /// The addresses that no mark covers. They need `allowUnmarked`.
  std::vector<std::string> unmarked;
  /// The addresses that are marked, but of a kind that bivy cannot remove by its mark.
  std::vector<std::string> needProgram;
  /// What the module says to keep, as whole sentences for the user.
  std::vector<std::string> kept;
  /// The plan is safe only if `checkName` passes each of these.
  std::vector<NameToCheck> names;
};

/// `plan` is what `show -json` prints. `sources` has the text of each .tf, .tofu and .json file of
/// the module and its child modules, by path. Fails only if `plan` is not a plan that bivy can
/// read.
Result<Review> review(const Json& plan, const StringMap& sources, const Allowed& allowed);

/// Returns a refusal if an object has the name and lacks the mark of `uid`. `session` must be in
/// the name's region.
Result<std::optional<std::string>> checkName(aws::Session& session, const NameToCheck& name,
                                             const std::string& uid);

/// What a state file holds.
class State {
 public:
  /// `tfstate` is the file itself, in version 4 of its format.
  static Result<State> read(const Json& tfstate);

  /// Returns true if the state has no managed objects.
  bool empty() const { return empty_; }

  /// Asks what the state's CloudFormation stacks in the session's region have made. It makes no
  /// call if there are none. Until every stack has been read, `holds` is true of all that a stack
  /// could have made.
  Result<> readStacks(aws::Session& session);

  /// Returns true if the state has that object or one that made it, such as an instance for its
  /// volumes and interfaces, a group for its instances, or a stack for its contents. Debris is
  /// never held.
  bool holds(const Found& found) const;

  /// Returns true if the state has an object of a type such as `aws_eks_cluster`.
  bool has(const std::string& type) const;
  /// Returns true if the state may have the object at that address of a plan.
  bool mayHave(std::string_view address) const;

  /// Returns true if removal by marks alone leaves nothing of the state.
  bool goesByMarks() const { return goesByMarks_; }

 private:
  /// The ids and ARNs of the state's objects, and of what they have made.
  std::set<std::string> ids_;
  /// The objects whose ids are names, which objects of two kinds may share.
  std::set<ObjectRef> named_;
  /// The ARNs of the stacks whose contents are not known yet.
  std::set<std::string> unreadStacks_;
  /// What CloudFormation calls its stacks' contents: an id, or the name that ends an ARN.
  std::set<std::string> stackContents_;
  /// The type and name of each resource that has objects, such as `aws_vpc.main`.
  std::set<std::string> resources_;
  bool empty_ = true;
  bool goesByMarks_ = true;
};

}  // namespace bivy::terraform
