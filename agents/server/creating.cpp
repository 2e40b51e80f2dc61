#include "agents/server/documents.hpp"
#include "agents/server/policy.hpp"
#include "agents/server/views.hpp"
#include "agents/server/write_calls.hpp"
#include "core/engine/admission.hpp"

#include <bivy/encoding.hpp>

#include <google/protobuf/io/zero_copy_stream_impl_lite.h>

namespace bivy::server {
namespace {

constexpr std::size_t kLongestRequestId = 128;
/// The annotation of a batch that has the digest of its request.
constexpr const char* kDigest = "digest";

FollowUp accept(WriteCall& call, const std::vector<Manifest>& manifests, CreateOptions options,
                TypedDocuments& out) {
  auto& context = call.context();
  options.defaultTtl = defaultTtlOf(call.account);
  options.directory = context.server.settings.state;
  options.createsHere = &Record::createPending;
  auto admission = admit(context.services, manifests, options);
  refuseOn(std::move(admission.problems));
  if (!admission.busy.empty()) {
    throw Refusal{Code::ABORTED, fmt::format("another bivy process is at work on \"{}\"; try again",
                                             admission.busy.front().name())};
  }
  if (!admission.leftovers.empty()) {
    throw Refusal{Code::FAILED_PRECONDITION,
                  fmt::format("\"{}\" has expired", admission.leftovers.front().name())};
  }
  for (const auto& record : admission.admitted) {
    call.audit(record);
    fill(*out.Add(), context, record);
  }
  return {.create = uidsOf(admission.admitted)};
}

/// Equal requests have the same digest, whether or not they spell their namespace out.
std::string digestOf(api::CreateRequest request) {
  request.clear_namespace_();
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
bool replay(ThreadContext& context, const Group& batch, api::CreateResponse& out) {
  const auto first = batch.id.empty() ? std::nullopt : context.store->group(batch.id);
  if (!first) return false;
  // A batch from store format 2 has no digest.
  if (!first->annotations.empty() && first->annotations != batch.annotations) {
    refuseField("request_id", "an earlier request with another body has it; choose a new one");
  }
  for (const auto& uid : context.store->members(batch.id)) {
    fill(*out.add_resources(), context, context.store->get(uid).value());
  }
  return true;
}

void checkNamesAndQuota(WriteCall& call, const std::string& space,
                        const std::vector<Manifest>& manifests) {
  auto& context = call.context();
  Problems taken;
  for (const auto& manifest : manifests) {
    const auto other = context.store->findLive(space, manifest.resource.metadata.name);
    if (!other) continue;
    taken.push_back(
        manifest.problem({"metadata.name", fmt::format("\"{}\" exists, and is {}", other->name(),
                                                       enumName(other->phase()))}));
  }
  refuseOn(std::move(taken), Code::ALREADY_EXISTS);

  const auto limit = call.account.maxLive;
  if (!limit) return;
  std::int64_t live = 0;
  for (const auto& [phase, count] : context.store->countLive(space)) live += count;
  if (live + std::ssize(manifests) <= *limit) return;
  throw Refusal{Code::RESOURCE_EXHAUSTED,
                fmt::format("the account \"{}\" may have {} live resources, and has {}; this "
                            "request would add {}",
                            call.account.name, *limit, live, manifests.size()),
                api::REASON_TOO_MANY_RESOURCES};
}

}  // namespace

FollowUp create(WriteCall& call, const api::CreateRequest& request, api::CreateResponse& out) {
  if (request.request_id().size() > kLongestRequestId) {
    refuseField("request_id", fmt::format("may have at most {} bytes", kLongestRequestId));
  }
  Overrides overrides{
      .namespaceName = namespaceFor(call.account, request.namespace_(), Code::PERMISSION_DENIED),
      .vars = toMap(request.vars()),
      .flags = {toTtl(request), toLabels(request.labels())}};
  const auto manifests =
      readDocuments(request.resources(), request.manifest(), std::move(overrides));
  checkAllowed(call.account, call.context().services.providers, manifests);
  const auto& space = manifests.front().resource.metadata.namespace_;
  const auto batch = batchFor(space, request);
  if (replay(call.context(), batch, out)) return {};
  checkNamesAndQuota(call, space, manifests);
  return accept(call, manifests, {.keepOnFailure = request.keep_on_failure(), .batch = batch},
                *out.mutable_resources());
}

FollowUp resume(WriteCall& call, const api::ResumeRequest& request, api::ResumeResponse& out) {
  auto& context = call.context();
  std::vector records{context.find(call.account, request)};
  const auto named = records.front();
  const bool corrected = request.has_config() || !request.vars().empty();
  if (!named.status.live() || (named.leaving() && corrected)) {
    refuseInPhase(named, "; create it anew");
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
