// Key pairs, server groups and servers.

#include "plugins/openstack/kinds.hpp"
#include "plugins/openstack/ssh_key.hpp"

#include <bivy/encoding.hpp>

namespace bivy::openstack {
namespace {

/// A key pair is the user's, and shows in all their projects. So its public key's comment has the
/// project before the mark.
class KeyPair final : public MarkedKind<> {
 public:
  KeyPair()
      : MarkedKind({.info = {kind::kKeyPair}, .collection = kKeyPairs, .before = {kind::kGroup}}) {}

  JsonObject markFields(const Mark& mark) const override {
    return {{"name", fmt::format("{}-{}", nameOf(mark), mark.attempt)}};
  }

  Result<JsonObject> fields(Session& session, const sdk::NoSpec& /*spec*/,
                            const CreateRequest& request) const override {
    return JsonObject{{"public_key", deriveSshKey(request.seed).publicKey + commentStart(session) +
                                         compactMark(request.mark)}};
  }

  std::optional<Mark> markOn(const Session& session, const Object& pair) const override {
    const auto key = pair.text("public_key");
    const auto start = commentStart(session);
    const auto at = key.find(start);
    return at == std::string::npos ? std::nullopt : readMark(key.substr(at + start.size()));
  }

  std::string identify(const Object& pair) const override { return pair.text("name"); }

  Observation observe(const Object& /*pair*/, const PartRequest& request) const override {
    return {.state = Presence::Ready,
            .outputs = {{"privateKey", deriveSshKey(request.seed).privateKey}}};
  }

 private:
  static std::string commentStart(const Session& session) {
    return fmt::format(" project={} ", session.client.project());
  }
};

/// A server group has nothing but a name, so the mark is its name.
class ServerGroup final : public MarkedKind<ServerGroupSpec> {
 public:
  ServerGroup()
      : MarkedKind(
            {.info = {kind::kServerGroup}, .collection = kServerGroups, .before = {kind::kGroup}}) {
  }

  JsonObject markFields(const Mark& mark) const override { return {{"name", compactMark(mark)}}; }

  Result<JsonObject> fields(Session& /*session*/, const ServerGroupSpec& spec,
                            const CreateRequest& /*request*/) const override {
    return JsonObject{{"policy", spec.policy}};
  }

  std::optional<Mark> markOn(const Session& /*session*/, const Object& group) const override {
    return readMark(group.text("name"));
  }
};

/// A server's port and boot volume are separate parts, since those that Nova makes have no mark.
class Server final : public MarkedKind<ServerSpec> {
 public:
  Server()
      : MarkedKind({.info = {.name = kind::kServer, .typicalTime = 1min},
                    .collection = kServers,
                    .goesSlowly = true,
                    .before = {kind::kPort, kind::kVolume, kind::kServerGroup, kind::kKeyPair,
                               kind::kInterface, kind::kGroup}}) {}

  Result<JsonObject> fields(Session& session, const ServerSpec& spec,
                            const CreateRequest& request) const override {
    const auto flavor = BIVY_TRY(session.resolve(kFlavors, spec.flavor));
    JsonObject server{{"flavorRef", flavor.id()}, {"key_name", idOf(request, kind::kKeyPair)}};
    server["networks"].emplace_array().push_back(JsonObject{{"port", idOf(request, spec.port)}});
    if (spec.image) server["imageRef"] = BIVY_TRY(session.resolve(kImages, *spec.image)).id();
    if (spec.bootVolume) {
      server["block_device_mapping_v2"].emplace_array().push_back(
          JsonObject{{"boot_index", 0},
                     {"uuid", idOf(request, *spec.bootVolume)},
                     {"source_type", "volume"},
                     {"destination_type", "volume"},
                     {"delete_on_termination", false}});
    }
    if (spec.zone) server["availability_zone"] = *spec.zone;
    if (spec.userData) server["user_data"] = encodeBase64(*spec.userData);
    return server;
  }

  JsonObject envelope(const ServerSpec& spec, const CreateRequest& request) const override {
    if (!spec.serverGroup) return {};
    return {{"os:scheduler_hints", JsonObject{{"group", idOf(request, *spec.serverGroup)}}}};
  }

  Observation observe(const Object& server, const PartRequest& /*request*/) const override {
    const auto status = server.text("status");
    if (isGoing(server)) return {Presence::Deleting};
    if (status == "ACTIVE") return {Presence::Ready};
    if (status != "ERROR") return {.state = Presence::Pending, .reason = status};
    const auto fault = server.child("fault").text("message");
    return {.state = Presence::Failed,
            .reason = "Nova reports ERROR" + (fault.empty() ? "" : ": " + fault)};
  }

  /// Of a server in a cell that is down, Nova shows little more than the id.
  Result<> checkWhole(const Object& server) const override {
    if (server.has("description")) return {};
    return refuse(ErrorClass::Transient, "Nova cannot reach the cell of server {}", server.id());
  }

  Result<Removal> remove(Session& session, const Object& server,
                         const std::string& uid) const override {
    if (server.text("status") == "SOFT_DELETED") {
      // Such a cloud keeps a deleted server, with its port and volumes, for days.
      BIVY_TRY(session.client.send({kCompute, "POST", "force the deletion of server",
                                    pathOf(kServers, server.id()) + "/action",
                                    JsonObject{{"forceDelete", nullptr}}}));
      return sdk::removing();
    }
    if (isGoing(server)) return sdk::removing();
    return Marked::remove(session, server, uid);
  }

 private:
  static bool isGoing(const Object& server) {
    return server.text("status").ends_with("DELETED") ||
           server.text("OS-EXT-STS:task_state").ends_with("deleting");
  }
};

}  // namespace

void addComputeKinds(Kinds& kinds) {
  kinds.push_back(std::make_unique<KeyPair>());
  kinds.push_back(std::make_unique<ServerGroup>());
  kinds.push_back(std::make_unique<Server>());
}

}  // namespace bivy::openstack
