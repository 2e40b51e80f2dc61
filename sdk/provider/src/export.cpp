#include <bivy/sdk/export.hpp>

#include <bivy/wire.hpp>

namespace bivy::sdk::detail {
namespace {

const bivy_host* hostTable = nullptr;
Verbs& (*provider)() = nullptr;

class AbiHost final : public Host {
 public:
  explicit AbiHost(bivy_call* call) : call_(call) {}

  Result<HttpResponse> send(const HttpRequest& request) override {
    wire::Received reply;
    wire::Received body;
    const auto status = hostTable->http(call_, wire::borrow(serialize(toJson(request))),
                                        wire::borrow(request.body), reply.out(), body.out());
    auto response = BIVY_TRY(wire::read<HttpResponse>(status, reply));
    response.body = body.text();
    return response;
  }

  void log(LogLevel level, std::string_view text) override {
    hostTable->log(call_, static_cast<std::int32_t>(level), wire::borrow(text));
  }

  Time now() override { return Time(Duration(hostTable->now(call_))); }
  void pause(Duration duration) override { hostTable->pause(call_, duration.count()); }
  bool cancelled() override { return hostTable->cancelled(call_) != 0; }

  Result<ProgramResult> run(const Program& program) override {
    wire::Received reply;
    const auto status =
        hostTable->run(call_, wire::borrow(serialize(toJson(program))), reply.out());
    return wire::read<ProgramResult>(status, reply);
  }

  Result<std::string> workspace() override {
    wire::Received reply;
    const auto status = hostTable->workspace(call_, reply.out());
    return wire::read<std::string>(status, reply);
  }

 private:
  bivy_call* call_;
};

template <class Request>
std::int32_t serve(bivy_call* call, bivy_bytes text, bivy_buffer* reply) noexcept {
  return wire::answer(reply, [&]() -> Result<Json> {
    const auto request = BIVY_TRY(fromJsonText<Request>(wire::view(text)));
    AbiHost host(call);
    return toJson(BIVY_TRY(provider().handle(host, request)));
  });
}

constexpr bivy_plugin kTable{
    .version = BIVY_ABI_VERSION,
    .size = sizeof(bivy_plugin),
    .describe = serve<DescribeRequest>,
    .scope = serve<ScopeRequest>,
    .plan = serve<PlanRequest>,
    .create = serve<CreateRequest>,
    .status = serve<StatusRequest>,
    .destroy = serve<DestroyRequest>,
    .discover = serve<DiscoverRequest>,
    .retag = serve<RetagRequest>,
    .diagnose = serve<DiagnoseRequest>,
    .regions = serve<RegionsRequest>,
    .inventory = serve<InventoryRequest>,
    .estimate = serve<EstimateRequest>,
    .update = serve<UpdateRequest>,
};

}  // namespace

const bivy_plugin* exportProvider(const bivy_host* host, Verbs& (*instance)()) noexcept {
  if (host == nullptr || host->size < sizeof(bivy_host)) return nullptr;
  hostTable = host;
  provider = instance;
  return &kTable;
}

}  // namespace bivy::sdk::detail
