#pragma once

#include "agents/client/login.hpp"
#include "agents/server/cli_view.hpp"
#include "bivy/v1alpha1/provisioner.grpc.pb.h"
#include "core/host/parallel.hpp"

namespace bivy::client {

namespace api = bivy::v1alpha1;
using Stub = api::Provisioner::Stub;
using Code = grpc::StatusCode;
using server::toCore;

/// How a call has ended.
struct Answer {
  Code code = Code::OK;
  std::string message;
  /// The server's details. They are absent if the call failed on its way.
  std::optional<api::Refusal> refusal;

  bool ok() const { return code == Code::OK; }
  bool is(api::Reason reason) const { return refusal && refusal->reason() == reason; }
};

using Headers = std::multimap<grpc::string_ref, grpc::string_ref>;
/// Receives the server's headers, which may come long before its answer.
using OnHeaders = std::function<void(const Headers&)>;

/// One attempt at a call. Its destructor cancels it.
class Attempt {
 public:
  Attempt() = default;
  Attempt(const Attempt&) = delete;
  Attempt& operator=(const Attempt&) = delete;
  ~Attempt();

  /// Returns the answer if it comes within `time`. It returns early if the headers come first.
  std::optional<Answer> await(Duration time);

 private:
  friend class Connection;

  grpc::ClientContext context_;
  grpc::CompletionQueue queue_;
  grpc::Status status_;
  OnHeaders onHeaders_;
};

/// The connection to a bivyd. Every call of the client may be repeated, so it repeats those that
/// fail while the server is away.
class Connection {
 public:
  template <class Request, class Response>
  using Method = std::unique_ptr<grpc::ClientAsyncResponseReader<Response>> (Stub::*)(
      grpc::ClientContext*, const Request&, grpc::CompletionQueue*);

  /// The arguments must outlive this object. Throws a Refusal.
  Connection(cli::App& app, const ServerOptions& options);

  /// `out` must outlive the result.
  template <class Request, class Response>
  std::unique_ptr<Attempt> start(Method<Request, Response> method, const Request& request,
                                 Response& out, const OnHeaders& onHeaders = {}) {
    auto attempt = prepare(request.GetDescriptor()->name());
    attempt->onHeaders_ = onHeaders;
    const auto reader = (stub_.*method)(&attempt->context_, request, &attempt->queue_);
    if (onHeaders) reader->ReadInitialMetadata(&attempt->onHeaders_);
    reader->Finish(&out, &attempt->status_, attempt.get());
    return attempt;
  }

  /// Returns when to repeat an attempt, or nothing if its answer stands. Throws if the server has
  /// never been reached, has been away for too long, or does not know the caller.
  std::optional<Instant> whenToRepeat(const Answer& answer);

  /// Calls until an answer stands.
  template <class Request, class Response>
  Answer call(Method<Request, Response> method, const Request& request, Response& out,
              const GiveUp& giveUp = {}, const OnHeaders& onHeaders = {}) {
    return repeat([&] { return start(method, request, out, onHeaders); }, giveUp);
  }

  /// Makes a call that only a fault would refuse, and throws if one does.
  template <class Request, class Response>
  Response ask(Method<Request, Response> method, const Request& request) {
    Response out;
    require(call(method, request, out));
    return out;
  }

  /// Throws if the call has failed. That is no Refusal, since earlier calls may have begun work.
  static void require(const Answer& answer);

  /// Returns who the caller is. The first use asks the server.
  const api::GetCallerResponse& caller();
  /// Asks for the revision of the server's latest event.
  std::int64_t latestRevision();
  /// Returns the time on the server's calendar.
  Time serverNow();

 private:
  std::unique_ptr<Attempt> prepare(const std::string& request);
  Answer repeat(const std::function<std::unique_ptr<Attempt>()>& begin, const GiveUp& giveUp);
  [[noreturn]] void neverReached(const Answer& answer) const;

  cli::App& app_;
  const ServerOptions& options_;
  Login login_;
  Stub stub_;
  bool reached_ = false;
  /// The token has been renewed since the server last knew the caller.
  bool renewed_ = false;
  /// When the present run of failures began, and the pause after the latest.
  std::optional<Instant> failingSince_;
  Duration pause_{};
  std::optional<api::GetCallerResponse> caller_;
  Duration clockOffset_{};
};

Time toTime(const google::protobuf::Timestamp& time);
Duration toDuration(const google::protobuf::Duration& duration);
google::protobuf::Duration toMessage(Duration duration);

}  // namespace bivy::client
