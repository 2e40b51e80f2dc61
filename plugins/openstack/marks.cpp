#include "plugins/openstack/marks.hpp"

#include <charconv>
#include <ranges>
#include <set>

namespace bivy::openstack {
namespace {

constexpr std::size_t kFieldLength = 255;
constexpr std::string_view kClusterPrefix = "bivy-";
constexpr std::size_t kUidLength = 32;

std::vector<std::string> split(std::string_view text, char separator) {
  std::vector<std::string> pieces;
  for (const auto piece : std::views::split(text, separator)) {
    pieces.emplace_back(piece.begin(), piece.end());
  }
  return pieces;
}

bool isUid(std::string_view text) {
  return text.size() == kUidLength &&
         text.find_first_not_of("0123456789abcdef") == std::string::npos;
}

bool continuesName(unsigned char c) { return std::isalnum(c) != 0 || c == '-' || c == '.'; }

void collectClusters(std::string_view text, std::set<std::string>& uids) {
  for (auto at = text.find(kClusterPrefix); at != std::string::npos;
       at = text.find(kClusterPrefix, at + 1)) {
    const auto uid = text.substr(at + kClusterPrefix.size(), kUidLength);
    const auto end = at + kClusterPrefix.size() + uid.size();
    // A longer name that has ours in it is another cluster's.
    const bool whole = (at == 0 || !continuesName(text[at - 1])) &&
                       (end == text.size() || !continuesName(text[end]));
    if (whole && isUid(uid)) uids.emplace(uid);
  }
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
  const auto text = fmt::format("{};{};{};{};{}", compactMark(mark),
                                terms.expires ? formatTime(*terms.expires) : "never",
                                terms.hold ? "hold" : "", fmt::join(labels, ","), mark.name);
  auto name = nameOf(mark);
  if (text.size() > kFieldLength) name += ' ' + text.substr(kFieldLength);
  // Only the resource's name, which comes last and decides nothing, can be cut here.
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
    fields.resize(5);
    mark.terms = termsIn(fields[1], fields[2], fields[3]);
    mark.name = fields[4];
  }
  return mark;
}

std::string clusterNameOf(const std::string& uid) { return std::string(kClusterPrefix) + uid; }

std::optional<std::string> clusterNamedBy(const Object& object) {
  // Where the volume driver has written its cluster, no other text has a say.
  const auto driver = object.child("metadata").text("cinder.csi.openstack.org/cluster");
  std::set<std::string> uids;
  if (!driver.empty()) {
    collectClusters(driver, uids);
  } else {
    collectClusters(object.text("name"), uids);
    collectClusters(object.text("description"), uids);
    for (const auto& tag : object.texts("tags")) collectClusters(tag, uids);
  }
  return uids.size() == 1 ? std::optional(*uids.begin()) : std::nullopt;
}

bool hasKeepTag(const Object& object) {
  return object.child("metadata").has(kKeepTag) ||
         std::ranges::any_of(object.texts("tags"), [](const std::string& tag) {
           return tag.substr(0, tag.find('=')) == kKeepTag;
         });
}

}  // namespace bivy::openstack
