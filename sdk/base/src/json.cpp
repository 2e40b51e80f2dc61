#include <bivy/json.hpp>

#include <boost/json/parse.hpp>
#include <boost/json/serialize.hpp>

namespace bivy {

Result<Json> parseJson(std::string_view text) {
  boost::json::parse_options options;
  options.max_depth = 128;
  // Paths and a process's log lines are bytes, and must survive a trip across the boundary.
  options.allow_invalid_utf8 = true;
  boost::json::error_code error;
  Json value = boost::json::parse(text, error, {}, options);
  if (error) return fail(ErrorClass::Invalid, "not JSON: {}", error.message());
  return value;
}

std::string serialize(const Json& value) { return boost::json::serialize(value); }

namespace detail {

std::string_view memberName(std::string_view name) {
  if (name.ends_with('_')) name.remove_suffix(1);
  return name;
}

const JsonObject& objectOf(const Json& json) {
  if (!json.is_object()) throw Mismatch{"a mapping"};
  return json.get_object();
}

const JsonArray& arrayOf(const Json& json) {
  if (!json.is_array()) throw Mismatch{"a list"};
  return json.get_array();
}

std::int64_t integerOf(const Json& json, std::int64_t lowest, std::int64_t highest) {
  boost::json::error_code error;
  const auto number = json.to_number<std::int64_t>(error);
  if (error || number < lowest || number > highest) throw Mismatch{"a whole number in range"};
  return number;
}

Failure toFailure(const Mismatch& mismatch) {
  return invalidField(mismatch.path.substr(mismatch.path.starts_with('.') ? 1 : 0),
                      "expected " + mismatch.expected);
}

void decode(const Json& json, Json& out) { out = json; }

void decode(const Json& json, JsonObject& out) { out = objectOf(json); }

void decode(const Json& json, std::string& out) {
  if (!json.is_string()) throw Mismatch{"text"};
  out = json.get_string();
}

void decode(const Json& json, bool& out) {
  if (!json.is_bool()) throw Mismatch{"true or false"};
  out = json.get_bool();
}

void decode(const Json& json, double& out) {
  if (!json.is_number()) throw Mismatch{"a number"};
  out = json.to_number<double>();
}

void decode(const Json& json, Duration& out) {
  const auto duration = json.is_string() ? parseDuration(json.get_string()) : std::nullopt;
  if (!duration) throw Mismatch{"a duration such as 90s or 1h30m"};
  out = *duration;
}

void decode(const Json& json, Time& out) {
  const auto time = json.is_string() ? parseTime(json.get_string()) : std::nullopt;
  if (!time) throw Mismatch{"an RFC 3339 time"};
  out = *time;
}

}  // namespace detail
}  // namespace bivy
