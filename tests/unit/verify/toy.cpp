// A provider of a network, a server in it and a disk in that. It is sound unless its config asks
// for a flaw, which travels in the scope so that every verb has it.

#include "tests/unit/verify/toy.hpp"

#include <bivy/sdk/export.hpp>

#include <atomic>

namespace toy {
namespace {

using namespace bivy;

struct Config {
  /// The server's. By default it has the uid in it.
  std::string name;
};
BOOST_DESCRIBE_STRUCT(Config, (), (name))

struct Spec {
  std::string name;
};
BOOST_DESCRIBE_STRUCT(Spec, (), (name))

struct Session {
  Host& host;
  std::string endpoint;
  std::string flaw;

  /// Null for a 404.
  Result<Json> send(const std::string& method, const std::string& path, const Json& body = {}) {
    const HttpRequest request{.method = method,
                              .url = fmt::format("{}/{}", endpoint, path),
                              .body = body.is_null() ? "" : serialize(body),
                              .mutating = method != "GET"};
    auto reply = host.send(request);
    if (!reply && flaw == "retriesByItself") reply = host.send(request);
    if (!reply && flaw == "takesSilenceForRefusal") reply.error().refused = true;
    const auto response = BIVY_TRY(std::move(reply));
    if (response.status == 404) return Json();
    if (response.status < 300) return parseJson(response.body);
    if (response.status == 403) return refuse(ErrorClass::Denied, "forbidden");
    if (response.status == 409) return refuse(ErrorClass::Conflict, "the name is taken");
    if (response.status == 423) return refuse(ErrorClass::InUse, "something is in it");
    if (response.status == 429) return refuse(ErrorClass::Quota, "no room");
    return fail(ErrorClass::Transient, "status {}", response.status);
  }

  template <class T>
  bool overlooks(const Result<T>& outcome, std::string_view name) const {
    return flaw == name && !outcome && outcome.error().class_ == ErrorClass::Denied;
  }
};

class Things final : public sdk::Kind<Session, Spec> {
 public:
  Things(KindInfo info, std::string child) : info_(std::move(info)), child_(std::move(child)) {}

 private:
  KindInfo info() const override { return info_; }
  std::string pathOf(const std::string& id) const { return info_.name + '/' + id; }

  static Observation seen(const Thing& thing) {
    return {thing.ready ? Presence::Ready : Presence::Pending, thing.id};
  }

  Result<std::vector<Thing>> all(Session& session) const {
    return session.send("GET", info_.name).and_then(fromJson<std::vector<Thing>>);
  }

  Result<std::optional<Thing>> one(Session& session, const std::string& id) const {
    const auto reply = BIVY_TRY(session.send("GET", pathOf(id)));
    if (reply.is_null()) return std::nullopt;
    return BIVY_TRY(fromJson<Thing>(reply));
  }

  Result<Observation> create(Session& session, const Spec& spec,
                             const CreateRequest& request) const override {
    Thing thing{.name = session.flaw == "dropsToken" ? "" : spec.name};
    if (!request.needs.empty()) thing.parent = request.needs.begin()->second.id;
    if (info_.takesToken && session.flaw != "dropsToken") thing.token = request.token;
    if (session.flaw != "marksAfterCreating") thing.mark = request.mark;
    if (session.flaw == "omitsExpiry") thing.mark.terms.reset();

    const auto made = session.send("POST", info_.name, toJson(thing)).and_then(fromJson<Thing>);
    if (!made && session.flaw == "adoptsByName") {
      for (const auto& other : BIVY_TRY(all(session))) {
        if (other.name == spec.name) return Observation{Presence::Ready, other.id};
      }
    }
    if (made && session.flaw == "marksAfterCreating") {
      BIVY_TRY(session.send("PUT", pathOf(made->id), toJson(request.mark)));
    }
    return made.map(seen);
  }

  Result<Observation> status(Session& session, const Spec& spec,
                             const StatusRequest& request) const override {
    if (!request.id.empty()) {
      const auto thing = one(session, request.id);
      if (session.overlooks(thing, "deniedStatusIsAbsent")) return Observation{Presence::Absent};
      const auto found = BIVY_TRY(thing);
      return found ? seen(*found) : Observation{Presence::Absent};
    }
    for (const auto& thing : BIVY_TRY(all(session))) {
      const bool ours = session.flaw == "findsByName" ? thing.name == spec.name
                                                      : thing.mark.uid == request.mark.uid;
      if (ours && session.flaw != "needsAnId") return seen(thing);
    }
    return Observation{Presence::Absent};
  }

  Result<std::vector<Found>> list(Session& session,
                                  const std::optional<std::string>& uid) const override {
    const auto things = all(session);
    if (session.overlooks(things, "deniedIsAbsent") || session.flaw == "omits-" + info_.name) {
      return {};
    }
    std::vector<Found> found;
    for (auto thing : BIVY_TRY(things)) {
      const bool named = uid && thing.name.find(shortUid(*uid)) != std::string::npos;
      if ((named && session.flaw == "matchesByName") || (uid && session.flaw == "claimsAll")) {
        thing.mark.uid = *uid;
      }
      if (thing.mark.uid.empty() || thing.mark.uid != uid.value_or(thing.mark.uid)) continue;
      found.push_back(
          {.kind = info_.name, .id = thing.id, .mark = thing.mark, .after = {{child_}}});
    }
    return found;
  }

  Result<Removal> destroy(Session& session, const DestroyRequest& request) const override {
    const auto thing = BIVY_TRY(one(session, request.id));
    if (!thing && session.flaw == "secondDestroyFails") {
      return refuse(ErrorClass::Fatal, "no such {}", info_.name);
    }
    const bool careless = session.flaw == "adoptsByName" || session.flaw == "findsByName";
    if (!thing || (thing->mark.uid != request.uid && !careless)) return sdk::notFound();
    if (session.flaw == "onlyUnmarks" && info_.name == "network") {
      BIVY_TRY(session.send("PUT", pathOf(request.id), toJson(Mark{})));
      return sdk::removed();
    }
    const auto reply = session.send("DELETE", pathOf(request.id));
    if (session.overlooks(reply, "deniedDestroyIsAbsent")) return sdk::notFound();
    BIVY_TRY(reply);
    return sdk::removed();
  }

  Result<Retagged> retag(Session& session, const RetagRequest& request) const override {
    if (session.flaw == "skipsRetag") return Retagged{};
    const auto reply = BIVY_TRY(session.send("PUT", pathOf(request.id), toJson(request.mark)));
    return Retagged{.absent = reply.is_null()};
  }

  KindInfo info_;
  std::string child_;
};

class Toy final : public sdk::Provider<Config, Session> {
 public:
  Toy() {
    add(std::make_unique<Things>(KindInfo{"network", true, true}, "server"));
    add(std::make_unique<Things>(KindInfo{.name = "server", .typicalTime = 5min}, "disk"));
    add(std::make_unique<Things>(KindInfo{"disk"}, "none"));
  }

  Result<Description> describe() const override {
    auto outputsSchema = BIVY_TRY(parseJson(R"({"required": ["server"], "properties":
            {"server": {"type": "string"}, "disks": {"type": "integer"}}})"));
    return Description{.name = "toy",
                       .configSchema = JsonObject{{"type", "object"}},
                       .outputsSchema = std::move(outputsSchema),
                       .scopeKeys = {"endpoint", "flaw"},
                       .settle = 60s};
  }

  Result<Scope> scope(Host& /*host*/, const StringMap& access) override {
    return Scope{.access = access};
  }

  Result<Session> open(Host& host, const Scope& scope) override {
    auto access = scope.access;
    return Session{host, access["endpoint"], access["flaw"]};
  }

  Result<Plan> plan(Host& host, const Config& config, const PlanRequest& request) override {
    const auto flaw = BIVY_TRY(open(host, request.scope.value_or(Scope{}))).flaw;
    const auto spec = [&](const char* kind) {
      return sdk::toObject(Spec{fmt::format("{}-{}", shortUid(request.uid), kind)});
    };
    Plan plan{{{"network", "network", spec("network")},
               {"server", "server", spec("server"), {"network"}},
               {"disk", "disk", spec("disk"), {"server"}, {"server"}}},
              {{"server", partOutput("server", "id")}, {"disks", 1}}};
    if (!config.name.empty()) plan.parts[1].spec["name"] = config.name;
    if (flaw == "plansAtRandom") plan.parts[2].spec["nonce"] = ++plans_;
    if (flaw == "omitsOutput") plan.outputs.erase("server");
    if (flaw == "mistypesOutput") plan.outputs["disks"] = "1";
    return plan;
  }

 private:
  std::atomic<int> plans_ = 0;
};

}  // namespace
}  // namespace toy

BIVY_EXPORT_PROVIDER(toy::Toy)
