#include "agents/server/metrics_page.hpp"
#include "agents/server/service.hpp"
#include "core/engine/pools.hpp"
#include "core/host/installation.hpp"
#include "core/host/log.hpp"
#include "core/model/text.hpp"

#include <grpc/support/log.h>
#include <grpcpp/ext/proto_server_reflection_plugin.h>
#include <grpcpp/health_check_service_interface.h>
#include <grpcpp/security/server_credentials.h>
#include <grpcpp/server.h>
#include <grpcpp/server_builder.h>

#include <unistd.h>

#include <csignal>

namespace bivy::server {
namespace {

constexpr int kUncleanExit = 3;
constexpr int kLargestRequest = 1 << 20;
/// This timeout is under the 30 seconds that Kubernetes gives a pod by default.
constexpr Duration kDrainTimeout = 25s;

std::atomic<bool> stopAsked = false;

void catchSignals() {
  // A closed pipe or a file size limit is an error to handle, not a reason to die half-way.
  for (const int ignored : {SIGPIPE, SIGXFSZ, SIGHUP}) std::signal(ignored, SIG_IGN);
  std::signal(SIGCHLD, SIG_DFL);
  for (const int stop : {SIGTERM, SIGINT}) {
    std::signal(stop, [](int) {
      if (stopAsked.exchange(true)) ::_exit(kUncleanExit);
    });
  }
}

std::shared_ptr<grpc::ServerCredentials> credentialsFor(const std::optional<Tls>& tls) {
  if (!tls) return grpc::InsecureServerCredentials();
  // A caller with a token needs no certificate.
  grpc::SslServerCredentialsOptions options(tls->clientCa.empty()
                                                ? GRPC_SSL_DONT_REQUEST_CLIENT_CERTIFICATE
                                                : GRPC_SSL_REQUEST_CLIENT_CERTIFICATE_AND_VERIFY);
  options.pem_root_certs = tls->clientCa;
  options.pem_key_cert_pairs.push_back({tls->key, tls->certificate});
  return grpc::SslServerCredentials(options);
}

std::unique_ptr<grpc::Server> listen(const Settings& settings, grpc::Service& service, int& port) {
  gpr_set_log_function([](gpr_log_func_args* line) { log(LogLevel::Warning, line->message); });
  grpc::EnableDefaultHealthCheckService(true);
  grpc::reflection::InitProtoReflectionServerBuilderPlugin();
  grpc::ServerBuilder builder;
  builder.AddListeningPort(settings.listen, credentialsFor(settings.tls), &port);
  builder.AddChannelArgument(GRPC_ARG_ALLOW_REUSEPORT, 0);
  // Keepalives free the watches of a caller that has vanished, and keep a long wait open.
  builder.AddChannelArgument(GRPC_ARG_KEEPALIVE_TIME_MS, 120'000);
  builder.AddChannelArgument(GRPC_ARG_HTTP2_MIN_RECV_PING_INTERVAL_WITHOUT_DATA_MS, 10'000);
  builder.SetMaxReceiveMessageSize(kLargestRequest);
  builder.RegisterService(&service);
  auto server = builder.BuildAndStart();
  if (!server) {
    throw std::runtime_error(
        fmt::format("cannot listen on {}; is the port taken{}?", settings.listen,
                    settings.tls ? ", or does the key not fit the certificate" : ""));
  }
  server->GetHealthCheckService()->SetServingStatus("bivy.v1alpha1.Provisioner", true);
  return server;
}

std::string readGauges(ThreadContext& context, const Writer& writer) {
  const auto now = context.now();
  auto oldest = now;
  for (const auto& record : context.store->list({.phases = {Phase::Destroying}})) {
    const bool stuck = !record.status.blockers.empty() || writer.haltReason(record.uid);
    if (stuck && record.deletion()) oldest = std::min(oldest, record.deletion()->time);
  }
  std::vector<PoolSummary> pools;
  for (auto& pool : context.store->pools("")) {
    pools.push_back(inspectPool(*context.store, std::move(pool), now));
  }
  return gaugeText(context.store->countLive(""), now - oldest,
                   context.server.crashLog.setAside().size(), pools);
}

/// Exits without destructors, since plugin calls may still be running.
[[noreturn]] void exitNow(std::string_view why) {
  log(LogLevel::Warning, why);
  std::_Exit(kUncleanExit);
}

void serve(const Settings& settings) {
  const auto clock = makeSystemRuntime(0);
  Http http(*clock, {.caFile = variable("SSL_CERT_FILE")});
  Catalog catalog(pluginPath(settings.pluginDirectories), http, *clock);
  if (const auto errors = unknownPowers(settings, keysOf(catalog.files())); !errors.empty()) {
    throw std::runtime_error(join(errors, ". "));
  }
  auto store = openStore(settings.state, StoreAccess::Serve);
  CrashLog crashLog(settings.state / "calls", clock->now().wall);
  Metrics metrics;
  Plugins plugins(catalog, *clock, crashLog, metrics);
  const SharedContext server{settings, plugins, crashLog};

  AccessControl access(settings, http, *clock);
  Readers readers(server, 4, 3);
  Readers cloudReaders(server, 6, 2);
  Watches watches(readers, settings.watchStall);
  Writer writer(server, std::move(store), cloudReaders, metrics,
                [&](const std::vector<Entry>& entries) { watches.announce(entries); });

  JsonObject addresses;
  std::pair<std::shared_ptr<void>, int> exposition;
  if (!settings.metrics.empty()) {
    const auto context =
        std::make_shared<ThreadContext>(server, openStore(settings.state, StoreAccess::Read));
    exposition = serveMetricsPage(settings.metrics, [context, &writer, &metrics] {
      auto text = metrics.text();
      std::ignore = attempt([&] { text += readGauges(*context, writer); });
      return text;
    });
    addresses["metricsPort"] = exposition.second;
  }
  const auto service = makeService({access, writer, readers, cloudReaders, watches, metrics});
  int port = 0;
  const auto listener = listen(settings, *service, port);
  addresses["port"] = port;
  log(LogLevel::Info, "listening", std::move(addresses));

  try {
    writer.run(stopAsked);
  } catch (const std::exception& error) {
    exitNow(error.what());
  }
  log(LogLevel::Info, "draining");
  listener->GetHealthCheckService()->Shutdown();
  watches.close();
  if (!writer.drain(kDrainTimeout)) exitNow("calls are still out; the next start looks into them");
  listener->Shutdown(std::chrono::system_clock::now() + 1s);
  log(LogLevel::Info, "stopped");
}

}  // namespace
}  // namespace bivy::server

int main(int argc, char** argv) try {
  using namespace bivy;
  const auto read = server::readSettings(argc, argv);
  if (const auto* status = std::get_if<int>(&read)) return *status;
  const auto& settings = std::get<server::Settings>(read);
  configureLog({LogFormat::JsonLines, settings.verbose ? LogLevel::Debug : LogLevel::Info});
  server::catchSignals();
  server::serve(settings);
  return 0;
} catch (const std::exception& error) {
  bivy::log(bivy::LogLevel::Warning, error.what(), {{"level", "error"}});
  return bivy::server::kBadUsage;
}
