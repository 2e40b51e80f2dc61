#include "agents/import/field.hpp"

#include "core/model/text.hpp"

#include <boost/algorithm/string/predicate.hpp>

#include <charconv>

namespace bivy::import {
namespace {

using Kind = boost::json::kind;

const Json kAbsent;

}  // namespace

Source::Source(const Document& document, Context& context, std::string rootPath)
    : document_(document),
      context_(context),
      rootPath_(std::move(rootPath)),
      isEksctl_(textAt(document.root, "/apiVersion").starts_with("eksctl.io/")) {}

Field Source::root() { return {*this, &document_.root, ""}; }

void Source::reportUnread() { root().reportUnread({}); }

Field::operator bool() const { return !peek().is_null() && peek() != ""; }

Position Field::position() const { return source_->document_.positionOf(path_); }

bool Field::open(Kind kind) const {
  if (!*this) return false;
  if (value_->kind() == kind) {
    source_->opened_.try_emplace(value_);
  } else if (!source_->taken_.contains(value_)) {
    reject(kind == Kind::object ? "expected a mapping" : "expected a list");
  }
  return value_->kind() == kind;
}

Field Field::member(std::string_view key) const {
  const Json* value = nullptr;
  if (open(Kind::object)) {
    const auto& members = value_->get_object();
    const auto* other = std::ranges::find_if(
        members, [&](const auto& each) { return boost::iequals(each.key(), key); });
    if (source_->isEksctl_ && !members.contains(key) && other != members.end()) key = other->key();
    source_->opened_[value_].emplace_back(key);
    value = members.if_contains(key);
  }
  return {*source_, value == nullptr ? &kAbsent : value, memberPath(path_, key), std::string(key)};
}

Field Field::operator[](std::string_view key) const {
  source_->requestedPaths_.insert(memberPath(path_, key));
  return member(key);
}

std::vector<Field> Field::items() const {
  std::vector<Field> items;
  if (!open(Kind::array)) return items;
  for (const auto& item : value_->get_array()) {
    items.push_back({*source_, &item, itemPath(path_, items.size())});
  }
  return items;
}

std::vector<Field> Field::members() const {
  std::vector<Field> members;
  if (!open(Kind::object)) return members;
  for (const auto& each : value_->get_object()) {
    members.push_back({*source_, &each.value(), memberPath(path_, each.key()), each.key()});
  }
  return members;
}

const Json& Field::take() const {
  source_->taken_.insert(value_);
  return peek();
}

std::string Field::text() const {
  if (!take().is_structured()) return plainText(peek());
  reject("expected text");
  return {};
}

std::optional<bool> Field::flag() const {
  const auto flag = asFlag(plainText(take()));
  if (*this && !flag) reject("expected true or false");
  return flag;
}

std::optional<std::int64_t> Field::integer() const {
  const auto digits = plainText(take());
  std::int64_t number = 0;
  std::from_chars(digits.data(), digits.data() + digits.size(), number);
  if (std::to_string(number) == digits) return number;
  if (*this) reject("expected a whole number");
  return std::nullopt;
}

void Field::acceptOnly(const Json& only, std::string_view why) const {
  const bool same = only.is_bool() ? asFlag(plainText(take())) == only.get_bool()
                                   : plainText(take()) == plainText(only);
  if (!same && !isBlank(peek())) unsupported(why);
}

void Field::unsupportedIfSet(std::initializer_list<std::string_view> keys) const {
  for (const auto key : keys) unsupportedIfSet(key, "");
}

void Field::unsupportedIfSet(std::string_view key, std::string_view why) const {
  if (const auto field = member(key); !isBlank(field.take())) field.unsupported(why);
}

Problem Field::problem(std::string message) const {
  const auto& root = source_->rootPath_;
  return {context().file, position(), path_.empty() ? root : memberPath(root, path_),
          std::move(message)};
}

void Field::ignorableIfSet(std::string_view key, std::string_view why) const {
  const auto field = (*this)[key];
  if (!isBlank(field.take()) && field.peek() != false) field.leaveOut(why, true);
}

void Field::unsupported(std::string_view why) const {
  leaveOut(why, !source_->isEksctl_ || context().options.namesOnly);
}

void Field::leaveOut(std::string_view why, bool mayBeIgnored) const {
  const auto message = fmt::format("not supported{}{}", why.empty() ? "" : ": ", why);
  take();
  if (!mayBeIgnored) {
    reject(message + "; to go on without it, remove it");
  } else if (context().options.ignoreUnsupported) {
    warn(message + "; ignored");
  } else {
    reject(message + "; remove it, or pass --ignore-unsupported");
  }
}

void Field::reject(std::string message) const {
  take();
  context().problems.insert(problem(std::move(message)));
}

void Field::warn(std::string message) const {
  context().warnings.insert(problem(std::move(message)));
}

void Field::reportUnread(const std::vector<std::string>& known) const {
  if (source_->taken_.contains(value_)) return;
  if (const auto opened = source_->opened_.find(value_); opened != source_->opened_.end()) {
    for (const auto& child : isList() ? items() : members()) child.reportUnread(opened->second);
  } else if (key_.empty() || contains(known, key_)) {
    if (!isBlank(peek())) unsupported("");
  } else if (const auto hint = didYouMean(key_, known); !hint.empty()) {
    reject(fmt::format("unknown field \"{}\"{}", key_, hint));
  } else {
    unsupported("bivy does not know this field");
  }
}

bool isBlank(const Json& value) {
  if (const auto* members = value.if_object()) return members->empty();
  if (const auto* items = value.if_array()) return items->empty();
  return value.is_null() || value == "";
}

bool rejectUnfilled(const Field& field) {
  const auto text = field.peek().is_string() ? plainText(field.peek()) : "";
  for (auto start = text.find("${"); start != std::string::npos; start = text.find("${", start)) {
    const auto end = text.find_first_of(".${}", start += 2);
    if (end == std::string::npos || text[end] != '}') continue;
    field.reject(fmt::format(
        "${{{:.80}}} is a shell variable that was not filled in; set it, and pass --envsubst",
        text.substr(start, end - start)));
    return true;
  }
  return false;
}

bool rejectTemplate(const Field& field) {
  if (rejectUnfilled(field)) return true;
  const auto text = field.peek().is_string() ? plainText(field.peek()) : "";
  const bool hasBraces = text.find("{{") != std::string::npos;
  if (!hasBraces && text.find('$') == std::string::npos) return false;
  field.reject(hasBraces ? "is a template that was not filled in; render the file first, or write "
                           "${NAME} and pass --envsubst"
                         : "has a shell variable that was not filled in; write it as ${NAME}, and "
                           "pass --envsubst");
  return true;
}

}  // namespace bivy::import
