#include <bivy/aws/client.hpp>
#include <bivy/aws/eks_token.hpp>
#include <bivy/encoding.hpp>

#include "sdk/clients/aws/src/credentials.hpp"

#include <algorithm>

namespace bivy::aws {
namespace {

/// Instance metadata is not bound to have new credentials any earlier.
constexpr Duration kRenewalMargin = 5min;

Result<std::shared_ptr<const Caller>> loadCaller(Host& host, ServerClock& clock,
                                                 const Identity& identity) {
  Caller caller{.settings = BIVY_TRY(Settings::load())};
  const Channel channel{host, clock, caller.settings, identity.region};
  caller.credentials = BIVY_TRY(findCredentials(channel, identity.assumeRole));
  Xml reply;
  BIVY_TRY(channel.send(queryExchange(kSts, "GetCallerIdentity", {}, "Account", reply),
                        &caller.credentials));
  caller.account = reply.text("Account");
  return std::make_shared<const Caller>(std::move(caller));
}

std::string base64Url(std::string_view text) {
  auto encoded = encodeBase64(text);
  std::ranges::replace(encoded, '+', '-');
  std::ranges::replace(encoded, '/', '_');
  std::erase(encoded, '=');
  return encoded;
}

Result<EksToken> signEksToken(const Channel& channel, const Credentials& credentials,
                              const std::string& clusterName) {
  const auto endpoint = BIVY_TRY(channel.settings.endpoint(kSts, channel.region));
  const auto now = channel.clock.now(channel.host);
  const auto url =
      presign({.query = {{"Action", "GetCallerIdentity"}, {"Version", std::string(kSts.version)}},
               .headers = {{"x-k8s-aws-id", clusterName}}},
              endpoint, credentials, now, 60s);
  // EKS accepts a token for fifteen minutes, whatever the URL says, if its credentials last.
  const auto lifetime = std::min<Duration>(14min, credentials.expires.value_or(Time::max()) - now);
  return EksToken{"k8s-aws-v1." + base64Url(url),
                  std::chrono::floor<std::chrono::seconds>(channel.host.now() + lifetime)};
}

}  // namespace

/// Halving what is left keeps a source that repeats itself from being asked on every call.
Time renewalTime(const Credentials& credentials, Time now) {
  if (!credentials.expires) return Time::max();
  const auto left = *credentials.expires - now;
  // The credentials have expired, yet AWS takes them, as it does during an outage of its own.
  if (left <= 0s) return now + 1min;
  return now + std::max(left - kRenewalMargin, left / 2);
}

Result<std::shared_ptr<const Caller>> Login::current(Host& host, const Identity& identity,
                                                     const Test& fits) {
  std::unique_lock lock(mutex_);
  auto& seat = seats_[{identity.partition, identity.assumeRole}];
  const auto usable = [&] {
    if (!seat.caller || !fits(*seat.caller)) return false;
    const auto now = clock_.now(host);
    return now < seat.renewAt || now < seat.caller->credentials.expires;
  };
  // While one thread renews early, the others go on with what there is.
  loaded_.wait(lock, [&] { return !seat.loading || usable(); });
  if (usable() && (seat.loading || clock_.now(host) < seat.renewAt)) return seat.caller;

  auto loaded = [&] {
    seat.loading = true;
    lock.unlock();
    const auto finish = [&](Seat* done) {
      lock.lock();
      done->loading = false;
      loaded_.notify_all();
    };
    const std::unique_ptr<Seat, decltype(finish)> evenOnThrow(&seat, finish);
    return loadCaller(host, clock_, identity);
  }();
  if (loaded) {
    seat.caller = *std::move(loaded);
  } else if (usable()) {
    host.log(LogLevel::Warning, "cannot renew the AWS credentials yet: " + loaded.error().text());
  } else {
    seat.caller.reset();
    return loaded;
  }
  seat.renewAt = renewalTime(seat.caller->credentials, clock_.now(host));
  return seat.caller;
}

Result<Scope> Login::scope(Host& host, const StringMap& access) {
  const auto region = BIVY_TRY(Settings::load().and_then(
      [&](const Settings& settings) { return settings.region(valueOf(access, "region")); }));
  const Identity place{std::string(partitionOf(region)), {}, region, valueOf(access, "assumeRole")};
  const auto caller = BIVY_TRY(current(host, place, [](const Caller&) { return false; }));
  Scope scope{.identity = {{"partition", place.partition},
                           {"account", caller->account},
                           {"region", region}},
              .access = {{"region", region}}};
  if (!place.assumeRole.empty()) scope.access["assumeRole"] = place.assumeRole;
  return scope;
}

Result<std::shared_ptr<const Caller>> Login::callerFor(Host& host, const Identity& identity,
                                                       const Caller* stale) {
  auto caller = BIVY_TRY(current(host, identity, [&](const Caller& each) {
    return &each != stale && each.account == identity.account;
  }));
  if (caller->account == identity.account) return caller;
  return Failure(Error{ErrorClass::Denied,
                       fmt::format("the credentials lead to account {}; use some for account {}",
                                   caller->account, identity.account),
                       true, kWrongScope});
}

Result<EksToken> mintEksToken(Host& host, const std::string& clusterName, const std::string& region,
                              const std::string& assumeRole) {
  const auto settings = BIVY_TRY(Settings::load());
  ServerClock clock;
  const auto chosenRegion = BIVY_TRY(settings.region(region));
  const Channel channel{host, clock, settings, chosenRegion};
  const auto credentials = BIVY_TRY(findCredentials(channel, assumeRole));
  return signEksToken(channel, credentials, clusterName);
}

Result<EksToken> Client::eksToken(const std::string& clusterName) {
  const auto caller = BIVY_TRY(login_.callerFor(host_, identity_));
  return signEksToken({host_, login_.clock(), caller->settings, identity_.region},
                      caller->credentials, clusterName);
}

}  // namespace bivy::aws
