// Whether an object will get the mark as bivy hands it out.

#include "plugins/terraform/review/checks.hpp"

#include <algorithm>

namespace bivy::terraform {
namespace {

/// Returns a key of bivy's that the module sets or changes, or empty text.
std::string forbiddenKey(const Context& context, const Object& object) {
  if (isOneOf(object, kTagTypes)) {
    const auto key = object.text("key") + object.text("tag.key");
    return isBivysKey(key) ? key : "";
  }
  auto tags = object.map("tags");
  tags.merge(object.map("tags_all"));
  // An Auto Scaling group has its tags in blocks.
  for (const auto* tag : valuesAt(object.values, "tag")) {
    const auto key = textAt(*tag, "key");
    tags.emplace(key, textAt(*tag, "value"));
  }
  for (const auto& [key, value] : tags) {
    const auto ours = context.allowed.mark.find(key);
    if (isBivysKey(key) && (ours == context.allowed.mark.end() || ours->second != value))
      return key;
  }
  return {};
}

}  // namespace

bool showsMark(const Context& context, const Object& object) {
  return std::ranges::includes(object.map("tags_all"), context.allowed.mark);
}

void checkTags(Context& context, const Object& object, const ProviderBlock& provider) {
  if (const auto key = forbiddenKey(context, object); !key.empty()) {
    context.refuse(object, fmt::format("it gets the tag {}, which only bivy may set; remove that "
                                       "from its tags and from the provider's default_tags",
                                       key));
    return;
  }
  if (!takesDefaultTags(object) || showsMark(context, object) || isOneOf(object, kBucketContents)) {
    return;
  }
  // The plan shows no tags if one of them is unknown, and also if there are none.
  if (!object.isUnknown("tags_all") || !(provider.showsMark || object.isUnknown("tags"))) {
    context.refuseOnce(
        provider.title, object.address,
        fmt::format(
            "{} does not give it bivy's mark; use version 5.62 of the AWS provider or a later "
            "one, let no ignore_tags hide the keys under bivy.dev/, and let no wrapper "
            "script drop the variables TF_AWS_DEFAULT_TAGS_*",
            provider.title));
    return;
  }
  const auto& configuration = context.configuration;
  const auto origins =
      configuration.originsOf(configuration.declarationOf(object.resource), "tags");
  if (provider.mayOverrideMark || std::ranges::any_of(origins.texts, isBivysKey)) {
    context.refuse(
        object,
        "its tags may have a key under bivy.dev/, which only bivy may set; remove that key");
  } else if (provider.mayIgnoreMark && !provider.showsMark) {
    context.refuseOnce(
        provider.title, provider.title,
        "bivy cannot tell whether ignore_tags hides its mark; write the keys as a plain list");
  }
}

}  // namespace bivy::terraform
