#include "plugins/eks/user_data.hpp"

namespace bivy::eks {
namespace {

/// A JSON string is a TOML string too, but for one character.
std::string tomlString(std::string_view text) {
  std::string quoted;
  for (const char letter : bivy::serialize(Json(text))) {
    quoted += letter == '\x7f' ? "\\u007f" : std::string(1, letter);
  }
  return quoted;
}

std::string tomlValue(const Json& value) {
  Names items;
  if (const auto* array = value.if_array()) {
    for (const auto& item : *array) items.push_back(tomlValue(item));
    return fmt::format("[{}]", fmt::join(items, ", "));
  }
  if (const auto* table = value.if_object()) {
    for (const auto& [key, item] : *table)
      items.push_back(tomlString(key) + " = " + tomlValue(item));
    return fmt::format("{{{}}}", fmt::join(items, ", "));
  }
  return value.is_string() ? tomlString(value.get_string()) : bivy::serialize(value);
}

std::string tomlTable(const std::string& name, const JsonObject& table) {
  std::string values;
  std::string tables;
  for (const auto& [key, value] : table) {
    if (value.is_object()) {
      tables += tomlTable(name + '.' + tomlString(key), value.get_object());
    } else if (!value.is_null()) {
      values += fmt::format("{} = {}\n", tomlString(key), tomlValue(value));
    }
  }
  return (values.empty() ? "" : fmt::format("[{}]\n{}", name, values)) + tables;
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

std::string forBottlerocket(const Bootstrap& bootstrap, const aws::Membership& cluster) {
  auto settings = bootstrap.bottlerocket;
  if (bootstrap.ami) {
    std::map<std::string, Names> taints;
    for (const auto& [key, value, effect] : bootstrap.taints) {
      taints[key].push_back(value.value_or("") + ':' + effect);
    }
    const JsonObject kubernetes{{"cluster-name", cluster.clusterName},
                                {"api-server", cluster.endpoint},
                                {"cluster-certificate", cluster.certificate},
                                {"node-labels", toJson(bootstrap.labels)},
                                {"node-taints", toJson(taints)}};
    fillIn(settings, {{"kubernetes", kubernetes}});
  }
  return tomlTable("settings", settings);
}

std::string shellWord(const std::string& text) {
  std::string quoted = "'";
  for (const char letter : text) quoted += letter == '\'' ? R"('\'')" : std::string(1, letter);
  return quoted + '\'';
}

aws::MimePart script(const std::string& text) {
  return {aws::kShellScriptType, text.starts_with("#!") ? text : "#!/bin/bash\nset -e\n" + text};
}

aws::MimePart joinPart(const Bootstrap& bootstrap, aws::Membership cluster) {
  cluster.kubeletFlags = aws::labelFlags(bootstrap.labels);
  Names taints;
  for (const auto& [key, value, effect] : bootstrap.taints) {
    taints.push_back(fmt::format("{}={}:{}", key, value.value_or(""), effect));
  }
  if (!taints.empty()) {
    cluster.kubeletFlags.push_back(
        fmt::format("--register-with-taints={}", fmt::join(taints, ",")));
  }
  if (bootstrap.family == AmiFamily::AmazonLinux2023) {
    return {aws::kNodeConfigType, aws::nodeConfig(cluster)};
  }
  return script(fmt::format(
      "/etc/eks/bootstrap.sh {} --apiserver-endpoint {} --b64-cluster-ca {} --dns-cluster-ip {} "
      "--kubelet-extra-args {}",
      shellWord(cluster.clusterName), shellWord(cluster.endpoint), shellWord(cluster.certificate),
      shellWord(cluster.dnsIp), shellWord(fmt::to_string(fmt::join(cluster.kubeletFlags, " ")))));
}

std::string forAmazonLinux(const Bootstrap& bootstrap, aws::Membership cluster) {
  std::vector<aws::MimePart> parts;
  std::ranges::transform(bootstrap.commands, std::back_inserter(parts), script);
  if (bootstrap.ami) parts.push_back(joinPart(bootstrap, std::move(cluster)));
  return parts.empty() ? "" : aws::multipart(parts);
}

}  // namespace

Result<std::string> userDataOf(const Bootstrap& bootstrap, aws::Membership cluster) {
  auto text = bootstrap.verbatim.value_or(bootstrap.family == AmiFamily::Bottlerocket
                                              ? forBottlerocket(bootstrap, cluster)
                                              : forAmazonLinux(bootstrap, std::move(cluster)));
  if (text.size() <= aws::kLongestUserData) return text;
  return refuse(ErrorClass::Invalid,
                "the user data comes to {} bytes, and EC2 takes {}; shorten it", text.size(),
                aws::kLongestUserData);
}

}  // namespace bivy::eks
