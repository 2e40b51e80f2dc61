#include "plugins/eks/user_data.hpp"

#include <bivy/encoding.hpp>

#include <algorithm>
#include <cctype>
#include <sstream>

namespace bivy::eks {
namespace {

// EKS merges the TOML of a managed group with its own, and supports only part of the language: no
// quoted key in a header, no escaped quote, and no array of mixed types.

bool isBareKey(std::string_view key) {
  return !key.empty() && std::ranges::all_of(key, [](unsigned char letter) {
    return std::isalnum(letter) != 0 || letter == '-' || letter == '_';
  });
}

/// A JSON string is a TOML string too, but for one character.
std::string basicString(std::string_view text) {
  std::string quoted;
  for (const char letter : bivy::serialize(Json(text))) {
    quoted += letter == '\x7f' ? "\\u007f" : std::string(1, letter);
  }
  return quoted;
}

/// A string with no escapes. No value if TOML has none for the text.
std::optional<std::string> literalString(std::string_view text) {
  const auto isControl = [](unsigned char letter) {
    return std::iscntrl(letter) != 0 && letter != '\n' && letter != '\t';
  };
  if (std::ranges::any_of(text, isControl) || text.find("'''") != std::string_view::npos) {
    return std::nullopt;
  }
  if (text.find_first_of("'\n") == std::string_view::npos) return fmt::format("'{}'", text);
  // A parser drops the newline that follows the opening quotes.
  return fmt::format("'''\n{}'''", text);
}

bool hasQuote(std::string_view text) { return text.find('"') != std::string_view::npos; }

std::string tomlKey(std::string_view key) {
  return isBareKey(key) ? std::string(key) : basicString(key);
}

std::string tomlValue(const Json& value) {
  Names items;
  if (const auto* array = value.if_array()) {
    for (const auto& item : *array) items.push_back(tomlValue(item));
    return fmt::format("[{}]", fmt::join(items, ", "));
  }
  if (const auto* table = value.if_object()) {
    for (const auto& [key, item] : *table) {
      if (!item.is_null()) items.push_back(tomlKey(key) + " = " + tomlValue(item));
    }
    return fmt::format("{{{}}}", fmt::join(items, ", "));
  }
  if (!value.is_string()) return bivy::serialize(value);
  const std::string_view text = value.get_string();
  return (hasQuote(text) ? literalString(text) : std::nullopt).value_or(basicString(text));
}

/// A table whose key needs quotes is written inline, so that no header has them.
std::string tomlTable(const std::string& name, const JsonObject& table) {
  std::string values;
  std::string tables;
  for (const auto& [key, value] : table) {
    if (value.is_object() && isBareKey(key)) {
      tables += tomlTable(name + '.' + tomlKey(key), value.get_object());
    } else if (!value.is_null()) {
      values += fmt::format("{} = {}\n", tomlKey(key), tomlValue(value));
    }
  }
  return (values.empty() ? "" : fmt::format("[{}]\n{}", name, values)) + tables;
}

Failure unsupported(const std::string& path, std::string_view what) {
  return refuse(ErrorClass::Invalid, "{} has {}, which EKS does not support in user data", path,
                what);
}

Result<> checkSettings(const std::string& path, const Json& value) {
  if (const auto* text = value.if_string();
      text != nullptr && hasQuote(*text) && !literalString(*text)) {
    return unsupported(path, "a quote that TOML can only escape");
  }
  if (const auto* array = value.if_array()) {
    for (const auto& item : *array) {
      if (item.is_null() || item.kind() != array->front().kind()) {
        return unsupported(path, "items of different types");
      }
      BIVY_TRY(checkSettings(path, item));
    }
  }
  if (const auto* table = value.if_object()) {
    for (const auto& [key, item] : *table) {
      if (hasQuote(key)) return unsupported(path, "a quote in a key");
      BIVY_TRY(checkSettings(path + '.' + std::string(key), item));
    }
  }
  return {};
}

Result<> checkHeaders(const std::string& toml) {
  std::istringstream lines(toml);
  int number = 0;
  for (std::string line; std::getline(lines, line);) {
    ++number;
    line.erase(0, line.find_first_not_of(" \t"));
    if ((line.starts_with("[settings.") || line.starts_with("[[settings.")) &&
        line.find_first_of("\"'") < line.find(']')) {
      return unsupported(fmt::format("line {}", number), "a quoted key in a header");
    }
  }
  return {};
}

/// Gives `settings` what it lacks of `defaults`, at every depth.
void fillIn(JsonObject& settings, const JsonObject& defaults) {
  for (const auto& [key, value] : defaults) {
    auto [entry, added] = settings.emplace(key, value);
    if (!added && value.is_object() && entry->value().is_object()) {
      fillIn(entry->value().get_object(), value.get_object());
    }
  }
}

std::string forBottlerocket(const Bootstrap& bootstrap, aws::Membership cluster) {
  auto settings = bootstrap.bottlerocket;
  // The node derives this itself. A repeat of an earlier version's create must send the same bytes.
  cluster.dnsIp.clear();
  if (bootstrap.ami) fillIn(settings, {{"kubernetes", aws::bottlerocketSettings(cluster)}});
  return tomlTable("settings", settings);
}

aws::MimePart script(const std::string& text) {
  return {aws::kShellScriptType, text.starts_with("#!") ? text : "#!/bin/bash\nset -e\n" + text};
}

aws::MimePart joinPart(const Bootstrap& bootstrap, const aws::Membership& cluster) {
  if (bootstrap.family == AmiFamily::AmazonLinux2023) {
    return {aws::kNodeConfigType, aws::nodeConfig(cluster)};
  }
  return script(fmt::format(
      "/etc/eks/bootstrap.sh {} --apiserver-endpoint {} --b64-cluster-ca {} --dns-cluster-ip {} "
      "--kubelet-extra-args {}",
      singleQuote(cluster.clusterName), singleQuote(cluster.endpoint),
      singleQuote(cluster.certificate), singleQuote(cluster.dnsIp),
      singleQuote(fmt::to_string(fmt::join(aws::kubeletFlags(cluster), " ")))));
}

std::string forAmazonLinux(const Bootstrap& bootstrap, const aws::Membership& cluster) {
  std::vector<aws::MimePart> parts;
  std::ranges::transform(bootstrap.commands, std::back_inserter(parts), script);
  if (bootstrap.ami) parts.push_back(joinPart(bootstrap, cluster));
  return parts.empty() ? "" : aws::multipart(parts);
}

}  // namespace

Result<> checkEksCanMerge(const Bootstrap& bootstrap) {
  if (bootstrap.family != AmiFamily::Bottlerocket || bootstrap.ami) return {};
  return bootstrap.verbatim ? checkHeaders(*bootstrap.verbatim)
                            : checkSettings("settings", bootstrap.bottlerocket);
}

Result<std::string> userDataOf(const Bootstrap& bootstrap, aws::Membership cluster) {
  cluster.labels = bootstrap.labels;
  cluster.taints = bootstrap.taints;
  return aws::checkUserDataSize(bootstrap.verbatim.value_or(
      bootstrap.family == AmiFamily::Bottlerocket ? forBottlerocket(bootstrap, cluster)
                                                  : forAmazonLinux(bootstrap, cluster)));
}

}  // namespace bivy::eks
