// IAM Identity Center: the token that `aws sso login` left in its cache buys a role's credentials.

#include "sdk/clients/aws/src/credentials.hpp"
#include "sdk/clients/aws/src/environment.hpp"

#include <openssl/sha.h>

#include <fcntl.h>
#include <unistd.h>

#include <array>

namespace bivy::aws {
namespace {

constexpr Service kPortal{"portal.sso", "2019-06-10", "sso"};
constexpr Service kOidc{"oidc", "2019-06-10", "sso_oidc"};
constexpr Duration kTokenMargin = 5min;

struct CachedToken {
  std::string accessToken, expiresAt, refreshToken, clientId, clientSecret;
};
BOOST_DESCRIBE_STRUCT(CachedToken, (),
                      (accessToken, expiresAt, refreshToken, clientId, clientSecret))

struct RenewedToken {
  std::string accessToken, refreshToken;
  int expiresIn = 0;
};
BOOST_DESCRIBE_STRUCT(RenewedToken, (), (accessToken, refreshToken, expiresIn))

struct RoleCredentials {
  std::string accessKeyId, secretAccessKey, sessionToken;
  std::int64_t expiration = 0;
};
BOOST_DESCRIBE_STRUCT(RoleCredentials, (), (accessKeyId, secretAccessKey, sessionToken, expiration))

std::string cachePath(const std::string& key) {
  std::array<unsigned char, SHA_DIGEST_LENGTH> digest{};
  SHA1(reinterpret_cast<const unsigned char*>(key.data()), key.size(), digest.data());
  return expandHome(fmt::format("~/.aws/sso/cache/{:02x}.json", fmt::join(digest, "")));
}

/// Replaces a file atomically, readable by its owner only. On failure the old file stays.
void replaceFile(const std::string& path, const std::string& text) {
  auto draft = path + ".XXXXXX";
  const int file = ::mkostemp(draft.data(), O_CLOEXEC);
  if (file < 0) return;
  const bool whole = ::write(file, text.data(), text.size()) == std::ssize(text);
  if (::close(file) != 0 || !whole || ::rename(draft.c_str(), path.c_str()) != 0) {
    ::unlink(draft.c_str());
  }
}

/// Renews the token and updates the cache, since the old refresh token may now be void.
Result<std::string> renew(const Channel& channel, const CachedToken& token, JsonObject cached,
                          const std::string& path) {
  const JsonObject body{{"grantType", "refresh_token"},
                        {"clientId", token.clientId},
                        {"clientSecret", token.clientSecret},
                        {"refreshToken", token.refreshToken}};
  JsonObject reply;
  auto exchange = jsonExchange(kOidc, "CreateToken",
                               {.method = "POST",
                                .path = {"token"},
                                .headers = {{"content-type", "application/json"}},
                                .body = serialize(body)},
                               {}, reply);
  exchange.secret = token.refreshToken;
  BIVY_TRY(channel.send(exchange, nullptr));
  const auto renewed = fromJson<RenewedToken>(reply);
  if (!renewed || renewed->accessToken.empty()) return badCredentials("SSO gave no token");

  const auto now = std::chrono::floor<std::chrono::seconds>(channel.host.now());
  cached["accessToken"] = renewed->accessToken;
  cached["expiresAt"] = formatTime(now + std::chrono::seconds(renewed->expiresIn));
  cached["refreshToken"] = firstOf({renewed->refreshToken, token.refreshToken});
  replaceFile(path, serialize(cached));
  return renewed->accessToken;
}

Result<std::string> accessToken(const Channel& channel, const std::string& path) {
  const auto cached = parseJson(BIVY_TRY(readSecretFile(path))).value_or(Json());
  auto token = fromJson<CachedToken>(cached).value_or(CachedToken{});
  // Older versions of the AWS CLI wrote the zone as `UTC`.
  if (token.expiresAt.ends_with("UTC")) token.expiresAt.replace(token.expiresAt.size() - 3, 3, "Z");
  const auto expires = parseTime(token.expiresAt);
  if (token.accessToken.empty() || !expires) return badCredentials("{} holds no token", path);

  const auto left = *expires - channel.host.now();
  if (left < kTokenMargin && !token.refreshToken.empty()) {
    auto renewed = renew(channel, token, cached.as_object(), path);
    if (renewed || left <= 0s) return renewed;
  }
  if (left <= 0s) return badCredentials("the SSO session has expired");
  return token.accessToken;
}

Result<Credentials> roleCredentials(const Channel& channel, const Profile& profile) {
  const auto path = cachePath(firstOf({profile.get("sso_session"), profile.get("sso_start_url")}));
  const auto token = BIVY_TRY(accessToken(channel, path));
  JsonObject reply;
  auto exchange = jsonExchange(kPortal, "GetRoleCredentials",
                               {.path = {"federation", "credentials"},
                                .query = {{"account_id", profile.get("sso_account_id")},
                                          {"role_name", profile.get("sso_role_name")}},
                                .headers = {{"x-amz-sso_bearer_token", token}}},
                               "roleCredentials", reply);
  exchange.secret = token;
  BIVY_TRY(channel.send(exchange, nullptr));
  const auto keys = fromJson<RoleCredentials>(reply["roleCredentials"]);
  if (!keys || keys->secretAccessKey.empty()) return badCredentials("SSO gave no credentials");
  return Credentials{keys->accessKeyId, keys->secretAccessKey, keys->sessionToken,
                     Time(Duration(keys->expiration))};
}

}  // namespace

Result<Credentials> fromSso(const Channel& channel, const Profile& profile) {
  for (const char* key : {"sso_start_url", "sso_region", "sso_account_id", "sso_role_name"}) {
    if (profile.has(key)) continue;
    return badCredentials("the AWS profile {} uses SSO, but neither it nor its sso-session has {}",
                          profile.name, key);
  }
  auto portal = channel;
  portal.region = BIVY_TRY(channel.settings.region(profile.get("sso_region")));
  auto keys = roleCredentials(portal, profile);
  if (!keys && !keys.error().retryable()) {
    keys.error().message += fmt::format("; run `aws sso login --profile {}`", profile.name);
  }
  return keys;
}

}  // namespace bivy::aws
