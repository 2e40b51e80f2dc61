#include <bivy/aws/reply.hpp>

#include <bivy/aws/settings.hpp>

#include <pugixml.hpp>

#include <algorithm>
#include <charconv>

namespace bivy::aws {
namespace {

constexpr int kDeepestXml = 32;

Xml copyOf(const pugi::xml_node& element, int depth) {
  Xml xml{element.name(), element.text().get()};
  if (depth == kDeepestXml) return xml;
  for (const auto& child : element.children()) {
    if (child.type() == pugi::node_element) xml.children.push_back(copyOf(child, depth + 1));
  }
  return xml;
}

using Codes = std::initializer_list<std::string_view>;

bool isOneOf(std::string_view code, Codes codes) {
  return std::ranges::find(codes, code) != codes.end();
}

bool endsInOneOf(std::string_view code, Codes endings) {
  return std::ranges::any_of(endings, [&](auto ending) { return code.ends_with(ending); });
}

bool meansNotFound(std::string_view code) {
  return endsInOneOf(code, {"NotFound", "NotFoundException", "NoSuchEntity",
                            "NoSuchResourceException", "QueueDoesNotExist", "NonExistentQueue",
                            "NotFoundFault", "NoSuchBucket", "NoSuchUpload", "NoSuchHostedZone"});
}

bool meansBadCredentials(std::string_view code) {
  return isOneOf(code,
                 {"ExpiredToken", "ExpiredTokenException", "RequestExpired", "AuthFailure",
                  "InvalidClientTokenId", "UnrecognizedClientException", "SignatureDoesNotMatch",
                  "InvalidSignatureException", "RequestTimeTooSkewed", "RequestInTheFuture"});
}

bool meansThrottled(std::string_view code) {
  return isOneOf(code,
                 {"Throttling", "ThrottlingException", "ThrottledException", "RequestThrottled",
                  "RequestThrottledException", "EC2ThrottledException", "TooManyRequestsException",
                  "RequestLimitExceeded", "BandwidthLimitExceeded", "SlowDown",
                  "PriorRequestNotComplete", "DependencyThrottle"});
}

ErrorClass classOf(int status, std::string_view code) {
  using enum ErrorClass;
  if (status == 429 || meansThrottled(code)) return Throttled;
  if (status >= 500 || status == 408 || meansNotFound(code) ||
      isOneOf(code, {"RequestTimeout", "RequestTimeoutException", "IDPCommunicationError",
                     "ConcurrentModification", "ConcurrentTagAccess", "IncorrectState",
                     "EntityTemporarilyUnmodifiable", "ResourcePropagationDelayException",
                     "OperationAbortedException", "ServiceUnavailableException",
                     "ConcurrentModificationException", "QueueDeletedRecently",
                     "ScalingActivityInProgress", "IncorrectFileSystemLifeCycleState",
                     "OperationAborted", "UpdateInProgressException"})) {
    return Transient;
  }
  if (status == 401 || status == 403 || meansBadCredentials(code) ||
      isOneOf(code, {"AccessDenied", "AccessDeniedException", "UnauthorizedOperation",
                     "AuthorizationError", "OptInRequired"})) {
    return Denied;
  }
  if (endsInOneOf(code, {"DependencyViolation", "DeleteConflict", "InUse", "InUseException",
                         "NotEmpty", "NotEmptyException"}) ||
      code.starts_with("ClusterContains")) {
    return InUse;
  }
  if (endsInOneOf(code, {"LimitExceeded", "LimitExceededException", "QuotaExceededException"}))
    return Quota;
  if (endsInOneOf(code, {"AlreadyExists", "AlreadyExistsException", ".AlreadyAssociated",
                         ".Conflict", ".Duplicate", "QueueNameExists", "AlreadyOwnedByYou"})) {
    return Conflict;
  }
  return code.empty() ? Fatal : Invalid;
}

void readXmlError(const Xml& root, Error& error) {
  // S3 alone has no element around the error.
  const auto& detail = root.name == "Error"
                           ? root
                           : root.at(root.at("Errors").name.empty() ? "Error" : "Errors/Error");
  if (error.code.empty()) error.code = detail.text("Code");
  error.message = detail.text("Message");
  if (error.requestId.empty()) error.requestId = root.text("RequestID") + root.text("RequestId");
}

void readJsonError(const JsonObject& body, Error& error) {
  const auto fill = [&](std::string& field, std::string_view key) {
    const auto* value = body.if_contains(key);
    if (field.empty() && value != nullptr && value->is_string()) field = value->get_string();
  };
  fill(error.code, "__type");
  fill(error.message, "message");
  fill(error.message, "Message");
  fill(error.message, "error_description");
}

/// Reads an error's code, message and request id from any of AWS's protocols.
Error readError(const HttpResponse& response) {
  Error error{.code = valueOf(response.headers, "x-amzn-errortype"),
              .requestId = valueOf(response.headers, "x-amzn-requestid")};
  if (const auto json = parseJson(response.body); json && json->is_object()) {
    readJsonError(json->get_object(), error);
  } else if (const auto xml = parseXml(response.body)) {
    readXmlError(*xml, error);
  }
  // A JSON service may write `namespace#Code:url`.
  error.code = error.code.substr(0, error.code.find(':'));
  error.code.erase(0, error.code.find('#') + 1);
  return error;
}

std::optional<Duration> retryAfter(const HttpResponse& response) {
  const auto text = valueOf(response.headers, "retry-after");
  int seconds = 0;
  std::from_chars(text.data(), text.data() + text.size(), seconds);
  return seconds > 0 ? std::optional<Duration>(std::chrono::seconds(seconds)) : std::nullopt;
}

}  // namespace

const Xml& Xml::at(std::string_view path) const {
  static const Xml kMissing;
  const auto slash = path.find('/');
  const auto child = std::ranges::find(children, path.substr(0, slash), &Xml::name);
  if (child == children.end()) return kMissing;
  return slash == std::string_view::npos ? *child : child->at(path.substr(slash + 1));
}

std::optional<Xml> parseXml(std::string_view text) {
  pugi::xml_document document;
  if (!document.load_buffer(text.data(), text.size())) return std::nullopt;
  return copyOf(document.document_element(), 0);
}

std::string writeXml(const Xml& root, std::string_view xmlns) {
  auto text = xmlns.empty() ? fmt::format("<{}>", root.name)
                            : fmt::format(R"(<{} xmlns="{}">)", root.name, xmlns);
  for (const char sign : root.value) {
    // A reader turns a bare carriage return into a line feed.
    if (std::string_view("<>&\r\n\t").find(sign) == std::string_view::npos) {
      text += sign;
    } else {
      text += fmt::format("&#{};", static_cast<int>(sign));
    }
  }
  for (const auto& child : root.children) text += writeXml(child);
  return fmt::format("{}</{}>", text, root.name);
}

Error errorOf(const HttpResponse& response, std::string_view operation) {
  auto error = readError(response);
  error.class_ = classOf(response.status, error.code);
  error.refused =
      error.class_ == ErrorClass::Throttled || (response.status / 100 == 4 && !error.code.empty());
  error.retryAfter = retryAfter(response);
  if (error.message.empty()) error.message = fmt::format("HTTP status {}", response.status);
  if (meansBadCredentials(error.code)) {
    error.message = fmt::format("AWS rejects the credentials ({}): {}", error.code, error.message);
    error.code = kBadCredentials;
  }
  error.message =
      fmt::format("{}{}: {}", operation, error.class_ == ErrorClass::Denied ? " was denied" : "",
                  error.message);
  return error;
}

bool isNotFound(const Error& error) { return meansNotFound(error.code); }

}  // namespace bivy::aws
