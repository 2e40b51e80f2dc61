#pragma once

// These functions compare a provider's plan with the journal, and write the plan into it.

#include "core/lifecycle/context.hpp"
#include "core/model/record.hpp"

#include <string>
#include <vector>

namespace bivy {

enum class Change { Create, Keep, Replace, Remove, Update };
BOOST_DESCRIBE_ENUM(Change, Create, Keep, Replace, Remove, Update)
template <>
inline constexpr bool kLowerCamelCase<Change> = true;

struct PartChange {
  std::string key;
  std::string kind;
  std::vector<std::string> needs;
  Change change = Change::Create;
  /// The change takes a ready part away, which needs `--replace`.
  bool destructive = false;
};
BOOST_DESCRIBE_STRUCT(PartChange, (), (key, kind, needs, change, destructive))

/// Puts the parts in dependency order, or refuses a plan that cannot be walked.
Result<Plan> checkPlan(Plan plan, const std::vector<KindInfo>& kinds);

/// Returns the change to each part: the plan's parts in its order, then those that it drops.
std::vector<PartChange> compare(const Journal& journal, const Plan& plan);

/// Refuses changes that are destructive, and names them.
Result<> refuseDestructive(const std::vector<PartChange>& changes,
                           std::string_view cause = "the changed config");

/// Writes the plan into the journal. What it replaces or drops must be gone.
void adopt(LifecycleContext& context, Record& record, const Plan& plan);

/// Whether a value of `Plan::outputs` stands for an output of a part, whose shape is not known yet.
bool isPartOutput(const Json& form);

/// Returns the resource's outputs, as far as its ready parts give them.
JsonObject formOutputs(const JsonObject& outputTemplate, const Journal& journal);

/// Returns the names that the part of `Plan::outputsOf` has reported as secret.
std::vector<std::string> reportedSecrets(const JsonObject& outputTemplate, const Journal& journal);

}  // namespace bivy
