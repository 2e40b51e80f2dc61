#include "agents/server/service.hpp"

#include "agents/server/queries.hpp"
#include "agents/server/views.hpp"
#include "agents/server/write_calls.hpp"
#include "bivy/v1alpha1/provisioner.grpc.pb.h"
#include "core/host/log.hpp"

#include <grpcpp/security/auth_context.h>

#include <ranges>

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

/// Redacts `text` and cuts it to `bytes` bytes, never within a character.
std::string truncate(const std::string& text, std::size_t bytes) {
  auto safe = redact(text);
  if (safe.size() <= bytes) return safe;
  bytes -= 3;
  while ((safe[bytes] & 0xc0) == 0x80) --bytes;
  return safe.substr(0, bytes) + "...";
}

/// Clients drop a status whose trailers pass 8 KiB, and escaping may treble the message.
grpc::Status toStatus(const Refusal& refusal, Wording wording) {
  constexpr std::size_t kMessageBytes = 1000;
  constexpr std::size_t kViolationBytes = 1500;
  api::Refusal out;
  out.set_reason(refusal.reason);
  for (const auto& problem : std::views::take(refusal.problems, kMostProblems)) {
    if (out.ByteSizeLong() > kViolationBytes) break;
    auto& violation = *out.add_violations();
    fill(violation, problem, wording);
    violation.set_source(truncate(violation.source(), 80));
    violation.set_field(truncate(violation.field(), 200));
    violation.set_description(truncate(violation.description(), 400));
  }
  for (const auto& uid : std::views::take(refusal.uids, kMostProblems)) out.add_uids(uid);
  const bool forCli = wording == Wording::Cli && !refusal.cliMessage.empty();
  api::StatusDetails details;
  details.set_code(refusal.code);
  details.set_message(truncate(forCli ? refusal.cliMessage : refusal.message, kMessageBytes));
  details.add_details()->PackFrom(out);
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

Wording wordingOf(const Context& context) {
  const auto& headers = context.client_metadata();
  const auto header = headers.find(kWordingHeader);
  return header != headers.end() && header->second == kCliWording ? Wording::Cli : Wording::Api;
}

/// Says which threads run which parts of a unary call. A call has either `query` or `write`.
template <class Request, class Response>
struct Route {
  /// The pool that runs `query` or `prepare`. With none, the call goes straight to the writer.
  Readers* pool = nullptr;
  void (*query)(ThreadContext&, const Account&, const Request&, Response&) = nullptr;
  /// The slow part of a write, which must not hold up the writer.
  void (*prepare)(ThreadContext&, WriteCall&, const Request&) = nullptr;
  FollowUp (*write)(WriteCall&, const Request&, Response&) = nullptr;
  bool audited = write != nullptr;
  AccessControl::CallKind kind = AccessControl::CallKind::Call;
};

/// Defines a unary method. The remaining arguments initialise its `Route`, and may use `request`.
#define BIVY_UNARY(Method, Response, ...)                                                    \
  Reactor* Method(Context* context, const api::Method##Request* request, api::Response* out) \
      override {                                                                             \
    return handle(#Method, *context, *request, *out, {__VA_ARGS__});                         \
  }

class Service final : public api::Provisioner::CallbackService, Components {
 public:
  explicit Service(const Components& components) : Components(components) {}

  BIVY_UNARY(Get, Resource,
             .pool = request->refresh() || request->cost() ? &cloudReaders : &readers, .query = get,
             .audited = request->show_secrets())
  BIVY_UNARY(List, ListResponse, .pool = &readers, .query = list)
  BIVY_UNARY(Plan, PlanResponse, .pool = &cloudReaders, .query = plan)
  BIVY_UNARY(GetOutputs, GetOutputsResponse, .pool = &readers, .query = getOutputs,
             .audited = request->show_secrets())
  BIVY_UNARY(ListEvents, ListEventsResponse, .pool = &readers, .query = listEvents)
  BIVY_UNARY(ListProviders, ListProvidersResponse, .pool = &readers, .query = listProviders)
  BIVY_UNARY(GetInventory, GetInventoryResponse, .pool = &cloudReaders, .query = getInventory)
  BIVY_UNARY(GetCaller, GetCallerResponse, .pool = &readers, .query = getCaller)
  BIVY_UNARY(GetRun, Run, .pool = &readers, .query = getRun)
  BIVY_UNARY(ListPools, ListPoolsResponse, .pool = &readers, .query = listPools)
  BIVY_UNARY(GetClusterToken, GetClusterTokenResponse, .pool = &cloudReaders,
             .query = getClusterToken, .audited = true)

  BIVY_UNARY(Create, CreateResponse, .write = create)
  BIVY_UNARY(Resume, ResumeResponse, .write = resume)
  BIVY_UNARY(Destroy, DestroyResponse, .pool = request->check_cloud() ? &cloudReaders : nullptr,
             .prepare = findGone, .write = destroy)
  BIVY_UNARY(ReportOutcome, ReportOutcomeResponse, .write = reportOutcome)
  BIVY_UNARY(Sweep, SweepResponse, .write = sweep)
  BIVY_UNARY(AddFinalizer, Resource, .write = addFinalizer)
  BIVY_UNARY(RemoveFinalizer, Resource, .write = removeFinalizer)
  BIVY_UNARY(Cancel, CancelResponse, .write = cancel)
  BIVY_UNARY(Reconcile, ReconcileResponse, .write = reconcile)
  BIVY_UNARY(Heartbeat, HeartbeatResponse, .write = heartbeat, .audited = false)
  BIVY_UNARY(EndRun, EndRunResponse, .write = endRun)
  BIVY_UNARY(Wait, WaitResponse, .pool = &readers, .prepare = checkWait, .write = wait,
             .audited = false, .kind = AccessControl::CallKind::Watch)
  BIVY_UNARY(ApplyPool, ApplyPoolResponse, .pool = &cloudReaders, .prepare = checkMembers,
             .write = applyPool)
  BIVY_UNARY(DeletePool, DeletePoolResponse, .write = deletePool)
  BIVY_UNARY(Claim, ClaimResponse, .write = claim, .kind = AccessControl::CallKind::Watch)

  // A call that promises to keep a resource first checks that the cloud still has it.
  BIVY_UNARY(Extend, Resource, .pool = &cloudReaders, .prepare = checkCloud, .write = extend)
  BIVY_UNARY(SetProtection, Resource, .pool = request->protected_() ? &cloudReaders : nullptr,
             .prepare = checkCloud, .write = setProtection)
  BIVY_UNARY(Release, Resource, .pool = request->force() ? nullptr : &cloudReaders,
             .prepare = checkCloud, .write = release)

  Watches::Reactor* Watch(Context* context, const api::WatchRequest* request) override {
    return watches.open(
        access.admit(credentialsOf(*context), AccessControl::CallKind::Watch), *request,
        [this](const std::optional<Refusal>& refusal) { return conclude("Watch", refusal); });
  }

 private:
  /// gRPC keeps the context, request and response until the call is finished, even if its caller
  /// has gone. So a cancelled call cancels no work.
  struct Call : WriteCall {
    Context& rpc;
    Reactor& reactor;
    AccessControl::Caller caller;
    bool audited = false;
    /// The resource that the request names, for the audit log.
    std::string name;
    std::string uid;
  };

  template <class Request, class Response>
  Reactor* handle(const char* method, Context& context, const Request& request, Response& out,
                  const Route<Request, Response>& route) {
    auto* reactor = context.DefaultReactor();
    auto caller = access.admit(credentialsOf(context), route.kind);
    if (!caller) {
      reactor->Finish(conclude(method, caller.error(), wordingOf(context)));
      return reactor;
    }
    const auto call =
        std::make_shared<Call>(WriteCall{writer, **caller, method, wordingOf(context),
                                         [&context] { return context.IsCancelled(); }},
                               context, *reactor, std::move(*caller), route.audited);
    call->announceWait = [&context, reactor](int ahead) {
      context.AddInitialMetadata(kAheadHeader, std::to_string(ahead));
      reactor->StartSendInitialMetadata();
    };
    if constexpr (requires { request.name(); }) call->name = request.name();
    if constexpr (requires { request.cluster(); }) call->name = request.cluster();
    if constexpr (requires { request.uid(); }) call->uid = request.uid();

    const auto read = [call, route, &request, &out](ThreadContext& thread) {
      if (route.query) return route.query(thread, call->account, request, out);
      route.prepare(thread, *call, request);
    };
    const auto write = [this, call, route, &request, &out](const std::optional<Refusal>& refusal) {
      if (refusal || !route.write) return finish(*call, refusal);
      writer.submit(
          call->account.name,
          [call, route, &request, &out](Writer&) { return route.write(*call, request, out); },
          [this, call](const std::optional<Refusal>& outcome) { finish(*call, outcome); });
    };
    if (route.pool) {
      route.pool->submit(call->account.name, read, write);
    } else {
      write(std::nullopt);
    }
    return reactor;
  }

  void finish(Call& call, const std::optional<Refusal>& refusal) {
    const auto& method = call.method;
    if (call.audited) {
      JsonObject fields{{"audit", method},
                        {"account", call.caller->name},
                        {"peer", call.rpc.peer()},
                        {"code", codeName(refusal)},
                        {"resources", toJson(call.touched)}};
      if (!call.caller.subject.empty()) fields["subject"] = truncate(call.caller.subject, 400);
      if (!call.pool.empty()) fields["pool"] = call.pool;
      if (!call.uid.empty()) fields["uid"] = truncate(call.uid, 80);
      if (!call.name.empty()) fields["name"] = truncate(call.name, 80);
      log(LogLevel::Info, refusal ? truncate(refusal->message, 400) : method, std::move(fields));
    }
    call.caller.reset();  // The caller may send its next request as soon as it has the answer.
    call.reactor.Finish(conclude(method, refusal, call.wording));
  }

  grpc::Status conclude(const std::string& method, const std::optional<Refusal>& refusal,
                        Wording wording = Wording::Api) {
    metrics.countRequest(method, codeName(refusal));
    return refusal ? toStatus(*refusal, wording) : grpc::Status::OK;
  }
};

}  // namespace

std::unique_ptr<grpc::Service> makeService(const Components& components) {
  return std::make_unique<Service>(components);
}

}  // namespace bivy::server
