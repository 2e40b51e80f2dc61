#include <bivy/openstack/reply.hpp>

#include <bivy/openstack/settings.hpp>

#include <charconv>

namespace bivy::openstack {
namespace {

constexpr int kReadTries = 3;
constexpr Duration kFirstBackoff = 200ms;
constexpr std::size_t kLongestMessage = 600;

const JsonArray& arrayAt(const JsonObject& members, std::string_view key) {
  static const JsonArray kNone;
  const auto* value = members.if_contains(key);
  return value != nullptr && value->is_array() ? value->get_array() : kNone;
}

/// Octavia has `faultstring`, and Barbican `description`. The others have a `message`, most within
/// one member of any name.
Error describeFault(const std::string& body) {
  Object fault(parseJson(body).value_or(Json()));
  if (fault.members().size() == 1 && fault.members().begin()->value().is_object()) {
    fault = Object(fault.members().begin()->value());
  }
  auto message = fault.text(fault.has("faultstring") ? "faultstring" : "message");
  if (message.empty()) message = fault.text("description");
  std::ranges::replace(message, '\n', ' ');
  return {.message = std::move(message), .code = fault.text("type")};
}

/// Neutron answers a full quota with 409, Nova and Octavia with 403, and Cinder with 413.
bool isQuota(int status, const Error& fault) {
  if (status == 409) return fault.code == "OverQuota";
  return (status == 403 || status == 413) &&
         lowerCase(fault.message).find("quota") != std::string::npos;
}

ErrorClass classOf(const HttpRequest& request, int status, const Error& fault) {
  if (isQuota(status, fault)) return ErrorClass::Quota;
  if (status == 429 || (status == 413 && fault.retryAfter)) return ErrorClass::Throttled;
  if (status == 408 || (status >= 500 && status != 501)) return ErrorClass::Transient;
  if (status == 401 || status == 403) return ErrorClass::Denied;
  if (status == 400) return ErrorClass::Invalid;
  if (status != 409) return ErrorClass::Fatal;
  return request.method == "POST" ? ErrorClass::Conflict : ErrorClass::InUse;
}

Result<Reply> exchangeOnce(Host& host, const HttpRequest& request, std::string_view member) {
  auto response = BIVY_TRY(host.send(request));
  if (response.status / 100 != 2) return Failure(errorOf(request, response));
  Object document(parseJson(response.body).value_or(Json()));
  const auto* content = document.members().if_contains(member);
  if (member.empty() || (content != nullptr && content->is_structured())) {
    return Reply{std::move(response.headers), std::move(document)};
  }
  return fail(ErrorClass::Transient, "{}: the reply is cut short, or is not from OpenStack",
              request.operation);
}

}  // namespace

std::string textOf(const Json& value) {
  if (value.is_string()) return std::string(value.get_string());
  if (value.is_double()) return fmt::format("{}", value.get_double());
  return value.is_number() || value.is_bool() ? serialize(value) : "";
}

std::string lowerCase(std::string text) {
  std::ranges::transform(text, text.begin(), [](unsigned char c) { return std::tolower(c); });
  return text;
}

std::string Object::text(std::string_view key) const {
  const auto* value = members_.if_contains(key);
  return value == nullptr ? "" : textOf(*value);
}

std::optional<long> Object::number(std::string_view key) const {
  const auto digits = text(key);
  long value = 0;
  const auto read = std::from_chars(digits.data(), digits.data() + digits.size(), value);
  return read.ec == std::errc() ? std::optional(value) : std::nullopt;
}

std::vector<std::string> Object::texts(std::string_view key) const {
  std::vector<std::string> all;
  std::ranges::transform(arrayAt(members_, key), std::back_inserter(all), textOf);
  return all;
}

Object Object::child(std::string_view key) const {
  const auto* value = members_.if_contains(key);
  return value == nullptr ? Object() : Object(*value);
}

std::vector<Object> Object::children(std::string_view key) const {
  std::vector<Object> all;
  for (const auto& item : arrayAt(members_, key)) all.emplace_back(item);
  return all;
}

std::string Object::id() const {
  // Barbican gives only a URL that ends in the id.
  const auto url = text("secret_ref");
  return url.empty() ? text("id") : url.substr(url.rfind('/') + 1);
}

std::string Object::project() const {
  for (const char* key : {"project_id", "tenant_id", "os-vol-tenant-attr:tenant_id",
                          "os-extended-snapshot-attributes:project_id"}) {
    if (auto owner = text(key); !owner.empty()) return owner;
  }
  return {};
}

Error errorOf(const HttpRequest& request, const HttpResponse& response) {
  const int status = response.status;
  auto error = describeFault(response.body);
  const auto wait = parseDuration(valueOf(response.headers, "retry-after") + 's');
  if (wait && *wait > 0s) error.retryAfter = wait;
  error.class_ = classOf(request, status, error);
  error.refused = status / 100 == 4 && status != 408;
  error.requestId = valueOf(response.headers, "x-openstack-request-id");
  if (status == 404) error.code = kNotFound;
  if (status == 401) error.code = kUnauthorized;

  auto said = without(std::move(error.message), valueOf(request.headers, "X-Auth-Token"));
  if (said.size() > kLongestMessage) said = said.substr(0, said.rfind(' ', kLongestMessage)) + " …";
  error.message = fmt::format("{}: {}", request.operation,
                              said.empty() ? fmt::format("HTTP status {}", status) : said);
  return error;
}

Result<Reply> exchange(Host& host, const HttpRequest& request, std::string_view member) {
  for (int tries = 1;; ++tries) {
    auto reply = exchangeOnce(host, request, member);
    if (reply || request.mutating) return reply;
    auto& error = reply.error();
    error.refused = true;
    if (!error.retryable() || error.retryAfter || tries == kReadTries) return reply;
    host.pause(kFirstBackoff * tries);
    if (host.cancelled()) return reply;
  }
}

}  // namespace bivy::openstack
