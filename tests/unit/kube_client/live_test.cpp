// The client against the API server that KUBECONFIG names, in the namespace BIVY_TEST_NAMESPACE.

#include "core/host/call_host.hpp"
#include "core/host/runtime.hpp"

#include <bivy/kube/reflector.hpp>

#include <gmock/gmock.h>

namespace bivy::kube {
namespace {

using testing::ElementsAre;

template <class T>
T must(Result<T> result) {
  if (!result) throw std::runtime_error(result.error().text());
  return bivy::detail::unwrap(std::move(result));
}

template <class T>
Error errorOf(const Result<T>& result) {
  return result ? Error{.message = "no error"} : result.error();
}

/// Lets a test see and change each request.
class Tap final : public Host {
 public:
  Result<HttpResponse> send(const HttpRequest& request) override {
    auto changed = request;
    onRequest(changed);
    return real_.send(changed);
  }
  void log(LogLevel /*level*/, std::string_view /*text*/) override {}
  Time now() override { return real_.now(); }
  void pause(Duration duration) override { real_.pause(duration); }
  bool cancelled() override { return real_.cancelled(); }

  std::function<void(HttpRequest&)> onRequest = [](HttpRequest&) {};
  std::shared_ptr<std::atomic<bool>> stop = std::make_shared<std::atomic<bool>>();

 private:
  std::unique_ptr<Runtime> runtime_ = makeSystemRuntime();
  Http http_{*runtime_, {.requestInterval = 0ms}};
  CallHost real_{http_, *runtime_, {.sendBy = Instant::max(), .cancel = stop}};
};

class Live : public testing::Test {
 protected:
  Json configMap(const std::string& name, const std::string& value = "1") const {
    const Metadata metadata{.namespace_ = space, .name = name, .labels = {{"test", test}}};
    return {{"metadata", toJson(metadata)}, {"data", {{"key", value}}}};
  }

  std::string space = std::getenv("BIVY_TEST_NAMESPACE");
  std::string test = testing::UnitTest::GetInstance()->current_test_info()->name();
  Query mine{space, "test in (" + test + ")"};
  Tap host;
  Client client{host, must(Cluster::fromKubeconfig())};
};

TEST_F(Live, AStaleWriteIsRefused) {
  const Key key{space, "stale"};
  const auto first = must(client.create(kConfigMaps, configMap(key.name)));
  const auto taken = errorOf(client.create(kConfigMaps, configMap(key.name)));
  EXPECT_EQ(std::tie(taken.class_, taken.code), std::tuple(ErrorClass::Conflict, kAlreadyExists));

  must(client.patch(kConfigMaps, key, {{"data", {{"key", "2"}}}}));
  const auto old = metadataOf(first);
  for (const auto& error :
       {errorOf(client.update(kConfigMaps, first)),
        errorOf(client.patch(kConfigMaps, key,
                             {{"metadata", {{"resourceVersion", old.resourceVersion}}}})),
        errorOf(client.remove(kConfigMaps, key, {.resourceVersion = old.resourceVersion})),
        errorOf(client.remove(kConfigMaps, key, {.uid = "another"}))}) {
    EXPECT_EQ(error.code, kConflict) << error.text();
    EXPECT_TRUE(error.refused && error.retryable());
  }

  const JsonObject replace{{"op", "replace"}, {"path", "/data/key"}, {"value", "3"}};
  const auto patched = must(client.patch(kConfigMaps, key, JsonArray(1, replace)));
  EXPECT_EQ(textAt(must(client.update(kConfigMaps, patched)), "/data/key"), "3");
  EXPECT_TRUE(must(client.remove(kConfigMaps, key, {.uid = old.uid})));
  EXPECT_FALSE(must(client.remove(kConfigMaps, key)));
  EXPECT_FALSE(must(client.find(kConfigMaps, key)));
}

TEST_F(Live, AKindThatIsNotServedIsNoAbsence) {
  for (const auto* version : {"v1", "batch/v1", "nowhere.example/v1"}) {
    const Type unknown{version, "Unicorn", "unicorns"};
    EXPECT_EQ(errorOf(client.find(unknown, {space, "a"})).code, kNotServed) << version;
    EXPECT_EQ(errorOf(client.remove(unknown, {space, "a"})).code, kNotServed) << version;
    EXPECT_FALSE(must(client.discover(version, "Unicorn"))) << version;
  }
  const auto classes = must(client.discover("networking.k8s.io/v1", "IngressClass")).value();
  EXPECT_EQ(std::tie(classes.plural, classes.namespaced), std::tuple("ingressclasses", false));
  EXPECT_TRUE(must(client.discover("v1", "Pod")).value().namespaced);
}

TEST_F(Live, ApplyRespectsOtherManagers) {
  must(Client(host, client.cluster(), "other").apply(kConfigMaps, configMap("applied")));
  const auto clash = errorOf(client.apply(kConfigMaps, configMap("applied", "2")));
  EXPECT_EQ(clash.class_, ErrorClass::Conflict) << clash.text();
  EXPECT_EQ(textAt(must(client.apply(kConfigMaps, configMap("applied", "2"), true)), "/data/key"),
            "2");
}

TEST_F(Live, StatusIsWrittenApart) {
  const Type services{"v1", "Service", "services"};
  const Key key{space, "status"};
  must(client.create(services, {{"metadata", toJson(Metadata{space, key.name})},
                                {"spec", {{"clusterIP", "None"}}}}));
  Conditions conditions;
  setCondition(conditions, {"Seen", "True", "Test", "é\n\"\\"}, host.now());
  const Json changes{{"status", {{"conditions", toJson(conditions)}}}};
  EXPECT_EQ(conditionsOf(must(client.patch(services, key, changes))), Conditions());
  EXPECT_EQ(conditionsOf(must(client.patch(services, key, changes, Section::Status))), conditions);
}

TEST_F(Live, ListsEveryPage) {
  for (int i = 0; i < 105; ++i) must(client.create(kConfigMaps, configMap(fmt::format("p{}", i))));
  int requests = 0;
  host.onRequest = [&](HttpRequest&) { ++requests; };
  mine.metadataOnly = true;
  const auto all = must(client.list(kConfigMaps, mine));
  EXPECT_EQ(std::tuple(all.size(), requests), std::tuple(105U, 2));
  EXPECT_TRUE(valueAt(all.back(), "/data").is_null());
  mine.fields = "metadata.name=none";
  EXPECT_EQ(must(client.list(kConfigMaps, mine)).size(), 0U);
}

TEST_F(Live, ABookmarkMovesAWatchPastWhatItDoesNotSelect) {
  auto version = must(client.forEach(kConfigMaps, mine, [](const Json&) {}));
  // The server sends one only for changes after the watch began, and may leave it out when busy.
  for (int round = 0; round < 30; ++round) {
    must(client.create(kConfigMaps, configMap(fmt::format("watched{}", round))));
    std::string lastSeen;
    must(client.watch(kConfigMaps, mine, version, 4s, [&](Change change, const Json& object) {
      lastSeen = metadataOf(object).resourceVersion;
      if (change != Change::Added) return;
      const Metadata unselected{space, metadataOf(object).name + "-other"};
      must(client.create(kConfigMaps, {{"metadata", toJson(unselected)}, {"immutable", true}}));
    }));
    if (!lastSeen.empty() && version != lastSeen) return;
  }
  FAIL() << "no bookmark came";
}

TEST_F(Live, AReflectorCatchesUpAfterAWatchThatIsTooOld) {
  for (const auto* name : {"kept", "removed", "replaced"}) {
    must(client.create(kConfigMaps, configMap(name)));
  }
  int listings = 0;
  int oldWatches = 0;
  host.onRequest = [&](HttpRequest& request) {
    if (!request.stream || listings > 1) return;
    if (++oldWatches > 1) throw std::runtime_error("the old watch did not lead to a listing");
    must(client.remove(kConfigMaps, {space, "removed"}));
    must(client.remove(kConfigMaps, {space, "replaced"}));
    must(client.create(kConfigMaps, configMap("replaced")));
    const auto from = request.url.find("resourceVersion=");
    request.url.replace(from, request.url.find('&', from) - from, "resourceVersion=1");
  };
  std::vector<std::string> seen;
  reflect(client, kConfigMaps, mine,
          {.changed =
               [&](const Json& object) {
                 seen.push_back('+' + metadataOf(object).name);
                 *host.stop = seen.back() == "+streamed";
               },
           .deleted = [&](const Key& key) { seen.push_back('-' + key.name); },
           .synced =
               [&] {
                 if (++listings == 2) must(client.create(kConfigMaps, configMap("streamed")));
               },
           .failed = [](const Error& error) { throw std::runtime_error(error.text()); }});
  EXPECT_THAT(seen, ElementsAre("+kept", "+removed", "+replaced", "-replaced", "+replaced",
                                "-removed", "+streamed"));
}

TEST_F(Live, ARefusedTokenIsRenewed) {
  const auto path = fmt::format("/api/v1/namespaces/{}/serviceaccounts/default/token", space);
  const auto issued = must(client.send({"POST", path, {{"spec", JsonObject()}}}));
  std::vector<std::string> tokens{textAt(issued, "/status/token"), "revoked"};
  const Client nobody(host, Cluster(client.cluster().endpoint(), [&](Host&) {
                        const Credential credential{tokens.back()};
                        tokens.pop_back();
                        return credential;
                      }));
  EXPECT_TRUE(must(nobody.discover("v1", "Pod")));
  // The admin's certificate, on a connection that this host has kept, must not serve it.
  const auto denied = errorOf(nobody.find(kSecrets, {space, "a"}));
  EXPECT_EQ(std::tie(denied.class_, denied.code), std::tuple(ErrorClass::Denied, "Forbidden"));
}

TEST_F(Live, AnUnknownAuthorityIsNotTrusted) {
  must(client.discover("v1", "Pod"));
  const Client wary(
      host, Cluster({client.cluster().endpoint().server}, [](Host&) { return Credential{}; }));
  const auto error = errorOf(wary.create(kConfigMaps, configMap("untrusted")));
  EXPECT_THAT(error.message, testing::HasSubstr("certificate"));
  EXPECT_TRUE(error.refused);
}

}  // namespace
}  // namespace bivy::kube
