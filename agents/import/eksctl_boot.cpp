#include "agents/import/eksctl.hpp"
#include "core/model/text.hpp"

namespace bivy::import::eksctl {
namespace {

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

/// Translates `overrideBootstrapCommand`. Returns nothing if it is not set, or cannot be honoured.
std::optional<MimePart> overridingPart(const Field& command, const BootOptions& boot,
                                       bool customImage) {
  const auto text = command.text();
  const auto mentions = [&](std::string_view word) { return text.find(word) != std::string::npos; };
  if (text.empty()) return std::nullopt;
  if (boot.family == kBottlerocket) {
    command.reject("Bottlerocket runs no commands; use bottlerocket.settings");
  } else if (mentions("/scripts/eksctl/")) {
    command.unsupported("it calls a script that only eksctl puts on a node");
  } else if (customImage && boot.family == kAl2023) {
    command.unsupported("beside an ami, it needs amiFamily: AmazonLinux2");
  } else if (command.context().options.uniqueNames && mentions(boot.clusterName)) {
    command.reject("it names the cluster, so with --unique-names its nodes would join another");
  } else {
    return boot.family == kAl2023 ? nodeConfig(text) : script(text);
  }
  return std::nullopt;
}

}  // namespace

void translateBoot(const Field& group, const BootOptions& boot, const Target& out) {
  translateBottlerocket(group, boot, out["bottlerocket"]);

  const bool customImage = group["ami"].text().starts_with("ami-");
  const auto maxPods = group["maxPodsPerNode"];
  std::vector<MimePart> last;
  if (const auto pods = maxPods.integer().value_or(0); pods != 0 && boot.family != kBottlerocket) {
    if (boot.family == kAl2023 && !customImage) {
      last.push_back(
          nodeConfig(serialize({{"apiVersion", "node.eks.aws/v1alpha1"},
                                {"kind", "NodeConfig"},
                                {"spec", {{"kubelet", {{"config", {{"maxPods", pods}}}}}}}})));
    } else {
      maxPods.unsupported("it needs Bottlerocket, or EKS's own image of AmazonLinux2023");
    }
  }
  const auto command = group["overrideBootstrapCommand"];
  if (auto part = overridingPart(command, boot, customImage)) last.push_back(std::move(*part));

  std::vector<MimePart> parts;
  for (const auto& each : group["preBootstrapCommands"].items()) {
    parts.push_back(script(each.text()));
    if (last.empty()) out["preBootstrapCommands"].append(each).set(Json(parts.back().body), each);
  }
  if (last.empty()) return;
  parts.insert(parts.end(), last.begin(), last.end());
  out["userData"].set(Json(multipart(parts)), command ? command : maxPods);
}

}  // namespace bivy::import::eksctl
