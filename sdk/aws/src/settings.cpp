#include <bivy/aws/settings.hpp>

#include <algorithm>
#include <array>
#include <cstdlib>
#include <filesystem>
#include <fstream>

namespace bivy::aws {
namespace {

struct Partition {
  std::string_view regionPrefix;
  std::string_view name;
  std::string_view domain;
  /// IAM has one endpoint in each partition.
  std::string_view iamHost;
  std::string_view iamRegion;
};

constexpr std::array<Partition, 8> kPartitions{{
    {"cn-", "aws-cn", "amazonaws.com.cn", "iam.cn-north-1", "cn-north-1"},
    {"us-gov-", "aws-us-gov", "amazonaws.com", "iam.us-gov", "us-gov-west-1"},
    {"eusc-", "aws-eusc", "amazonaws.eu", "iam.eusc-de-east-1", "eusc-de-east-1"},
    {"us-iso-", "aws-iso", "c2s.ic.gov", "iam.us-iso-east-1", "us-iso-east-1"},
    {"us-isob-", "aws-iso-b", "sc2s.sgov.gov", "iam.us-isob-east-1", "us-isob-east-1"},
    {"eu-isoe-", "aws-iso-e", "cloud.adc-e.uk", "iam.eu-isoe-west-1", "eu-isoe-west-1"},
    {"us-isof-", "aws-iso-f", "csp.hci.ic.gov", "iam.us-isof-south-1", "us-isof-south-1"},
    {"", "aws", "amazonaws.com", "iam", "us-east-1"},
}};

const Partition& findPartition(std::string_view region) {
  return *std::ranges::find_if(kPartitions, [&](const Partition& partition) {
    return region.starts_with(partition.regionPrefix);
  });
}

constexpr std::string_view kBlanks = " \t\r\n";

std::string trim(std::string_view text, std::string_view junk = kBlanks) {
  const auto first = text.find_first_not_of(junk);
  if (first == std::string_view::npos) return {};
  return std::string(text.substr(first, text.find_last_not_of(junk) - first + 1));
}

std::string withCase(std::string text, int (*convert)(int)) {
  for (char& letter : text) letter = static_cast<char>(convert(static_cast<unsigned char>(letter)));
  return text;
}

std::string variable(const std::string& name) {
  const char* value = std::getenv(name.c_str());
  return value == nullptr ? "" : trim(value);
}

std::string firstOf(std::initializer_list<std::string> choices) {
  const auto* chosen = std::ranges::find_if_not(choices, &std::string::empty);
  return chosen == choices.end() ? "" : *chosen;
}

Failure badCredentials(std::string message) {
  return Failure(Error{ErrorClass::Denied, std::move(message), true, kBadCredentials});
}

Failure unsupported(std::string_view source) {
  return badCredentials(
      fmt::format("{}, which bivy cannot use; get keys from it with "
                  "`eval \"$(aws configure export-credentials --format env)\"`",
                  source));
}

std::string withoutComment(std::string line) {
  for (std::size_t at = 0; (at = line.find_first_of("#;", at)) != std::string::npos; ++at) {
    if (at == 0 || line[at - 1] == ']' || kBlanks.find(line[at - 1]) != std::string_view::npos) {
      line.resize(at);
    }
  }
  return trim(line);
}

/// `[ profile  "a b" ]` is `profile a b`.
std::string sectionName(std::string_view header) {
  auto name = trim(header, "[] \t");
  const auto gap = name.find_first_of(kBlanks);
  if (gap == std::string::npos) return name;
  return name.substr(0, gap) + ' ' + trim(name.substr(gap), " \t\"'");
}

using Sections = std::map<std::string, StringMap>;

/// An entry that is indented under another is stored as `outer.inner`.
Result<Sections> parseSections(std::istream& file, const std::string& path) {
  constexpr std::string_view kByteOrderMark = "\xEF\xBB\xBF";
  Sections sections;
  StringMap* section = nullptr;
  std::string outerKey;
  std::size_t outerIndent = 0;
  std::string raw;
  for (int number = 1; std::getline(file, raw); ++number) {
    if (raw.starts_with(kByteOrderMark)) raw.erase(0, kByteOrderMark.size());
    const auto line = withoutComment(raw);
    if (line.empty()) continue;
    if (line.starts_with('[') && line.ends_with(']')) {
      section = &sections[sectionName(line)];
      outerKey.clear();
      continue;
    }
    const auto indent = raw.find_first_not_of(kBlanks);
    const bool nested = !outerKey.empty() && indent > outerIndent;
    const auto separator = line.find_first_of("=:");
    if (nested && separator == std::string::npos) continue;
    if (section == nullptr || separator == std::string::npos) {
      return badCredentials(
          fmt::format("{}:{}: expected [section] or key = value, in UTF-8", path, number));
    }
    const auto key = withCase(trim(line.substr(0, separator)), std::tolower);
    (*section)[nested ? fmt::format("{}.{}", outerKey, key) : key] =
        trim(line.substr(separator + 1));
    if (nested) continue;
    outerKey = key;
    outerIndent = indent;
  }
  if (!file.eof()) return badCredentials(fmt::format("cannot read {}", path));
  return sections;
}

Result<Sections> readSharedFile(const std::string& pathVariable, const std::string& usualPath) {
  auto path = firstOf({variable(pathVariable), usualPath});
  if (path.starts_with("~/")) path.replace(0, 1, variable("HOME"));
  std::error_code unreachable;
  if (!std::filesystem::exists(path, unreachable)) return Sections{};
  std::ifstream file(path);
  return parseSections(file, path);
}

Result<Endpoint> withUrl(Endpoint endpoint, const std::string& url) {
  const auto schemeEnd = url.find("://");
  endpoint.scheme = withCase(url.substr(0, schemeEnd), std::tolower);
  const auto rest = schemeEnd == std::string::npos ? "" : url.substr(schemeEnd + 3);
  endpoint.host = rest.substr(0, rest.find('/'));
  const auto prefix = trim(rest.substr(endpoint.host.size()), "/");
  if (!prefix.empty()) endpoint.path = '/' + prefix;
  if ((endpoint.scheme != "http" && endpoint.scheme != "https") || endpoint.host.empty() ||
      rest.find_first_of("@?# ") != std::string::npos) {
    return refuse(ErrorClass::Invalid,
                  "the endpoint URL for {} (AWS_ENDPOINT_URL, or endpoint_url in the profile) "
                  "must look like http[s]://host[:port][/path]",
                  endpoint.service);
  }
  return endpoint;
}

}  // namespace

std::string_view partitionOf(std::string_view region) { return findPartition(region).name; }

Result<Settings> Settings::load() {
  auto config = BIVY_TRY(readSharedFile("AWS_CONFIG_FILE", "~/.aws/config"));
  auto keys = BIVY_TRY(readSharedFile("AWS_SHARED_CREDENTIALS_FILE", "~/.aws/credentials"));
  const auto name = firstOf({variable("AWS_PROFILE"), variable("AWS_DEFAULT_PROFILE"), "default"});
  if (name != "default" && !keys.contains(name) && !config.contains("profile " + name)) {
    return badCredentials(
        fmt::format("the AWS profile {} is in neither the config nor the credentials file", name));
  }

  Settings settings;
  settings.profileName_ = name;
  settings.profile_ = keys[name];
  auto& configured = config["profile " + name];
  if (name == "default") configured.merge(config[name]);
  // A token belongs to the keys beside it.
  if (settings.profile_.contains("aws_access_key_id")) configured.erase("aws_session_token");
  settings.profile_.merge(configured);
  settings.profile_.merge(config["services " + settings.setting("services")]);
  return settings;
}

Result<Credentials> Settings::credentials() const {
  Credentials keys{variable("AWS_ACCESS_KEY_ID"), variable("AWS_SECRET_ACCESS_KEY"),
                   variable("AWS_SESSION_TOKEN")};
  if (keys.accessKeyId.empty() != keys.secretAccessKey.empty()) {
    return badCredentials("set both AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, or neither");
  }
  if (!keys.accessKeyId.empty()) return keys;

  // Passing over a source that other tools would use could lead to another account.
  if (!variable("AWS_WEB_IDENTITY_TOKEN_FILE").empty()) {
    return unsupported("AWS_WEB_IDENTITY_TOKEN_FILE asks for a web identity");
  }
  for (const char* key :
       {"role_arn", "sso_session", "sso_start_url", "login_session", "credential_process"}) {
    if (setting(key).empty()) continue;
    return unsupported(fmt::format("the AWS profile {} has {}", profileName_, key));
  }

  keys = {setting("aws_access_key_id"), setting("aws_secret_access_key"),
          setting("aws_session_token")};
  if (!keys.accessKeyId.empty() && !keys.secretAccessKey.empty()) return keys;
  return badCredentials(
      fmt::format("no AWS credentials: set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, or put "
                  "both keys in the profile {}",
                  profileName_));
}

Result<std::string> Settings::region(const std::string& wanted) const {
  auto name =
      firstOf({wanted, variable("AWS_REGION"), variable("AWS_DEFAULT_REGION"), setting("region")});
  if (name.empty()) {
    return invalidField("region", "none given, and neither AWS_REGION nor the profile has one");
  }
  // It becomes part of a host name.
  if (name.find_first_not_of("abcdefghijklmnopqrstuvwxyz0123456789-") != std::string::npos) {
    return invalidField("region", fmt::format("\"{}\" is not a region such as us-west-2", name));
  }
  return name;
}

std::string Settings::configuredUrl(const Service& service) const {
  const auto ignore = firstOf({variable("AWS_IGNORE_CONFIGURED_ENDPOINT_URLS"),
                               setting("ignore_configured_endpoint_urls")});
  if (withCase(ignore, std::tolower) == "true") return {};
  const std::string name(service.id);
  return firstOf({variable("AWS_ENDPOINT_URL_" + withCase(name, std::toupper)),
                  variable("AWS_ENDPOINT_URL"), setting(name + ".endpoint_url"),
                  setting("endpoint_url")});
}

Result<Endpoint> Settings::endpoint(const Service& service, const std::string& region) const {
  const auto& partition = findPartition(region);
  const bool global = service.name == kIam.name;
  const auto usualUrl =
      global ? fmt::format("https://{}.{}", partition.iamHost, partition.domain)
             : fmt::format("https://{}.{}.{}", service.name, region, partition.domain);
  return withUrl({.service = std::string(service.name),
                  .signingRegion = global ? std::string(partition.iamRegion) : region},
                 firstOf({configuredUrl(service), usualUrl}));
}

}  // namespace bivy::aws
