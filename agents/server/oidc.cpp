#include "agents/server/oidc.hpp"

#include "agents/server/oidc_issuer.hpp"
#include "agents/server/pattern.hpp"
#include "core/model/text.hpp"

#include <regex>

namespace bivy::server {
namespace {

/// An issuer's calendar may differ from ours by this much.
constexpr Duration kLeeway = 60s;

/// Whether a stranger's token could fail this condition. All tokens that reach the claims have the
/// same `iss` and `aud`, and each `sub` of GitHub or GitLab starts with the same word.
bool narrows(const StringMap::value_type& condition) {
  static const std::regex kOnlyWildcards(R"((repo:|project_path:)?([*?/:@]|\[[^\]]*\]+)*)");
  const auto& [claim, pattern] = condition;
  return claim != "iss" && claim != "aud" && !std::regex_match(pattern, kOnlyWildcards);
}

bool hasClaims(const Jwt& token, const StringMap& patterns) {
  return std::ranges::all_of(patterns, [&](const auto& condition) {
    const auto meets = [&](const std::string& value) { return fits(value, condition.second); };
    const auto claim = token.claims.find(condition.first);
    return claim != token.claims.end() && std::ranges::any_of(claim->second, meets);
  });
}

}  // namespace

Findings checkRule(const OidcRule& rule) {
  Findings findings;
  if (!isSafeKeySource(rule.issuer) || rule.issuer.find_first_of("?#@") != std::string::npos) {
    findings.push_back({"issuer",
                        "expected an https:// URL with no user, query or fragment; http:// is only "
                        "for a loopback address"});
  }
  if (std::ranges::none_of(rule.claims, narrows)) {
    findings.push_back({"claims",
                        "every user of the issuer could log in; name a claim that only your jobs "
                        "have, such as repository_id or project_id"});
  }
  return findings;
}

Oidc::Oidc(const Config& config, Http& http, const Clock& clock) : config_(config), clock_(clock) {
  for (const auto& account : config.accounts) {
    for (const auto& rule : account.oidc) {
      auto& issuer = issuers_[rule.issuer];
      if (!issuer) issuer = std::make_unique<Issuer>(rule.issuer, config.oidcRefresh, http, clock);
    }
  }
}

Oidc::~Oidc() = default;

bool Oidc::handles(std::string_view text) const {
  return !issuers_.empty() && Jwt::resembles(text);
}

Result<Login> Oidc::logIn(std::string_view text) const {
  auto token = BIVY_TRY(Jwt::parse(text));
  const auto now = clock_.now().wall;
  if (now >= token.expiry + kLeeway) return refuse(ErrorClass::Denied, "it has expired");
  if (token.notBefore > now + kLeeway) return refuse(ErrorClass::Denied, "it is not valid yet");
  const auto issuer = issuers_.find(token.issuer);
  if (issuer == issuers_.end()) return refuse(ErrorClass::Denied, "no account trusts its issuer");
  BIVY_TRY(issuer->second->checkSignature(token));

  bool knownAudience = false;
  for (const auto& account : config_.accounts) {
    for (const auto& rule : account.oidc) {
      if (rule.issuer != token.issuer || !contains(token.claims["aud"], rule.audience)) continue;
      if (hasClaims(token, rule.claims)) return Login{&account, token.subject};
      knownAudience = true;
    }
  }
  if (!knownAudience) return refuse(ErrorClass::Denied, "it is for another audience");
  return refuse(ErrorClass::Denied, "no account has its claims");
}

}  // namespace bivy::server
