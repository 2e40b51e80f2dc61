#include "agents/client/connection.hpp"

#include "agents/cli/signals.hpp"
#include "agents/server/cli_view.hpp"
#include "core/host/address.hpp"

#include <google/protobuf/util/time_util.h>
#include <grpc/support/log.h>
#include <grpcpp/create_channel.h>
#include <grpcpp/security/credentials.h>

namespace bivy::client {
namespace {

using google::protobuf::util::TimeUtil;

constexpr Duration kConnectTimeout = 10s;
/// A restart of the server must not keep an interrupted command from cleaning up.
constexpr Duration kWaitOnceInterrupted = 5s;
constexpr Duration kShortestPause = 100ms;
constexpr Duration kLongestPause = 2s;
/// Pings find a server that has vanished during a call. bivyd allows one in ten seconds.
constexpr Duration kPingInterval = 20s;

int milliseconds(Duration duration) { return static_cast<int>(duration.count()); }

/// A token must never cross a network in the clear, so there is no way to ask for this.
bool usesPlainText(const ServerOptions& options) {
  return isLoopback(options.server) && options.serverCa.empty() && options.clientCert.empty();
}

std::string readPem(const std::string& file) {
  if (file.empty()) return "";
  auto text = cli::orRefuse(readFile(file));
  if (text.find("-----BEGIN ") == std::string::npos)
    throw cli::refusal("{} is not a PEM file", file);
  return text;
}

std::shared_ptr<grpc::Channel> channelTo(const ServerOptions& options) {
  gpr_set_log_function([](gpr_log_func_args* line) { log(LogLevel::Debug, line->message); });
  grpc::ChannelArguments arguments;
  arguments.SetMaxReceiveMessageSize(-1);
  arguments.SetInt(GRPC_ARG_ENABLE_HTTP_PROXY, isLoopback(options.server) ? 0 : 1);
  arguments.SetInt(GRPC_ARG_INITIAL_RECONNECT_BACKOFF_MS, milliseconds(kShortestPause));
  arguments.SetInt(GRPC_ARG_MAX_RECONNECT_BACKOFF_MS, milliseconds(kLongestPause));
  arguments.SetInt(GRPC_ARG_KEEPALIVE_TIME_MS, milliseconds(kPingInterval));
  arguments.SetInt(GRPC_ARG_HTTP2_MAX_PINGS_WITHOUT_DATA, 0);
  const auto authority = options.serverCa.empty() ? variable("SSL_CERT_FILE") : options.serverCa;
  const auto credentials =
      usesPlainText(options) ? grpc::InsecureChannelCredentials()
                             : grpc::SslCredentials({readPem(authority), readPem(options.clientKey),
                                                     readPem(options.clientCert)});
  return grpc::CreateCustomChannel("dns:///" + options.server, credentials, arguments);
}

std::optional<api::Refusal> refusalIn(const grpc::Status& status) {
  api::StatusDetails details;
  api::Refusal refusal;
  const bool found = details.ParseFromString(status.error_details()) &&
                     !details.details().empty() && details.details(0).UnpackTo(&refusal);
  return found ? std::optional(refusal) : std::nullopt;
}

bool failedOnItsWay(const Answer& answer) {
  constexpr std::array kCodes{Code::UNAVAILABLE, Code::CANCELLED, Code::DEADLINE_EXCEEDED,
                              Code::UNKNOWN, Code::INTERNAL};
  return !answer.refusal && std::ranges::count(kCodes, answer.code) > 0;
}

bool mayPass(const Answer& answer) {
  return failedOnItsWay(answer) || answer.is(api::REASON_TOO_MANY_REQUESTS) ||
         (answer.code == Code::UNAVAILABLE && !answer.is(api::REASON_CLOUD_FAILED));
}

/// Returns gRPC's message without the layers that wrap its cause.
std::string causeOf(const Answer& answer) {
  if (answer.refusal) return answer.message;
  if (answer.code == Code::DEADLINE_EXCEEDED) {
    return "no answer in " + formatDuration(kConnectTimeout);
  }
  const auto colon = answer.message.rfind(": ");
  return colon == std::string::npos ? answer.message : answer.message.substr(colon + 2);
}

}  // namespace

Attempt::~Attempt() {
  context_.TryCancel();
  queue_.Shutdown();
  void* tag = nullptr;
  bool ok = false;
  while (queue_.Next(&tag, &ok)) {
  }
}

std::optional<Answer> Attempt::await(Duration time) {
  void* tag = nullptr;
  bool ok = false;
  const auto deadline = gpr_time_from_millis(time.count(), GPR_TIMESPAN);
  if (queue_.AsyncNext(&tag, &ok, deadline) != grpc::CompletionQueue::GOT_EVENT)
    return std::nullopt;
  if (tag == &onHeaders_) {
    if (ok) onHeaders_(context_.GetServerInitialMetadata());
    return std::nullopt;
  }
  return Answer{status_.error_code(), status_.error_message(), refusalIn(status_)};
}

Connection::Connection(cli::App& app, const ServerOptions& options)
    : app_(app), options_(options), login_(app, options), stub_(channelTo(options)) {}

std::unique_ptr<Attempt> Connection::prepare(const std::string& request) {
  log(LogLevel::Debug, fmt::format("{} to {}", request, options_.server));
  const auto& token = login_.token();
  auto attempt = std::make_unique<Attempt>();
  auto& context = attempt->context_;
  if (!token.empty()) context.AddMetadata("authorization", "Bearer " + token);
  context.AddMetadata(server::kWordingHeader, server::kCliWording);
  if (!reached_) context.set_deadline(std::chrono::system_clock::now() + kConnectTimeout);
  return attempt;
}

void Connection::neverReached(const Answer& answer) const {
  const auto* advice = "is bivyd running there, and does it have TLS?";
  if (usesPlainText(options_)) {
    advice = "is bivyd running there? If it has TLS, pass --server-ca";
  } else if (answer.message.find("handshake") != std::string::npos) {
    advice = "its certificate must have that name, from the system's authorities or --server-ca";
  }
  throw cli::refusal("cannot reach the server {}: {}; {}", options_.server, causeOf(answer),
                     advice);
}

std::optional<Instant> Connection::whenToRepeat(const Answer& answer) {
  if (!reached_ && failedOnItsWay(answer)) neverReached(answer);
  reached_ = true;
  if (answer.code == Code::UNIMPLEMENTED) {
    throw std::runtime_error(
        fmt::format("the server {} is no bivyd, or is older than this bivy", options_.server));
  }
  if (answer.code == Code::UNAUTHENTICATED) {
    if (!std::exchange(renewed_, true) && login_.renew()) return app_.runtime->now().boot;
    const bool anonymous = login_.token().empty() && options_.clientCert.empty();
    throw std::runtime_error(fmt::format(
        "cannot log in to {}: {}", options_.server,
        anonymous ? "set BIVY_TOKEN, or pass --token-file, --oidc-audience or --client-cert"
                  : answer.message));
  }
  if (!mayPass(answer)) {
    failingSince_.reset();
    renewed_ = false;
    return std::nullopt;
  }

  const auto now = app_.runtime->now().boot;
  if (!failingSince_) {
    failingSince_ = now;
    pause_ = {};
    app_.console.notice(
        fmt::format("waiting for the server {}: {}", options_.server, causeOf(answer)));
  }
  if (const auto limit = app_.args.timeout.value_or(kDefaultTimeout);
      now >= *failingSince_ + limit) {
    throw std::runtime_error(
        fmt::format("the server {} has not answered for {}: {}; it finishes what it has accepted",
                    options_.server, formatDuration(limit), causeOf(answer)));
  }
  if (cli::signals::interrupted() && now >= *failingSince_ + kWaitOnceInterrupted) {
    throw std::runtime_error(
        fmt::format("interrupted while the server {} is away; it finishes what it has accepted",
                    options_.server));
  }
  pause_ = std::clamp(pause_ * 2, kShortestPause, kLongestPause);
  return now + pause_;
}

Answer Connection::repeat(const std::function<std::unique_ptr<Attempt>()>& begin,
                          const GiveUp& giveUp) {
  auto& runtime = *app_.runtime;
  auto attempt = begin();
  Instant repeatAt;
  while (!giveUp || !giveUp()) {
    if (!attempt) {
      runtime.wait(std::min(repeatAt, runtime.now().boot + Engine::kTick));
      if (runtime.now().boot >= repeatAt) attempt = begin();
    } else if (const auto answer = attempt->await(Engine::kTick)) {
      const auto again = whenToRepeat(*answer);
      if (!again) return *answer;
      repeatAt = *again;
      attempt.reset();
    }
    app_.console.tick();
  }
  return {Code::CANCELLED, "cancelled"};
}

void Connection::require(const Answer& answer) {
  if (!answer.ok()) throw std::runtime_error(answer.message);
}

const api::GetCallerResponse& Connection::caller() {
  if (!caller_) latestRevision();
  return *caller_;
}

std::int64_t Connection::latestRevision() {
  caller_ = ask(&Stub::AsyncGetCaller, api::GetCallerRequest());
  clockOffset_ = toTime(caller_->server_time()) - app_.now();
  return caller_->revision();
}

Time Connection::serverNow() {
  caller();
  return app_.now() + clockOffset_;
}

Time toTime(const google::protobuf::Timestamp& time) {
  return Time(Duration(TimeUtil::TimestampToMilliseconds(time)));
}

Duration toDuration(const google::protobuf::Duration& duration) {
  return Duration(TimeUtil::DurationToMilliseconds(duration));
}

google::protobuf::Duration toMessage(Duration duration) {
  return TimeUtil::MillisecondsToDuration(duration.count());
}

}  // namespace bivy::client
