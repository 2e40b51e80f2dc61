#include "agents/import/target.hpp"

#include "core/manifest/names.hpp"
#include "core/manifest/references.hpp"
#include "core/model/resource.hpp"
#include "core/model/text.hpp"

#include <boost/algorithm/string/case_conv.hpp>
#include <boost/algorithm/string/replace.hpp>
#include <boost/crc.hpp>

namespace bivy::import {

Target Target::operator[](std::string_view key) const {
  Target member = *this;
  member.steps_.push_back({std::string(key), memberPath(path(), key)});
  return member;
}

Target Target::item(std::size_t index) const {
  Target item = *this;
  item.steps_.push_back({index, itemPath(path(), index)});
  return item;
}

Json& Target::create(Position position) const {
  document_->positions.try_emplace("", position);
  auto* value = &document_->root;
  for (const auto& step : steps_) {
    document_->positions.try_emplace(step.path, position);
    if (const auto* key = std::get_if<std::string>(&step.selector)) {
      value = &(value->is_object() ? value->get_object() : value->emplace_object())[*key];
    } else {
      value = &value->at(std::get<std::size_t>(step.selector));
    }
  }
  return *value;
}

Target Target::append(const Field& from) const {
  auto& list = create(from.position());
  auto& items = list.is_array() ? list.get_array() : list.emplace_array();
  auto added = item(items.size());
  items.emplace_back(nullptr);
  document_->positions[added.path()] = from.position();
  return added;
}

void Target::copy(const Field& from) const {
  if (isBlank(from.take())) return;
  set(from.peek(), from);
  copyPositions(from);
}

void Target::copyFlag(const Field& from) const {
  if (const auto flag = from.flag()) set(*flag, from);
}

void Target::set(Json value, const Field& from) const {
  forEachText(value, "", [](Json& text, const std::string& /*path*/) {
    text = boost::replace_all_copy(plainText(text), "${", "$${");
  });
  setUnescaped(std::move(value), from);
}

void Target::setUnescaped(Json value, const Field& from) const {
  create(from.position()) = std::move(value);
  document_->positions[path()] = from.position();
}

void Target::copyPositions(const Field& from) const {
  document_->positions[path()] = from.position();
  if (!from.peek().is_structured()) return;
  std::size_t index = 0;
  for (const auto& child : from.isList() ? from.items() : from.members()) {
    (from.isList() ? item(index++) : (*this)[child.key()]).copyPositions(child);
  }
}

std::string resourceName(const std::string& name) {
  constexpr std::size_t kLongestStem = 54;
  if (checkName(name) && name != "var" && name != "self") return name;
  std::string stem;
  for (const char c : boost::to_lower_copy(name.substr(0, kLongestStem))) {
    const bool fits = (c >= 'a' && c <= 'z') || (c >= '0' && c <= '9');
    if (fits || !stem.empty()) stem += fits ? c : '-';
  }
  // Without the checksum, `destroy -f` of "My_Cluster" would take "my-cluster".
  boost::crc_32_type checksum;
  checksum.process_bytes(name.data(), name.size());
  return fmt::format("{}{}{:08x}", stem, stem.empty() ? "" : "-", checksum.checksum());
}

Target beginManifest(Document& manifest, const std::string& name, const Field& from,
                     std::string_view provider) {
  Target root(manifest);
  root["apiVersion"].set(kApiVersion, from);
  root["kind"].set("Resource", from);
  root["metadata"]["name"].set(Json(name), from);
  root["spec"]["provider"].set(Json(provider), from);
  return root;
}

std::optional<Target> beginManifest(Document& manifest, const Field& metadata,
                                    std::string_view provider) {
  const auto name = metadata["name"];
  if (!name) name.reject("missing; this field is required");
  const auto written = name.text();
  if (written.empty() || rejectTemplate(name)) return std::nullopt;
  const auto chosen = resourceName(written);
  if (chosen != written) {
    name.warn(fmt::format("not a valid resource name, so the resource is called \"{}\"", chosen));
  }
  auto root = beginManifest(manifest, chosen, name, provider);
  // No references are read in metadata, so there is nothing to escape.
  if (const auto annotations = metadata["annotations"]; !isBlank(annotations.take())) {
    root["metadata"]["annotations"].setUnescaped(annotations.peek(), annotations);
  }
  return root;
}

}  // namespace bivy::import
