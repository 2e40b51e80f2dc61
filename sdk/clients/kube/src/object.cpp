#include <bivy/kube/object.hpp>

namespace bivy::kube {

std::string Metadata::label(const std::string& key) const { return valueOf(labels, key); }
std::string Metadata::annotation(const std::string& key) const { return valueOf(annotations, key); }

bool Metadata::hasFinalizer(std::string_view finalizer) const {
  return std::ranges::find(finalizers, finalizer) != finalizers.end();
}

const Json& valueAt(const Json& object, std::string_view pointer) {
  static const Json kNull;
  boost::json::error_code absent;
  const auto* value = object.find_pointer(pointer, absent);
  return value == nullptr ? kNull : *value;
}

std::string textAt(const Json& object, std::string_view pointer) {
  const auto& value = valueAt(object, pointer);
  return value.is_string() ? std::string(value.get_string()) : "";
}

const JsonArray& itemsAt(const Json& object, std::string_view pointer) {
  static const JsonArray kNone;
  const auto& value = valueAt(object, pointer);
  return value.is_array() ? value.get_array() : kNone;
}

Metadata metadataOf(const Json& object) {
  return fromJson<Metadata>(valueAt(object, "/metadata")).value_or(Metadata{});
}

Conditions conditionsOf(const Json& object) {
  Conditions conditions;
  for (const auto& item : itemsAt(object, "/status/conditions")) {
    if (auto condition = fromJson<Condition>(item)) conditions.push_back(*std::move(condition));
  }
  return conditions;
}

const Condition* findCondition(const Conditions& conditions, std::string_view type) {
  const auto found = std::ranges::find(conditions, type, &Condition::type);
  return found == conditions.end() ? nullptr : &*found;
}

bool isTrue(const Conditions& conditions, std::string_view type) {
  const auto* condition = findCondition(conditions, type);
  return condition != nullptr && condition->status == "True";
}

bool setCondition(Conditions& conditions, Condition condition, Time now) {
  // The API server keeps whole seconds.
  condition.lastTransitionTime = std::chrono::floor<std::chrono::seconds>(now);
  const auto old = std::ranges::find(conditions, condition.type, &Condition::type);
  if (old == conditions.end()) {
    conditions.push_back(std::move(condition));
    return true;
  }
  if (old->status == condition.status) condition.lastTransitionTime = old->lastTransitionTime;
  return std::exchange(*old, condition) != condition;
}

}  // namespace bivy::kube
