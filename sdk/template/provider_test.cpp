// Runs the built plugin under bivy's real engine, with a fake in place of the network and the
// clock.

#include <bivy/conformance.hpp>

#include <cstdlib>
#include <cstring>
#include <map>

namespace {

using namespace bivy;

constexpr const char* kUrl = "http://cloud.invalid";

/// The API of toy_cloud.py, in memory.
class ProviderTest : public ConformanceTest {
 protected:
  ProviderTest() { ::setenv("ACME_URL", kUrl, 1); }

  Result<HttpResponse> serve(const HttpRequest& request) override {
    const auto path = request.url.substr(std::strlen(kUrl));
    if (path == "/whoami") return reply(200, JsonObject{{"project", "fake"}});
    if (request.method == "GET") return list(path);
    if (request.method == "DELETE") return remove(path);

    const auto body = BIVY_TRY(parseJson(request.body));
    if (request.method == "POST") return create(path, body.as_object());
    const auto object = objects.find(path.substr(0, path.rfind("/mark")));
    if (object == objects.end()) return reply(404, "not found");
    object->second["mark"] = body;
    return reply(200, JsonObject());
  }

  /// By path, such as `/servers/7`.
  std::map<std::string, JsonObject> objects;
  /// How long an object takes to become ready. The clock is a fake, so it costs no real time.
  Duration bootTime{};

 private:
  static HttpResponse reply(int status, const Json& body) {
    return {.status = status, .body = serialize(body)};
  }

  Json shown(const std::string& path) {
    auto object = objects.at(path);
    object["ready"] = now() >= readyAt_[path];
    return object;
  }

  HttpResponse list(const std::string& collection) {
    JsonArray listed;
    for (const auto& [path, object] : objects) {
      if (path.starts_with(collection)) listed.push_back(shown(path));
    }
    return reply(200, listed);
  }

  HttpResponse create(const std::string& collection, JsonObject object) {
    const auto id = std::to_string(readyAt_.size());
    object["id"] = id;
    objects[collection + id] = object;
    readyAt_[collection + id] = now() + bootTime;
    return reply(201, shown(collection + id));
  }

  HttpResponse remove(const std::string& path) {
    if (!objects.contains(path)) return reply(404, "not found");
    const auto& id = objects.at(path).at("id");
    for (const auto& [other, object] : objects) {
      const auto* network = object.if_contains("network");
      if (network != nullptr && *network == id) return reply(409, "it is in use");
    }
    objects.erase(path);
    return reply(200, JsonObject());
  }

  std::map<std::string, Time> readyAt_;
};

TEST_F(ProviderTest, Conforms) {
  EXPECT_TRUE(verify(PLUGIN_FILE, MANIFEST_FILE));
  EXPECT_TRUE(objects.empty());
}

TEST_F(ProviderTest, ConformsWhenTheCloudIsSlow) {
  bootTime = 2min;
  EXPECT_TRUE(verify(PLUGIN_FILE, MANIFEST_FILE));
  EXPECT_TRUE(objects.empty());
}

TEST_F(ProviderTest, LeavesWhatItDidNotMake) {
  const JsonObject stranger{{"id", "theirs"}};
  objects["/networks/theirs"] = stranger;
  EXPECT_TRUE(verify(PLUGIN_FILE, MANIFEST_FILE));
  EXPECT_EQ(objects.size(), 1U);
  EXPECT_EQ(objects["/networks/theirs"], stranger);
}

}  // namespace
