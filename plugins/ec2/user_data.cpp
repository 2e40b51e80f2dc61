#include "plugins/aws/user_data.hpp"

#include "plugins/ec2/config.hpp"
#include "plugins/ec2/toml.hpp"

namespace bivy::ec2 {
namespace {

Result<std::string> forBottlerocket(const Cluster& cluster, const std::string& extra) {
  TomlValues settings;
  for (const auto& [key, value] : StringMap{{"cluster-name", cluster.name},
                                            {"api-server", cluster.endpoint},
                                            {"cluster-certificate", cluster.certificate},
                                            {"cluster-dns-ip", cluster.dnsIp}}) {
    if (!value.empty()) settings[{"settings", "kubernetes", key}] = tomlString(value);
  }
  for (const auto& [key, value] : cluster.labels) {
    settings[{"settings", "kubernetes", "node-labels", key}] = tomlString(value);
  }
  auto merged = mergeToml(settings, extra);
  if (merged) return merged;
  return invalidField("userData", "as TOML for Bottlerocket, " + merged.error().message);
}

Result<std::string_view> contentTypeOf(const std::string& text) {
  if (text.starts_with("#!")) return aws::kShellScriptType;
  if (text.starts_with("#cloud-config")) return "text/cloud-config; charset=utf-8";
  const auto has = [&](const char* words) { return text.find(words) != std::string::npos; };
  if (has("node.eks.aws/") && !has("multipart/mixed")) return aws::kNodeConfigType;
  return invalidField("userData",
                      "for an AL2023 node it must begin with #! or #cloud-config, or be a "
                      "NodeConfig; leave cluster out to send it as it is");
}

/// nodeadm merges the NodeConfigs in order, so the user's has the last word.
Result<std::string> forAl2023(const Cluster& cluster, const std::string& extra) {
  const aws::Membership membership{cluster.name,        cluster.endpoint,
                                   cluster.certificate, cluster.serviceCidr,
                                   cluster.dnsIp,       aws::labelFlags(cluster.labels)};
  std::vector<aws::MimePart> parts{{aws::kNodeConfigType, aws::nodeConfig(membership)}};
  if (!extra.empty()) parts.push_back({BIVY_TRY(contentTypeOf(extra)), extra});
  return aws::multipart(parts);
}

}  // namespace

Result<std::string> userDataOf(const InstanceSpec& spec) {
  auto text = spec.userData;
  if (spec.cluster) {
    const auto generate = spec.cluster->family == Family::Al2023 ? forAl2023 : forBottlerocket;
    text = BIVY_TRY(generate(*spec.cluster, text));
  }
  if (text.size() <= aws::kLongestUserData) return text;
  return invalidField("userData", fmt::format("it comes to {} bytes, and EC2 takes {}; shorten it",
                                              text.size(), aws::kLongestUserData));
}

}  // namespace bivy::ec2
