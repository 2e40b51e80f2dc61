// Credentials that this machine hands out: a program, a container's endpoint, instance metadata.

#include "sdk/clients/aws/src/credentials.hpp"
#include "sdk/clients/aws/src/environment.hpp"

#include <bivy/credential_program.hpp>

#include <arpa/inet.h>

namespace bivy::aws {
namespace {

constexpr Duration kContainerTimeout = 5s;
/// The timeout is short, since every user with no credentials waits this long for the error.
constexpr Duration kMetadataTimeout = 2s;

/// Returns whether `url` is on loopback, or is that of the ECS or the EKS Pod Identity agent.
bool isLocal(const std::string& url) {
  const auto schemeEnd = url.find("://");
  if (schemeEnd == std::string::npos) return false;
  auto host = url.substr(schemeEnd + 3);
  host = host.substr(0, host.find_first_of("/?#"));
  if (host.find('@') != std::string::npos) return false;
  host = host.substr(0, host.starts_with('[') ? host.find(']') + 1 : host.find(':'));
  in_addr address{};
  return (::inet_pton(AF_INET, host.c_str(), &address) == 1 && host.starts_with("127.")) ||
         host == "localhost" || host == "[::1]" || host == "169.254.170.2" ||
         host == "169.254.170.23" || host == "[fd00:ec2::23]";
}

Result<std::string> fetch(Host& host, HttpRequest request) {
  request.mutating = false;
  auto response = BIVY_TRY(host.send(request));
  if (response.status == 200) return std::move(response.body);
  const auto message = fmt::format("{}: HTTP status {}", request.operation, response.status);
  if (response.status != 429 && response.status < 500) return badCredentials("{}", message);
  return refuse(ErrorClass::Transient, "{}", message);
}

std::string metadataUrl(const Profile& profile) {
  const auto mode = firstOf({variable("AWS_EC2_METADATA_SERVICE_ENDPOINT_MODE"),
                             profile.get("ec2_metadata_service_endpoint_mode")});
  const bool ipv6 = withCase(mode, std::tolower) == "ipv6";
  const auto url = firstOf({variable("AWS_EC2_METADATA_SERVICE_ENDPOINT"),
                            profile.get("ec2_metadata_service_endpoint"),
                            ipv6 ? "http://[fd00:ec2::254]" : "http://169.254.169.254"});
  return trim(url, "/") + "/latest";
}

}  // namespace

Result<Credentials> fromProcess(const Profile& profile) {
  // The command is not quoted, as its arguments may be secret.
  const auto source = fmt::format("the credential_process of the AWS profile {}", profile.name);
  const auto output =
      BIVY_TRY(runCredentialProgram(source, {"/bin/sh", "-c", profile.get("credential_process")}));
  auto credentials = BIVY_TRY(parseCredentials(output, source));
  if (parseJson(output)->as_object()["Version"] == 1) return credentials;
  return badCredentials("{} must give \"Version\": 1", source);
}

bool hasContainerEndpoint() {
  return !variable("AWS_CONTAINER_CREDENTIALS_RELATIVE_URI").empty() ||
         !variable("AWS_CONTAINER_CREDENTIALS_FULL_URI").empty();
}

Result<Credentials> fromContainer(const Channel& channel) {
  const auto path = variable("AWS_CONTAINER_CREDENTIALS_RELATIVE_URI");
  const auto url =
      path.empty() ? variable("AWS_CONTAINER_CREDENTIALS_FULL_URI") : "http://169.254.170.2" + path;
  HttpRequest request{.url = url,
                      .operation = "the container's credentials endpoint",
                      .timeout = kContainerTimeout,
                      .direct = isLocal(url)};
  if (!request.direct && !url.starts_with("https://")) {
    return badCredentials(
        "AWS_CONTAINER_CREDENTIALS_{}_URI must lead to https, loopback, or the ECS or EKS agent",
        path.empty() ? "FULL" : "RELATIVE");
  }
  auto token = variable("AWS_CONTAINER_AUTHORIZATION_TOKEN");
  if (const auto file = variable("AWS_CONTAINER_AUTHORIZATION_TOKEN_FILE"); !file.empty()) {
    token = BIVY_TRY(readSecretFile(file));
  }
  if (!token.empty()) request.headers["authorization"] = token;
  return parseCredentials(BIVY_TRY(fetch(channel.host, request)), request.operation);
}

Result<Credentials> fromInstanceMetadata(const Channel& channel) {
  if (withCase(variable("AWS_EC2_METADATA_DISABLED"), std::tolower) == "true") {
    return badCredentials("instance metadata is turned off");
  }
  const auto base = metadataUrl(channel.settings.profile());
  HttpRequest request{.method = "PUT",
                      .url = base + "/api/token",
                      .headers = {{"x-aws-ec2-metadata-token-ttl-seconds", "300"}},
                      .mutating = false,
                      .operation = "instance metadata",
                      .timeout = kMetadataTimeout,
                      .direct = true};
  const auto token = fetch(channel.host, request);
  // This machine is most likely no EC2 instance, so a retry would not help.
  if (!token && !channel.host.cancelled()) return badCredentials("{}", token.error().message);
  if (!token) return Failure(token.error());

  request.method = "GET";
  request.headers = {{"x-aws-ec2-metadata-token", trim(*token)}};
  request.url = base + "/meta-data/iam/security-credentials/";
  const auto roles = BIVY_TRY(fetch(channel.host, request));
  request.url += roles.substr(0, roles.find_first_of(kBlanks));
  return parseCredentials(BIVY_TRY(fetch(channel.host, request)), request.operation);
}

}  // namespace bivy::aws
