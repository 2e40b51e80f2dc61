#include "agents/server/access_control.hpp"

#include <bivy/encoding.hpp>
#include <boost/algorithm/string/predicate.hpp>

namespace bivy::server {
namespace {

constexpr std::string_view kBearer = "Bearer ";
/// An account may send this many seconds' worth of requests at once.
constexpr int kBurstSeconds = 2;

tl::unexpected<Refusal> tooMany(const Account& account, std::string_view what, int limit) {
  return tl::unexpected(Refusal{
      Code::RESOURCE_EXHAUSTED,
      fmt::format("the account \"{}\" may have {} {}; try again later", account.name, limit, what),
      api::REASON_TOO_MANY_REQUESTS});
}

tl::unexpected<Refusal> noAccount() {
  return tl::unexpected(
      Refusal{.code = Code::UNAUTHENTICATED,
              .message = "no account matches; send \"authorization: Bearer TOKEN\", or a client "
                         "certificate",
              .cliMessage = "no account has that token or certificate"});
}

Refusal oidcRefusal(const Error& error) {
  if (error.retryable()) {
    return {Code::UNAVAILABLE,
            fmt::format("the OIDC token cannot be checked yet: {}; try again", error.message)};
  }
  return {Code::UNAUTHENTICATED, "the OIDC token is refused: " + error.message};
}

}  // namespace

AccessControl::AccessControl(const Settings& settings, Http& http, const Clock& clock)
    : settings_(settings), clock_(clock), oidc_(settings, http, clock) {
  for (const auto& account : settings.accounts) {
    for (const auto& digest : account.tokenSha256) byToken_[digest] = &account;
    for (const auto& name : account.certificateNames) byCertificate_[name] = &account;
  }
}

/// A token decides alone: a valid certificate does not make up for a wrong token.
tl::expected<Login, Refusal> AccessControl::identify(const Credentials& credentials) const {
  if (settings_.anonymous) return Login{&*settings_.anonymous};
  if (const auto& header = credentials.authorization) {
    if (!boost::istarts_with(*header, kBearer)) return noAccount();
    const auto token = header->substr(kBearer.size());
    if (const auto known = byToken_.find(sha256Hex(token)); known != byToken_.end()) {
      return Login{known->second};
    }
    if (!oidc_.handles(token)) return noAccount();
    return oidc_.logIn(token).map_error(oidcRefusal);
  }
  for (const auto& name : credentials.certificateNames) {
    if (const auto known = byCertificate_.find(name); known != byCertificate_.end()) {
      return Login{known->second};
    }
  }
  return noAccount();
}

tl::expected<AccessControl::Caller, Refusal> AccessControl::admit(const Credentials& credentials,
                                                                  CallKind kind) {
  const auto login = identify(credentials);
  if (!login) return tl::unexpected(login.error());
  const auto* account = login->account;

  const std::lock_guard lock(mutex_);
  auto& usage = usage_[account];
  const bool watch = kind == CallKind::Watch;
  auto& open = watch ? usage.watches : usage.calls;
  if (const auto limit = watch ? account->maxWatches : account->maxCalls; open >= limit) {
    return tooMany(*account, watch ? "watches open" : "calls open", limit);
  }
  if (const auto rate = account->requestsPerSecond) {
    const auto now = clock_.now().boot;
    const std::chrono::duration<double> passed = now - std::exchange(usage.spentAt, now);
    usage.spent = std::max(0.0, usage.spent - passed.count() * *rate);
    if (usage.spent + 1 > *rate * kBurstSeconds)
      return tooMany(*account, "requests a second", *rate);
    ++usage.spent;
  }
  ++open;
  const auto close = [this, &open](const Account*) {
    const std::lock_guard closing(mutex_);
    --open;
  };
  return Caller{{account, close}, login->subject};
}

}  // namespace bivy::server
