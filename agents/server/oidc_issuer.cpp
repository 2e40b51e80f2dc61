#include "agents/server/oidc_issuer.hpp"

#include "agents/server/settings.hpp"
#include "core/host/log.hpp"

namespace bivy::server {
namespace {

/// Failures and unknown keys cause at most this many fetches in one refresh period.
constexpr int kMostFetchesPerPeriod = 60;
/// Keys stay in use for this many refresh periods, which bridges an outage of their issuer.
constexpr int kPeriodsOfUse = 6;
constexpr Duration kFetchTimeout = 10s;
constexpr std::string_view kPlainScheme = "http://";

struct Discovery {
  std::string issuer;
  std::string jwks_uri;
};
BOOST_DESCRIBE_STRUCT(Discovery, (), (issuer, jwks_uri))

bool isPlain(const std::string& url) { return url.starts_with(kPlainScheme); }

}  // namespace

bool isSafeKeySource(const std::string& url) {
  if (!isPlain(url)) return url.starts_with("https://");
  const auto rest = url.substr(kPlainScheme.size());
  const auto authority = rest.substr(0, rest.find('/'));
  return authority.find('@') == std::string::npos && isLoopback(authority);
}

Issuer::Issuer(std::string url, Duration refresh, Http& http, const Clock& clock)
    : url_(std::move(url)),
      refresh_(refresh),
      http_(http),
      clock_(clock),
      thread_([this](const std::stop_token& stop) { keepFresh(stop); }) {}

Result<> Issuer::checkSignature(Jwt& token) {
  std::unique_lock lock(mutex_);
  if (!keys_ || clock_.now().boot - keys_->fetched.boot > refresh_ * kPeriodsOfUse) {
    return refuse(ErrorClass::Transient, "bivyd could not get its issuer's keys so far");
  }
  const auto keys = keys_->all;
  if (std::ranges::none_of(keys, [&](const Jwk& key) { return token.mayUse(key); })) {
    wanted_ = true;
    changed_.notify_one();
    // An issuer publishes a key before it signs with it, so only a fetch that began after the token
    // was made shows that the key is missing. `iat` is rounded down to a second.
    if (token.issuedAt && *token.issuedAt + 1s > keys_->fetched.wall) {
      return refuse(ErrorClass::Transient, "bivyd is asking its issuer for the key that it names");
    }
    return refuse(ErrorClass::Denied, "its issuer does not publish the key that it names");
  }
  lock.unlock();
  if (std::ranges::any_of(keys, [&](const Jwk& key) { return token.signedBy(key); })) return {};
  return refuse(ErrorClass::Denied, "its signature is wrong");
}

void Issuer::keepFresh(const std::stop_token& stop) {
  const auto cancel = std::make_shared<std::atomic<bool>>(false);
  const std::stop_callback onStop(stop, [&] { *cancel = true; });
  const auto pause = refresh_ / kMostFetchesPerPeriod;
  bool failing = false;
  while (!stop.stop_requested()) {
    const auto began = clock_.now();
    auto fetched = fetch({.cancel = cancel});
    if (stop.stop_requested()) return;
    if (!fetched && !failing) {
      log(LogLevel::Warning, "cannot get the keys of an OIDC issuer: " + fetched.error().summary(),
          {{"issuer", url_}});
    } else if (fetched && failing) {
      log(LogLevel::Info, "got the keys of an OIDC issuer again", {{"issuer", url_}});
    }
    failing = !fetched;

    std::unique_lock lock(mutex_);
    if (fetched) keys_ = Keys{std::move(*fetched), began};
    changed_.wait_for(lock, stop, pause, [] { return false; });
    changed_.wait_for(lock, stop, refresh_ - pause, [&] { return failing || wanted_; });
    wanted_ = false;
  }
}

/// Follows section 4 of OpenID Connect Discovery 1.0.
Result<std::vector<Jwk>> Issuer::fetch(const CallLimits& limits) {
  const auto base = url_.substr(0, url_.find_last_not_of('/') + 1);
  const auto document = BIVY_TRY(download(base + "/.well-known/openid-configuration", limits));
  const auto discovery = BIVY_TRY(fromJsonText<Discovery>(document));
  if (discovery.issuer != url_) {
    return refuse(ErrorClass::Fatal, "it calls itself \"{:.200}\"", discovery.issuer);
  }
  if (!isSafeKeySource(discovery.jwks_uri) || (isPlain(discovery.jwks_uri) && !isPlain(url_))) {
    return refuse(ErrorClass::Fatal, "its jwks_uri is not an https:// URL");
  }
  const auto set = BIVY_TRY(download(discovery.jwks_uri, limits));
  return parseJwks(set);
}

Result<std::string> Issuer::download(const std::string& url, const CallLimits& limits) {
  const HttpRequest request{
      .url = url, .mutating = false, .timeout = kFetchTimeout, .direct = isPlain(url)};
  auto response = BIVY_TRY(http_.send(request, limits));
  if (response.status != 200) {
    return refuse(ErrorClass::Transient, "{} answered with status {}", url, response.status);
  }
  return std::move(response.body);
}

}  // namespace bivy::server
