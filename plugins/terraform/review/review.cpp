#include "plugins/terraform/review/review.hpp"

#include "plugins/aws/marked/text_mark.hpp"
#include "plugins/terraform/review/checks.hpp"

#include <fmt/ranges.h>

#include <algorithm>

namespace bivy::terraform {
namespace {

/// Turns `module.a["x"].aws_vpc.b[0]` into `module.a.aws_vpc.b`.
std::string withoutKeys(std::string_view address) {
  std::string plain;
  bool inKey = false;
  bool inText = false;
  bool escaped = false;
  for (const char c : address) {
    if (inText) {
      inText = escaped || c != '"';
      escaped = !escaped && c == '\\';
    } else if (inKey) {
      inText = c == '"';
      inKey = c != ']';
    } else if (c == '[') {
      inKey = true;
    } else {
      plain += c;
    }
  }
  return plain;
}

/// Returns the objects that will exist after the apply, and refuses imports and forgetting.
std::vector<Object> readChanges(const Json& plan, Review& result) {
  std::vector<Object> objects;
  for (const auto* entry : valuesAt(plan, "resource_changes")) {
    Object object{.address = textAt(*entry, "address"),
                  .resource = withoutKeys(textAt(*entry, "address")),
                  .type = textAt(*entry, "type"),
                  .provider = withoutRegistry(textAt(*entry, "provider_name")),
                  .isData = textAt(*entry, "mode") != "managed"};
    std::set<std::string> actions;
    for (const auto* action : valuesAt(*entry, "change.actions"))
      actions.insert(textAt(*action, ""));
    object.isNew = actions.contains("create");
    for (const auto* values : valuesAt(*entry, "change.after")) object.values = *values;
    for (const auto* unknown : valuesAt(*entry, "change.after_unknown")) object.unknown = *unknown;

    if (!needsNoMark(object) && !valuesAt(*entry, "change.importing").empty()) {
      result.refusals.push_back(object.address +
                                ": it imports an object that bivy would then destroy; remove the "
                                "import block, or read the object with a data source");
    } else if (!needsNoMark(object) && actions.contains("forget")) {
      result.refusals.push_back(object.address +
                                ": the plan forgets it without destroying it; remove "
                                "`destroy = false` from its removed or lifecycle block");
    } else if (object.values.is_object()) {
      objects.push_back(std::move(object));
    }
  }
  return objects;
}

/// Returns the object's region if that is allowed.
std::optional<std::string> checkRegions(Context& context, const Object& object,
                                        const ProviderBlock& provider) {
  const auto& regions = context.allowed.regions;
  const auto check = [&](const std::string& region) {
    if (std::ranges::find(regions, region) != regions.end()) return true;
    context.refuse(object, fmt::format("it is in {}, where bivy would not look; add that region to "
                                       "otherRegions, or move it to {}",
                                       region, fmt::join(regions, " or ")));
    return false;
  };
  bool replicaIsUnknown = false;
  for (const auto path : split(kReplicaRegions, ' ')) {
    for (const auto& replica : object.texts(path)) check(replica);
    replicaIsUnknown = replicaIsUnknown || context.isSetLater(object, path);
  }
  // Before version 6 of the provider, no resource chooses its region.
  auto region = provider.region;
  if (const auto own = object.text("region"); !own.empty()) {
    region = own;
  } else if (context.isSetLater(object, "region")) {
    region.reset();
  } else if (!region && isOneOf(object, kGlobalTypes)) {
    region = regions.front();
  }
  if (!region || replicaIsUnknown) {
    context.refuse(object,
                   "bivy cannot tell its region before the apply; take that from a variable");
    return std::nullopt;
  }
  return check(*region) ? region : std::nullopt;
}

/// Reads each configuration of the AWS provider that manages an object. Returns them by title.
std::map<std::string, ProviderBlock> readProviders(Context& context,
                                                   const std::vector<Object>& objects) {
  std::map<std::string, ProviderBlock> providers;
  for (const auto& object : objects) {
    if (object.isData || !object.isAws()) continue;
    const auto declaration = context.configuration.providerOf(object.resource);
    const auto [entry, isFirst] = providers.try_emplace(declaration.title);
    auto& provider = entry->second;
    if (isFirst) {
      provider = readProviderBlock(context.configuration, declaration, context.allowed);
      std::ranges::copy(provider.refusals, std::back_inserter(context.result.refusals));
    }
    provider.showsMark = provider.showsMark || showsMark(context, object);
  }
  return providers;
}

void checkInAws(Context& context, const Object& object, const ProviderBlock& provider) {
  const auto region = checkRegions(context, object, provider);
  if (provider.refusals.empty()) checkTags(context, object, provider);
  if (region && object.isNew) checkAdoption(context, object, *region);
  checkDeletion(context, object);
}

}  // namespace

void Context::refuseOnce(const std::string& subject, std::string_view address,
                         std::string_view reason) {
  if (refused.emplace(subject, reason).second) {
    result.refusals.push_back(fmt::format("{}: {}", address, reason));
  }
}

Result<Review> review(const Json& plan, const StringMap& sources, const Allowed& allowed) {
  if (!textAt(plan, "format_version").starts_with("1.") ||
      valuesAt(plan, "configuration").empty()) {
    return refuse(ErrorClass::Fatal, "the program's plan is not in version 1 of the JSON format");
  }
  if (!valuesAt(plan, "deferred_changes").empty()) {
    return refuse(ErrorClass::Invalid, "the plan defers changes, which bivy cannot review");
  }
  Configuration configuration;
  BIVY_TRY(configuration.read(plan, sources));
  Review result;
  const auto objects = readChanges(plan, result);
  Context context{configuration, allowed,
                  Coverage(objects, &configuration, aws::marked::textMarkOf(allowed.mark)), result};

  const auto inAws = std::ranges::find_if(
      objects, [](const Object& each) { return each.isAws() && !each.isData; });
  if (inAws != objects.end() && allowed.regions.empty()) {
    context.refuse(*inAws, "it is in AWS, and the config has no region; set region");
    return result;
  }
  const auto providers = readProviders(context, objects);
  for (const auto& object : objects) {
    if (object.isData || !checkTakeOver(context, object)) continue;
    checkLifecycle(context, object);
    if (object.isAws()) {
      checkInAws(context, object, providers.at(configuration.providerOf(object.resource).title));
    }
    const auto cover = context.coverage.of(object);
    if (cover == Cover::None) result.unmarked.push_back(object.address);
    if (cover == Cover::NeedsProgram) result.needProgram.push_back(object.address);
  }
  return result;
}

}  // namespace bivy::terraform
