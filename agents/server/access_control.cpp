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

}  // namespace

AccessControl::AccessControl(const Settings& settings, const Clock& clock)
    : settings_(settings), clock_(clock) {
  for (const auto& account : settings.accounts) {
    for (const auto& digest : account.tokenSha256) byToken_[digest] = &account;
    for (const auto& name : account.certificateNames) byCertificate_[name] = &account;
  }
}

/// A token decides alone: a valid certificate does not make up for a wrong token.
const Account* AccessControl::identify(const Credentials& credentials) const {
  if (settings_.anonymous) return &*settings_.anonymous;
  if (const auto& header = credentials.authorization) {
    if (!boost::istarts_with(*header, kBearer)) return nullptr;
    const auto known = byToken_.find(sha256Hex(header->substr(kBearer.size())));
    return known == byToken_.end() ? nullptr : known->second;
  }
  for (const auto& name : credentials.certificateNames) {
    if (const auto known = byCertificate_.find(name); known != byCertificate_.end()) {
      return known->second;
    }
  }
  return nullptr;
}

tl::expected<AccessControl::Caller, Refusal> AccessControl::admit(const Credentials& credentials,
                                                                  CallKind kind) {
  const auto* account = identify(credentials);
  if (account == nullptr) {
    return tl::unexpected(Refusal{
        Code::UNAUTHENTICATED,
        "no account matches; send \"authorization: Bearer TOKEN\", or a client certificate"});
  }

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
  return Caller(account, [this, &open](const Account*) {
    const std::lock_guard closing(mutex_);
    --open;
  });
}

}  // namespace bivy::server
