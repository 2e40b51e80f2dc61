#include "plugins/terraform/review/coverage.hpp"

#include "plugins/aws/session.hpp"
#include "plugins/terraform/review/late_tags.hpp"

#include <algorithm>

namespace bivy::terraform {
namespace {

bool hasMark(const Object& object, bool isPlanned) {
  if (isOneOf(object, "autoscaling_group")) {
    const auto keys = object.texts("tag.key");
    return std::ranges::find(keys, aws::kUidTag) != keys.end();
  }
  // The review refuses a planned object that takes default tags and would lack the mark.
  return isPlanned ? takesDefaultTags(object) : object.map("tags_all").contains(aws::kUidTag);
}

/// Returns the argument that an object's attribute repeats, or empty text.
std::string repeatedArgument(const Object& object, const std::string& attribute) {
  if (object.type == "terraform_data" && attribute == "output") return "input";
  // The id of a bucket's setting is the bucket's name.
  if (isOneOf(object, "s3_bucket_*") && attribute == "id") return "bucket";
  return attribute;
}

}  // namespace

bool takesDefaultTags(const Object& object) {
  const auto* values = object.values.if_object();
  const auto* unknown = object.unknown.if_object();
  return object.isAws() && ((values != nullptr && values->contains("tags_all")) ||
                            (unknown != nullptr && unknown->contains("tags_all")));
}

Coverage::Coverage(const std::vector<Object>& objects, const Configuration* configuration,
                   std::string textMark)
    : configuration_(configuration), textMark_(std::move(textMark)) {
  const auto identifiers = split(kIdentifiers, ' ');
  for (const auto& object : objects) {
    byResource_.emplace(object.resource, &object);
    if (object.isData || !object.isAws()) continue;
    for (const auto path : identifiers) {
      for (const auto& text : object.texts(path)) byIdentifier_.emplace(text, &object);
    }
  }
}

Cover Coverage::of(const Object& object) {
  // The entry is made first, so that objects which name each other do not cover each other.
  const auto [entry, isFirst] = judged_.emplace(&object, Cover::None);
  if (isFirst) entry->second = judge(object);
  return entry->second;
}

Cover Coverage::judge(const Object& object) {
  if (object.isData) return Cover::None;
  if (needsNoMark(object)) return Cover::Whole;
  // A table's replicas get their tags in a later call, if at all.
  if (isOneOf(object, kUnmarkedLaunchers) || !object.texts("replica.region_name").empty()) {
    return Cover::None;
  }
  if (configuration_ != nullptr && isMarkedLate(object, *configuration_, textMark_)) {
    return Cover::None;
  }
  if (isOneOf(object, kContentTypes) || !hasMark(object, configuration_ != nullptr)) {
    return ofContainers(object);
  }
  if (removableType(object) != nullptr) return Cover::Whole;
  return std::max(Cover::NeedsProgram, ofContainers(object));
}

Cover Coverage::ofContainers(const Object& object) {
  const auto containers = containersOf(object);
  auto worst = containers.empty() ? Cover::None : Cover::Whole;
  for (const auto* container : containers) {
    bool isSet = false;
    for (const auto path : split(container->attributes, ' ')) {
      const auto cover = ofAttribute(object, path, *container);
      isSet = isSet || cover.has_value();
      worst = std::min(worst, cover.value_or(Cover::Whole));
    }
    if (!isSet) return Cover::None;
  }
  return worst;
}

std::optional<Cover> Coverage::ofAttribute(const Object& object, std::string_view path,
                                           const Container& container) {
  std::optional<Cover> worst;
  const auto add = [&](Cover cover) { worst = std::min(worst.value_or(cover), cover); };
  for (auto& value : object.texts(path)) {
    if (container.isPath) std::ranges::replace(value, ':', '/');
    auto best = Cover::None;
    for (const auto name :
         container.isPath ? split(value, '/') : std::vector<std::string_view>{value}) {
      best = std::max(best, ofKnown(object, name, container));
    }
    add(best);
  }
  if (object.isUnknown(path)) {
    const auto unknowns = unknownsOf(object, path, container.containerTypes);
    if (!unknowns.empty()) add(ofUnknown(unknowns, container));
  }
  return worst;
}

Cover Coverage::ofKnown(const Object& object, std::string_view value, const Container& container) {
  const auto region = object.text("region");
  auto best = Cover::None;
  for (auto [entry, end] = byIdentifier_.equal_range(value); entry != end; ++entry) {
    const auto& other = *entry->second;
    if (!isOneOf(other, container.containerTypes)) continue;
    const auto otherRegion = other.text("region");
    if (!region.empty() && !otherRegion.empty() && region != otherRegion) continue;
    // A stranger may have the name. Then the container's create fails, and that stops this object
    // only if it waits for the container.
    if (other.isNew && !dependsOn(object, other)) continue;
    best = std::max(best, of(other));
  }
  return best;
}

/// An unknown id comes from something that the apply creates or reads. It is ours if a container of
/// ours can give it, and nothing else can give or choose a stranger's.
Cover Coverage::ofUnknown(const Unknowns& unknowns, const Container& container) {
  std::optional<Cover> worst;
  for (const auto& [origin, attribute] : unknowns.reads) {
    if (origin->isData && onlyComputes(*origin)) continue;
    const auto cover = origin->isAws() ? of(*origin) : Cover::None;
    if (cover == Cover::None) return cover;
    if (isOneOf(*origin, container.containerTypes)) worst = std::min(worst.value_or(cover), cover);
  }
  return worst.value_or(Cover::None);
}

bool Coverage::dependsOn(const Object& object, const Object& other) {
  std::set<std::string> seen{object.resource};
  for (std::vector pending{object.resource}; !pending.empty();) {
    const auto resource = std::move(pending.back());
    pending.pop_back();
    const auto [entry, isFirst] = dependencies_.try_emplace(resource);
    if (isFirst) {
      entry->second = configuration_->dependenciesOf(configuration_->declarationOf(resource));
    }
    if (entry->second.contains(other.resource)) return true;
    for (const auto& next : entry->second) {
      if (seen.insert(next).second) pending.push_back(next);
    }
  }
  return false;
}

bool Coverage::Unknowns::empty() const {
  return reads.empty() && !functions.contains("uuid") && !functions.contains("timestamp") &&
         !functions.contains("bcrypt");
}

Coverage::Unknowns Coverage::unknownsOf(const Object& object, std::string_view path,
                                        std::string_view stopAt) const {
  Unknowns unknowns;
  std::set<std::pair<std::string, std::string>> seen;
  std::vector<std::pair<Declaration, std::string>> pending;
  pending.emplace_back(configuration_->declarationOf(object.resource), path);
  while (!pending.empty()) {
    auto origins = configuration_->originsOf(pending.back().first, pending.back().second);
    pending.pop_back();
    unknowns.functions.merge(origins.functions);
    for (const auto& [resource, attribute] : origins.reads) {
      if (!seen.emplace(resource, attribute).second) continue;
      const auto declaration = configuration_->declarationOf(resource);
      for (auto [entry, end] = byResource_.equal_range(resource); entry != end; ++entry) {
        const auto& origin = *entry->second;
        if (!origin.isUnknown(attribute)) continue;
        auto argument = repeatedArgument(origin, attribute);
        const auto isSet = [&](const hcl::Block* block) {
          return block->argument(argument) != nullptr;
        };
        if (!isOneOf(origin, stopAt) && std::ranges::any_of(declaration.blocks, isSet)) {
          pending.emplace_back(declaration, std::move(argument));
          break;
        }
        unknowns.reads.emplace_back(&origin, attribute);
      }
    }
  }
  return unknowns;
}

}  // namespace bivy::terraform
