#include <bivy/aws/settings.hpp>

#include "sdk/clients/aws/src/environment.hpp"

#include <boost/algorithm/string/replace.hpp>

#include <algorithm>
#include <array>
#include <filesystem>
#include <sstream>

namespace bivy::aws {
namespace {

struct Partition {
  std::string_view regionPrefix;
  std::string_view name;
  std::string_view domain;
  /// IAM has one endpoint in each partition.
  std::string_view iamHost;
  std::string_view iamRegion;
  /// So has Route 53, which is signed for IAM's region except in China.
  std::string_view route53Host = "route53";
  std::string_view route53Region = iamRegion;
};

constexpr std::array<Partition, 8> kPartitions{{
    {"cn-", "aws-cn", "amazonaws.com.cn", "iam.cn-north-1", "cn-north-1", "route53",
     "cn-northwest-1"},
    {"us-gov-", "aws-us-gov", "amazonaws.com", "iam.us-gov", "us-gov-west-1", "route53.us-gov"},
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

std::string withoutComment(std::string line) {
  for (std::size_t at = 0; (at = line.find_first_of("#;", at)) != std::string::npos; ++at) {
    if (at == 0 || line[at - 1] == ']' || kBlanks.find(line[at - 1]) != std::string_view::npos) {
      line.resize(at);
    }
  }
  return trim(line);
}

/// Drops quotes around a whole value, as AWS's Go tools do. A command keeps them for its shell.
std::string withoutQuotes(std::string_view key, std::string value) {
  const bool quoted = value.size() > 1 && (value.front() == '"' || value.front() == '\'') &&
                      value.find(value.front(), 1) == value.size() - 1;
  return quoted && key != "credential_process" ? value.substr(1, value.size() - 2) : value;
}

/// Normalises a section's header: `[ profile  "a b" ]` becomes `profile a b`.
std::string sectionName(std::string_view header) {
  auto name = trim(header, "[] \t");
  const auto gap = name.find_first_of(kBlanks);
  if (gap == std::string::npos) return name;
  return name.substr(0, gap) + ' ' + trim(name.substr(gap), " \t\"'");
}

using Sections = std::map<std::string, StringMap>;

/// An entry that is indented under another is stored as `outer.inner`.
Result<Sections> parseSections(std::istringstream file, const std::string& path) {
  constexpr std::string_view kByteOrderMark = "\xEF\xBB\xBF";
  Sections sections;
  StringMap* section = nullptr;
  std::string outerKey;
  std::size_t outerIndent = 0;
  std::string raw;
  for (int number = 1; std::getline(file, raw); ++number) {
    if (raw.starts_with(kByteOrderMark)) raw.erase(0, kByteOrderMark.size());
    boost::replace_all(raw, "\u00a0", " ");  // As pasted from a web page.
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
      return badCredentials("{}:{}: expected [section] or key = value, in UTF-8", path, number);
    }
    const auto key = withCase(trim(line.substr(0, separator)), std::tolower);
    const auto value = withoutQuotes(key, trim(line.substr(separator + 1)));
    const auto entry = section->emplace(nested ? fmt::format("{}.{}", outerKey, key) : key, value);
    if (entry.first->second != value) {
      return badCredentials("{}:{}: this key has another value above; keep one", path, number);
    }
    if (nested) continue;
    outerKey = key;
    outerIndent = indent;
  }
  return sections;
}

Result<Sections> readSharedFile(const std::string& pathVariable, const std::string& usualPath) {
  const auto path = expandHome(firstOf({variable(pathVariable), usualPath}));
  std::error_code unreachable;
  if (!std::filesystem::exists(path, unreachable)) return Sections{};
  const auto bytes = readFile(path);
  if (!bytes) return badCredentials("{}", bytes.error().message);
  return parseSections(std::istringstream(*bytes), path);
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
  Settings settings;
  settings.config_ = BIVY_TRY(readSharedFile("AWS_CONFIG_FILE", "~/.aws/config"));
  settings.keys_ = BIVY_TRY(readSharedFile("AWS_SHARED_CREDENTIALS_FILE", "~/.aws/credentials"));
  settings.profile_ = BIVY_TRY(settings.profile(
      firstOf({variable("AWS_PROFILE"), variable("AWS_DEFAULT_PROFILE"), "default"})));
  return settings;
}

Result<Profile> Settings::profile(const std::string& name) const {
  if (name != "default" && !keys_.contains(name) && !config_.contains("profile " + name)) {
    return badCredentials("the AWS profile {} is in neither the config nor the credentials file",
                          name);
  }
  const auto section = [](const Sections& file, const std::string& header) {
    return file.contains(header) ? file.at(header) : StringMap{};
  };
  Profile profile{name, section(keys_, name)};
  profile.keysInCredentialsFile = profile.has("aws_access_key_id");
  auto configured = section(config_, "profile " + name);
  if (name == "default") configured.merge(section(config_, name));
  // A token belongs to the keys beside it.
  if (profile.keysInCredentialsFile) configured.erase("aws_session_token");
  profile.entries.merge(configured);
  profile.entries.merge(section(config_, "services " + profile.get("services")));
  profile.entries.merge(section(config_, "sso-session " + profile.get("sso_session")));
  return profile;
}

std::string Settings::caBundle() const {
  return expandHome(firstOf({variable("AWS_CA_BUNDLE"), profile_.get("ca_bundle")}));
}

std::string Settings::defaultRegion() const {
  return firstOf({variable("AWS_REGION"), variable("AWS_DEFAULT_REGION"), profile_.get("region")});
}

Result<std::string> Settings::region(const std::string& wanted) const {
  auto name = firstOf({wanted, defaultRegion()});
  if (name.empty()) {
    return invalidField("region", "none given, and neither AWS_REGION nor the profile has one");
  }
  // The name becomes part of a host name.
  if (name.find_first_not_of("abcdefghijklmnopqrstuvwxyz0123456789-") != std::string::npos) {
    return invalidField("region", fmt::format("\"{}\" is not a region such as us-west-2", name));
  }
  return name;
}

std::string Settings::configuredUrl(const Service& service) const {
  const auto ignore = firstOf({variable("AWS_IGNORE_CONFIGURED_ENDPOINT_URLS"),
                               profile_.get("ignore_configured_endpoint_urls")});
  if (withCase(ignore, std::tolower) == "true") return {};
  const std::string name(service.id);
  return firstOf({variable("AWS_ENDPOINT_URL_" + withCase(name, std::toupper)),
                  variable("AWS_ENDPOINT_URL"), profile_.get(name + ".endpoint_url"),
                  profile_.get("endpoint_url")});
}

Result<Endpoint> Settings::endpoint(const Service& service, const std::string& region) const {
  const auto& partition = findPartition(region);
  auto host =
      fmt::format("{}.{}", service.hostPrefix.empty() ? service.name : service.hostPrefix, region);
  auto signingRegion = region;
  if (service.name == kIam.name) {
    host = partition.iamHost;
    signingRegion = partition.iamRegion;
  } else if (service.name == kRoute53.name) {
    host = partition.route53Host;
    signingRegion = partition.route53Region;
  } else if (service.name == kPricing.name && partition.name == "aws") {
    // Few regions have this API, and each of them has the prices of all.
    signingRegion = "us-east-1";
    host = fmt::format("{}.{}", service.hostPrefix, signingRegion);
  }
  return withUrl(
      {.service = std::string(service.name), .signingRegion = signingRegion},
      firstOf({configuredUrl(service), fmt::format("https://{}.{}", host, partition.domain)}));
}

}  // namespace bivy::aws
