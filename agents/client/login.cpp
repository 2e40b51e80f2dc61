#include "agents/client/login.hpp"

#include <boost/algorithm/string/trim.hpp>

namespace bivy::client {
namespace {

/// GitHub's tokens last five minutes, which leaves several tries for the next.
constexpr Duration kRenewAfter = 1min;

/// gRPC aborts the process on a header that has other characters.
Result<std::string> checked(std::string token, std::string_view source) {
  boost::trim(token);
  keepSecret(token);
  if (token.empty()) return refuse(ErrorClass::Invalid, "{} has no token", source);
  if (std::ranges::all_of(token, [](char c) { return c >= ' ' && c <= '~'; })) return token;
  return refuse(ErrorClass::Invalid, "{} has more than one line of plain ASCII", source);
}

}  // namespace

const std::string& Login::token() {
  if (app_.runtime->now().boot < renewAt_) return token_;
  auto fresh = fetch();
  if (fresh) {
    token_ = std::move(*fresh);
  } else if (token_.empty()) {
    throw cli::refusal("cannot log in: {}", fresh.error().text());
  } else {
    app_.console.warning("cannot renew the token: " + fresh.error().text());
  }
  if (!options_.oidcAudience.empty()) renewAt_ = app_.runtime->now().boot + kRenewAfter;
  return token_;
}

bool Login::renew() {
  const auto refused = token_;
  renewAt_ = {};
  return token() != refused;
}

Result<std::string> Login::fetch() {
  if (!options_.oidcAudience.empty()) return askGitHub();
  if (const auto& file = options_.tokenFile; !file.empty()) {
    return checked(BIVY_TRY(readFile(file)), file);
  }
  const auto given = variable("BIVY_TOKEN");
  return given.empty() ? given : checked(given, "BIVY_TOKEN");
}

Result<std::string> Login::askGitHub() {
  const auto url = variable("ACTIONS_ID_TOKEN_REQUEST_URL");
  const auto secret = variable("ACTIONS_ID_TOKEN_REQUEST_TOKEN");
  if (url.empty() || secret.empty()) {
    return refuse(ErrorClass::Invalid,
                  "an OIDC audience works only in a GitHub Actions job that has the permission "
                  "`id-token: write`");
  }
  const auto* separator = url.find('?') == std::string::npos ? "?" : "&";
  const auto response = BIVY_TRY(app_.http.send(
      {.url = fmt::format("{}{}audience={}", url, separator, percentEncode(options_.oidcAudience)),
       .headers = {{"Authorization", "Bearer " + secret}},
       .mutating = false,
       .operation = "GitHub Actions: get an OIDC token"},
      {}));
  if (response.status != 200) {
    return refuse(ErrorClass::Denied,
                  "GitHub Actions answered the request for a token with HTTP {}", response.status);
  }
  return checked(textAt(parseJson(response.body).value_or(Json()), "/value"),
                 "the answer of GitHub Actions");
}

}  // namespace bivy::client
