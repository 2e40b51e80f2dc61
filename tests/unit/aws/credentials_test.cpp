#include "tests/unit/aws/fake_aws.hpp"

#include <bivy/aws/eks_token.hpp>

#include <future>

namespace bivy::aws {
namespace {

using namespace bivy::test;
using testing::AllOf;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::Not;
using testing::SizeIs;

const std::string kRole = "arn:aws:iam::111111111111:role/ci";
const std::string kContainer = "the container's credentials endpoint";
const std::string kMetadata = "instance metadata";

class Sources : public AwsTest {
 protected:
  Sources() {
    for (const char* name : {"AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY", "AWS_SESSION_TOKEN"}) {
      ::unsetenv(name);
    }
  }

  Result<Credentials> credentials() {
    const auto found = BIVY_TRY(login.scope(host, scope.access));
    return BIVY_TRY(login.callerFor(host, Client(host, login, found).identity()))->credentials;
  }
  std::string key() {
    const auto found = credentials();
    return found ? found->accessKeyId : found.error().message;
  }
  std::string refusal() {
    const auto error = errorIn(credentials());
    EXPECT_EQ(error.code, kBadCredentials);
    EXPECT_TRUE(error.refused && !error.retryable());
    return error.message;
  }

  void stsIssues(const std::string& id, Duration in = 1h, const std::string& by = "AssumeRole") {
    host.on("sts:" + by,
            xmlReply(by, fmt::format("<Credentials><AccessKeyId>{}</AccessKeyId><SecretAccessKey>s"
                                     "</SecretAccessKey><SessionToken>t</SessionToken><Expiration>"
                                     "{}</Expiration></Credentials>",
                                     id, formatTime(host.now() + in))));
  }
  static HttpResponse issued(const std::string& id) {
    return {200,
            {},
            serialize(JsonObject{{"Version", 1},
                                 {"AccessKeyId", id},
                                 {"SecretAccessKey", "s"},
                                 {"Token", "t"},
                                 {"Expiration", "2026-01-02T05:00:00+01:00"}})};
  }
  static std::string keys(const std::string& id) {
    return fmt::format("aws_access_key_id = {}\naws_secret_access_key = s\n", id);
  }
  void metadataOffers(const std::string& id) {
    ::unsetenv("AWS_EC2_METADATA_DISABLED");
    host.on(kMetadata, HttpResponse{200, {}, "session"});
    host.on(kMetadata, HttpResponse{200, {}, "node-role\n"});
    host.on(kMetadata, issued(id));
  }
};

TEST_F(Sources, AreTriedInOrder) {
  metadataOffers("metadata");
  EXPECT_EQ(key(), "metadata");
  set("AWS_CONTAINER_CREDENTIALS_FULL_URI", "http://127.0.0.1:1/");
  host.on(kContainer, issued("container"));
  EXPECT_EQ(key(), "container");
  write("config", "[default]\n" + keys("config"));
  EXPECT_EQ(key(), "config");
  write("issued", issued("process").body);
  write("config", "[default]\ncredential_process = cat \"$HOME/.aws/issued\"\n" + keys("config"));
  EXPECT_EQ(key(), "process");
  write("credentials", "[default]\n" + keys("file"));
  EXPECT_EQ(key(), "file");
  write("token", "jwt");
  set("AWS_WEB_IDENTITY_TOKEN_FILE", "~/.aws/token");
  set("AWS_ROLE_ARN", kRole);
  stsIssues("web", 1h, "AssumeRoleWithWebIdentity");
  EXPECT_EQ(key(), "web");
  set("AWS_ACCESS_KEY_ID", "variable");
  EXPECT_THAT(refusal(), HasSubstr("both"));
  set("AWS_SECRET_ACCESS_KEY", "s");
  EXPECT_EQ(key(), "variable");
  EXPECT_THAT(host.mutations(), SizeIs(0));
}

TEST_F(Sources, ReadFilesAsPeopleSaveThem) {
  const std::string token = std::string(5000, 't') + "#;==";
  write("elsewhere",
        "\xEF\xBB\xBF[ ci ] # build\r\n; old\r\n  AWS_ACCESS_KEY_ID=id # mine\r\n"
        "  aws_secret_access_key = a/b=\r\n\r\n  aws_session_token = " +
            token);
  write("config",
        "[default]\nregion = us-east-1\n[profile  \"ci\"]\nregion: eu-west-1\ns3 =\n"
        "  region = wrong\n  role_arn = wrong\noutput = json\n");
  set("AWS_SHARED_CREDENTIALS_FILE", "~/.aws/elsewhere");
  set("AWS_PROFILE", "ci");
  const auto found = credentials().value();
  EXPECT_EQ(found.accessKeyId, "id");
  EXPECT_EQ(found.secretAccessKey, "a/b=");
  EXPECT_EQ(found.sessionToken, token);
  EXPECT_EQ(Settings::load()->region("").value(), "eu-west-1");
}

TEST_F(Sources, DropTheQuotesAndNoBreakSpacesOfPastedValues) {
  write("config",
        "[default]\nregion =\u00a0eu-west-1\u00a0\naws_access_key_id = \"id\"\n"
        "aws_secret_access_key = 'a/b='\n[profile p]\ncredential_process = \"/my tools/get\"\n");
  EXPECT_EQ(Settings::load()->region("").value(), "eu-west-1");
  EXPECT_EQ(key(), "id");
  EXPECT_EQ(credentials().value().secretAccessKey, "a/b=");
  EXPECT_EQ(Settings::load()->profile("p").value().get("credential_process"), "\"/my tools/get\"");
}

TEST_F(Sources, ThatAreBrokenAreNeitherPassedOverNorQuoted) {
  set("AWS_CONTAINER_CREDENTIALS_FULL_URI", "http://127.0.0.1:1/");
  const std::string role = "role_arn = " + kRole + "\n";
  const StringMap advice{
      {"hunter2", "config:2"},
      {"aws_secret_access_key = hunter2", "needs both"},
      {"region = a\n[default]\nregion = hunter2", "config:4: this key has another value above"},
      {"credential_process = echo hunter2", "did not give JSON"},
      {"credential_process = echo hunter2 && exit 7", "status 7"},
      {"credential_process = yes hunter2", "too much"},
      {R"(credential_process = echo '{"AccessKeyId":"a","SecretAccessKey":"hunter2"}')", "Version"},
      {"login_session = x", "login_session"},
      {"sso_account_id = 1", "sso_start_url"},
      {"web_identity_token_file = ~/none", "role_arn"},
      {role + "web_identity_token_file = ~/none", "none is missing"},
      {role, "one of source_profile and credential_source"},
      {role + "source_profile = typo", "typo"},
      {role + "source_profile = default", "leads back"},
      {role + "source_profile = b\n[profile b]\n" + role + "source_profile = default", "back"},
      {role + "source_profile = b\n[profile b]", "has no credentials"},
      {role + "source_profile = b\nmfa_serial = 1", "never prompts"},
      {role + "credential_source = Environment", "has no credentials"},
      {role + "credential_source = Ec2InstanceMetadata", "turned off"},
      {role + "credential_source = Magic", "not Magic"}};
  for (const auto& [profile, words] : advice) {
    write("config", "[default]\n" + profile);
    EXPECT_THAT(refusal(), AllOf(HasSubstr(words), Not(HasSubstr("hunter2")))) << profile;
  }
  write("config", "[default]\n" + keys("default"));
  set("AWS_PROFILE", "typo");
  EXPECT_THAT(refusal(), HasSubstr("typo"));
  set("AWS_CONFIG_FILE", "/dev/zero");
  EXPECT_THAT(refusal(), HasSubstr("/dev/zero: larger than 16 MiB"));
  EXPECT_THAT(host.requests, SizeIs(0));
}

TEST_F(Sources, ChainRolesFromTheProfileThatHasKeys) {
  write("credentials", "[base]\n" + keys("base"));
  write("config",
        "[default]\nrole_arn = outer\nsource_profile = inner\nexternal_id = a&b\n"
        "duration_seconds = 900\nrole_session_name = me\n"
        "[profile inner]\nrole_arn = inner\nsource_profile = base\n"
        "[profile base]\nrole_arn = unused\nsource_profile = base\n");
  scope.access["assumeRole"] = kRole;
  for (const char* id : {"first", "second", "third"}) stsIssues(id);
  EXPECT_EQ(key(), "third");
  ASSERT_THAT(host.requests, SizeIs(4));
  for (int step = 0; const std::string signer : {"base", "first", "second", "third"}) {
    EXPECT_THAT(host.requests[step++].headers["authorization"], HasSubstr("Credential=" + signer));
  }
  EXPECT_EQ(host.requests[1].body,
            "Action=AssumeRole&DurationSeconds=900&ExternalId=a%26b&RoleArn=outer"
            "&RoleSessionName=me&Version=2011-06-15");
}

TEST_F(Sources, SendAWebIdentityUnsignedAndKeepItSecret) {
  write("token", "hunter2\n");
  write("config", "[default]\nweb_identity_token_file = ~/.aws/token\nrole_arn = " + kRole);
  host.on("sts:AssumeRoleWithWebIdentity", xmlError(400, "InvalidIdentityToken", "bad: hunter2"));
  EXPECT_THAT(refusal(), AllOf(HasSubstr(kRole), Not(HasSubstr("hunter2"))));
  EXPECT_FALSE(host.requests[0].headers.contains("authorization"));
  EXPECT_THAT(host.requests[0].body, testing::EndsWith("WebIdentityToken=hunter2"));
}

// FakeHost sends nothing, so these addresses are never dialled.
TEST_F(Sources, KnowTheUsualAddressesAndBypassProxiesForThem) {
  metadataOffers("metadata");
  ASSERT_EQ(key(), "metadata");
  EXPECT_EQ(host.requests[0].method + ' ' + host.requests[0].url,
            "PUT http://169.254.169.254/latest/api/token");
  EXPECT_EQ(host.requests[2].url,
            "http://169.254.169.254/latest/meta-data/iam/security-credentials/node-role");
  EXPECT_EQ(host.requests[2].headers["x-aws-ec2-metadata-token"], "session");
  set("AWS_CONTAINER_CREDENTIALS_RELATIVE_URI", "/v2/id");
  host.on(kContainer, issued("container"));
  ASSERT_EQ(key(), "container");
  EXPECT_EQ(host.requests[4].url, "http://169.254.170.2/v2/id");
  for (const auto& each : host.requests) EXPECT_NE(each.direct, each.operation.starts_with("sts"));
}

TEST_F(Sources, SendAContainersTokenInTheClearOnlyToThisMachine) {
  for (const char* url : {"http://example.invalid/", "http://127.0.0.1.invalid/", "127.0.0.1",
                          "http://127.0.0.1:1@example.invalid/"}) {
    set("AWS_CONTAINER_CREDENTIALS_FULL_URI", url);
    EXPECT_THAT(refusal(), HasSubstr("FULL_URI")) << url;
  }
  EXPECT_THAT(host.requests, SizeIs(0));
  host.on(kContainer, issued("container"));
  for (const char* url : {"https://example.invalid", "http://[::1]:1/", "http://localhost"}) {
    set("AWS_CONTAINER_CREDENTIALS_FULL_URI", url);
    EXPECT_EQ(key(), "container") << url;
  }
}

TEST_F(Sources, ThatAreBusyAreWorthAnotherTry) {
  set("AWS_CONTAINER_CREDENTIALS_FULL_URI", "http://127.0.0.1:1/");
  host.on(kContainer, HttpResponse{503});
  const auto error = errorIn(credentials());
  EXPECT_TRUE(error.retryable() && error.refused);
}

TEST_F(Sources, ThatDoNotAnswerComeToNoCredentials) {
  ::unsetenv("AWS_EC2_METADATA_DISABLED");
  host.on(kMetadata, refuse(ErrorClass::Transient, "timed out"));
  EXPECT_THAT(refusal(), AllOf(HasSubstr("no AWS credentials"), HasSubstr("timed out")));
  EXPECT_THAT(host.requests, SizeIs(1));
}

class Sso : public Sources {
 protected:
  Sso() {
    std::filesystem::create_directories(home / ".aws/sso/cache");
    write("config",
          "[default]\nsso_session = test\nsso_account_id = 1\nsso_role_name = Admin\n"
          "[sso-session test]\nsso_start_url = https://x.invalid\nsso_region = eu-west-1\n");
  }
  void cache(const std::string& expiry, JsonObject token = {}) {
    token["accessToken"] = "cached";
    token["expiresAt"] = expiry;
    write(file, serialize(token));
  }
  void portalIssues() {
    host.on(portal, HttpResponse{200, {}, R"({"roleCredentials": {"accessKeyId": "sso",
        "secretAccessKey": "s", "sessionToken": "t", "expiration": 1767326400000}})"});
  }

  const std::string portal = "portal.sso:GetRoleCredentials";
  const std::string file = "sso/cache/a94a8fe5ccb19ba61c4c0873d391e987982fbbd3.json";
};

TEST_F(Sso, TradesTheCachedTokenInItsOwnRegion) {
  cache("2026-01-02T04:00:00UTC");
  portalIssues();
  EXPECT_EQ(credentials().value().expires, parseTime("2026-01-02T04:00:00Z"));
  EXPECT_EQ(host.requests[0].url,
            "https://portal.sso.eu-west-1.amazonaws.com/federation/credentials"
            "?account_id=1&role_name=Admin");
  EXPECT_EQ(host.requests[0].headers, (StringMap{{"x-amz-sso_bearer_token", "cached"}}));
}

TEST_F(Sso, RenewsAnExpiredTokenOnceAndSavesIt) {
  cache("2026-01-01T00:00:00Z", {{"refreshToken", "old"}, {"startUrl", "kept"}});
  host.on("oidc:CreateToken",
          HttpResponse{200, {}, R"({"accessToken":"new","expiresIn":3600,"refreshToken":"next"})"});
  portalIssues();
  EXPECT_EQ(key(), "sso");
  EXPECT_EQ(key(), "sso");
  EXPECT_EQ(std::ranges::count(host.operations(), "oidc:CreateToken"), 1);
  EXPECT_EQ(host.requests[3].headers["x-amz-sso_bearer_token"], "new");
  std::string saved;
  std::getline(std::ifstream(home / ".aws" / file), saved);
  EXPECT_THAT(saved, AllOf(HasSubstr("next"), HasSubstr("kept")));
  using enum std::filesystem::perms;
  EXPECT_EQ(status(home / ".aws" / file).permissions(), owner_read | owner_write);
}

TEST_F(Sso, SaysHowToLogIn) {
  EXPECT_THAT(refusal(), HasSubstr("aws sso login --profile default"));
  cache("2026-01-01T00:00:00Z");
  EXPECT_THAT(refusal(), AllOf(HasSubstr("expired"), HasSubstr("aws sso login")));
}

TEST_F(Sso, ThatKnowsNoSuchRoleDoesNotMakeAnObjectLookGone) {
  cache("2026-01-02T04:00:00Z");
  host.on(portal, jsonError(404, "ResourceNotFoundException"));
  EXPECT_FALSE(ifFound(Client(host, login, scope).query(kEc2, "DeleteVpc", {})));
}

class Roles : public Sources {
 protected:
  Roles() {
    write("credentials", "[default]\n" + keys("own"));
    scope.access["assumeRole"] = kRole;
    host.on("ec2:CreateVpc", xmlReply("CreateVpc"));
  }
  Result<Xml> mutate() { return Client(host, login, scope).query(kEc2, "CreateVpc", {}); }
  std::string signerOfMutation() {
    if (const auto reply = mutate(); !reply) return reply.error().message;
    const auto& header = host.requests.back().headers["authorization"];
    const auto start = header.find('=') + 1;
    return header.substr(start, header.find('/') - start);
  }
};

TEST_F(Roles, AreStoredInTheScopeAndKeptApart) {
  stsIssues("role");
  EXPECT_EQ(login.scope(host, scope.access).value(), scope);
  scope.access.erase("assumeRole");
  EXPECT_EQ(signerOfMutation(), "own");
  scope.access["assumeRole"] = kRole;
  EXPECT_EQ(signerOfMutation(), "role");
}

TEST_F(Roles, AreRenewedBeforeTheyExpireAndCheckedFirst) {
  stsIssues("first");
  stsIssues("second", 2h);
  EXPECT_EQ(signerOfMutation(), "first");
  host.time += 54min;
  EXPECT_EQ(signerOfMutation(), "first");
  host.time += 2min;
  host.requests.clear();
  EXPECT_EQ(signerOfMutation(), "second");
  EXPECT_THAT(host.operations(),
              ElementsAre("sts:AssumeRole", "sts:GetCallerIdentity", "ec2:CreateVpc"));
}

TEST_F(Roles, ThatNowLeadToAnotherAccountChangeNothing) {
  stsIssues("role");
  ASSERT_TRUE(mutate());
  host.time += 56min;
  host.account = "222222222222";
  EXPECT_EQ(errorIn(mutate()).code, kWrongScope);
  EXPECT_THAT(host.mutations(), SizeIs(1));
}

TEST_F(Roles, ThatCannotBeRenewedServeUntilTheyExpire) {
  stsIssues("role");
  host.on("sts:AssumeRole", xmlError(403, "AccessDenied"));
  ASSERT_TRUE(mutate());
  host.time += 56min;
  for (int call = 0; call < 3; ++call) EXPECT_EQ(signerOfMutation(), "role");
  EXPECT_EQ(std::ranges::count(host.operations(), "sts:AssumeRole"), 2);
  host.time += 5min;
  EXPECT_EQ(errorIn(mutate()).code, kBadCredentials);
}

TEST_F(Roles, AreAssumedOnceForManyThreads) {
  stsIssues("role");
  const auto identity = Client(host, login, scope).identity();
  std::vector<std::future<bool>> threads(8);
  std::atomic<std::size_t> started = 0;
  host.beforeSend = [&] {
    while (started < threads.size()) std::this_thread::yield();
  };
  for (auto& thread : threads) {
    thread = std::async(std::launch::async, [&] {
      ++started;
      return login.callerFor(host, identity).has_value();
    });
  }
  for (auto& thread : threads) EXPECT_TRUE(thread.get());
  EXPECT_THAT(host.operations(), ElementsAre("sts:AssumeRole", "sts:GetCallerIdentity"));
}

TEST_F(Roles, ThatAreBeingRenewedEarlyHoldNobodyUp) {
  stsIssues("first");
  stsIssues("second", 2h);
  const auto identity = Client(host, login, scope).identity();
  ASSERT_TRUE(mutate());
  host.time += 56min;
  host.beforeSend = [&] {
    EXPECT_EQ(login.callerFor(host, identity).value()->credentials.accessKeyId, "first");
  };
  EXPECT_EQ(login.callerFor(host, identity).value()->credentials.accessKeyId, "second");
}

TEST_F(Roles, AreAssumedInTheirOwnPartition) {
  scope.access["region"] = "cn-northwest-1";
  EXPECT_EQ(errorIn(credentials()).field, "assumeRole");
  scope.access["assumeRole"] = "arn:aws-cn:iam::111111111111:role/ci";
  stsIssues("china");
  EXPECT_EQ(key(), "china");
  EXPECT_EQ(host.requests[0].url, "https://sts.cn-northwest-1.amazonaws.com.cn/");
  const auto found = login.scope(
      host, {{"region", "us-gov-east-1"}, {"assumeRole", "arn:aws-us-gov:iam::1:role/ci"}});
  EXPECT_EQ(found.value().identity.at("partition"), "aws-us-gov");
  EXPECT_EQ(host.requests.back().url, "https://sts.us-gov-east-1.amazonaws.com/");
}

TEST_F(Roles, SignAFreshEksTokenEachTime) {
  stsIssues("role");
  const auto first = mintEksToken(host, "demo", "us-west-2", kRole).value();
  host.time += 16min;
  const auto second = mintEksToken(host, "demo", "us-west-2", kRole).value();
  EXPECT_LT(first.expires, host.now());
  EXPECT_GT(second.expires, host.now());
  EXPECT_NE(first.token, second.token);
}

TEST_F(Roles, LimitTheLifeOfAnEksToken) {
  stsIssues("role", 10min);
  EXPECT_EQ(mintEksToken(host, "demo", "us-west-2", kRole).value().expires, host.now() + 10min);
}

class Skew : public AwsTest {
 protected:
  static HttpResponse dated(HttpResponse response) {
    response.headers["date"] = "Fri, 02 Jan 2026 05:00:00 GMT";
    return response;
  }
  std::string signedAt() { return host.requests.back().headers["x-amz-date"]; }

  Client client{host, login, scope};
};

TEST_F(Skew, IsCorrectedAndAReadSentAgain) {
  host.on("ec2:DescribeVpcs", dated(xmlError(400, "RequestExpired")));
  host.on("ec2:DescribeVpcs", dated(xmlReply("DescribeVpcs")));
  EXPECT_TRUE(client.query(kEc2, "DescribeVpcs", {}));
  EXPECT_EQ(signedAt(), "20260102T050000Z");
  EXPECT_THAT(host.requests, SizeIs(3));
}

TEST_F(Skew, IsCorrectedAndAMutationLeftToTheEngine) {
  host.on("ec2:CreateVpc", dated(xmlError(400, "RequestExpired")));
  host.on("ec2:CreateVpc", dated(xmlReply("CreateVpc")));
  const auto error = errorIn(client.query(kEc2, "CreateVpc", {}));
  EXPECT_TRUE(error.retryable() && error.refused);
  EXPECT_THAT(host.mutations(), SizeIs(1));
  EXPECT_TRUE(client.query(kEc2, "CreateVpc", {}));
  EXPECT_EQ(signedAt(), "20260102T050000Z");
}

TEST_F(Skew, IsNotLearntFromAProxysErrorPage) {
  host.on("ec2:DescribeVpcs", dated({502, {}, "<html/>"}));
  EXPECT_FALSE(client.query(kEc2, "DescribeVpcs", {}));
  EXPECT_EQ(signedAt(), "20260102T030405Z");
}

}  // namespace
}  // namespace bivy::aws
