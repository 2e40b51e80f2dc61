#include "plugins/aws/user_data.hpp"

#include "plugins/ec2/config.hpp"

#include <toml++/toml.h>

#include <sstream>

namespace bivy::ec2 {
namespace {

/// Gives `table` the texts that it lacks of `defaults`, at every depth.
Result<> fillIn(toml::table& table, const JsonObject& defaults) {
  for (const auto& [key, value] : defaults) {
    const std::string_view name = key;
    if (const auto* text = value.if_string(); text != nullptr && !text->empty()) {
      table.insert(name, std::string(*text));
    } else if (const auto* members = value.if_object(); members != nullptr && !members->empty()) {
      auto* inner = table.insert(name, toml::table()).first->second.as_table();
      if (inner == nullptr) {
        return invalidField("userData", fmt::format("for Bottlerocket, {} must be a table", name));
      }
      BIVY_TRY(fillIn(*inner, *members));
    }
  }
  return {};
}

/// TOML allows a table only one header, so the user's document is merged with ours, and wins.
Result<std::string> forBottlerocket(const aws::Membership& membership, const std::string& extra) {
  toml::table document;
  try {
    document = toml::parse(extra);
  } catch (const toml::parse_error& error) {
    // The parser's own description quotes the text, which may be a secret.
    const auto [line, column] = error.source().begin;
    return invalidField("userData",
                        fmt::format("as TOML for Bottlerocket, line {}: it is not valid, or sets a "
                                    "key twice, at column {}",
                                    line, column));
  }
  const JsonObject settings{{"kubernetes", aws::bottlerocketSettings(membership)}};
  BIVY_TRY(fillIn(document, {{"settings", settings}}));
  std::ostringstream text;
  text << toml::toml_formatter(document, toml::format_flags::allow_unicode_strings) << '\n';
  return text.str();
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
Result<std::string> forAl2023(const aws::Membership& membership, const std::string& extra) {
  std::vector<aws::MimePart> parts{{aws::kNodeConfigType, aws::nodeConfig(membership)}};
  if (!extra.empty()) parts.push_back({BIVY_TRY(contentTypeOf(extra)), extra});
  return aws::multipart(parts);
}

}  // namespace

Result<std::string> userDataOf(const InstanceSpec& spec) {
  auto text = spec.userData;
  if (const auto& cluster = spec.cluster) {
    const aws::Membership membership{cluster->name,        cluster->endpoint, cluster->certificate,
                                     cluster->serviceCidr, cluster->dnsIp,    cluster->labels};
    const auto generate = cluster->family == Family::Al2023 ? forAl2023 : forBottlerocket;
    text = BIVY_TRY(generate(membership, text));
  }
  auto checked = aws::checkUserDataSize(std::move(text));
  if (!checked) checked.error().field = "userData";
  return checked;
}

}  // namespace bivy::ec2
