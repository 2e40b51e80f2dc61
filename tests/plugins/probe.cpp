// A provider that uses the host as its config says: each part is one HTTP request.

#include <bivy/sdk/export.hpp>

#include <stdexcept>

namespace {

using namespace bivy;

struct Request {
  std::string url;
  std::string header;
  std::string password;
  bool mutating = true;
  Duration timeout = 30s;
  /// Sends it from `status`, which no intent covers.
  bool fromStatus = false;
  bool throws = false;
};
BOOST_DESCRIBE_STRUCT(Request, (), (url, header, password, mutating, timeout, fromStatus, throws))

struct Config {
  std::vector<Request> requests;
  bool planThrows = false;
};
BOOST_DESCRIBE_STRUCT(Config, (), (requests, planThrows))

class Exchange final : public sdk::Kind<Host*, Request> {
  KindInfo info() const override { return {"exchange"}; }

  static Result<Observation> send(Host& host, const Request& spec) {
    if (spec.throws) throw std::runtime_error("boom " + spec.password);
    host.log(LogLevel::Warning, "using the password " + spec.password);
    if (spec.url.empty()) return Observation{Presence::Ready, "none", {{"body", spec.password}}};
    auto response = host.send({.method = "POST",
                               .url = spec.url,
                               .headers = {{"X-Probe", spec.header}},
                               .mutating = spec.mutating,
                               .timeout = spec.timeout});
    if (response) return Observation{Presence::Ready, spec.url, {{"body", response->body}}};
    // Never retried, so that a test sees what one request does.
    return refuse(ErrorClass::Fatal, "{} [{}]", response.error().message,
                  response.error().refused ? "no effect" : "in doubt");
  }

  Result<Observation> create(Host*& host, const Request& spec,
                             const CreateRequest& /*request*/) const override {
    return spec.fromStatus ? Observation{Presence::Pending, "later"} : send(*host, spec);
  }

  Result<Observation> status(Host*& host, const Request& spec,
                             const StatusRequest& /*request*/) const override {
    return send(*host, spec);
  }

  Result<std::vector<Found>> list(Host*& /*host*/,
                                  const std::optional<std::string>& /*uid*/) const override {
    return {};
  }

  Result<Removal> destroy(Host*& /*host*/, const DestroyRequest& /*request*/) const override {
    return sdk::removed();
  }
};

class Probe final : public sdk::Provider<Config, Host*> {
 public:
  Probe() { add(std::make_unique<Exchange>()); }

  Result<Description> describe() const override {
    auto configSchema = BIVY_TRY(parseJson(
        R"({"properties": {"requests": {"items": {"properties": {"password": {"x-secret": true}}}}}})"));
    auto outputsSchema = BIVY_TRY(parseJson(R"({"properties": {"secret": {"x-secret": true}}})"));
    return Description{.name = "probe",
                       .configSchema = std::move(configSchema),
                       .outputsSchema = std::move(outputsSchema)};
  }

  Result<Scope> scope(Host& /*host*/, const StringMap& /*access*/) override { return {}; }
  Result<Host*> open(Host& host, const Scope& /*scope*/) override { return &host; }

  Result<Plan> plan(Host& /*host*/, const Config& config, const PlanRequest& /*request*/) override {
    if (config.planThrows) throw std::logic_error("no plan");
    Plan plan;
    for (const auto& request : config.requests) {
      PlannedPart part{std::to_string(plan.parts.size()), "exchange", sdk::toObject(request)};
      if (!plan.parts.empty()) part.needs = {plan.parts.back().key};
      plan.outputs[request.password.empty() ? "body" : "secret"] = partOutput(part.key, "body");
      plan.parts.push_back(std::move(part));
    }
    return plan;
  }
};

}  // namespace

BIVY_EXPORT_PROVIDER(Probe)
