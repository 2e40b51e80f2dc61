#include "agents/server/service.hpp"

#include "agents/server/queries.hpp"
#include "agents/server/write_calls.hpp"
#include "bivy/v1alpha1/provisioner.grpc.pb.h"
#include "core/host/log.hpp"

#include <grpcpp/security/auth_context.h>

namespace bivy::server {
namespace {

using Context = grpc::CallbackServerContext;
using Reactor = grpc::ServerUnaryReactor;

constexpr std::array kCodeNames{
    "OK",        "CANCELLED",      "UNKNOWN",           "INVALID_ARGUMENT",   "DEADLINE_EXCEEDED",
    "NOT_FOUND", "ALREADY_EXISTS", "PERMISSION_DENIED", "RESOURCE_EXHAUSTED", "FAILED_PRECONDITION",
    "ABORTED",   "OUT_OF_RANGE",   "UNIMPLEMENTED",     "INTERNAL",           "UNAVAILABLE",
    "DATA_LOSS", "UNAUTHENTICATED"};

const char* codeName(const std::optional<Refusal>& refusal) {
  return kCodeNames.at(refusal ? refusal->code : Code::OK);
}

/// Without secrets, and with no more than `bytes` bytes. A character is never cut in two.
std::string fit(const std::string& text, std::size_t bytes) {
  auto shown = redact(text);
  if (shown.size() <= bytes) return shown;
  bytes -= 3;
  while ((shown[bytes] & 0xc0) == 0x80) --bytes;
  return shown.substr(0, bytes) + "...";
}

/// Clients drop a status whose trailers pass 8 KiB, and escaping may treble the message.
grpc::Status toStatus(const Refusal& refusal) {
  constexpr std::size_t kMessageBytes = 1000;
  constexpr std::size_t kViolationBytes = 1500;
  api::Refusal shown;
  shown.set_reason(refusal.reason);
  for (const auto& [file, position, field, message] : refusal.problems) {
    if (shown.ByteSizeLong() > kViolationBytes) break;
    auto& violation = *shown.add_violations();
    violation.set_source(fit(file, 80));
    violation.set_line(position.line);
    violation.set_column(position.column);
    violation.set_field(fit(field, 200));
    violation.set_description(fit(message, 400));
  }
  api::StatusDetails details;
  details.set_code(refusal.code);
  details.set_message(fit(refusal.message, kMessageBytes));
  details.add_details()->PackFrom(shown);
  return {refusal.code, details.message(), details.SerializeAsString()};
}

Credentials credentialsOf(const Context& context) {
  Credentials credentials;
  const auto& headers = context.client_metadata();
  if (const auto header = headers.find("authorization"); header != headers.end()) {
    credentials.authorization.emplace(header->second.data(), header->second.size());
  } else if (const auto peer = context.auth_context()) {
    for (const auto& name : peer->GetPeerIdentity()) {
      credentials.certificateNames.emplace_back(name.data(), name.size());
    }
  }
  return credentials;
}

struct QueryOptions {
  bool slow = false;
  bool audited = false;
};

class Service final : public api::Provisioner::CallbackService {
 public:
  explicit Service(const Components& components) : components_(components) {}

  Reactor* Create(Context* context, const api::CreateRequest* request,
                  api::CreateResponse* out) override {
    return handle("Create", *context, [&](const std::shared_ptr<Call>& call) {
      call->audited = true;
      // Parsing is the larger half of the work, and need not hold up the writer.
      const auto manifests = std::make_shared<std::vector<Manifest>>();
      components_.parsers.submit(
          call->caller->name,
          [=](ThreadContext& thread) { *manifests = prepare(thread, *call->caller, *request); },
          [=, this](const std::optional<Refusal>& refusal) {
            if (refusal) return finish(*call, refusal);
            commit(call, [=](Writer&) { return create(call->change, *request, *manifests, *out); });
          });
    });
  }

  Reactor* Resume(Context* context, const api::ResumeRequest* request,
                  api::ResumeResponse* out) override {
    return change("Resume", *context, resume, *request, *out);
  }

  Reactor* Get(Context* context, const api::GetRequest* request, api::Resource* out) override {
    return query("Get", *context, get, *request, *out, {.slow = request->refresh()});
  }

  Reactor* List(Context* context, const api::ListRequest* request,
                api::ListResponse* out) override {
    return query("List", *context, list, *request, *out);
  }

  Watches::Reactor* Watch(Context* context, const api::WatchRequest* request) override {
    return components_.watches.open(
        components_.access.admit(credentialsOf(*context), AccessControl::CallKind::Watch), *request,
        [this](const std::optional<Refusal>& refusal) { return conclude("Watch", refusal); });
  }

  Reactor* Destroy(Context* context, const api::DestroyRequest* request,
                   api::DestroyResponse* out) override {
    return change("Destroy", *context, destroy, *request, *out);
  }

  Reactor* Plan(Context* context, const api::PlanRequest* request,
                api::PlanResponse* out) override {
    return query("Plan", *context, plan, *request, *out, {.slow = true});
  }

  Reactor* GetOutputs(Context* context, const api::GetOutputsRequest* request,
                      api::GetOutputsResponse* out) override {
    return query("GetOutputs", *context, getOutputs, *request, *out,
                 {.audited = request->show_secrets()});
  }

  Reactor* ListEvents(Context* context, const api::ListEventsRequest* request,
                      api::ListEventsResponse* out) override {
    return query("ListEvents", *context, listEvents, *request, *out);
  }

  Reactor* Extend(Context* context, const api::ExtendRequest* request,
                  api::Resource* out) override {
    return changeIfPresent("Extend", *context, extend, *request, *out);
  }

  Reactor* SetProtection(Context* context, const api::SetProtectionRequest* request,
                         api::Resource* out) override {
    if (!request->protected_())
      return change("SetProtection", *context, setProtection, *request, *out);
    return changeIfPresent("SetProtection", *context, setProtection, *request, *out);
  }

  Reactor* Release(Context* context, const api::ReleaseRequest* request,
                   api::Resource* out) override {
    if (request->force()) return change("Release", *context, release, *request, *out);
    return changeIfPresent("Release", *context, release, *request, *out);
  }

  Reactor* AddFinalizer(Context* context, const api::AddFinalizerRequest* request,
                        api::Resource* out) override {
    return change("AddFinalizer", *context, addFinalizer, *request, *out);
  }

  Reactor* RemoveFinalizer(Context* context, const api::RemoveFinalizerRequest* request,
                           api::Resource* out) override {
    return change("RemoveFinalizer", *context, removeFinalizer, *request, *out);
  }

  Reactor* ReportOutcome(Context* context, const api::ReportOutcomeRequest* request,
                         api::ReportOutcomeResponse* out) override {
    return change("ReportOutcome", *context, reportOutcome, *request, *out);
  }

  Reactor* Sweep(Context* context, const api::SweepRequest* request,
                 api::SweepResponse* out) override {
    return change("Sweep", *context, sweep, *request, *out);
  }

  Reactor* ListProviders(Context* context, const api::ListProvidersRequest* request,
                         api::ListProvidersResponse* out) override {
    return query("ListProviders", *context, listProviders, *request, *out);
  }

 private:
  /// gRPC keeps the context, request and response until the call is finished, even if its caller
  /// has gone. So a cancelled call cancels no work.
  struct Call {
    Context& context;
    Reactor& reactor;
    AccessControl::Caller caller;
    WriteCall change;
    bool audited = false;
    /// The resource that the request names, for the audit log.
    std::string name;
  };

  Reactor* handle(const char* method, Context& context,
                  const std::function<void(const std::shared_ptr<Call>&)>& start) {
    auto* reactor = context.DefaultReactor();
    const auto caller =
        components_.access.admit(credentialsOf(context), AccessControl::CallKind::Call);
    if (caller) {
      start(std::make_shared<Call>(context, *reactor, *caller,
                                   WriteCall{components_.writer, **caller, method}));
    } else {
      reactor->Finish(conclude(method, caller.error()));
    }
    return reactor;
  }

  template <class Request, class Response>
  Reactor* query(const char* method, Context& context,
                 void (*answer)(ThreadContext&, const Account&, const Request&, Response&),
                 const Request& request, Response& out, QueryOptions options = {}) {
    return handle(method, context, [&](const std::shared_ptr<Call>& call) {
      call->audited = options.audited;
      if constexpr (requires { request.name(); }) call->name = request.name();
      (options.slow ? components_.cloudReaders : components_.readers)
          .submit(
              call->caller->name,
              [call, answer, &request, &out](ThreadContext& thread) {
                answer(thread, *call->caller, request, out);
              },
              [this, call](const std::optional<Refusal>& refusal) { finish(*call, refusal); });
    });
  }

  template <class Request, class Response>
  Reactor* change(const char* method, Context& context,
                  FollowUp (*write)(WriteCall&, const Request&, Response&), const Request& request,
                  Response& out) {
    return handle(method, context, [&](const std::shared_ptr<Call>& call) {
      call->audited = true;
      if constexpr (requires { request.name(); }) call->name = request.name();
      commit(call,
             [call, write, &request, &out](Writer&) { return write(call->change, request, out); });
    });
  }

  /// As `change`, after a look at the cloud that does not hold up the writer.
  template <class Request>
  Reactor* changeIfPresent(const char* method, Context& context,
                           FollowUp (*write)(WriteCall&, const Request&, api::Resource&),
                           const Request& request, api::Resource& out) {
    return handle(method, context, [&](const std::shared_ptr<Call>& call) {
      call->audited = true;
      call->name = request.name();
      components_.cloudReaders.submit(
          call->caller->name,
          [call, &request](ThreadContext& thread) {
            // `write` refuses an unknown resource, once it has checked the rest of the request.
            std::ignore = attempt(
                [&] { lookAtCloud(thread, thread.find(*call->caller, request), call->change); });
          },
          [this, call, write, &request, &out](const std::optional<Refusal>& refusal) {
            if (refusal) return finish(*call, refusal);
            commit(call, [call, write, &request, &out](Writer&) {
              return write(call->change, request, out);
            });
          });
    });
  }

  void commit(const std::shared_ptr<Call>& call, Writer::Commit write) {
    components_.writer.submit(
        call->caller->name, std::move(write),
        [this, call](const std::optional<Refusal>& refusal) { finish(*call, refusal); });
  }

  void finish(Call& call, const std::optional<Refusal>& refusal) {
    const auto& method = call.change.method;
    if (call.audited) {
      JsonObject fields{{"audit", method},
                        {"account", call.caller->name},
                        {"peer", call.context.peer()},
                        {"code", codeName(refusal)},
                        {"resources", toJson(call.change.touched)}};
      if (!call.name.empty()) fields["name"] = fit(call.name, 80);
      log(LogLevel::Info, refusal ? fit(refusal->message, 400) : method, std::move(fields));
    }
    call.caller.reset();  // The caller may send its next request as soon as it has the answer.
    call.reactor.Finish(conclude(method, refusal));
  }

  grpc::Status conclude(const std::string& method, const std::optional<Refusal>& refusal) {
    components_.metrics.countRequest(method, codeName(refusal));
    return refusal ? toStatus(*refusal) : grpc::Status::OK;
  }

  Components components_;
};

}  // namespace

std::unique_ptr<grpc::Service> makeService(const Components& components) {
  return std::make_unique<Service>(components);
}

}  // namespace bivy::server
