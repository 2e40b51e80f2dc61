#include "agents/server/oidc_jwt.hpp"

#include "core/model/text.hpp"

#include <cjose/util.h>
#include <openssl/err.h>

#include <span>

namespace bivy::server {
namespace {

constexpr std::array<std::string_view, 9> kAlgorithms{"RS256", "RS384", "RS512", "PS256", "PS384",
                                                      "PS512", "ES256", "ES384", "ES512"};
/// RFC 7518 asks for this size.
constexpr std::size_t kLeastRsaBits = 2048;
/// Later times are cut to this one, the end of the year 9999, so that no sum overflows.
constexpr double kLatestSeconds = 253'402'300'799;

struct KeySet {
  std::optional<std::vector<Json>> keys;
};
BOOST_DESCRIBE_STRUCT(KeySet, (), (keys))

struct RegisteredClaims {
  std::string iss;
  std::string sub;
  std::optional<double> iat;
  std::optional<double> nbf;
  std::optional<double> exp;
};
BOOST_DESCRIBE_STRUCT(RegisteredClaims, (), (iss, sub, iat, nbf, exp))

std::optional<Jwk> importKey(const Json& json) {
  const auto type = textAt(json, "/kty");
  const auto use = textAt(json, "/use");
  if ((type != "RSA" && type != "EC") || (!use.empty() && use != "sig")) return std::nullopt;

  StringMap members;
  for (const std::string name : {"kty", "n", "e", "crv", "x", "y"}) {
    // cjose aborts the process on misplaced padding.
    std::erase(members[name] = textAt(json, '/' + name), '=');
  }
  const auto text = serialize(toJson(members));
  cjose_err error{};
  auto* imported = cjose_jwk_import(text.data(), text.size(), &error);
  if (imported == nullptr) return std::nullopt;
  Jwk key{textAt(json, "/kid"), textAt(json, "/alg"), {imported, cjose_jwk_release}};
  if (type == "RSA" && cjose_jwk_get_keysize(imported, &error) < kLeastRsaBits) return std::nullopt;
  return key;
}

std::optional<Time> timeOf(std::optional<double> seconds) {
  if (!seconds) return std::nullopt;
  const std::chrono::duration<double> since(std::clamp(*seconds, 0.0, kLatestSeconds));
  return Time(std::chrono::floor<Duration>(since));
}

std::vector<std::string> textsOf(const Json& claim) {
  std::vector<std::string> texts;
  for (const auto& item : claim.is_array() ? std::span(claim.get_array()) : std::span(&claim, 1)) {
    if (item.is_primitive() && !item.is_null()) texts.push_back(plainText(item));
  }
  return texts;
}

}  // namespace

Result<std::vector<Jwk>> parseJwks(std::string_view text) {
  const auto set = BIVY_TRY(fromJsonText<KeySet>(text));
  if (!set.keys) return refuse(ErrorClass::Invalid, "the key set has no member \"keys\"");
  std::vector<Jwk> keys;
  for (const auto& json : *set.keys) {
    if (auto key = importKey(json)) keys.push_back(std::move(*key));
  }
  return keys;
}

bool Jwt::resembles(std::string_view text) {
  constexpr std::string_view kAlphabet =
      "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789-_.";
  return std::ranges::count(text, '.') == 2 &&
         text.find_first_not_of(kAlphabet) == std::string_view::npos;
}

Result<Jwt> Jwt::parse(std::string_view text) {
  const auto malformed = [] { return refuse(ErrorClass::Denied, "it is not a well-formed JWT"); };
  cjose_err error{};
  // cjose aborts the process on misplaced padding, which `resembles` rules out.
  auto* jws = resembles(text) ? cjose_jws_import(text.data(), text.size(), &error) : nullptr;
  if (jws == nullptr) return malformed();
  Jwt token;
  token.jws_.reset(jws, cjose_jws_release);

  auto* header = cjose_jws_get_protected(jws);
  const auto parameter = [&](const char* name) {
    const auto* value = cjose_header_get(header, name, &error);
    return std::string(value == nullptr ? "" : value);
  };
  token.algorithm_ = parameter(CJOSE_HDR_ALG);
  token.keyId_ = parameter(CJOSE_HDR_KID);
  if (std::ranges::count(kAlgorithms, token.algorithm_) == 0) {
    return refuse(ErrorClass::Denied, "it is not signed with RSA or ECDSA");
  }
  const std::unique_ptr<char, cjose_dealloc_fn_t> critical(
      cjose_header_get_raw(header, "crit", &error), cjose_get_dealloc());
  if (critical) return refuse(ErrorClass::Denied, "it needs an extension that bivyd lacks");

  std::uint8_t* bytes = nullptr;
  std::size_t size = 0;
  if (!cjose_jws_get_plaintext(jws, &bytes, &size, &error)) return malformed();
  const auto payload = parseJson({reinterpret_cast<const char*>(bytes), size});
  if (!payload) return malformed();
  const auto registered = fromJson<RegisteredClaims>(*payload);
  if (!registered) return malformed();
  if (!registered->exp) return refuse(ErrorClass::Denied, "it has no expiry");
  token.issuer = registered->iss;
  token.subject = registered->sub;
  token.issuedAt = timeOf(registered->iat);
  token.notBefore = timeOf(registered->nbf);
  token.expiry = *timeOf(registered->exp);
  for (const auto& [name, value] : payload->get_object()) {
    token.claims[std::string(name)] = textsOf(value);
  }
  return token;
}

bool Jwt::mayUse(const Jwk& key) const { return keyId_.empty() || keyId_ == key.id; }

bool Jwt::signedBy(const Jwk& key) {
  if (!mayUse(key) || (!key.algorithm.empty() && key.algorithm != algorithm_)) return false;
  cjose_err error{};
  const bool valid = cjose_jws_verify(jws_.get(), key.key.get(), &error);
  // This thread also serves TLS, which would take a leftover error for its own.
  ERR_clear_error();
  return valid;
}

}  // namespace bivy::server
