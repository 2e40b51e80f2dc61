#pragma once

// What the plans of the eks and karpenter providers are built with.

#include "plugins/aws/eks/members.hpp"

#include <algorithm>

namespace bivy::eks {

using Keys = std::vector<std::string>;

template <class T>
std::vector<T> concat(std::vector<T> first, const std::vector<T>& second) {
  first.insert(first.end(), second.begin(), second.end());
  return first;
}

/// Builds a plan whose parts are in an order in which they could be made.
struct PartsBuilder {
  /// These settings come from the config, and apply to every part that takes them.
  aws::Tags commonTags;
  std::optional<std::string> permissionsBoundary;
  Plan plan;

  /// Adds a part that cannot outlive `goesWith`, and waits for those and `alsoNeeds`.
  template <class Spec>
  std::string add(std::string key, const char* kind, const Spec& spec, const Keys& goesWith = {},
                  const Keys& alsoNeeds = {}) {
    plan.parts.push_back({key, kind, sdk::toObject(spec), concat(goesWith, alsoNeeds), goesWith});
    return key;
  }

  /// Adds an empty instance profile by whose `tag` a listing finds the part `key`, which must need
  /// it.
  std::string addPointer(const std::string& key, const char* tag, const std::string& value) {
    return add(key + aws::kPointerSuffix, aws::kInstanceProfile,
               aws::InstanceProfileSpec{tags({{tag, value}})});
  }

  /// The config's tags, and `more`, which win.
  aws::Tags tags(aws::Tags more = {}) const {
    more.insert(commonTags.begin(), commonTags.end());
    return more;
  }

  /// The same for tags that the user gave at `field`, which are checked.
  Result<aws::Tags> checkedTags(const aws::Tags& more, const std::string& field) const;
};

/// Returns a key for `text`. It is short, and different in any case of letters, as the name of a
/// role must be.
std::string keyWord(const std::string& text);

/// Leaves out empty lists and objects, which AWS does not always take for absent ones.
JsonObject withoutEmpty(const JsonObject& settings);

/// `Spec::settings` from a struct that is named as the EKS API is.
template <class T>
JsonObject settingsOf(const T& value) {
  return withoutEmpty(sdk::toObject(value));
}

std::string upperCase(std::string text);

/// Refuses a list at `field` in which two items have the same `identity`.
template <class T, class Identity = std::identity>
Result<> requireDistinct(const std::vector<T>& items, const std::string& field,
                         std::string_view member = "", Identity identity = {}) {
  for (auto item = items.begin(); item != items.end(); ++item) {
    const std::string name = std::invoke(identity, *item);
    if (std::ranges::find(items.begin(), item, name, identity) == item) continue;
    return invalidField(fmt::format("{}[{}]{}", field, item - items.begin(), member),
                        name + " is listed twice");
  }
  return {};
}

/// Refuses taints that Kubernetes would.
Result<> checkTaints(const std::vector<Taint>& taints, const std::string& field);

struct Given {
  const char* name;
  bool isGiven;
};

/// Refuses `first` together with any of `others`. All are members of the object at `field`.
Result<> requireAlone(const std::string& field, Given first, std::initializer_list<Given> others);

/// A role, and the parts that must be ready before it is used.
struct PlannedRole {
  aws::RoleRef ref;
  Keys parts;
};

/// What a role is for.
struct RolePurpose {
  /// The start of its parts' keys.
  std::string name;
  /// Who may assume it.
  aws::RoleSpec trust;
  /// The policies that it cannot do without, by the keys of their attachments.
  StringMap policies;
};

Result<PlannedRole> addRole(PartsBuilder& builder, const RolePurpose& purpose,
                            const RoleConfig& config, const std::string& field);

/// Returns an inline policy that also allows `actions`.
JsonObject withStatement(const std::optional<JsonObject>& policy, const Names& actions,
                         const std::string& resource = "*");

RolePurpose nodePurpose(const std::string& name);

}  // namespace bivy::eks
