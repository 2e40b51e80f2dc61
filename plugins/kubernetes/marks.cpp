#include "plugins/kubernetes/marks.hpp"

#include <charconv>

namespace bivy::kubernetes {
namespace {

constexpr const char* kExpiresKey = "bivy.dev/expires";
constexpr const char* kHoldKey = "bivy.dev/hold";
constexpr const char* kLabelsKey = "bivy.dev/labels";
constexpr const char* kOriginKey = "bivy.dev/origin";
constexpr const char* kHelmPolicy = "helm.sh/resource-policy";

std::optional<Mark> markIn(const StringMap& words) {
  Mark mark{valueOf(words, kUidKey), valueOf(words, kNameKey), valueOf(words, kProviderKey),
            valueOf(words, kPartKey)};
  if (mark.uid.empty() || mark.provider != kProvider) return std::nullopt;
  const auto attempt = valueOf(words, kAttemptKey);
  std::from_chars(attempt.data(), attempt.data() + attempt.size(), mark.attempt);
  // A label's value has dots for the colons of a time.
  auto expires = valueOf(words, kExpiresKey);
  if (expires.find(':') == std::string::npos) std::ranges::replace(expires, '.', ':');
  // An expiry that cannot be read is "never": doubt must not get anything deleted.
  mark.terms = Terms{parseTime(expires), words.contains(kHoldKey),
                     fromJsonText<StringMap>(valueOf(words, kLabelsKey)).value_or(StringMap{})};
  if (const auto origin = fromJsonText<Origin>(valueOf(words, kOriginKey))) mark.origin = *origin;
  return mark;
}

}  // namespace

JsonObject annotationsOf(const Mark& mark) {
  const auto terms = mark.terms.value_or(Terms{});
  return {{kExpiresKey, terms.expires ? formatTime(*terms.expires) : "never"},
          {kHoldKey, terms.hold ? Json("true") : Json()},
          {kLabelsKey, terms.labels.empty() ? Json() : Json(serialize(toJson(terms.labels)))},
          {kOriginKey, mark.origin ? Json(serialize(toJson(*mark.origin))) : Json()}};
}

std::optional<Mark> markOf(const Object& object) {
  if (object.metadata.annotation(kIdKey) != object.id().text()) return std::nullopt;
  return markIn(object.metadata.annotations);
}

StringMap releaseLabels(const Mark& mark) {
  StringMap labels{{kUidKey, mark.uid},
                   {kProviderKey, mark.provider},
                   {kPartKey, mark.part},
                   {kAttemptKey, std::to_string(mark.attempt)}};
  const auto terms = mark.terms.value_or(Terms{});
  if (terms.hold) labels[kHoldKey] = "true";
  if (terms.expires) {
    labels[kExpiresKey] = formatTime(std::chrono::ceil<std::chrono::seconds>(*terms.expires));
    std::ranges::replace(labels[kExpiresKey], ':', '.');
  }
  return labels;
}

std::optional<Mark> releaseMarkOf(const kube::Metadata& secret) {
  return secret.label("owner") == "helm" ? markIn(secret.labels) : std::nullopt;
}

std::string keepRequestOn(const kube::Metadata& metadata) {
  if (metadata.deletionTimestamp) return "";
  if (metadata.annotations.contains(kKeepKey) || metadata.labels.contains(kKeepKey))
    return kKeepKey;
  // Helm ignores the case of the value, and spaces around it.
  auto policy = metadata.annotation(kHelmPolicy);
  std::erase(policy, ' ');
  std::ranges::transform(policy, policy.begin(), [](unsigned char c) { return std::tolower(c); });
  return policy == "keep" ? fmt::format("{}: keep", kHelmPolicy) : "";
}

}  // namespace bivy::kubernetes
