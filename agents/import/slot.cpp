#include "agents/import/slot.hpp"

#include "core/manifest/names.hpp"
#include "core/model/resource.hpp"
#include "core/model/text.hpp"

#include <boost/algorithm/string/case_conv.hpp>
#include <boost/algorithm/string/replace.hpp>
#include <boost/crc.hpp>

namespace bivy::import {
namespace {

Json escaped(Json value) {
  if (auto* members = value.if_object()) {
    for (auto& member : *members) member.value() = escaped(std::move(member.value()));
  } else if (auto* items = value.if_array()) {
    for (auto& item : *items) item = escaped(std::move(item));
  } else if (value.is_string()) {
    value = boost::replace_all_copy(plainText(value), "${", "$${");
  }
  return value;
}

}  // namespace

Slot::Slot(Document& document)
    : document_(&document), reach_([&document](Position position) -> Json& {
        document.positions.try_emplace("", position);
        return document.root;
      }) {}

Slot Slot::operator[](std::string_view key) const {
  Slot member = *this;
  member.path_ = memberPath(path_, key);
  member.reach_ = [parent = *this, path = member.path_,
                   key = std::string(key)](Position position) -> Json& {
    auto& mapping = parent.reach_(position);
    parent.document_->positions.try_emplace(path, position);
    return (mapping.is_object() ? mapping.get_object() : mapping.emplace_object())[key];
  };
  return member;
}

Slot Slot::append(const Field& from) const {
  auto& list = reach_(from.position());
  auto& items = list.is_array() ? list.get_array() : list.emplace_array();
  Slot item = *this;
  item.path_ = itemPath(path_, items.size());
  item.reach_ = [reach = reach_, index = items.size()](Position position) -> Json& {
    return reach(position).as_array().at(index);
  };
  items.emplace_back(nullptr);
  document_->positions[item.path_] = from.position();
  return item;
}

void Slot::copy(const Field& from) const {
  if (isBlank(from.take())) return;
  set(from.peek(), from);
  locate(from);
}

void Slot::copyFlag(const Field& from) const {
  if (const auto flag = from.flag()) set(*flag, from);
}

void Slot::set(const Json& value, const Field& from) const { setTemplate(escaped(value), from); }

void Slot::setTemplate(Json value, const Field& from) const {
  reach_(from.position()) = std::move(value);
  document_->positions[path_] = from.position();
}

void Slot::locate(const Field& from) const {
  document_->positions[path_] = from.position();
  if (!from.peek().is_structured()) return;
  std::size_t index = 0;
  for (const auto& child : from.isList() ? from.items() : from.members()) {
    Slot inner(*document_);
    inner.path_ = from.isList() ? itemPath(path_, index++) : memberPath(path_, child.key());
    inner.locate(child);
  }
}

std::string resourceName(const std::string& name) {
  constexpr std::size_t kLongestStem = 54;
  if (!checkName(name) && name != "var" && name != "self") return name;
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

Slot beginManifest(Document& manifest, const std::string& name, const Field& from,
                   std::string_view provider) {
  Slot root(manifest);
  root["apiVersion"].set(kApiVersion, from);
  root["kind"].set("Resource", from);
  root["metadata"]["name"].set(Json(name), from);
  root["spec"]["provider"].set(Json(provider), from);
  return root;
}

std::optional<Slot> beginManifest(Document& manifest, const Field& metadata,
                                  std::string_view provider) {
  const auto name = metadata["name"];
  if (!name) name.reject("missing; this field is required");
  const auto written = name.text();
  if (written.empty() || rejectUnfilled(name)) return std::nullopt;
  const auto chosen = resourceName(written);
  if (chosen != written) {
    name.warn(fmt::format("not a valid resource name, so the resource is called \"{}\"", chosen));
  }
  auto root = beginManifest(manifest, chosen, name, provider);
  // No references are read in metadata, so there is nothing to escape.
  if (const auto annotations = metadata["annotations"]; !isBlank(annotations.take())) {
    root["metadata"]["annotations"].setTemplate(annotations.peek(), annotations);
  }
  return root;
}

}  // namespace bivy::import
