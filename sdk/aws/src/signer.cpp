#include <bivy/aws/signer.hpp>

#include <bivy/aws/eks_token.hpp>

#include <openssl/evp.h>
#include <openssl/hmac.h>
#include <openssl/sha.h>

#include <algorithm>
#include <array>
#include <span>
#include <stdexcept>

namespace bivy::aws {
namespace {

constexpr std::string_view kAlgorithm = "AWS4-HMAC-SHA256";

using Digest = std::array<unsigned char, SHA256_DIGEST_LENGTH>;

const unsigned char* bytesOf(std::string_view text) {
  return reinterpret_cast<const unsigned char*>(text.data());
}

std::string hex(const Digest& digest) { return fmt::format("{:02x}", fmt::join(digest, "")); }

std::string sha256(std::string_view text) {
  Digest digest{};
  if (SHA256(bytesOf(text), text.size(), digest.data()) == nullptr) {
    throw std::runtime_error("OpenSSL offers no SHA-256");
  }
  return hex(digest);
}

Digest hmac(std::span<const unsigned char> key, std::string_view text) {
  Digest digest{};
  if (HMAC(EVP_sha256(), key.data(), static_cast<int>(key.size()), bytesOf(text), text.size(),
           digest.data(), nullptr) == nullptr) {
    throw std::runtime_error("OpenSSL offers no HMAC");
  }
  return digest;
}

std::string base64Url(std::string_view text) {
  std::string encoded((text.size() + 2) / 3 * 4 + 1, '\0');
  encoded.resize(EVP_EncodeBlock(reinterpret_cast<unsigned char*>(encoded.data()), bytesOf(text),
                                 static_cast<int>(text.size())));
  std::ranges::replace(encoded, '+', '-');
  std::ranges::replace(encoded, '/', '_');
  std::erase(encoded, '=');
  return encoded;
}

std::string escape(std::string_view text, bool keepSlashes = false) {
  constexpr std::string_view kUnreserved =
      "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789-._~";
  std::string escaped;
  for (const char byte : text) {
    if (kUnreserved.find(byte) != std::string_view::npos || (keepSlashes && byte == '/')) {
      escaped += byte;
    } else {
      escaped += fmt::format("%{:02X}", static_cast<unsigned char>(byte));
    }
  }
  return escaped;
}

std::string pathOf(const Request& request, const Endpoint& endpoint) {
  auto path = endpoint.path;
  for (const auto& segment : request.path) path += '/' + escape(segment);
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
  return fmt::format("{}\n{}\n{}\n{}\n{}\n{}", request.method,
                     escape(pathOf(request, endpoint), true), encodeParams(request.query), headers,
                     headerNames(request), sha256(request.body));
}

/// `20260102T030405Z`.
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
  const auto secret = "AWS4" + credentials.secretAccessKey;
  auto key = hmac({bytesOf(secret), secret.size()}, scope.front());
  for (const auto& step : std::span(scope).subspan(1)) key = hmac(key, step);
  return hex(
      hmac(key, fmt::format("{}\n{}\n{}\n{}", kAlgorithm, timestamp(now), fmt::join(scope, "/"),
                            sha256(canonicalForm(request, endpoint)))));
}

}  // namespace

std::string encodeParams(const Params& params) {
  std::vector<std::pair<std::string, std::string>> escaped;
  for (const auto& [name, value] : params) escaped.emplace_back(escape(name), escape(value));
  std::ranges::sort(escaped);
  std::string text;
  for (const auto& [name, value] : escaped) {
    text += fmt::format("{}{}={}", text.empty() ? "" : "&", name, value);
  }
  return text;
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
  return {.method = request.method,
          .url = urlOf(request, endpoint),
          .headers = std::move(request.headers),
          .body = std::move(request.body)};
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

Result<EksToken> mintEksToken(Host& host, const std::string& clusterName,
                              const std::string& region) {
  const auto settings = BIVY_TRY(Settings::load());
  const auto credentials = BIVY_TRY(settings.credentials());
  const auto chosenRegion = BIVY_TRY(settings.region(region));
  const auto endpoint = BIVY_TRY(settings.endpoint(kSts, chosenRegion));
  const auto now = std::chrono::floor<std::chrono::seconds>(host.now());
  const auto url =
      presign({.query = {{"Action", "GetCallerIdentity"}, {"Version", std::string(kSts.version)}},
               .headers = {{"x-k8s-aws-id", clusterName}}},
              endpoint, credentials, now, 60s);
  // EKS accepts a token for fifteen minutes, whatever the URL says.
  return EksToken{"k8s-aws-v1." + base64Url(url), now + 14min};
}

}  // namespace bivy::aws
