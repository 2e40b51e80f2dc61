// What a real API server will not do on request, and the reading of kubeconfigs.

#include "tests/unit/core/temporary_directory.hpp"

#include <bivy/kube/reflector.hpp>

#include <gmock/gmock.h>

#include <deque>
#include <fstream>

namespace bivy::kube {
namespace {

using testing::AllOf;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::Not;

/// Answers from a script, and is cancelled once that has run out.
struct Script final : Host {
  Result<HttpResponse> send(const HttpRequest& request) override {
    requests.push_back(request);
    if (replies.empty()) return refuse(ErrorClass::Fatal, "the script has run out");
    auto reply = std::move(replies.front());
    replies.pop_front();
    if (request.stream && reply.status == 200) {
      for (const char c : std::exchange(reply.body, {})) {
        if (!request.stream({&c, 1})) break;
      }
    }
    return reply;
  }
  void log(LogLevel /*level*/, std::string_view /*text*/) override {}
  Time now() override { return time; }
  void pause(Duration /*duration*/) override {}
  bool cancelled() override { return replies.empty(); }

  std::deque<HttpResponse> replies;
  std::vector<HttpRequest> requests;
  Time time = parseTime("2030-01-01T00:00:00Z").value();
};

HttpResponse ok(std::string body) { return {200, {}, std::move(body)}; }

HttpResponse status(int code, std::string_view reason,
                    std::string_view more = R"("message":"no")") {
  return {code, {}, fmt::format(R"({{"kind":"Status","reason":"{}",{}}})", reason, more)};
}

class Calls : public testing::Test {
 protected:
  Script host;
  Client client{host, Cluster({"https://127.0.0.1/"}, [](Host&) { return Credential{"secret"}; })};
  Key key{"space", "a"};
};

TEST_F(Calls, OnlyTheServersOwnWordMeansGone) {
  for (const auto& reply :
       {HttpResponse{404, {}, "404 page not found"}, status(404, "NotFound", R"("details":{})"),
        HttpResponse{404, {}, R"({"reason":"NotFound","details":{"name":"a"}})"},
        status(403, "Forbidden"), ok("<html>Sign in</html>"), ok("{}")}) {
    host.replies.assign(9, reply);
    EXPECT_FALSE(client.find(kJobs, key).has_value()) << reply.body;
    EXPECT_FALSE(client.remove(kJobs, key).has_value()) << reply.body;
    EXPECT_FALSE(client.discover("batch/v1", "Job").has_value()) << reply.body;
  }
  host.replies = {status(404, "NotFound", R"("details":{"name":"a"})")};
  EXPECT_FALSE(client.find(kJobs, key).value().has_value());
}

TEST_F(Calls, AWriteIsSentOnceAndSaysWhetherItMayHaveLanded) {
  const std::vector<std::tuple<HttpResponse, ErrorClass, bool>> cases{
      {status(401, "Unauthorized"), ErrorClass::Denied, true},
      {status(403, "Forbidden", R"("message":"exceeded quota: q")"), ErrorClass::Quota, true},
      {status(422, "Invalid"), ErrorClass::Invalid, true},
      {status(429, "TooManyRequests"), ErrorClass::Throttled, true},
      {status(500, "InternalError"), ErrorClass::Transient, false},
      {status(504, "Timeout"), ErrorClass::Transient, false},
      {ok(R"({"kind":"Jo)"), ErrorClass::Transient, false}};
  for (const auto& [reply, errorClass, refused] : cases) {
    host.replies.assign(2, reply);
    const auto error = client.patch(kJobs, key, JsonObject()).error();
    EXPECT_EQ(std::tie(error.class_, error.refused), std::tie(errorClass, refused)) << reply.body;
    EXPECT_EQ(host.replies.size(), 1U);
  }
}

TEST_F(Calls, ANameCannotLeadElsewhere) {
  for (const Key& bad : {Key{"space", ""}, {"space", ".."}, {"space", "a/status"}, {"", "a"}}) {
    EXPECT_EQ(client.remove(kJobs, bad).error().class_, ErrorClass::Invalid);
  }
  EXPECT_FALSE(client.update(kJobs, {{"metadata", toJson(Metadata{"space", "a"})}}).has_value());
  EXPECT_TRUE(host.requests.empty());
  EXPECT_EQ(pathOf(kNodes, {"ignored", "a?b é"}), "/api/v1/nodes/a%3Fb%20%C3%A9");
}

TEST_F(Calls, HalfAListingIsAnError) {
  const auto page = ok(R"({"kind":"JobList","metadata":{"continue":"x="},"items":[{}]})");
  for (const auto& second : {status(410, "Expired"), status(403, "Forbidden"), page}) {
    host.replies = {page, second};
    EXPECT_FALSE(client.list(kJobs).has_value());
    EXPECT_EQ(host.requests.back().url,
              "https://127.0.0.1/apis/batch/v1/jobs?limit=100&continue=x%3D");
  }
}

TEST_F(Calls, AReflectorResumesFromTheLastWholeEvent) {
  const auto event = [](std::string_view type, int version) {
    return serialize(
               {{"type", type},
                {"object",
                 {{"metadata", {{"name", "a"}, {"resourceVersion", std::to_string(version)}}}}}}) +
           '\n';
  };
  host.replies = {ok(R"({"kind":"JobList","metadata":{"resourceVersion":"1"},"items":null})"),
                  ok(event("ADDED", 2) + event("BOOKMARK", 7) + event("DELETED", 8).substr(0, 30)),
                  status(503, "ServiceUnavailable"), ok(event("DELETED", 8)), ok("")};
  std::vector<std::string> seen;
  reflect(client, kJobs, {},
          {[&](const Json&) { seen.emplace_back("changed"); },
           [&](const Key&) { seen.emplace_back("deleted"); }, [&] { seen.emplace_back("synced"); },
           [&](const Error&) { seen.emplace_back("failed"); }});
  EXPECT_THAT(seen, ElementsAre("synced", "changed", "failed", "deleted"));
  EXPECT_TRUE(host.requests.at(3).url.ends_with("resourceVersion=7"));
}

TEST(Base64, ReadsWhatItWrites) {
  for (std::string bytes; bytes.size() < 7; bytes += bytes.size() % 2 == 0 ? '\0' : '\xff') {
    EXPECT_EQ(decodeBase64(encodeBase64(bytes) + "\r\n"), bytes);
  }
  EXPECT_EQ(encodeBase64("bivy"), "Yml2eQ==");
  for (const auto* bad : {"Yml2e", "Y=l2", "====", "Ym!2"}) EXPECT_FALSE(decodeBase64(bad)) << bad;
}

class Kubeconfig : public testing::Test {
 protected:
  std::string write(const std::string& name, std::string_view text) {
    std::ofstream(folder.path() / name) << text;
    return folder.path() / name;
  }

  Result<Cluster> load(std::string_view user, std::string_view more = "") {
    return Cluster::fromKubeconfig(write("config", fmt::format(R"(current-context: 1
contexts: [{{name: 1, context: {{cluster: c, user: u}}}}]
clusters: [{{name: c, cluster: {{server: "https://127.0.0.1", {}}}}}]
users: [{{name: u, user: {{{}}}}}]
)",
                                                               more, user)));
  }

  std::string complaint(std::string_view user, std::string_view more = "") {
    const auto credential =
        load(user, more).and_then([&](const Cluster& cluster) { return cluster.credential(host); });
    return credential ? "none" : credential.error().text();
  }

  std::string tokenOf(const Cluster& cluster) { return cluster.credential(host).value().token; }

  TemporaryDirectory folder;
  Script host;
};

TEST_F(Kubeconfig, TheFirstFileToGiveANameWins) {
  write("ca.pem", "authority");
  write("key.pem", "key");
  ASSERT_TRUE(load("token: later", "certificate-authority: ca.pem").has_value());
  const auto first =
      write("first",
            "\xEF\xBB\xBF"
            "contexts: [{name: b, context: {cluster: c, user: u, namespace: 007}}]\r\n"
            "users: [{name: u, user: {client-certificate-data: Y2VydA==,\r\n"
            "                         client-key: key.pem}}]\r\n");
  const auto files = fmt::format("{0}:{0}.absent::{1}:{2}/config", first, write("empty", ""),
                                 folder.path().string());
  const auto cluster = Cluster::fromKubeconfig(files).value();
  EXPECT_EQ(cluster.endpoint().caPem, "authority");
  EXPECT_EQ(cluster.endpoint().namespace_, "default");
  EXPECT_EQ(cluster.credential(host).value(), (Credential{.certPem = "cert", .keyPem = "key"}));
  EXPECT_EQ(Cluster::fromKubeconfig(files, "b").value().endpoint().namespace_, "007");
  EXPECT_THAT(Cluster::fromKubeconfig(files, "x").error().message, HasSubstr("no context \"x\""));
}

TEST_F(Kubeconfig, MistakesAreNamedWithoutSecrets) {
  EXPECT_THAT(complaint("token: *hush"), AllOf(HasSubstr("config:4"), Not(HasSubstr("hush"))));
  EXPECT_THAT(complaint("client-key-data: hush!"),
              AllOf(HasSubstr("config:4: user \"u\": client-key-data"), Not(HasSubstr("hush"))));
  EXPECT_THAT(complaint("token: !hush x"), AllOf(HasSubstr("in quotes"), Not(HasSubstr("hush"))));
  EXPECT_THAT(complaint("token: a, token: b"), HasSubstr("users[0].user.token: duplicate key"));
  EXPECT_THAT(complaint("}}, {name: u, user: {"), HasSubstr("config:4: a second user is named"));
  EXPECT_THAT(complaint("tokenFile: /dev/zero"), HasSubstr("larger than 16 MiB"));
  EXPECT_THAT(complaint("client-key-data: a2V5"), HasSubstr("give both"));
  EXPECT_THAT(complaint("tokenFile: absent"), HasSubstr("absent: No such file"));
  EXPECT_THAT(complaint("tokenFile: ."), HasSubstr("Is a directory"));
  EXPECT_THAT(complaint("as: someone"), HasSubstr("does not support as"));
  EXPECT_THAT(complaint("", "insecure-skip-tls-verify: true"), HasSubstr("config:3: cluster"));
  for (const std::string word : {"false", "False", "no"}) {
    EXPECT_EQ(complaint("", "insecure-skip-tls-verify: " + word), "none");
  }
  EXPECT_THAT(complaint("exec: {command: bivy-absent}"), HasSubstr("cannot run bivy-absent"));
  EXPECT_THAT(complaint("exec: {command: false}"), HasSubstr("failed with status 1"));
  EXPECT_THAT(complaint("exec: {command: echo, args: [hush]}"),
              AllOf(HasSubstr("printed no ExecCredential"), Not(HasSubstr("hush"))));
}

TEST_F(Kubeconfig, AnExecPluginIsAskedAgainBeforeItsTokenExpires) {
  const auto plugin = write("plugin", R"sh(#!/bin/sh
case $KUBERNETES_EXEC_INFO in *'"interactive":false'*'"server"'*) ;; *) exit 9 ;; esac
echo >>"$0.runs"
printf '{"status":{"token":"%s/%s/%s","expirationTimestamp":"2030-01-01T00:15:00Z"}}' \
  "$1" "$WHO" "$(wc -l <"$0.runs")"
)sh");
  std::filesystem::permissions(plugin, std::filesystem::perms::owner_all);
  const auto cluster = load(
                           "exec: {command: ./plugin, args: ['a $b; c'], provideClusterInfo: True,"
                           " env: [{name: WHO, value: 1.30}]}")
                           .value();
  EXPECT_EQ(tokenOf(cluster), "a $b; c/1.30/1");
  host.time += 13min;
  EXPECT_EQ(tokenOf(cluster), "a $b; c/1.30/1");
  host.time += 1min;
  EXPECT_EQ(tokenOf(cluster), "a $b; c/1.30/2");
}

TEST_F(Kubeconfig, APodFollowsTheRotationOfItsToken) {
  write("ca.crt", "authority");
  write("namespace", "home");
  write("token", "first\n");
  ::setenv("KUBERNETES_SERVICE_HOST", "::1", 1);
  ::setenv("KUBERNETES_SERVICE_PORT", "443", 1);
  const auto cluster = Cluster::inPod(folder.path()).value();
  EXPECT_EQ(cluster.endpoint().server, "https://[::1]:443");
  EXPECT_EQ(cluster.endpoint().namespace_, "home");
  EXPECT_EQ(tokenOf(cluster), "first");
  write("token", "second");
  host.time += 1min;
  EXPECT_EQ(tokenOf(cluster), "second");

  write("token", "third");
  host.replies = {status(401, "Unauthorized"), ok(R"({"kind":"Job"})")};
  EXPECT_TRUE(Client(host, cluster).patch(kJobs, {"home", "a"}, JsonObject()).has_value());
  EXPECT_EQ(host.requests.back().headers.at("Authorization"), "Bearer third");
}

}  // namespace
}  // namespace bivy::kube
