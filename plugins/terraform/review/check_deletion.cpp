// What a module says to keep, and what would stop a destroy.

#include "plugins/terraform/review/checks.hpp"

#include <algorithm>

namespace bivy::terraform {
namespace {

/// Returns true if a CloudFormation template keeps or snapshots a resource that its stack deletes.
bool hasKeepingPolicy(std::string_view body) {
  constexpr std::string_view kKey = "DeletionPolicy";
  for (auto at = body.find(kKey); at != std::string_view::npos; at = body.find(kKey, at + 1)) {
    const auto value =
        body.substr(std::min(body.size(), body.find_first_not_of("\"': \t\r\n", at + kKey.size())));
    if (value.starts_with("Retain") || value.starts_with("Snapshot")) return true;
  }
  return false;
}

/// bivy refuses to keep what removal by marks would take. Of the rest, it names what does not go
/// with a container.
void keep(Context& context, const Object& object, std::string_view setting) {
  if (removableType(object) != nullptr) {
    context.refuse(object, fmt::format("{} asks to keep it, but bivy removes all that has its "
                                       "mark; remove that setting",
                                       setting));
  } else if (context.coverage.ofContainers(object) == Cover::None) {
    context.result.kept.push_back(fmt::format("{} stays, because of {}", object.address, setting));
  }
}

void checkFinalSnapshot(Context& context, const Object& object, const FinalSnapshot& snapshot) {
  const auto isSet = [&](std::string_view name) {
    return object.isOn(name) || !object.text(name).empty() || context.isSetLater(object, name);
  };
  if (snapshot.skip.empty() ? !isSet(snapshot.take) : object.isOn(snapshot.skip)) return;
  const auto advice = snapshot.skip.empty() ? fmt::format("remove {}", snapshot.take)
                                            : fmt::format("set {} = true", snapshot.skip);
  if (!snapshot.name.empty() && !isSet(snapshot.name)) {
    context.refuse(
        object,
        "the provider cannot destroy it, as it wants a final snapshot and has no name for one; " +
            advice);
  } else if (removableType(object) != nullptr) {
    context.refuse(
        object,
        "it asks for a final snapshot, which removal by marks would not take, or would delete; " +
            advice);
  } else {
    context.result.kept.push_back(object.address + " leaves a final snapshot, which stays");
  }
}

}  // namespace

void checkLifecycle(Context& context, const Object& object) {
  const auto declaration = context.configuration.declarationOf(object.resource);
  const auto mayBe = [&](const hcl::Block& lifecycle, std::string_view name, bool value) {
    const auto* argument = lifecycle.argument(name);
    if (argument == nullptr) return false;
    const auto found = context.configuration.evaluate(*declaration.module, *argument);
    return found != Json(!value) && found != Json(value ? "false" : "true");
  };
  for (const auto* block : declaration.blocks) {
    for (const auto& lifecycle : hcl::nested(*block, "lifecycle")) {
      if (mayBe(*lifecycle.body, "prevent_destroy", true)) {
        context.refuse(object,
                       "prevent_destroy would stop the module's destroy; remove it, and use `bivy "
                       "protect` to keep the resource");
      }
      if (mayBe(*lifecycle.body, "destroy", false) && !needsNoMark(object)) {
        keep(context, object, "destroy = false");
      }
    }
  }
}

void checkDeletion(Context& context, const Object& object) {
  for (const auto name : split(kKeepSwitches, ' ')) {
    if (object.isOn(name)) keep(context, object, name);
  }
  if (isOneOf(object, "cloudformation_stack") && hasKeepingPolicy(object.text("template_body"))) {
    keep(context, object, "a DeletionPolicy in its template");
  }
  for (const auto name : split(kProtectionSwitches, ' ')) {
    // Auto Scaling terminates a template's instances even if they are protected.
    if (!object.isOn(name) || isOneOf(object, "launch_template")) continue;
    context.refuse(object, fmt::format("{} would make AWS refuse to delete it; turn that off, and "
                                       "use `bivy protect` to keep the resource",
                                       name));
  }
  if (const auto* snapshot = finalSnapshotOf(object))
    checkFinalSnapshot(context, object, *snapshot);
}

}  // namespace bivy::terraform
