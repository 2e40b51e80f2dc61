#include <bivy/aws/signer.hpp>

#include <bivy/aws/encoding.hpp>

#include <openssl/evp.h>
#include <openssl/sha.h>
#include <boost/algorithm/hex.hpp>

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

std::string hex(const Digest& digest) {
  std::string text;
  boost::algorithm::hex_lower(digest, std::back_inserter(text));
  return text;
}

/// HMAC-SHA256. OpenSSL takes longer to set one up than to run it, so a signature's five share one.
class Hmac {
 public:
  Hmac() {
    const std::unique_ptr<EVP_MAC, decltype(&EVP_MAC_free)> algorithm(
        EVP_MAC_fetch(nullptr, "HMAC", nullptr), EVP_MAC_free);
    if (algorithm) context_.reset(EVP_MAC_CTX_new(algorithm.get()));
    std::string digest = "SHA256";
    const std::array settings{OSSL_PARAM_construct_utf8_string("digest", digest.data(), 0),
                              OSSL_PARAM_construct_end()};
    check(context_ && EVP_MAC_CTX_set_params(context_.get(), settings.data()) == 1);
  }

  Digest operator()(std::span<const unsigned char> key, std::string_view text) {
    Digest digest{};
    check(EVP_MAC_init(context_.get(), key.data(), key.size(), nullptr) == 1 &&
          EVP_MAC_update(context_.get(), bytesOf(text), text.size()) == 1 &&
          EVP_MAC_final(context_.get(), digest.data(), nullptr, digest.size()) == 1);
    return digest;
  }

 private:
  static void check(bool done) {
    if (!done) throw std::runtime_error("OpenSSL offers no HMAC");
  }

  std::unique_ptr<EVP_MAC_CTX, decltype(&EVP_MAC_CTX_free)> context_{nullptr, EVP_MAC_CTX_free};
};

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
                     headerNames(request), sha256Hex(request.body));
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
  Hmac hmac;
  auto key = hmac({bytesOf(secret), secret.size()}, scope.front());
  for (const auto& step : std::span(scope).subspan(1)) key = hmac(key, step);
  return hex(
      hmac(key, fmt::format("{}\n{}\n{}\n{}", kAlgorithm, timestamp(now), fmt::join(scope, "/"),
                            sha256Hex(canonicalForm(request, endpoint)))));
}

}  // namespace

std::string sha256Hex(std::string_view bytes) {
  Digest digest{};
  if (SHA256(bytesOf(bytes), bytes.size(), digest.data()) == nullptr) {
    throw std::runtime_error("OpenSSL offers no SHA-256");
  }
  return hex(digest);
}

std::string base64(std::string_view bytes) {
  std::string encoded((bytes.size() + 2) / 3 * 4 + 1, '\0');
  encoded.resize(EVP_EncodeBlock(reinterpret_cast<unsigned char*>(encoded.data()), bytesOf(bytes),
                                 static_cast<int>(bytes.size())));
  return encoded;
}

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
