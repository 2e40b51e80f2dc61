#include <bivy/aws/signer.hpp>

#include <bivy/encoding.hpp>

#include <openssl/hmac.h>
#include <openssl/sha.h>
#include <boost/algorithm/hex.hpp>
#include <boost/algorithm/string/replace.hpp>

#include <algorithm>
#include <array>
#include <stdexcept>

namespace bivy::aws {
namespace {

constexpr std::string_view kAlgorithm = "AWS4-HMAC-SHA256";

std::string hmac(std::string_view key, std::string_view text) {
  std::string digest(SHA256_DIGEST_LENGTH, '\0');
  if (HMAC(EVP_sha256(), key.data(), static_cast<int>(key.size()),
           reinterpret_cast<const unsigned char*>(text.data()), text.size(),
           reinterpret_cast<unsigned char*>(digest.data()), nullptr) == nullptr) {
    throw std::runtime_error("OpenSSL offers no HMAC");
  }
  return digest;
}

std::string pathOf(const Request& request, const Endpoint& endpoint) {
  auto path = endpoint.path;
  for (const auto& segment : request.path) path += '/' + percentEncode(segment);
  return path.empty() ? "/" : path;
}

std::string urlOf(const Request& request, const Endpoint& endpoint) {
  return fmt::format("{}://{}{}{}{}", endpoint.scheme, endpoint.host, pathOf(request, endpoint),
                     request.query.empty() ? "" : "?", encodeParams(request.query));
}

std::string headerNames(const Request& request) {
  std::string names;
  for (const auto& [name, value] : request.headers) names += (names.empty() ? "" : ";") + name;
  return names;
}

std::string canonicalForm(const Request& request, const Endpoint& endpoint) {
  std::string headers;
  for (const auto& [name, value] : request.headers) headers += fmt::format("{}:{}\n", name, value);
  const auto bothSpaces = [](char left, char right) { return left == ' ' && right == ' '; };
  headers.erase(std::unique(headers.begin(), headers.end(), bothSpaces), headers.end());
  // Every service but S3 signs the path escaped a second time.
  auto path = pathOf(request, endpoint);
  if (endpoint.service != "s3") path = boost::replace_all_copy(percentEncode(path), "%2F", "/");
  return fmt::format("{}\n{}\n{}\n{}\n{}\n{}", request.method, path, encodeParams(request.query),
                     headers, headerNames(request), sha256Hex(request.body));
}

/// Formats a time as `20260102T030405Z`.
std::string timestamp(Time time) {
  auto text = formatTime(std::chrono::floor<std::chrono::seconds>(time));
  std::erase_if(text, [](char sign) { return sign == '-' || sign == ':'; });
  return text;
}

using SigningScope = std::array<std::string, 4>;

SigningScope signingScope(const Endpoint& endpoint, Time now) {
  return {timestamp(now).substr(0, 8), endpoint.signingRegion, endpoint.service, "aws4_request"};
}

std::string credentialField(const Endpoint& endpoint, const Credentials& credentials, Time now) {
  return fmt::format("{}/{}", credentials.accessKeyId, fmt::join(signingScope(endpoint, now), "/"));
}

std::string signature(const Request& request, const Endpoint& endpoint,
                      const Credentials& credentials, Time now) {
  const auto scope = signingScope(endpoint, now);
  auto key = "AWS4" + credentials.secretAccessKey;
  for (const auto& step : scope) key = hmac(key, step);
  return boost::algorithm::hex_lower(
      hmac(key, fmt::format("{}\n{}\n{}\n{}", kAlgorithm, timestamp(now), fmt::join(scope, "/"),
                            sha256Hex(canonicalForm(request, endpoint)))));
}

}  // namespace

std::string encodeParams(const Params& params) {
  std::vector<std::pair<std::string, std::string>> escaped;
  for (const auto& [name, value] : params)
    escaped.emplace_back(percentEncode(name), percentEncode(value));
  std::ranges::sort(escaped);
  std::string text;
  for (const auto& [name, value] : escaped) {
    text += fmt::format("{}{}={}", text.empty() ? "" : "&", name, value);
  }
  return text;
}

HttpRequest address(Request request, const Endpoint& endpoint) {
  return {.method = request.method,
          .url = urlOf(request, endpoint),
          .headers = std::move(request.headers),
          .body = std::move(request.body)};
}

HttpRequest sign(Request request, const Endpoint& endpoint, const Credentials& credentials,
                 Time now) {
  request.headers["host"] = endpoint.host;
  request.headers["x-amz-date"] = timestamp(now);
  if (!credentials.sessionToken.empty()) {
    request.headers["x-amz-security-token"] = credentials.sessionToken;
  }
  request.headers.emplace(
      "authorization",
      fmt::format("{} Credential={}, SignedHeaders={}, Signature={}", kAlgorithm,
                  credentialField(endpoint, credentials, now), headerNames(request),
                  signature(request, endpoint, credentials, now)));
  return address(std::move(request), endpoint);
}

std::string presign(Request request, const Endpoint& endpoint, const Credentials& credentials,
                    Time now, std::chrono::seconds lifetime) {
  request.headers["host"] = endpoint.host;
  request.query.insert({{"X-Amz-Algorithm", std::string(kAlgorithm)},
                        {"X-Amz-Credential", credentialField(endpoint, credentials, now)},
                        {"X-Amz-Date", timestamp(now)},
                        {"X-Amz-Expires", std::to_string(lifetime.count())},
                        {"X-Amz-SignedHeaders", headerNames(request)}});
  if (!credentials.sessionToken.empty()) {
    request.query.emplace("X-Amz-Security-Token", credentials.sessionToken);
  }
  return fmt::format("{}&X-Amz-Signature={}", urlOf(request, endpoint),
                     signature(request, endpoint, credentials, now));
}

}  // namespace bivy::aws
