#include "core/model/resource.hpp"

namespace bivy {
namespace {

constexpr std::string_view kNever = "never";

}  // namespace

std::optional<Ttl> parseTtl(std::string_view text) {
  const Ttl ttl{parseDuration(text)};
  return ttl.length || text == kNever ? std::optional(ttl) : std::nullopt;
}

std::string formatTtl(const Ttl& ttl) {
  return ttl.length ? formatDuration(*ttl.length) : std::string(kNever);
}

Json toJson(const Ttl& ttl) { return Json(formatTtl(ttl)); }

void decode(const Json& json, Ttl& out) {
  const auto ttl = json.is_string() ? parseTtl(json.get_string()) : std::nullopt;
  if (!ttl) throw detail::Mismatch{"a duration with a unit, such as 90s, 1h30m or 2d, or never"};
  out = *ttl;
}

}  // namespace bivy
