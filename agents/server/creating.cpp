#include "agents/server/changes.hpp"
#include "agents/server/documents.hpp"
#include "agents/server/gate.hpp"
#include "agents/server/policy.hpp"
#include "agents/server/views.hpp"
#include "core/engine/admission.hpp"

#include <google/protobuf/io/zero_copy_stream_impl_lite.h>

namespace bivy::server {
namespace {

constexpr std::size_t kLongestRequestId = 128;
/// The annotation of a batch that has the digest of its request.
constexpr const char* kDigest = "digest";

Sequel accept(Change& change, const std::vector<Manifest>& manifests, CreateOptions options,
              TypedDocuments& out) {
  auto& desk = change.desk();
  options.defaultTtl = defaultTtlOf(change.account);
  options.directory = desk.commons.settings.state;
  options.createsHere = &Record::createPending;
  auto admission = admit(desk.services, manifests, options);
  refuseOn(std::move(admission.problems));
  if (!admission.busy.empty()) {
    throw Refusal{Code::ABORTED, fmt::format("another bivy process is at work on \"{}\"; try again",
                                             admission.busy.front().name())};
  }
  if (!admission.leftovers.empty()) {
    throw Refusal{Code::FAILED_PRECONDITION,
                  fmt::format("\"{}\" has expired", admission.leftovers.front().name())};
  }
  for (const auto& uid : admission.uids) {
    const auto record = desk.store->get(uid).value();
    change.audit(record);
    fill(*out.Add(), desk, record);
  }
  return {.create = std::move(admission.uids)};
}

/// The same for equal requests, whether or not they spell their namespace out.
std::string digestOf(api::CreateRequest request) {
  request.clear_namespace_();
  std::string bytes;
  {
    google::protobuf::io::StringOutputStream sink(&bytes);
    google::protobuf::io::CodedOutputStream stream(&sink);
    stream.SetSerializationDeterministic(true);
    request.SerializeToCodedStream(&stream);
  }
  return sha256(bytes);
}

/// A request with an id gives that id to its batch, which lasts as long as its tombstones.
Group batchFor(const std::string& space, const api::CreateRequest& request) {
  if (request.request_id().empty()) return {};
  return {.id = fmt::format("request/{}/{}", space, request.request_id()),
          .annotations = {{kDigest, digestOf(request)}}};
}

/// Answers a repeated request with what the first one made.
bool replay(Desk& desk, const Group& batch, api::CreateResponse& out) {
  const auto first = batch.id.empty() ? std::nullopt : desk.store->group(batch.id);
  if (!first) return false;
  // A batch from store format 2 has no digest.
  if (!first->annotations.empty() && first->annotations != batch.annotations) {
    refuseField("request_id", "an earlier request with another body has it; choose a new one");
  }
  for (const auto& uid : desk.store->members(batch.id)) {
    fill(*out.add_resources(), desk, desk.store->get(uid).value());
  }
  return true;
}

void checkRoom(Change& change, const std::string& space, const std::vector<Manifest>& manifests) {
  auto& desk = change.desk();
  Problems taken;
  for (const auto& manifest : manifests) {
    const auto other = desk.store->findLive(space, manifest.resource.metadata.name);
    if (!other) continue;
    taken.push_back(
        manifest.problem({"metadata.name", fmt::format("\"{}\" exists, and is {}", other->name(),
                                                       enumName(other->phase()))}));
  }
  refuseOn(std::move(taken), Code::ALREADY_EXISTS);

  const auto limit = change.account.maxLive;
  if (!limit) return;
  std::int64_t live = 0;
  for (const auto& [phase, count] : desk.store->countLive(space)) live += count;
  if (live + std::ssize(manifests) <= *limit) return;
  throw Refusal{Code::RESOURCE_EXHAUSTED,
                fmt::format("the account \"{}\" may have {} live resources, and has {}; this "
                            "request would add {}",
                            change.account.name, *limit, live, manifests.size()),
                api::REASON_TOO_MANY_RESOURCES};
}

}  // namespace

std::vector<Manifest> prepare(Desk& desk, const Account& account,
                              const api::CreateRequest& request) {
  if (request.request_id().size() > kLongestRequestId) {
    refuseField("request_id", fmt::format("may have at most {} bytes", kLongestRequestId));
  }
  Overrides overrides{
      .namespaceName = namespaceFor(account, request.namespace_(), Code::PERMISSION_DENIED),
      .vars = toMap(request.vars()),
      .flags = {toTtl(request), toLabels(request.labels())}};
  auto manifests = readDocuments(request.resources(), request.manifest(), std::move(overrides));
  vet(account, desk.services.providers, manifests);
  return manifests;
}

Sequel create(Change& change, const api::CreateRequest& request,
              const std::vector<Manifest>& manifests, api::CreateResponse& out) {
  const auto& space = manifests.front().resource.metadata.namespace_;
  const auto batch = batchFor(space, request);
  if (replay(change.desk(), batch, out)) return {};
  checkRoom(change, space, manifests);
  return accept(change, manifests, {.keepOnFailure = request.keep_on_failure(), .batch = batch},
                *out.mutable_resources());
}

Sequel resume(Change& change, const api::ResumeRequest& request, api::ResumeResponse& out) {
  auto& desk = change.desk();
  std::vector records{desk.find(change.account, request)};
  const auto named = records.front();
  const bool corrected = request.has_config() || !request.vars().empty();
  if (!named.status.live() || (named.leaving() && corrected)) {
    throw Refusal{Code::FAILED_PRECONDITION, fmt::format("\"{}\" is {}; create it anew",
                                                         named.name(), enumName(named.phase()))};
  }
  if (named.leaving()) {
    desk.commons.crashLog.pardon(named.uid);
    change.audit(named);
    fill(*out.add_resources(), desk, named);
    return {.attend = {named.uid}};
  }

  for (const auto& uid : desk.store->members(named.requests.batch)) {
    auto member = desk.store->get(uid).value();
    const bool stopped = member.status.live() && member.phase() != Phase::Ready &&
                         !member.leaving() && !change.steward.engine().atWorkOn(uid);
    if (stopped && uid != named.uid && member.requests.batch == named.requests.batch &&
        member.namespaceName() == named.namespaceName()) {
      records.push_back(std::move(member));
    }
  }
  if (change.steward.engine().atWorkOn(named.uid)) {
    throw Refusal{Code::ABORTED, fmt::format("the server is at work on \"{}\", which is {}; wait "
                                             "until that has ended",
                                             named.name(), enumName(named.phase()))};
  }
  const auto manifests = readAgain(records, request);
  vet(change.account, desk.services.providers, manifests);
  const auto kept = [](const Record& record) { return record.requests.keepOnFailure; };
  auto sequel =
      accept(change, manifests,
             {.keepOnFailure = std::ranges::all_of(records, kept), .replace = request.replace()},
             *out.mutable_resources());
  desk.commons.crashLog.pardon(named.uid);
  return sequel;
}

}  // namespace bivy::server
