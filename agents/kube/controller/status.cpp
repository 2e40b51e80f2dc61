#include "agents/kube/controller/status.hpp"

#include "core/host/log.hpp"
#include "core/model/text.hpp"

#include <bivy/mark.hpp>

#include <cstring>
#include <ranges>

namespace bivy::pods {
namespace {

constexpr std::size_t kMostBlockers = 50;

std::optional<Cause> failureOf(const StoredRecord& stored, const Conditions& conditions) {
  const auto& status = stored.status;
  const auto& deletion = stored.deletion();
  const auto* over = status.live() ? "" : "; delete the Resource and apply it again for a new one";
  if (deletion && deletion->cause == DeletionCause::Expiry) {
    return Cause{kExpired,
                 fmt::format("it expired at {}{}",
                             formatTime(deletion->expiry.value_or(deletion->time)), over)};
  }
  const bool failed = deletion ? deletion->cause == DeletionCause::Rollback
                               : status.phase == Phase::Failed && !conditions.resuming;
  if (!failed || !status.failure) return std::nullopt;
  const bool invalid = !status.scope && status.failure->class_ == ErrorClass::Invalid;
  return Cause{invalid ? "Invalid" : "CreateFailed", status.failure->text() + over};
}

std::optional<Cause> blockageOf(const StoredRecord& stored) {
  const auto& [assignment, status] = std::tie(stored.assignment, stored.status);
  if (!status.live() || !stored.deletion()) return std::nullopt;
  if (!status.blockers.empty()) return Cause{"Blocked", describe(status.blockers)};
  if (assignment.order.task != Task::Destroy || assignment.failures == 0) return std::nullopt;
  return Cause{"Blocked", assignment.trouble};
}

std::optional<Cause> refusalOf(const StoredRecord& stored) {
  const auto& status = stored.status;
  const auto& error =
      stored.refusal || status.phase != Phase::Ready ? stored.refusal : status.failure;
  if (!error) return std::nullopt;
  return Cause{error->class_ == ErrorClass::Invalid ? "Invalid" : "Refused", error->text()};
}

bool isSecretKey(std::string_view key) {
  const auto allowed = [](unsigned char c) {
    return std::isalnum(c) != 0 || std::strchr("-_.", c);
  };
  return !key.empty() && !key.starts_with('.') && std::ranges::all_of(key, allowed);
}

}  // namespace

ResourceStatus statusOf(const ResourceObject& resource, const StoredRecord* stored,
                        Conditions conditions, Time now) {
  const auto generation = resource.metadata.generation;
  auto published = resource.status;
  published.observedGeneration = generation;
  published.job = conditions.job;
  published.mayBeAbandoned =
      resource.deleted() && (published.mayBeAbandoned || !resource.asksToBeAbandoned());
  if (stored != nullptr) {
    const auto& status = stored->status;
    published.phase = stored->phase();
    published.record = std::string(kRecordPrefix) + resource.uid;
    published.startedAt = status.startedAt;
    published.expires = status.expiry();
    published.endedAt = status.endedAt;
    published.scope = status.scope;
    published.dependsOn = stored->spec().dependsOn;
    published.blockers = status.blockers;
    published.blockers.resize(std::min(published.blockers.size(), kMostBlockers));
    published.eventCount = stored->eventCount;
    conditions.failed = failureOf(*stored, conditions);
    if (!conditions.blocked) conditions.blocked = blockageOf(*stored);
    if (!conditions.refused && conditions.settled) conditions.refused = refusalOf(*stored);
  }

  const auto set = [&](const char* type, bool holds, Cause cause, std::int64_t observed) {
    kube::setCondition(published.conditions,
                       {type, holds ? "True" : "False", std::move(cause.reason),
                        std::move(cause.message), std::nullopt, observed},
                       now);
  };
  const bool ready =
      published.phase == Phase::Ready && !conditions.failed && !conditions.outputsBlocked;
  const Cause phaseOnly{enumName(published.phase)};
  const auto why = conditions.failed.value_or(conditions.waiting.value_or(phaseOnly));
  // Ready keeps its old generation while an edit is applied, so that `kubectl wait` still waits.
  const auto* before = kube::findCondition(published.conditions, "Ready");
  const bool stale = ready && !conditions.settled && before != nullptr && before->status == "True";
  set("Ready", ready, ready ? phaseOnly : why,
      stale ? before->observedGeneration.value_or(generation) : generation);
  set("Failed", conditions.failed.has_value(), conditions.failed.value_or(phaseOnly), generation);
  set("Blocked", conditions.blocked.has_value(), conditions.blocked.value_or(phaseOnly),
      generation);
  const bool applied = conditions.settled && !conditions.refused && !conditions.failed;
  const auto pending = conditions.failed.value_or(conditions.waiting.value_or(Cause{"Applying"}));
  set("SpecApplied", applied, applied ? Cause{"Applied"} : conditions.refused.value_or(pending),
      generation);
  if (stored != nullptr && stored->drift) {
    set(kDrifted, true, {"PartsLost", *stored->drift}, generation);
  }
  return published;
}

std::string describe(const std::vector<Blocker>& blockers) {
  std::vector<std::string> lines;
  for (const auto& [kind, id, reason, advice] : std::views::take(blockers, kMostBlockers)) {
    lines.push_back(fmt::format("{}{}{}{}{}{}{}", kind, id.empty() ? "" : " ", id,
                                reason.empty() ? "" : ": ", reason, advice.empty() ? "" : ", so ",
                                advice));
  }
  if (blockers.size() > lines.size()) {
    lines.push_back(fmt::format("and {} more", blockers.size() - lines.size()));
  }
  return join(lines, "; ");
}

Result<> writeOutputs(const kube::Client& client, const kube::Metadata& metadata,
                      const JsonObject& outputs) {
  JsonObject data;
  for (const auto& [name, value] : outputs) {
    if (isSecretKey(name)) data[name] = kube::encodeBase64(plainText(value));
  }
  auto secret = BIVY_TRY(client.find(kube::kSecrets, metadata.key()));
  if (!secret) {
    // The Secret has no owner, or a foreground deletion would take it from a running test.
    BIVY_TRY(save(client, kube::kSecrets, metadata, {{"data", std::move(data)}}));
    return {};
  }
  const auto current = kube::metadataOf(*secret);
  if (!std::ranges::includes(current.annotations, metadata.annotations)) {
    return refuse(ErrorClass::Conflict,
                  "the Secret \"{}\" is not bivy's, and is where the outputs go; remove it",
                  metadata.name);
  }
  auto& members = secret->as_object();
  members.emplace("data", JsonObject());
  if (members["data"] == data && current.label(kUidLabel) == metadata.label(kUidLabel)) return {};
  members["data"] = std::move(data);
  members["metadata"].as_object()["labels"] = toJson(metadata.labels);
  BIVY_TRY(client.update(kube::kSecrets, std::move(*secret)));
  return {};
}

void Recorder::post(const std::string& id, bool warning, const Cause& cause, Time time) const {
  log(LogLevel::Info,
      fmt::format("{}: {} {}", resource_.key().text(), cause.reason, cause.message));
  const auto postAbout = [&](const kube::Type& type, const kube::Metadata& about) {
    const auto name = fmt::format("{:.63}.{}.{}", about.name, shortUid(resource_.uid), id);
    return postEvent(client_, type, about, {name, warning, cause.reason, cause.message, time});
  };
  auto posted = postAbout(kResources, resource_);
  if (!posted && contains({kube::kNamespaceTerminating, kube::kNotFound}, posted.error().code)) {
    posted = postAbout(kube::kSecrets, {recordKey_.namespace_, recordKey_.name});
  }
  if (!posted && !lostRace(posted.error())) log(LogLevel::Warning, posted.error().text());
}

void Recorder::warn(const Cause& cause, Time now) const {
  post(digestOf(Json(cause.message)), cause.report == Cause::Report::Warning, cause, now);
}

void Recorder::forward(const StoredRecord& stored, std::int64_t posted) const {
  auto number = stored.eventCount - std::ssize(stored.events);
  for (const auto& event : stored.events) {
    const auto type = event.type;
    const bool partBegins = !event.part.empty() && startsWork(type);
    if (++number <= posted || partBegins) continue;
    auto words = std::vector{event.part, event.message};
    std::erase(words, "");
    const bool warning =
        type == EventType::Failed || type == EventType::Blocked || type == EventType::Released;
    post(std::to_string(number), warning,
         {(event.part.empty() ? "" : "Part") + enumName(type),
          words.empty() ? event.resource : join(words, ": ")},
         event.time);
  }
}

}  // namespace bivy::pods
