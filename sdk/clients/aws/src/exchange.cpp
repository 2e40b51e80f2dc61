#include "sdk/clients/aws/src/exchange.hpp"

#include <bivy/encoding.hpp>

#include <boost/algorithm/hex.hpp>

#include <algorithm>
#include <random>

namespace bivy::aws {
namespace {

constexpr int kReadTries = 4;
/// A read that fails costs its whole listing, whose repeat would add to the load that throttled it.
constexpr int kThrottledReadTries = 8;
constexpr Duration kFirstBackoff = 200ms;
constexpr Duration kLongestBackoff = 5s;
/// This skew is more than a slow reply explains, and well under the five minutes that AWS allows.
constexpr Duration kNoticeableSkew = 1min;

/// AWS quotes the request, token and all, when it disagrees about a signature.
void redact(std::string& text, const std::string& secret) {
  constexpr std::string_view kMask = "[redacted]";
  if (secret.empty()) return;
  for (std::size_t at = 0; (at = text.find(secret, at)) != std::string::npos; at += kMask.size()) {
    text.replace(at, secret.size(), kMask);
  }
}

struct Outcome {
  Result<HttpResponse> response;
  /// AWS's time, if that is far from the time that the request was signed for.
  std::optional<Time> trueTime;
};

Outcome sendOnce(Host& host, const HttpRequest& request, const Exchange& exchange, Time signedAt) {
  auto response = host.send(request);
  if (!response) return {std::move(response)};
  auto date = parseHttpDate(valueOf(response->headers, "date"));
  if (date && std::chrono::abs(*date - signedAt) < kNoticeableSkew) date.reset();
  if (response->status / 100 != 2) {
    auto error = errorOf(*response, request.operation);
    // Any other error may come from a proxy, whose clock does not count.
    if (error.code != kBadCredentials) date.reset();
    return {Failure(std::move(error)), date};
  }
  if (exchange.accept(response->body)) return {std::move(response), date};
  return {fail(ErrorClass::Transient, "{}: the reply is cut short, or is not from AWS",
               request.operation)};
}

/// Waits before the next try of a read, or says that there should be none.
bool backOff(Host& host, const Error& error, int tries) {
  const bool mayPass = error.class_ == ErrorClass::Throttled ||
                       (error.class_ == ErrorClass::Transient && !isNotFound(error));
  if (!mayPass || error.retryAfter || host.cancelled()) return false;
  std::random_device random;
  const auto longest = std::min(kFirstBackoff.count() << (tries - 1), kLongestBackoff.count());
  host.pause(Duration(std::uniform_int_distribution(longest / 4, longest)(random)));
  return !host.cancelled();
}

}  // namespace

bool Exchange::isRead() const {
  return action.starts_with("Describe") || action.starts_with("Get") ||
         action.starts_with("List") || action.starts_with("AssumeRole") || action == "CreateToken";
}

Exchange queryExchange(const Service& service, const std::string& action, Params params,
                       std::string_view member, Xml& results) {
  params.insert({{"Action", action}, {"Version", std::string(service.version)}});
  return {service,
          action,
          {.method = "POST",
           .headers = {{"content-type", "application/x-www-form-urlencoded; charset=utf-8"}},
           .body = encodeParams(params)},
          [action, member, &results](const std::string& body) {
            auto root = parseXml(body);
            if (!root || root->name != action + "Response") return false;
            // EC2 alone does not wrap its results.
            const auto wrapper = std::ranges::find(root->children, action + "Result", &Xml::name);
            results = std::move(wrapper == root->children.end() ? *root : *wrapper);
            return member.empty() || !results.at(member).name.empty();
          }};
}

Exchange jsonExchange(const Service& service, const std::string& action, Request request,
                      const std::string& member, JsonObject& document) {
  return {service, action, std::move(request), [member, &document](const std::string& body) {
            auto json = parseJson(body.empty() ? "{}" : body);
            if (!json || !json->is_object()) return false;
            document = std::move(json->get_object());
            return member.empty() || document[member].is_structured();
          }};
}

Exchange xmlExchange(const Service& service, const XmlCall& call, Xml& document) {
  Request request{call.method, call.path, call.query, call.headers, call.body};
  if (!call.body.empty()) request.headers["content-type"] = "application/xml";
  if (service.name == kS3.name) {
    const auto digest = sha256Hex(call.body);
    request.headers["x-amz-content-sha256"] = digest;
    // S3 refuses these two without a checksum.
    if (call.action == "DeleteObjects" || call.action == "PutBucketTagging") {
      request.headers["x-amz-sdk-checksum-algorithm"] = "SHA256";
      request.headers["x-amz-checksum-sha256"] = encodeBase64(boost::algorithm::unhex(digest));
    }
  }
  return {service, call.action, std::move(request),
          [name = call.root, &document](const std::string& body) {
            document = parseXml(body).value_or(Xml{});
            return name.empty() ? body.empty() || !document.name.empty() : document.name == name;
          }};
}

Endpoint withBucket(Endpoint endpoint, const std::string& bucket) {
  // AWS's certificates cover only one label before `s3`, and other servers seldom have such names.
  const bool fitsHost =
      bucket.find_first_not_of("abcdefghijklmnopqrstuvwxyz0123456789-") == std::string::npos;
  if (fitsHost &&
      endpoint.host.starts_with(fmt::format("s3.{}.amazonaws.", endpoint.signingRegion))) {
    endpoint.host.insert(0, bucket + '.');
  } else {
    endpoint.path += '/' + percentEncode(bucket);
  }
  return endpoint;
}

Result<HttpResponse> Channel::send(const Exchange& exchange, const Credentials* credentials) const {
  // Only the partition's first region, which is IAM's too, knows when a bucket was created.
  const bool listsAllBuckets =
      exchange.action == "ListBuckets" && !exchange.request.query.contains("bucket-region");
  const auto asked =
      listsAllBuckets ? BIVY_TRY(settings.endpoint(kIam, region)).signingRegion : region;
  auto endpoint = BIVY_TRY(settings.endpoint(exchange.service, asked));
  auto unsent = exchange.request;
  if (exchange.service.name == kS3.name && !unsent.path.empty()) {
    endpoint = withBucket(std::move(endpoint), unsent.path.front());
    unsent.path.erase(unsent.path.begin());
  }
  for (int tries = 1;; ++tries) {
    const auto signedAt = clock.now(host);
    auto request = credentials == nullptr ? address(unsent, endpoint)
                                          : sign(unsent, endpoint, *credentials, signedAt);
    request.operation = exchange.operation();
    request.mutating = !exchange.isRead();
    request.caFile = settings.caBundle();
    auto [response, trueTime] = sendOnce(host, request, exchange, signedAt);
    if (trueTime) clock.set(host, *trueTime);
    if (response) return response;

    auto& error = response.error();
    redact(error.message, exchange.secret);
    if (credentials != nullptr) redact(error.message, credentials->sessionToken);
    if (request.mutating) return response;
    error.refused = true;
    const int most = error.class_ == ErrorClass::Throttled ? kThrottledReadTries : kReadTries;
    if (tries >= most || !(trueTime || backOff(host, error, tries))) return response;
  }
}

}  // namespace bivy::aws
