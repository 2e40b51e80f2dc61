// The order of the sources, and those that are keys or roles.

#include "sdk/clients/aws/src/credentials.hpp"

#include "sdk/clients/aws/src/environment.hpp"

#include <set>

namespace bivy::aws {
namespace {

/// A source's credentials, or nothing if that source is not configured.
using Offer = std::optional<Credentials>;

struct Issued {
  std::string AccessKeyId, SecretAccessKey, SessionToken, Token;
  std::optional<Time> Expiration;
};
BOOST_DESCRIBE_STRUCT(Issued, (), (AccessKeyId, SecretAccessKey, SessionToken, Token, Expiration))

Result<Credentials> askSts(const Channel& channel, const std::string& action, Params params,
                           const Credentials* source) {
  std::erase_if(params, [](const auto& param) { return param.second.empty(); });
  if (!params.contains("RoleSessionName")) params.emplace("RoleSessionName", "bivy");
  Xml reply;
  auto exchange = queryExchange(kSts, action, params, "Credentials/SecretAccessKey", reply);
  if (const auto token = params.find("WebIdentityToken"); token != params.end()) {
    exchange.secret = token->second;
  }
  if (auto sent = channel.send(exchange, source); !sent) {
    sent.error().message.insert(0,
                                fmt::format("cannot assume {}: ", params.find("RoleArn")->second));
    return Failure(sent.error());
  }
  const auto& issued = reply.at("Credentials");
  return Credentials{issued.text("AccessKeyId"), issued.text("SecretAccessKey"),
                     issued.text("SessionToken"), parseTime(issued.text("Expiration"))};
}

/// The file is read each time, since its issuer replaces it.
Result<Credentials> fromWebIdentity(const Channel& channel, const std::string& tokenFile,
                                    Params role) {
  if (role.find("RoleArn")->second.empty()) {
    return badCredentials("a web identity needs AWS_ROLE_ARN, or role_arn in the profile");
  }
  role.emplace("WebIdentityToken", BIVY_TRY(readSecretFile(expandHome(tokenFile))));
  return askSts(channel, "AssumeRoleWithWebIdentity", std::move(role), nullptr);
}

Result<Offer> fromEnvironment() {
  Credentials keys{variable("AWS_ACCESS_KEY_ID"), variable("AWS_SECRET_ACCESS_KEY"),
                   variable("AWS_SESSION_TOKEN")};
  if (keys.accessKeyId.empty() != keys.secretAccessKey.empty()) {
    return badCredentials("set both AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, or neither");
  }
  return keys.accessKeyId.empty() ? Offer() : Offer(std::move(keys));
}

bool hasKeys(const Profile& profile) {
  return profile.has("aws_access_key_id") || profile.has("aws_secret_access_key");
}

Result<Credentials> keysIn(const Profile& profile) {
  Credentials keys{profile.get("aws_access_key_id"), profile.get("aws_secret_access_key"),
                   profile.get("aws_session_token")};
  if (!keys.accessKeyId.empty() && !keys.secretAccessKey.empty()) return keys;
  return badCredentials("the AWS profile {} needs both aws_access_key_id and aws_secret_access_key",
                        profile.name);
}

Params roleOf(const Profile& profile) {
  return {{"RoleArn", profile.get("role_arn")},
          {"RoleSessionName", profile.get("role_session_name")},
          {"DurationSeconds", profile.get("duration_seconds")}};
}

/// Returns the credentials that a profile offers without the help of another profile.
Result<Offer> fromOwnSource(const Channel& channel, const Profile& profile) {
  if (profile.has("web_identity_token_file")) {
    return fromWebIdentity(channel, profile.get("web_identity_token_file"), roleOf(profile));
  }
  if (profile.has("sso_account_id") || profile.has("sso_role_name")) {
    return fromSso(channel, profile);
  }
  if (profile.keysInCredentialsFile) return keysIn(profile);
  if (profile.has("login_session")) {
    return badCredentials(
        "the AWS profile {} has login_session, which bivy cannot use; use a profile with "
        "credential_process = aws configure export-credentials --profile {}",
        profile.name, profile.name);
  }
  if (profile.has("credential_process")) return fromProcess(profile);
  if (hasKeys(profile)) return keysIn(profile);
  return Offer();
}

Result<Offer> fromNamedSource(const Channel& channel, const std::string& name) {
  const auto source = withCase(name, std::tolower);
  if (source == "environment") return fromEnvironment();
  if (source == "ec2instancemetadata") return fromInstanceMetadata(channel);
  if (source == "ecscontainer") {
    if (hasContainerEndpoint()) return fromContainer(channel);
    return Offer();
  }
  return badCredentials(
      "credential_source must be Environment, EcsContainer or Ec2InstanceMetadata, not {}", name);
}

Result<Offer> fromProfile(const Channel& channel, const Profile& profile,
                          std::set<std::string> visited = {}) {
  // A profile that another names ends the chain if it has keys. So one may be its own source.
  const bool endsChain = !visited.empty() && hasKeys(profile);
  if (endsChain || !profile.has("role_arn") || profile.has("web_identity_token_file")) {
    return fromOwnSource(channel, profile);
  }
  if (!visited.insert(profile.name).second) {
    return badCredentials("source_profile leads back to the AWS profile {}", profile.name);
  }
  if (profile.has("source_profile") == profile.has("credential_source")) {
    return badCredentials("the AWS profile {} needs one of source_profile and credential_source",
                          profile.name);
  }
  if (profile.has("mfa_serial")) {
    return badCredentials(
        "the AWS profile {} has mfa_serial, and bivy never prompts; get keys with "
        "`eval \"$(aws configure export-credentials --format env)\"`",
        profile.name);
  }

  Offer source;
  if (profile.has("source_profile")) {
    const auto next = BIVY_TRY(channel.settings.profile(profile.get("source_profile")));
    source = BIVY_TRY(fromProfile(channel, next, std::move(visited)));
  } else {
    source = BIVY_TRY(fromNamedSource(channel, profile.get("credential_source")));
  }
  if (!source) {
    return badCredentials("{}, the source of the AWS profile {}, has no credentials",
                          profile.get("source_profile") + profile.get("credential_source"),
                          profile.name);
  }
  auto role = roleOf(profile);
  role.emplace("ExternalId", profile.get("external_id"));
  return askSts(channel, "AssumeRole", std::move(role), &*source);
}

Result<Credentials> fromFirstSource(const Channel& channel) {
  const auto& profile = channel.settings.profile();
  if (auto keys = BIVY_TRY(fromEnvironment())) return *std::move(keys);
  if (const auto tokenFile = variable("AWS_WEB_IDENTITY_TOKEN_FILE"); !tokenFile.empty()) {
    return fromWebIdentity(
        channel, tokenFile,
        {{"RoleArn", firstOf({variable("AWS_ROLE_ARN"), profile.get("role_arn")})},
         {"RoleSessionName", variable("AWS_ROLE_SESSION_NAME")}});
  }
  if (auto keys = BIVY_TRY(fromProfile(channel, profile))) return *std::move(keys);
  if (hasContainerEndpoint()) return fromContainer(channel);

  auto keys = fromInstanceMetadata(channel);
  if (keys || keys.error().code != kBadCredentials) return keys;
  return noCredentials(
      "no AWS credentials: set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, or give the profile {} "
      "some ({})",
      profile.name, keys.error().message);
}

/// Reclassifies a source's error, so that its "not found" is never taken for the object's.
Error asCredentialsError(Error error) {
  error.refused = true;
  if (error.code == kBadCredentials || (error.retryable() && !isNotFound(error))) return error;
  return {ErrorClass::Denied, error.summary(), true, kBadCredentials, error.requestId};
}

}  // namespace

Result<Credentials> findCredentials(const Channel& channel, const std::string& role) {
  const auto partition = partitionOf(channel.region);
  if (!role.empty() && !role.starts_with(fmt::format("arn:{}:iam::", partition))) {
    return invalidField("assumeRole",
                        fmt::format("in {} a role's ARN looks like arn:{}:iam::ACCOUNT:role/NAME",
                                    channel.region, partition));
  }
  auto keys = fromFirstSource(channel);
  if (keys && !role.empty()) {
    keys =
        askSts(channel, "AssumeRole",
               {{"RoleArn", role}, {"RoleSessionName", variable("AWS_ROLE_SESSION_NAME")}}, &*keys);
  }
  return keys.map_error(asCredentialsError);
}

Result<Credentials> parseCredentials(std::string_view text, std::string_view source) {
  const auto issued = fromJsonText<Issued>(text);
  if (!issued || issued->AccessKeyId.empty() || issued->SecretAccessKey.empty()) {
    return badCredentials(
        "{} did not give JSON with AccessKeyId, SecretAccessKey and, if any, an RFC 3339 "
        "Expiration",
        source);
  }
  return Credentials{issued->AccessKeyId, issued->SecretAccessKey,
                     firstOf({issued->SessionToken, issued->Token}), issued->Expiration};
}

Result<std::string> readSecretFile(const std::string& path) {
  if (auto text = trim(readFile(path).value_or("")); !text.empty()) return text;
  return badCredentials("{} is missing, empty or unreadable", path);
}

}  // namespace bivy::aws
