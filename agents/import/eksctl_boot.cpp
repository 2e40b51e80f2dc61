#include "agents/import/eksctl.hpp"
#include "core/model/text.hpp"

#include <boost/algorithm/string.hpp>

namespace bivy::import::eksctl {
namespace {

/// The eks provider writes the variables of eksctl's helper script here.
constexpr const char* kVariablesFile = "/etc/bivy/bootstrap.env";

struct MimePart {
  std::string type;
  std::string body;
};

/// Left to itself, bivy would stop a script at its first failing command, which eksctl does not.
MimePart script(const std::string& text) {
  return {"text/x-shellscript", text.starts_with("#!") ? text : "#!/bin/bash\n" + text};
}

MimePart nodeConfig(std::string text) { return {"application/node.eks.aws", std::move(text)}; }

std::string multipart(const std::vector<MimePart>& parts) {
  std::string boundary = "bivy-part";
  const auto holdsBoundary = [&](const MimePart& part) {
    return part.body.find(boundary) != std::string::npos;
  };
  for (int n = 0; std::ranges::any_of(parts, holdsBoundary); ++n) {
    boundary = fmt::format("bivy-part-{}", n);
  }
  auto text =
      fmt::format("MIME-Version: 1.0\nContent-Type: multipart/mixed; boundary=\"{}\"\n", boundary);
  for (const auto& [type, body] : parts) {
    text += fmt::format("\n--{}\nContent-Type: {}\n\n{}", boundary, type, body);
  }
  return fmt::format("{}\n--{}--\n", text, boundary);
}

void translateBottlerocket(const Field& group, const BootOptions& boot, const Target& settings) {
  const auto written = group["bottlerocket"]["settings"];
  const auto admin = group["bottlerocket"]["enableAdminContainer"];
  if (boot.family != kBottlerocket) {
    if (!isBlank(written.peek()) || admin) {
      group["bottlerocket"].reject("needs amiFamily: Bottlerocket");
    }
    return;
  }
  if (!written.members().empty()) settings.copy(written);
  if (const auto enabled = admin.flag(); enabled || boot.sshAllowed) {
    settings["host-containers"]["admin"]["enabled"].set(enabled.value_or(true), admin);
  }
  if (const auto pods = group["maxPodsPerNode"].integer().value_or(0); pods != 0) {
    settings["kubernetes"]["max-pods"].set(pods, group["maxPodsPerNode"]);
  }
}

bool mentions(const std::string& text, std::string_view word) {
  return text.find(word) != std::string::npos;
}

bool namesCluster(const std::string& command, const std::string& name) {
  std::vector<std::string> words;
  boost::split(words, command, !(boost::is_alnum() || boost::is_any_of("_-./")));
  return contains(words, name);
}

bool usesFileOfEksctl(const std::string& command) {
  return mentions(command, "/scripts/eksctl/") || mentions(command, "/etc/eksctl/");
}

/// Returns `overrideBootstrapCommand`, which is empty if it is not set or cannot be honoured.
std::string overridingCommand(const Field& command, const BootOptions& boot) {
  constexpr std::array kLacking{"INSTANCE_ID",    "INSTANCE_LIFECYCLE",   "KUBELET_ARGS",
                                "KUBELET_CONFIG", "KUBELET_EXTRA_CONFIG", "MAX_PODS",
                                "TMP_KUBE_CONF"};
  auto text = boost::replace_all_copy(
      command.text(), "/var/lib/cloud/scripts/eksctl/bootstrap.helper.sh", kVariablesFile);
  const auto lacks = [&](const char* name) {
    return mentions(text, kVariablesFile) && mentions(text, name) &&
           !mentions(text, std::string(name) + '=');
  };
  if (text.empty()) return text;
  if (boot.family == kBottlerocket) {
    command.reject("Bottlerocket runs no commands; use bottlerocket.settings");
  } else if (boot.family == kAl2023 && !mentions(text, "NodeConfig")) {
    command.reject(
        "AmazonLinux2023 takes a NodeConfig here; for a script, name the image's amiFamily");
  } else if (usesFileOfEksctl(text) || std::ranges::any_of(kLacking, lacks)) {
    command.unsupported("it uses a file or a variable that only eksctl puts on a node");
  } else if (command.context().options.uniqueNames && namesCluster(text, boot.clusterName)) {
    command.reject("it names the cluster, so with --unique-names its nodes would join another");
  } else {
    return text;
  }
  return "";
}

/// Returns whether the group sets anything for the kubelet, apart from the number of pods.
bool translateKubelet(const Field& group, const BootOptions& boot, const Target& out) {
  if (boot.type == GroupType::Managed) return false;
  const auto config = out["kubeletConfig"];
  const auto extra = group["kubeletExtraConfig"];
  const auto dns = group["clusterDNS"];
  if (!extra.members().empty()) config.copy(extra);
  if (dns && boot.family == kBottlerocket) {
    out["bottlerocket"]["kubernetes"]["cluster-dns-ip"].copy(dns);
  } else if (dns) {
    config["clusterDNS"].append(dns).copy(dns);
  }
  return dns || !isBlank(extra.peek());
}

}  // namespace

void translateBoot(const Field& group, const BootOptions& boot, const Target& out) {
  translateBottlerocket(group, boot, out["bottlerocket"]);
  const auto maxPods = group["maxPodsPerNode"];
  const auto pods = boot.family == kBottlerocket ? 0 : maxPods.integer().value_or(0);
  const auto written = group["overrideBootstrapCommand"];
  const auto command = overridingCommand(written, boot);
  const bool setsKubelet = translateKubelet(group, boot, out);
  const bool windows = boot.family.starts_with("Windows");
  std::vector<MimePart> parts;
  for (const auto& each : group["preBootstrapCommands"].items()) {
    if (usesFileOfEksctl(each.text()))
      each.unsupported("it uses a file that only eksctl puts on a node");
    parts.push_back(windows ? MimePart{"", each.text()} : script(each.text()));
  }

  // Where bivy has nothing to add for the join, all goes into the user data as eksctl writes it.
  const bool customImage = group["ami"].text().starts_with("ami-");
  const bool joinsWithoutUs =
      boot.family == kAl2023
          ? !customImage
          : boot.family == kAl2 && pods == 0 && (customImage || boot.type == GroupType::Managed);
  if (joinsWithoutUs && !setsKubelet && !mentions(command, kVariablesFile) &&
      (pods != 0 || !command.empty())) {
    if (pods != 0) {
      parts.push_back(
          nodeConfig(serialize({{"apiVersion", "node.eks.aws/v1alpha1"},
                                {"kind", "NodeConfig"},
                                {"spec", {{"kubelet", {{"config", {{"maxPods", pods}}}}}}}})));
    }
    if (!command.empty())
      parts.push_back(boot.family == kAl2023 ? nodeConfig(command) : script(command));
    out["userData"].set(Json(multipart(parts)), written ? written : maxPods);
    return;
  }
  for (std::size_t index = 0; const auto& each : group["preBootstrapCommands"].items()) {
    out["preBootstrapCommands"].append(each).set(Json(parts[index++].body), each);
  }
  if (pods != 0 &&
      (windows || (boot.family == kAl2 && !customImage && boot.type == GroupType::Managed))) {
    maxPods.unsupported("bivy cannot set it for Windows, or for a managed group of AmazonLinux2");
  } else if (pods != 0) {
    out["kubeletConfig"]["maxPods"].set(pods, maxPods);
  }
  if (command.empty()) return;
  out["bootstrapCommand"].set(
      Json(windows || boot.family == kAl2023 ? command : script(command).body), written);
}

}  // namespace bivy::import::eksctl
