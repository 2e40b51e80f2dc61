#include "plugins/aws/user_data.hpp"

#include <bivy/encoding.hpp>

namespace bivy::aws {

std::string nodeConfig(const Membership& membership) {
  JsonObject kubelet;
  if (!membership.dnsIp.empty()) kubelet["config"] = {{"clusterDNS", JsonArray{membership.dnsIp}}};
  if (const auto flags = kubeletFlags(membership); !flags.empty()) kubelet["flags"] = toJson(flags);
  const JsonObject cluster{{"name", membership.clusterName},
                           {"apiServerEndpoint", membership.endpoint},
                           {"certificateAuthority", membership.certificate},
                           {"cidr", membership.serviceCidr}};
  return serialize(JsonObject{{"apiVersion", "node.eks.aws/v1alpha1"},
                              {"kind", "NodeConfig"},
                              {"spec", JsonObject{{"cluster", cluster}, {"kubelet", kubelet}}}});
}

std::vector<std::string> kubeletFlags(const Membership& membership) {
  std::string labels;
  for (const auto& [key, value] : membership.labels) {
    labels += fmt::format("{}{}={}", labels.empty() ? "--node-labels=" : ",", key, value);
  }
  std::string taints;
  for (const auto& [key, value, effect] : membership.taints) {
    taints += fmt::format("{}{}={}:{}", taints.empty() ? "--register-with-taints=" : ",", key,
                          value.value_or(""), effect);
  }
  std::vector flags{labels, taints};
  std::erase(flags, "");
  return flags;
}

JsonObject bottlerocketSettings(const Membership& membership) {
  std::map<std::string, std::vector<std::string>> taints;
  for (const auto& [key, value, effect] : membership.taints) {
    taints[key].push_back(value.value_or("") + ':' + effect);
  }
  JsonObject settings{{"cluster-name", membership.clusterName},
                      {"api-server", membership.endpoint},
                      {"cluster-certificate", membership.certificate},
                      {"node-labels", toJson(membership.labels)},
                      {"node-taints", toJson(taints)}};
  if (!membership.dnsIp.empty()) settings["cluster-dns-ip"] = membership.dnsIp;
  return settings;
}

Result<std::string> checkUserDataSize(std::string text) {
  constexpr std::size_t kLongest = 16384;
  if (text.size() <= kLongest) return text;
  return refuse(ErrorClass::Invalid,
                "the user data comes to {} bytes, and EC2 takes {}; shorten it", text.size(),
                kLongest);
}

std::string multipart(const std::vector<MimePart>& parts) {
  std::string all;
  for (const auto& part : parts) all += part.text;
  // No text holds its own hash.
  const auto boundary = sha256Hex(all).substr(0, 32);
  auto message = fmt::format(
      "MIME-Version: 1.0\nContent-Type: multipart/mixed; boundary=\"{}\"\n\n", boundary);
  for (const auto& [type, text] : parts) {
    message += fmt::format("--{}\nContent-Type: {}\n\n{}\n", boundary, type, text);
  }
  return message + fmt::format("--{}--\n", boundary);
}

}  // namespace bivy::aws
