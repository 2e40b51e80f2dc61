#pragma once

// Structs to JSON and back, for every type that Boost.Describe knows. Unlike Boost.JSON's own
// conversion, unknown members are skipped and missing ones keep their default, which lets messages
// and stored records grow. A trailing underscore is not part of a member's name.

#include <bivy/error.hpp>
#include <bivy/time.hpp>

#include <boost/describe.hpp>
#include <boost/json/value.hpp>
#include <boost/mp11/algorithm.hpp>

#include <map>
#include <optional>
#include <string>
#include <vector>

namespace bivy {

using Json = boost::json::value;
using JsonObject = boost::json::object;
using JsonArray = boost::json::array;
using StringMap = std::map<std::string, std::string>;

/// Returns the value of a tag, header or setting, or empty text if there is none.
inline std::string valueOf(const StringMap& map, const std::string& key) {
  const auto entry = map.find(key);
  return entry == map.end() ? "" : entry->second;
}

Result<Json> parseJson(std::string_view text);
std::string serialize(const Json& value);

/// Specialise as true for an enum that users spell `perZone`, not `PerZone`.
template <class Enum>
inline constexpr bool kLowerCamelCase = false;

template <class Enum>
std::string enumName(Enum value) {
  std::string name = boost::describe::enum_to_string(value, "?");
  if (kLowerCamelCase<Enum>) name[0] = static_cast<char>(name[0] - 'A' + 'a');
  return name;
}

namespace detail {

/// Thrown while decoding; each enclosing value adds its step to the path.
struct Mismatch {
  std::string expected;
  std::string path;
};

template <class T>
using Members = boost::describe::describe_members<T, boost::describe::mod_public |
                                                         boost::describe::mod_inherited>;

template <class T, template <class...> class Template>
inline constexpr bool kIs = false;
template <template <class...> class Template, class... Args>
inline constexpr bool kIs<Template<Args...>, Template> = true;

std::string_view memberName(std::string_view name);
const JsonObject& objectOf(const Json& json);
const JsonArray& arrayOf(const Json& json);
std::int64_t integerOf(const Json& json, std::int64_t lowest, std::int64_t highest);
Failure toFailure(const Mismatch& mismatch);

void decode(const Json& json, Json& out);
void decode(const Json& json, JsonObject& out);
void decode(const Json& json, std::string& out);
void decode(const Json& json, bool& out);
void decode(const Json& json, double& out);
void decode(const Json& json, Duration& out);
void decode(const Json& json, Time& out);

template <class T>
void decode(const Json& json, T& out);

template <class T, class Step>
void decodeAt(const Json& json, T& out, Step step) {
  try {
    decode(json, out);
  } catch (Mismatch& mismatch) {
    mismatch.path.insert(
        0, std::is_integral_v<Step> ? fmt::format("[{}]", step) : fmt::format(".{}", step));
    throw;
  }
}

template <class T>
void decode(const Json& json, T& out) {
  if constexpr (std::is_integral_v<T>) {
    static_assert(std::is_signed_v<T>, "use a signed type");
    out = static_cast<T>(
        integerOf(json, std::numeric_limits<T>::min(), std::numeric_limits<T>::max()));
  } else if constexpr (std::is_enum_v<T>) {
    bool known = false;
    boost::mp11::mp_for_each<boost::describe::describe_enumerators<T>>([&](auto enumerator) {
      if (!json.is_string() || json.get_string() != enumName(enumerator.value)) return;
      out = enumerator.value;
      known = true;
    });
    if (!known) throw Mismatch{"one of its known values"};
  } else if constexpr (kIs<T, std::optional>) {
    decode(json, out.emplace());
  } else if constexpr (kIs<T, std::chrono::time_point>) {
    typename T::rep ticks{};
    decode(json, ticks);
    out = T(typename T::duration(ticks));
  } else if constexpr (kIs<T, std::vector>) {
    out.clear();
    for (const auto& item : arrayOf(json)) {
      const auto index = out.size();
      decodeAt(item, out.emplace_back(), index);
    }
  } else if constexpr (kIs<T, std::map>) {
    out.clear();
    for (const auto& [key, item] : objectOf(json)) {
      decodeAt(item, out[std::string(key)], std::string_view(key));
    }
  } else {
    [[maybe_unused]] const auto& object = objectOf(json);
    boost::mp11::mp_for_each<Members<T>>([&](auto member) {
      const auto name = memberName(member.name);
      const auto* item = object.if_contains(name);
      if (item != nullptr && !item->is_null()) decodeAt(*item, out.*member.pointer, name);
    });
  }
}

}  // namespace detail

/// An empty optional member is left out. Durations and times become text.
template <class T>
Json toJson(const T& value) {
  if constexpr (std::is_same_v<T, Duration>) {
    return Json(formatDuration(value));
  } else if constexpr (std::is_same_v<T, Time>) {
    return Json(formatTime(value));
  } else if constexpr (std::is_enum_v<T>) {
    return Json(enumName(value));
  } else if constexpr (std::is_constructible_v<Json, const T&>) {
    return Json(value);
  } else if constexpr (detail::kIs<T, std::optional>) {
    return value ? toJson(*value) : Json();
  } else if constexpr (detail::kIs<T, std::chrono::time_point>) {
    return Json(value.time_since_epoch().count());
  } else if constexpr (detail::kIs<T, std::vector>) {
    JsonArray array;
    for (const auto& item : value) array.push_back(toJson(item));
    return array;
  } else if constexpr (detail::kIs<T, std::map>) {
    JsonObject object;
    for (const auto& [key, item] : value) object.emplace(key, toJson(item));
    return object;
  } else {
    JsonObject object;
    boost::mp11::mp_for_each<detail::Members<T>>([&](auto member) {
      Json item = toJson(value.*member.pointer);
      if (!item.is_null()) object.emplace(detail::memberName(member.name), std::move(item));
    });
    return object;
  }
}

/// Fails as `Invalid`, with the path of the first value that has the wrong type.
template <class T>
Result<T> fromJson(const Json& json) {
  try {
    T value{};
    detail::decode(json, value);
    return value;
  } catch (const detail::Mismatch& mismatch) {
    return detail::toFailure(mismatch);
  }
}

template <class T>
Result<T> fromJsonText(std::string_view text) {
  return fromJson<T>(BIVY_TRY(parseJson(text)));
}

}  // namespace bivy
