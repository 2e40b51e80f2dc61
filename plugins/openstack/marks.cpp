#include "plugins/openstack/marks.hpp"

#include <charconv>
#include <ranges>

namespace bivy::openstack {
namespace {

constexpr std::size_t kFieldLength = 255;

std::vector<std::string> split(std::string_view text, char separator) {
  std::vector<std::string> pieces;
  for (const auto piece : std::views::split(text, separator)) {
    pieces.emplace_back(piece.begin(), piece.end());
  }
  return pieces;
}

Terms termsIn(const std::string& expiry, const std::string& hold, const std::string& labels) {
  // An expiry that cannot be read is "never": doubt must not get anything deleted.
  Terms terms{.expires = parseTime(expiry), .hold = !hold.empty()};
  for (const auto& label : split(labels, ',')) {
    const auto equals = label.find('=');
    if (equals != std::string::npos)
      terms.labels[label.substr(0, equals)] = label.substr(equals + 1);
  }
  return terms;
}

/// Appends whole fields, for as long as `text` stays within `room`.
void appendOrigin(std::string& text, const Origin& origin, std::size_t room) {
  const auto created = origin.createdAt ? formatTime(*origin.createdAt) : "";
  for (const auto& field : {created, origin.owner, origin.job}) {
    if (text.size() + 1 + field.size() > room) return;
    text += ';' + field;
  }
}

}  // namespace

std::string nameOf(const Mark& mark) {
  return fmt::format("bivy-{}-{}", shortUid(mark.uid), mark.part);
}

std::string compactMark(const Mark& mark) {
  return fmt::format("bivy {} {} {}", mark.uid, mark.part, mark.attempt);
}

JsonObject wholeMark(const Mark& mark) {
  const auto terms = mark.terms.value_or(Terms{});
  std::vector<std::string> labels;
  labels.reserve(terms.labels.size());
  for (const auto& [key, value] : terms.labels) labels.push_back(fmt::format("{}={}", key, value));
  auto text = fmt::format("{};{};{};{};{}", compactMark(mark),
                          terms.expires ? formatTime(*terms.expires) : "never",
                          terms.hold ? "hold" : "", fmt::join(labels, ","), mark.name);
  auto name = nameOf(mark);
  if (mark.origin) appendOrigin(text, *mark.origin, 2 * kFieldLength - name.size() - 1);
  if (text.size() > kFieldLength) name += ' ' + text.substr(kFieldLength);
  // Only the resource's name, which decides nothing, can be cut here. No origin follows it then.
  return {{"description", text.substr(0, kFieldLength)}, {"name", name.substr(0, kFieldLength)}};
}

std::optional<Mark> readMark(std::string text, const std::string& name) {
  if (const auto space = name.find(' ');
      text.size() == kFieldLength && space != std::string::npos) {
    text += name.substr(space + 1);
  }
  auto fields = split(text, ';');
  const auto words = split(fields.empty() ? "" : fields.front(), ' ');
  if (words.size() != 4 || words[0] != "bivy" || !isUid(words[1])) return std::nullopt;

  Mark mark{.uid = words[1], .provider = kProvider, .part = words[2]};
  std::from_chars(words[3].data(), words[3].data() + words[3].size(), mark.attempt);
  if (compactMark(mark) != fields.front()) return std::nullopt;
  if (fields.size() > 1) {
    const bool hasOrigin = fields.size() > 5;
    fields.resize(8);
    if (hasOrigin) mark.origin = {fields[6], fields[7], parseTime(fields[5])};
    mark.terms = termsIn(fields[1], fields[2], fields[3]);
    mark.name = fields[4];
  }
  return mark;
}

bool isUid(std::string_view text) {
  return text.size() == kUidLength &&
         text.find_first_not_of("0123456789abcdef") == std::string::npos;
}

}  // namespace bivy::openstack
