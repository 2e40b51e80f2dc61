#include "plugins/aws/user_data.hpp"

#include <bivy/aws/encoding.hpp>

namespace bivy::aws {

std::string nodeConfig(const Membership& membership) {
  JsonObject kubelet;
  if (!membership.dnsIp.empty()) kubelet["config"] = {{"clusterDNS", JsonArray{membership.dnsIp}}};
  if (!membership.kubeletFlags.empty()) kubelet["flags"] = toJson(membership.kubeletFlags);
  const JsonObject cluster{{"name", membership.clusterName},
                           {"apiServerEndpoint", membership.endpoint},
                           {"certificateAuthority", membership.certificate},
                           {"cidr", membership.serviceCidr}};
  return serialize(JsonObject{{"apiVersion", "node.eks.aws/v1alpha1"},
                              {"kind", "NodeConfig"},
                              {"spec", JsonObject{{"cluster", cluster}, {"kubelet", kubelet}}}});
}

std::vector<std::string> labelFlags(const StringMap& labels) {
  std::string flag;
  for (const auto& [key, value] : labels) {
    flag += fmt::format("{}{}={}", flag.empty() ? "--node-labels=" : ",", key, value);
  }
  return flag.empty() ? std::vector<std::string>{} : std::vector{flag};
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
