#include "agents/server/documents.hpp"
#include "agents/server/policy.hpp"
#include "agents/server/pool_access.hpp"
#include "agents/server/quota.hpp"
#include "agents/server/views.hpp"
#include "agents/server/write_calls.hpp"
#include "core/engine/admission.hpp"

#include <bivy/encoding.hpp>
#include "core/model/origin.hpp"

#include <google/protobuf/io/zero_copy_stream_impl_lite.h>

namespace bivy::server {
namespace {

/// The annotation of a batch that has the digest of its request.
constexpr const char* kDigest = "digest";

/// Refuses the call if any resources are in its way. `what` says what is wrong with the first.
void refuseFor(const std::vector<Record>& records, Code code, api::Reason reason,
               fmt::format_string<const std::string&> what) {
  if (records.empty()) return;
  throw Refusal{.code = code,
                .message = fmt::format(what, records.front().name()),
                .reason = reason,
                .uids = uidsOf(records)};
}

void addResource(ThreadContext& context, const Record& record, bool cliView, TypedDocuments& out) {
  auto& message = *out.Add();
  fill(message, context, record);
  if (cliView) message.set_cli_view(cliViewOf(record, context.store->journal(record.uid)));
}

FollowUp accept(WriteCall& call, const std::vector<Manifest>& manifests, CreateOptions options,
                TypedDocuments& out, bool cliView = false) {
  auto& context = call.context();
  options.defaultTtl = cutTtl(call.account, options.defaultTtl);
  options.directory = context.server.settings.state;
  options.batch.annotations[kAskedBy] = call.account.name;
  options.createsHere = &Record::createPending;
  auto admission = admit(context.services, manifests, options);
  refuseOn(std::move(admission.problems));
  refuseFor(admission.busy, Code::ABORTED, api::REASON_BUSY,
            "another bivy process is at work on \"{}\"; try again");
  refuseFor(admission.leftovers, Code::FAILED_PRECONDITION, api::REASON_EARLIER_LIFE,
            "\"{}\" has expired");
  for (const auto& record : admission.admitted) {
    call.audit(record);
    addResource(context, record, cliView, out);
  }
  auto uids = uidsOf(admission.admitted);
  call.writer.runs().add(manifests.front().resource.metadata.namespace_, uids);
  return {.create = std::move(uids)};
}

/// Equal requests have the same digest, whether or not they spell their namespace out.
std::string digestOf(api::CreateRequest request) {
  request.clear_namespace_();
  // A job that is run again has another address.
  request.clear_job();
  std::string bytes;
  {
    google::protobuf::io::StringOutputStream sink(&bytes);
    google::protobuf::io::CodedOutputStream stream(&sink);
    stream.SetSerializationDeterministic(true);
    request.SerializeToCodedStream(&stream);
  }
  return sha256Hex(bytes);
}

/// A request with an id gives that id to its batch, which lasts as long as its tombstones.
Group batchFor(const std::string& space, const api::CreateRequest& request) {
  if (request.request_id().empty()) return {};
  return {.id = fmt::format("request/{}/{}", space, request.request_id()),
          .annotations = {{kDigest, digestOf(request)}}};
}

/// Answers a repeated request with what the first one made.
bool replay(ThreadContext& context, const Group& batch, bool cliView, api::CreateResponse& out) {
  const auto first = batch.id.empty() ? std::nullopt : context.store->group(batch.id);
  if (!first) return false;
  // A batch from store format 2 has no digest.
  const auto digest = valueOf(first->annotations, kDigest);
  if (!digest.empty() && digest != valueOf(batch.annotations, kDigest)) {
    refuseField("request_id", "an earlier request with another body has it; choose a new one");
  }
  for (const auto& uid : context.store->members(batch.id)) {
    addResource(context, context.store->get(uid).value(), cliView, *out.mutable_resources());
  }
  return true;
}

/// Refuses names that are alive, unless they may be resumed. Returns the resources to be resumed.
Uids checkNames(WriteCall& call, const std::vector<Manifest>& manifests, bool resumes) {
  Uids resumed;
  Problems taken;
  std::vector<Record> busy;
  for (const auto& manifest : manifests) {
    const auto& metadata = manifest.resource.metadata;
    const auto other = call.context().store->findLive(metadata.namespace_, metadata.name);
    if (!other) continue;
    resumed.push_back(other->uid);
    taken.push_back(
        manifest.problem({"metadata.name", fmt::format("\"{}\" exists, and is {}", other->name(),
                                                       enumName(other->phase()))}));
    // Admission refuses one whose destroy was asked for, with no wait.
    if (call.writer.engine().atWorkOn(other->uid) && !other->deletedFor(DeletionCause::Requested)) {
      busy.push_back(*other);
    }
  }
  if (!resumes) refuseOn(std::move(taken), Code::ALREADY_EXISTS);
  refuseFor(busy, Code::ABORTED, api::REASON_BUSY, "the server is at work on \"{}\"; try again");
  return resumed;
}

CreateOptions optionsOf(const Account& account, const api::CreateRequest& request, Group batch) {
  if (request.replace() && !request.resume()) refuseField("replace", "needs resume");
  return {
      .keepOnFailure = request.keep_on_failure(),
      .replace = request.replace(),
      .defaultTtl = toTtl(request.default_lifetime(), "default_lifetime.").value_or(kDefaultTtl),
      .batch = std::move(batch),
      .runRole = request.has_run() ? RunRole::Command : RunRole::None,
      .origin = makeOrigin(account.name, request.job())};
}

}  // namespace

FollowUp create(WriteCall& call, const api::CreateRequest& request, api::CreateResponse& out) {
  auto& context = call.context();
  checkRequestId(request.request_id());
  if (request.has_run() && !context.store->group(runIdOf(request.namespace_()))) {
    call.writer.runs().start(call.account, request.namespace_(),
                             toDuration(request.run().heartbeat(), "run.heartbeat"));
  }
  const auto space =
      context.namespaceFor(call.account, request.namespace_(), Right::Use, Code::PERMISSION_DENIED);
  auto manifests = readDocuments(request, space);
  checkAllowed(call.account, context.services.providers, manifests);
  if (request.has_timeout()) {
    const auto timeout = toDuration(request.timeout(), "timeout");
    for (auto& manifest : manifests) manifest.resource.spec.timeout = timeout;
  }
  const auto options = optionsOf(call.account, request, batchFor(space, request));
  if (replay(context, options.batch, request.cli_view(), out)) return {};

  const auto resumed = checkNames(call, manifests, request.resume());
  if (const auto added = std::ssize(manifests) - std::ssize(resumed); added > 0) {
    checkQuota(call.writer, call.account, space, added);
  }
  auto followUp = accept(call, manifests, options, *out.mutable_resources(), request.cli_view());
  for (const auto& uid : resumed) context.server.crashLog.allowRetry(uid);
  return followUp;
}

FollowUp resume(WriteCall& call, const api::ResumeRequest& request, api::ResumeResponse& out) {
  auto& context = call.context();
  std::vector records{context.find(call.account, request)};
  const auto named = records.front();
  const bool corrected = request.has_config() || !request.vars().empty();
  if (!named.status.live() || (named.leaving() && corrected)) {
    refuseInPhase(named, "; create it anew");
  }
  // A correction could move one of the pool's secret variables to where the claimer can read it.
  const auto poolSpace = membershipOf(*context.store, named.namespaceName()).poolNamespace;
  if (corrected && !poolSpace.empty() && context.rightIn(call.account, poolSpace) != Right::Use) {
    refuseField(request.has_config() ? "config" : "vars",
                "a member of another account's pool can only be resumed as it is",
                Code::PERMISSION_DENIED);
  }
  if (named.leaving()) {
    context.server.crashLog.allowRetry(named.uid);
    call.audit(named);
    fill(*out.add_resources(), context, named);
    return {.attend = {named.uid}};
  }

  for (const auto& uid : context.store->members(named.requests.batch)) {
    auto member = context.store->get(uid).value();
    const bool stopped = member.status.live() && member.phase() != Phase::Ready &&
                         !member.leaving() && !call.writer.engine().atWorkOn(uid);
    if (stopped && uid != named.uid && member.requests.batch == named.requests.batch &&
        member.namespaceName() == named.namespaceName()) {
      records.push_back(std::move(member));
    }
  }
  if (call.writer.engine().atWorkOn(named.uid)) {
    throw Refusal{Code::ABORTED, fmt::format("the server is at work on \"{}\", which is {}; wait "
                                             "until that has ended",
                                             named.name(), enumName(named.phase()))};
  }
  const auto manifests = rereadDocuments(records, request);
  checkAllowed(call.account, context.services.providers, manifests);
  const auto kept = [](const Record& record) { return record.requests.keepOnFailure; };
  auto followUp =
      accept(call, manifests,
             {.keepOnFailure = std::ranges::all_of(records, kept), .replace = request.replace()},
             *out.mutable_resources());
  context.server.crashLog.allowRetry(named.uid);
  return followUp;
}

}  // namespace bivy::server
