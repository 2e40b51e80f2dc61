#pragma once

#include <bivy/host.hpp>

#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace bivy::openstack {

/// A JSON object from a service. A member that is missing, null or of another type reads as empty.
class Object {
 public:
  Object() = default;
  explicit Object(const Json& json)
      : members_(json.is_object() ? json.get_object() : JsonObject{}) {}

  const JsonObject& members() const { return members_; }
  bool has(std::string_view key) const { return members_.contains(key); }
  bool flag(std::string_view key) const { return text(key) == "true"; }
  std::string text(std::string_view key) const;
  std::optional<long> number(std::string_view key) const;
  std::vector<std::string> texts(std::string_view key) const;
  Object child(std::string_view key) const;
  std::vector<Object> children(std::string_view key) const;

  std::string id() const;
  /// The project that owns it, under whichever name its service uses; empty if it does not say.
  std::string project() const;

 private:
  JsonObject members_;
};

/// A scalar as it was written; empty for anything else.
std::string textOf(const Json& value);
std::string lowerCase(std::string text);

/// Codes for the two statuses that callers act on. Others keep the service's own code.
inline constexpr const char* kNotFound = "NotFound";
inline constexpr const char* kUnauthorized = "Unauthorized";

inline bool isNotFound(const Error& error) { return error.code == kNotFound; }

/// What a response other than 2xx means, in whichever form its service reports errors.
Error errorOf(const HttpRequest& request, const HttpResponse& response);

struct Reply {
  StringMap headers;
  Object document;
};

/// Sends a request, and briefly retries it if it is a read. A success has the structure `member`,
/// if one is named.
Result<Reply> exchange(Host& host, const HttpRequest& request, std::string_view member);

}  // namespace bivy::openstack
