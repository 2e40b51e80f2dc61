// The acme provider: a network, and servers on it. bivy does the ordering, waiting and retrying.

#include <bivy/sdk/export.hpp>
#include <bivy/sdk/http.hpp>

#include <cstdlib>

namespace {

using namespace bivy;

constexpr const char* kConfigSchema = R"({"type": "object", "additionalProperties": false,
  "properties": {
    "servers": {"description": "How many.", "type": "integer", "minimum": 1, "maximum": 9, "default": 1}
  }})";
constexpr const char* kOutputsSchema = R"({"type": "object", "additionalProperties": false,
  "properties": {"serverIds": {"description": "The servers' ids.", "type": "array"}}})";

struct Config {
  int servers = 0;
};
BOOST_DESCRIBE_STRUCT(Config, (), (servers))

/// A network or a server, as the cloud shows it.
struct Object {
  std::string id;
  bool ready = false;
  Mark mark;
};
BOOST_DESCRIBE_STRUCT(Object, (), (id, ready, mark))

/// Requests go through the host, which is how `bivy verify` can interrupt and drop them.
struct Cloud {
  Host* host;
  std::string url;

  template <class Reply>
  Result<Reply> call(const std::string& method, const std::string& path, const Json& body = {}) {
    const auto reply = BIVY_TRY(host->send({.method = method,
                                            .url = url + path,
                                            .body = body.is_null() ? "" : serialize(body),
                                            .mutating = method != "GET"}));
    if (reply.status / 100 == 2) return fromJsonText<Reply>(reply.body);
    return Failure(
        sdk::httpError(reply.status, fmt::format("{} {}: {}", method, path, reply.body)));
  }
};

/// Networks and servers have the same API, so one class serves both kinds.
class RestKind final : public sdk::Kind<Cloud> {
 public:
  explicit RestKind(std::string name) : name_(std::move(name)), path_('/' + name_ + "s/") {}

  KindInfo info() const override { return {.name = name_, .retaggable = true}; }

  // The call that makes an object also marks it, so no crash can leave it without an owner.
  Result<Observation> create(Cloud& cloud, const sdk::NoSpec& /*spec*/,
                             const CreateRequest& request) const override {
    JsonObject body = request.spec;
    body["mark"] = toJson(request.mark);
    for (const auto& [key, need] : request.needs) body[key] = need.id;
    return observed(BIVY_TRY(cloud.call<Object>("POST", path_, body)));
  }

  // Looks for the mark, since after a lost reply bivy has no id.
  Result<Observation> status(Cloud& cloud, const sdk::NoSpec& /*spec*/,
                             const StatusRequest& request) const override {
    const auto identity = [](const Mark& mark) {
      return std::tie(mark.uid, mark.part, mark.attempt);
    };
    for (const auto& object : BIVY_TRY(cloud.call<std::vector<Object>>("GET", path_))) {
      if (!request.id.empty() && object.id != request.id) continue;
      if (identity(object.mark) == identity(request.mark)) return observed(object);
    }
    return Observation{.state = Presence::Absent};
  }

  Result<std::vector<Found>> list(Cloud& cloud,
                                  const std::optional<std::string>& uid) const override {
    std::vector<Found> found;
    for (const auto& [id, ready, mark] : BIVY_TRY(cloud.call<std::vector<Object>>("GET", path_))) {
      if (mark.provider != "acme" || (uid && mark.uid != *uid)) continue;
      found.push_back({.kind = name_, .id = id, .mark = mark});
      if (name_ == "server") found.back().before = {{.kind = "network"}};
    }
    return found;
  }

  Result<Removal> destroy(Cloud& cloud, const DestroyRequest& request) const override {
    const auto deleted = cloud.call<Json>("DELETE", path_ + request.id);
    if (deleted) return sdk::removed();
    if (deleted.error().code == "404") return sdk::notFound();
    return Failure(deleted.error());
  }

  Result<Retagged> retag(Cloud& cloud, const RetagRequest& request) const override {
    const auto put = cloud.call<Json>("PUT", path_ + request.id + "/mark", toJson(request.mark));
    if (put || put.error().code == "404") return Retagged{.absent = !put};
    return Failure(put.error());
  }

 private:
  static Observation observed(const Object& object) {
    return {.state = object.ready ? Presence::Ready : Presence::Pending, .id = object.id};
  }

  std::string name_;
  std::string path_;
};

class CloudProvider final : public sdk::Provider<Config, Cloud> {
 public:
  CloudProvider() {
    add(std::make_unique<RestKind>("network"));
    add(std::make_unique<RestKind>("server"));
  }

  Result<Description> describe() const override {
    auto configSchema = BIVY_TRY(parseJson(kConfigSchema));
    auto outputsSchema = BIVY_TRY(parseJson(kOutputsSchema));
    return Description{.name = "acme",
                       .version = "0.1.0",
                       .summary = "A network with servers, in a toy cloud",
                       .configSchema = std::move(configSchema),
                       .outputsSchema = std::move(outputsSchema),
                       .settle = 100ms};  // A real cloud needs about a minute.
  }

  // Endpoints and credentials come from the operator's environment, never from a manifest.
  Result<Cloud> open(Host& host, const Scope& /*scope*/) override {
    if (const char* url = std::getenv("ACME_URL")) return Cloud{&host, url};
    return refuse(ErrorClass::Invalid, "set ACME_URL to the cloud's address; see README.md");
  }

  Result<Scope> scope(Host& host, const StringMap& /*access*/) override {
    auto cloud = BIVY_TRY(open(host, {}));
    return Scope{.identity = BIVY_TRY(cloud.call<StringMap>("GET", "/whoami"))};
  }

  Result<Plan> plan(Host& /*host*/, const Config& config, const PlanRequest& /*request*/) override {
    Plan plan{.parts = {{.key = "network", .kind = "network"}}};
    JsonArray ids;
    for (int i = 0; i < config.servers; ++i) {
      const auto key = fmt::format("server-{}", i);
      plan.parts.push_back({.key = key, .kind = "server", .needs = {"network"}});
      ids.push_back(partOutput(key, "id"));
    }
    plan.outputs["serverIds"] = ids;
    return plan;
  }
};

}  // namespace

BIVY_EXPORT_PROVIDER(CloudProvider)
