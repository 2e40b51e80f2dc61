// A slow cloud with no idempotency tokens. Its objects are the files $BIVY_SLOW_CLOUD/UID/ID, so a
// test can judge it by itself. Without that variable it keeps nothing, and suits a benchmark.
// The file $BIVY_SLOW_CLOUD.denied locks everyone out, and $BIVY_SLOW_CLOUD.fixed ends the crashes.

#include <bivy/sdk/export.hpp>

#include <unistd.h>

#include <filesystem>
#include <fstream>
#include <random>

namespace {

using namespace bivy;
namespace fs = std::filesystem;

struct Config {
  int parts = 1;
  Duration readyAfter{};
  Duration latency{};
  /// The last part is refused.
  bool fails = false;
  std::string crashIn;
  std::string password;
};
BOOST_DESCRIBE_STRUCT(Config, (), (parts, readyAfter, latency, fails, crashIn, password))

constexpr const char* kSchema = R"({"type": "object", "additionalProperties": false, "properties": {
  "cloud": {"type": "string"}, "assumeRole": {"type": "string"}, "note": {"type": "string"},
  "parts": {"type": "integer", "minimum": 1}, "fails": {"type": "boolean"},
  "readyAfter": {"type": "string", "format": "duration"},
  "latency": {"type": "string", "format": "duration"},
  "crashIn": {"enum": ["plan", "create", "status", "destroy"]},
  "password": {"type": "string", "x-secret": true},
  "boot": {"properties": {"script": {"type": "string", "x-reads-file": true}}}}})";

fs::path root() {
  const char* folder = std::getenv("BIVY_SLOW_CLOUD");
  return folder == nullptr ? "" : folder;
}

bool flagged(const char* flag) { return !root().empty() && fs::exists(root() += flag); }

Result<> enter(Host& host, const Config& config, std::string_view verb) {
  if (config.crashIn == verb && !flagged(".fixed")) ::_exit(99);
  if (flagged(".denied")) {
    return Failure(Error{ErrorClass::Denied, "locked out", true, kBadCredentials});
  }
  if (config.latency > 0s) host.pause(config.latency);
  return {};
}

void write(const std::string& id, const Mark& mark) {
  const auto draft = root() += "." + id;
  std::ofstream(draft) << serialize(toJson(mark));
  fs::create_directories(root() / mark.uid);
  fs::rename(draft, root() / mark.uid / id);
}

class Machine final : public sdk::Kind<Host*, Config> {
  KindInfo info() const override {
    return {.name = "machine", .retaggable = true, .typicalTime = 10min};
  }

  /// An id starts with the time at which it is ready.
  static Observation observe(Host& host, const Config& spec, const std::string& id) {
    const bool ready = host.now() >= Time(Duration(std::stoll(id)));
    return {ready ? Presence::Ready : Presence::Pending, id, {{"password", spec.password}}};
  }

  Result<Observation> create(Host*& host, const Config& spec,
                             const CreateRequest& request) const override {
    BIVY_TRY(enter(*host, spec, "create"));
    if (spec.fails) return refuse(ErrorClass::Quota, "no room for {}", spec.password);
    const auto readyAt = (host->now() + spec.readyAfter).time_since_epoch().count();
    thread_local std::mt19937_64 dice(std::random_device{}());
    const auto id = fmt::format("{}-{:x}", readyAt, dice());
    if (!root().empty()) write(id, request.mark);
    if (spec.latency > 0s) host->pause(spec.latency);
    return Observation{Presence::Pending, id};
  }

  Result<Observation> status(Host*& host, const Config& spec,
                             const StatusRequest& request) const override {
    BIVY_TRY(enter(*host, spec, "status"));
    if (root().empty() && !request.id.empty()) return observe(*host, spec, request.id);
    for (const auto& found : BIVY_TRY(list(host, request.mark.uid))) {
      const bool marked =
          found.mark.part == request.mark.part && found.mark.attempt == request.mark.attempt;
      if (request.id.empty() ? marked : found.id == request.id)
        return observe(*host, spec, found.id);
    }
    return Observation{Presence::Absent};
  }

  Result<std::vector<Found>> list(Host*& host,
                                  const std::optional<std::string>& uid) const override {
    BIVY_TRY(enter(*host, {}, "discover"));
    std::vector<Found> found;
    const auto folder = uid ? root() / *uid : root();
    if (root().empty() || !fs::exists(folder)) return found;
    for (const auto& entry : fs::recursive_directory_iterator(folder)) {
      std::string line;
      if (!entry.is_regular_file() || !std::getline(std::ifstream(entry.path()), line)) continue;
      const auto mark = BIVY_TRY(fromJsonText<Mark>(line));
      found.push_back({"machine", entry.path().filename(), mark});
    }
    return found;
  }

  Result<Removal> destroy(Host*& host, const DestroyRequest& request) const override {
    const auto spec = fromJson<Config>(request.spec.value_or(JsonObject())).value();
    BIVY_TRY(enter(*host, spec, "destroy"));
    const bool existed = root().empty() || fs::remove(root() / request.uid / request.id);
    return existed ? sdk::removed() : sdk::notFound();
  }

  Result<Retagged> retag(Host*& host, const RetagRequest& request) const override {
    BIVY_TRY(enter(*host, {}, "retag"));
    if (root().empty()) return {};
    if (!fs::exists(root() / request.mark.uid / request.id)) return Retagged{.absent = true};
    write(request.id, request.mark);
    return {};
  }
};

class Slow final : public sdk::Provider<Config, Host*> {
 public:
  Slow() { add(std::make_unique<Machine>()); }

  Result<Description> describe() const override {
    return Description{
        .name = "slow",
        .configSchema = *parseJson(kSchema),
        .outputsSchema = *parseJson(R"({"properties": {"password": {"x-secret": true}}})"),
        .scopeKeys = {"cloud", "assumeRole"},
        .settle = 200ms};
  }

  Result<Scope> scope(Host& host, const StringMap& access) override {
    BIVY_TRY(enter(host, {}, "scope"));
    return Scope{access, access};
  }

  Result<Host*> open(Host& host, const Scope& /*scope*/) override { return &host; }

  Result<Plan> plan(Host& host, const Config& config, const PlanRequest& /*request*/) override {
    if (config.crashIn == "plan") BIVY_TRY(enter(host, config, "plan"));
    Plan plan{
        .outputs = {{"id", partOutput("0", "id")}, {"password", partOutput("0", "password")}}};
    for (int i = 0; i < config.parts; ++i) {
      auto spec = config;
      spec.parts = 1;
      spec.fails &= i + 1 == config.parts;
      auto& part = plan.parts.emplace_back(std::to_string(i), "machine", sdk::toObject(spec));
      if (i > 0) part.needs = {std::to_string(i - 1)};
    }
    return plan;
  }
};

}  // namespace

BIVY_EXPORT_PROVIDER(Slow)
