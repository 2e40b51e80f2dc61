// The ways in which a create can get a stranger's object instead of a new one.

#include "plugins/terraform/review/checks.hpp"

#include <algorithm>

namespace bivy::terraform {
namespace {

/// Returns true if an unknown name is one that nothing can have yet: the provider makes it up, or
/// it has a random value or a new object's id in it.
bool hasFreshName(const Context& context, const Object& object, std::string_view attribute,
                  int depth = 0) {
  const auto unknowns = context.coverage.unknownsOf(object, attribute, "");
  if (unknowns.empty() || unknowns.functions.contains("uuid")) return true;
  const auto names = split(kNameAttributes, ' ');
  return std::ranges::any_of(unknowns.reads, [&](const auto& read) {
    const Object& origin = *read.first;
    if (!origin.isNew || !origin.isAws()) return origin.isNew && isLongRandomValue(origin);
    const bool readsId = read.second == "id" || read.second == "arn" ||
                         std::ranges::find(names, read.second) != names.end();
    // The ids of an object that its user has named may be just that name.
    const auto isNotChosen = [&](std::string_view name) {
      return origin.text(name).empty() &&
             (!origin.isUnknown(name) || hasFreshName(context, origin, name, depth + 1));
    };
    return readsId && removableType(origin) != nullptr && depth < 4 &&
           std::ranges::all_of(names, isNotChosen);
  });
}

bool mayAdopt(const Object& object, const std::string& region) {
  if (isOneOf(object, "s3_bucket")) return region == "us-east-1";
  if (isOneOf(object, "ssm_parameter"))
    return object.isOn("overwrite") || object.isUnknown("overwrite");
  return true;
}

bool isOnNewBus(const Context& context, const Object& rule) {
  constexpr std::string_view kBus = "cloudwatch_event_bus";
  const auto reads = context.coverage.unknownsOf(rule, "event_bus_name", kBus).reads;
  return !reads.empty() && std::ranges::all_of(reads, [&](const auto& read) {
    return read.first->isNew && isOneOf(*read.first, kBus);
  });
}

/// Returns what comes before a rule's name in a look-up, or no value if its bus cannot be read.
std::optional<std::string> busPrefix(const Context& context, const Object& rule,
                                     const std::string& region) {
  if (rule.isUnknown("event_bus_name")) return std::nullopt;
  auto bus = rule.text("event_bus_name");
  if (bus.starts_with("arn:")) {
    if (bus.find(fmt::format(":{}:{}:", region, context.allowed.account)) == std::string::npos) {
      return std::nullopt;
    }
    bus.erase(0, bus.find('/') + 1);
  }
  return bus.empty() || bus == "default" ? "" : bus + '/';
}

}  // namespace

bool checkTakeOver(Context& context, const Object& object) {
  if (isOneOf(object, kAccountDefaults)) {
    context.refuse(object,
                   "it takes over a default of the account, which would get bivy's mark; make a "
                   "VPC of your own, or use a data source");
    return false;
  }
  if (isOneOf(object, kTakeOverTypes) && context.coverage.ofContainers(object) == Cover::None) {
    context.refuse(object,
                   "it takes over a part of something that this plan does not make, which would "
                   "get bivy's mark; refer to a resource of this module, or remove it");
    return false;
  }
  return true;
}

void checkAdoption(Context& context, const Object& object, const std::string& region) {
  if (object.isOn("force_overwrite_replica_secret")) {
    context.refuse(object,
                   "force_overwrite_replica_secret may replace someone else's secret; turn it off");
  }
  const auto* type = adoptingType(object);
  if (type == nullptr || !mayAdopt(object, region)) return;
  const auto name = object.text(type->nameAttribute);
  if (name.empty() && hasFreshName(context, object, type->nameAttribute)) return;

  std::optional<std::string> prefix = "";
  if (isOneOf(object, "cloudwatch_event_rule")) {
    if (object.isUnknown("event_bus_name") && isOnNewBus(context, object)) return;
    prefix = busPrefix(context, object, region);
  }
  if (!name.empty() && !type->kind.empty() && prefix) {
    context.result.names.push_back(
        {object.address, region, std::string(type->kind), *prefix + name});
  } else {
    context.refuse(object, fmt::format("its create would take over any object that has its name, "
                                       "and bivy cannot look for one before the apply; put a "
                                       "random_id in its {}",
                                       type->nameAttribute));
  }
}

}  // namespace bivy::terraform
