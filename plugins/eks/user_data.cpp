#include "plugins/eks/user_data.hpp"

#include "plugins/eks/images.hpp"

#include <bivy/encoding.hpp>

#include <boost/algorithm/string/replace.hpp>

#include <algorithm>
#include <cctype>
#include <regex>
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
  if (bootstrap.joinsItself())
    fillIn(settings, {{"kubernetes", aws::bottlerocketSettings(cluster)}});
  return tomlTable("settings", settings);
}

aws::MimePart script(const std::string& text) {
  return {aws::kShellScriptType, text.starts_with("#!") ? text : "#!/bin/bash\nset -e\n" + text};
}

std::string flagsOf(const aws::Membership& cluster) {
  return fmt::to_string(fmt::join(aws::kubeletFlags(cluster), " "));
}

/// Writes the file of variables that a `bootstrapCommand` may source.
aws::MimePart variablesPart(const aws::Membership& cluster) {
  const auto valueOf = [&](const std::string& flag) {
    for (const auto& each : aws::kubeletFlags(cluster)) {
      if (each.starts_with(flag)) return each.substr(flag.size());
    }
    return std::string();
  };
  const StringMap variables{{"CLUSTER_NAME", cluster.clusterName},
                            {"API_SERVER_URL", cluster.endpoint},
                            {"B64_CLUSTER_CA", cluster.certificate},
                            {"CLUSTER_DNS", cluster.dnsIp},
                            {"CONTAINER_RUNTIME", "containerd"},
                            {"NODE_LABELS", valueOf("--node-labels=")},
                            {"NODE_TAINTS", valueOf("--register-with-taints=")},
                            {"KUBELET_EXTRA_ARGS", flagsOf(cluster)}};
  std::string lines;
  for (const auto& [name, value] : variables)
    lines += fmt::format("{}={}\n", name, singleQuote(value));
  return script(fmt::format("mkdir -p /etc/bivy\nprintf %s {} > /etc/bivy/bootstrap.env",
                            singleQuote(lines)));
}

/// The parts for an image that joins by bootstrap.sh. That writes the kubelet's config, so ours is
/// merged in afterwards.
std::vector<aws::MimePart> scriptedJoin(const Bootstrap& bootstrap,
                                        const aws::Membership& cluster) {
  if (!bootstrap.joinsItself()) return {};
  std::vector<aws::MimePart> parts;
  if (bootstrap.joinCommand) {
    parts = {variablesPart(cluster), script(*bootstrap.joinCommand)};
  } else {
    const auto ipv6 =
        cluster.serviceCidr.find(':') == std::string::npos
            ? ""
            : " --ip-family ipv6 --service-ipv6-cidr " + singleQuote(cluster.serviceCidr);
    parts = {script(fmt::format(
        "/etc/eks/bootstrap.sh {} --apiserver-endpoint {} --b64-cluster-ca {} --dns-cluster-ip {} "
        "--kubelet-extra-args {}{}",
        singleQuote(cluster.clusterName), singleQuote(cluster.endpoint),
        singleQuote(cluster.certificate), singleQuote(cluster.dnsIp), singleQuote(flagsOf(cluster)),
        ipv6))};
  }
  if (!bootstrap.kubeletConfig) return parts;
  parts.push_back(script(fmt::format(
      "file=/etc/kubernetes/kubelet/kubelet-config.json\n"
      "merged=$(jq --argjson more {} '. * $more' $file)\nprintf '%s\\n' \"$merged\" > $file\n{}",
      singleQuote(bivy::serialize(*bootstrap.kubeletConfig)),
      isUbuntu(bootstrap.family) ? "snap restart kubelet-eks" : "systemctl restart kubelet")));
  return parts;
}

/// The parts for nodeadm, which merges them in order.
std::vector<aws::MimePart> nodeConfigs(const Bootstrap& bootstrap, const aws::Membership& cluster) {
  std::vector<aws::MimePart> parts;
  if (bootstrap.joinsItself()) parts.push_back({aws::kNodeConfigType, aws::nodeConfig(cluster)});
  if (bootstrap.kubeletConfig) {
    const JsonObject kubelet{{"config", *bootstrap.kubeletConfig}};
    parts.push_back({aws::kNodeConfigType,
                     bivy::serialize(JsonObject{{"apiVersion", "node.eks.aws/v1alpha1"},
                                                {"kind", "NodeConfig"},
                                                {"spec", JsonObject{{"kubelet", kubelet}}}})});
  }
  if (bootstrap.joinCommand) parts.push_back({aws::kNodeConfigType, *bootstrap.joinCommand});
  return parts;
}

std::string forLinux(const Bootstrap& bootstrap, const aws::Membership& cluster) {
  std::vector<aws::MimePart> parts;
  std::ranges::transform(bootstrap.commands, std::back_inserter(parts), script);
  const auto join = bootstrap.family == AmiFamily::AmazonLinux2023 ? nodeConfigs : scriptedJoin;
  std::ranges::move(join(bootstrap, cluster), std::back_inserter(parts));
  return parts.empty() ? "" : aws::multipart(parts);
}

std::string forWindows(const Bootstrap& bootstrap, const aws::Membership& cluster) {
  auto lines = bootstrap.commands;
  if (bootstrap.joinsItself()) {
    const StringMap parameters{
        {"EKSClusterName", cluster.clusterName},  {"APIServerEndpoint", cluster.endpoint},
        {"Base64ClusterCA", cluster.certificate}, {"ServiceCIDR", cluster.serviceCidr},
        {"DNSClusterIP", cluster.dnsIp},          {"KubeletExtraArgs", flagsOf(cluster)}};
    lines.emplace_back(
        R"($EKSBootstrapScriptFile = "$env:ProgramFiles\Amazon\EKS\Start-EKSBootstrap.ps1")");
    std::string join = "& $EKSBootstrapScriptFile";
    for (const auto& [name, value] : parameters) {
      lines.push_back(fmt::format("${} = '{}'", name, boost::replace_all_copy(value, "'", "''")));
      if (!value.empty()) join += fmt::format(" -{0} ${0}", name);
    }
    lines.push_back(bootstrap.joinCommand.value_or(join + " 3>&1 4>&1 5>&1 6>&1"));
  }
  return lines.empty() ? ""
                       : fmt::format("<powershell>\n{}\n</powershell>", fmt::join(lines, "\n"));
}

/// Puts the cluster's NodeConfig before the user's parts, as EKS does for a managed group.
Result<std::string> withNodeConfig(std::string message, const aws::Membership& cluster) {
  static const std::regex kBoundary(R"re(boundary="?([^";\r\n]{1,70}))re");
  std::smatch match;
  const auto delimiter = std::regex_search(message, match, kBoundary) ? "\n--" + match.str(1) : "";
  const auto first = delimiter.empty() ? std::string::npos : message.find(delimiter);
  if (first == std::string::npos) return invalidField("userData", "has no MIME part");
  return message.insert(first, fmt::format("{}\nContent-Type: {}\n\n{}", delimiter,
                                           aws::kNodeConfigType, aws::nodeConfig(cluster)));
}

Result<> checkFamilyTakes(const Bootstrap& bootstrap) {
  const auto family = bootstrap.family;
  const bool usesNodeadm = family == AmiFamily::AmazonLinux2023;
  const bool runsOurJoin = bootstrap.joinsItself() && family != AmiFamily::Bottlerocket;
  if (bootstrap.kubeletConfig && !usesNodeadm && (!runsOurJoin || isWindows(family))) {
    return invalidField("kubeletConfig",
                        "needs AmazonLinux2023 or Ubuntu, or AmazonLinux2 with ami or selfManaged");
  }
  if (bootstrap.joinCommand && !usesNodeadm && !runsOurJoin) {
    return invalidField("bootstrapCommand",
                        "needs ami or selfManaged, and a family that runs commands");
  }
  if (bootstrap.joinCommand && usesNodeadm &&
      bootstrap.joinCommand->find("NodeConfig") == std::string::npos) {
    return invalidField(
        "bootstrapCommand",
        "AmazonLinux2023 takes a NodeConfig here; for a script, name the image's amiFamily");
  }
  if (bootstrap.verbatim && bootstrap.imageParameter && !usesNodeadm) {
    return invalidField("userData",
                        "would not join the cluster; give an ami too, or use preBootstrapCommands");
  }
  return {};
}

}  // namespace

Result<> checkBootstrap(const Bootstrap& bootstrap) {
  BIVY_TRY(checkFamilyTakes(bootstrap));
  BIVY_TRY(userDataOf(bootstrap, {}));
  if (bootstrap.family != AmiFamily::Bottlerocket || bootstrap.joinsItself()) return {};
  auto merged = bootstrap.verbatim ? checkHeaders(*bootstrap.verbatim)
                                   : checkSettings("settings", bootstrap.bottlerocket);
  if (!merged) merged.error().field = bootstrap.verbatim ? "userData" : "bottlerocket";
  return merged;
}

Result<std::string> userDataOf(const Bootstrap& bootstrap, aws::Membership cluster) {
  cluster.labels = bootstrap.labels;
  cluster.taints = bootstrap.taints;
  if (bootstrap.verbatim) {
    BIVY_TRY(aws::checkUserDataSize(*bootstrap.verbatim));
    if (!bootstrap.imageParameter) return *bootstrap.verbatim;
    return withNodeConfig(*bootstrap.verbatim, cluster).and_then(aws::checkUserDataSize);
  }
  if (isWindows(bootstrap.family)) return aws::checkUserDataSize(forWindows(bootstrap, cluster));
  return aws::checkUserDataSize(bootstrap.family == AmiFamily::Bottlerocket
                                    ? forBottlerocket(bootstrap, cluster)
                                    : forLinux(bootstrap, cluster));
}

}  // namespace bivy::eks
