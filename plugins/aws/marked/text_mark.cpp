#include "plugins/aws/marked/text_mark.hpp"

#include <algorithm>
#include <array>

namespace bivy::aws::marked {
namespace {

constexpr std::string_view kStart = "(bivy.dev/1";
constexpr std::array kFields{kProviderTag,       kUidTag,     "bivy.dev/part",
                             "bivy.dev/attempt", kExpiresTag, kRegionTag};
/// EC2's console begins the description of an image's copy with this. A copy is not ours.
constexpr std::string_view kCopied = "[Copied ";

}  // namespace

std::string textMarkOf(const Tags& tags) {
  std::string text(kStart);
  for (const char* key : kFields) text += ' ' + valueOf(tags, key);
  return text + ')';
}

std::string startOfTextMark(const std::string& provider, const UidFilter& uid) {
  return fmt::format("{} {} {}", kStart, provider, uid.value_or(""));
}

Tags tagsInText(std::string_view text) {
  const auto start = text.rfind(kStart);
  if (start == std::string_view::npos || !text.ends_with(')') || text.starts_with(kCopied)) {
    return {};
  }
  text.remove_prefix(start + kStart.size());
  text.remove_suffix(1);
  Tags tags;
  for (const char* key : kFields) {
    if (!text.starts_with(' ')) return {};
    const auto value = text.substr(1, text.find(' ', 1) - 1);
    if (!value.empty()) tags[key] = value;
    text.remove_prefix(1 + value.size());
  }
  return text.empty() ? tags : Tags{};
}

Tags withTextMark(Tags tags, std::string_view text) {
  const auto isBivys = [](const auto& tag) { return tag.first.starts_with("bivy.dev/"); };
  if (std::ranges::none_of(tags, isBivys)) tags.merge(tagsInText(text));
  return tags;
}

}  // namespace bivy::aws::marked
