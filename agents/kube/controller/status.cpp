#include "agents/kube/controller/status.hpp"

#include "core/host/log.hpp"
#include "core/model/text.hpp"

#include <bivy/mark.hpp>

#include <cstring>
#include <ranges>

namespace bivy::pods {
namespace {

constexpr std::size_t kMostBlockersShown = 50;

std::optional<Remark> failureOf(const Dossier& dossier, const Remarks& remarks) {
  const auto& status = dossier.status;
  const auto& deletion = dossier.deletion();
  const auto* over = status.live() ? "" : "; delete the Resource and apply it again for a new one";
  if (deletion && deletion->cause == DeletionCause::Expiry) {
    return Remark{"Expired",
                  fmt::format("it expired at {}{}",
                              formatTime(deletion->expiry.value_or(deletion->time)), over)};
  }
  const bool failed = deletion ? deletion->cause == DeletionCause::Rollback
                               : status.phase == Phase::Failed && !remarks.resuming;
  if (!failed || !status.failure) return std::nullopt;
  const bool invalid = !status.scope && status.failure->class_ == ErrorClass::Invalid;
  return Remark{invalid ? "Invalid" : "CreateFailed", status.failure->text() + over};
}

std::optional<Remark> blockageOf(const Dossier& dossier) {
  const auto& [assignment, status] = std::tie(dossier.assignment, dossier.status);
  if (!status.live() || !dossier.deletion()) return std::nullopt;
  if (!status.blockers.empty()) return Remark{"Blocked", describe(status.blockers)};
  if (assignment.order.task != Task::Destroy || assignment.failures == 0) return std::nullopt;
  return Remark{"Blocked", assignment.trouble};
}

std::optional<Remark> refusalOf(const Dossier& dossier) {
  const auto& status = dossier.status;
  const auto& error =
      dossier.refusal || status.phase != Phase::Ready ? dossier.refusal : status.failure;
  if (!error) return std::nullopt;
  return Remark{error->class_ == ErrorClass::Invalid ? "Invalid" : "Refused", error->text()};
}

Remarks withDossier(Remarks remarks, const Dossier& dossier) {
  remarks.failed = failureOf(dossier, remarks);
  if (!remarks.blocked) remarks.blocked = blockageOf(dossier);
  if (!remarks.refused && remarks.settled) remarks.refused = refusalOf(dossier);
  return remarks;
}

bool isSecretKey(std::string_view key) {
  const auto allowed = [](unsigned char c) {
    return std::isalnum(c) != 0 || std::strchr("-_.", c);
  };
  return !key.empty() && !key.starts_with('.') && std::ranges::all_of(key, allowed);
}

}  // namespace

Shown statusOf(const Subject& subject, const Dossier* dossier, const Remarks& given, Time now) {
  const auto generation = subject.metadata.generation;
  const auto remarks = dossier != nullptr ? withDossier(given, *dossier) : given;
  auto shown = subject.shown;
  shown.observedGeneration = generation;
  shown.job = remarks.job;
  shown.mayBeAbandoned =
      subject.deleted() && (shown.mayBeAbandoned || !subject.asksToBeAbandoned());
  if (dossier != nullptr) {
    const auto& status = dossier->status;
    shown.phase = dossier->phase();
    shown.record = std::string(kDossierPrefix) + subject.uid;
    shown.startedAt = status.startedAt;
    shown.expires = status.terms.hold ? std::nullopt : status.terms.expires;
    shown.endedAt = status.endedAt;
    shown.scope = status.scope;
    shown.dependsOn = dossier->spec().dependsOn;
    shown.blockers = status.blockers;
    shown.blockers.resize(std::min(shown.blockers.size(), kMostBlockersShown));
    shown.eventCount = dossier->eventCount;
  }

  const auto set = [&](const char* type, bool holds, Remark remark, std::int64_t observed) {
    kube::setCondition(shown.conditions,
                       {type, holds ? "True" : "False", std::move(remark.reason),
                        std::move(remark.message), std::nullopt, observed},
                       now);
  };
  const bool ready = shown.phase == Phase::Ready && !remarks.failed &&
                     (!remarks.waiting || remarks.waiting->reason != "OutputsBlocked");
  const Remark plain{enumName(shown.phase)};
  const auto why = remarks.failed.value_or(remarks.waiting.value_or(plain));
  // So that `kubectl wait` goes on waiting while an edit is applied.
  const auto* before = kube::findCondition(shown.conditions, "Ready");
  const bool lags = ready && !remarks.settled && before != nullptr && before->status == "True";
  set("Ready", ready, ready ? plain : why,
      lags ? before->observedGeneration.value_or(generation) : generation);
  set("Failed", remarks.failed.has_value(), remarks.failed.value_or(plain), generation);
  set("Blocked", remarks.blocked.has_value(), remarks.blocked.value_or(plain), generation);
  const bool applied = remarks.settled && !remarks.refused && !remarks.failed;
  const auto pending = remarks.failed.value_or(remarks.waiting.value_or(Remark{"Applying"}));
  set("SpecApplied", applied, applied ? Remark{"Applied"} : remarks.refused.value_or(pending),
      generation);
  return shown;
}

std::string describe(const std::vector<Blocker>& blockers) {
  std::vector<std::string> lines;
  for (const auto& [kind, id, reason, advice] : std::views::take(blockers, kMostBlockersShown)) {
    lines.push_back(fmt::format("{}{}{}{}{}{}{}", kind, id.empty() ? "" : " ", id,
                                reason.empty() ? "" : ": ", reason, advice.empty() ? "" : ", so ",
                                advice));
  }
  if (blockers.size() > lines.size()) {
    lines.push_back(fmt::format("and {} more", blockers.size() - lines.size()));
  }
  return join(lines, "; ");
}

Result<> writeOutputs(const kube::Client& client, const Subject& subject,
                      const JsonObject& outputs) {
  JsonObject data;
  for (const auto& [name, value] : outputs) {
    if (isSecretKey(name)) data[name] = kube::encodeBase64(plainText(value));
  }
  auto metadata =
      subject.stamp({subject.metadata.namespace_, outputsNameOf(subject.metadata.name)});
  auto secret = BIVY_TRY(client.find(kube::kSecrets, metadata.key()));
  if (!secret) {
    // It has no owner, or a foreground deletion would take it from a test that is still running.
    BIVY_TRY(client.create(kube::kSecrets,
                           JsonObject{{"metadata", toJson(metadata)}, {"data", std::move(data)}}));
    return {};
  }
  const auto stored = kube::metadataOf(*secret);
  if (stored.annotation(kResourceKey) != subject.key().text()) {
    return refuse(ErrorClass::Conflict,
                  "the Secret \"{}\" is not bivy's, and is where the outputs go; remove it",
                  metadata.name);
  }
  auto& members = secret->as_object();
  members.emplace("data", JsonObject());
  if (members["data"] == data && stored.label(kUidLabel) == subject.uid) return {};
  members["data"] = std::move(data);
  members["metadata"].as_object()["labels"] = toJson(metadata.labels);
  BIVY_TRY(client.update(kube::kSecrets, std::move(*secret)));
  return {};
}

void Recorder::post(const std::string& id, bool warning, const Remark& remark, Time time) const {
  log(LogLevel::Info,
      fmt::format("{}: {} {}", resource_.key().text(), remark.reason, remark.message));
  const auto postAbout = [&](const kube::Type& type, const kube::Metadata& about) {
    const auto name = fmt::format("{:.63}.{}.{}", about.name, shortUid(resource_.uid), id);
    return postEvent(client_, type, about, {name, warning, remark.reason, remark.message, time});
  };
  auto posted = postAbout(kResources, resource_);
  if (!posted && contains({kube::kNamespaceTerminating, kube::kNotFound}, posted.error().code)) {
    posted = postAbout(kube::kSecrets, {dossier_.namespace_, dossier_.name});
  }
  if (!posted && !lostRace(posted.error())) log(LogLevel::Warning, posted.error().text());
}

void Recorder::warn(const Remark& remark, Time now) const {
  post(digestOf(Json(remark.message)), remark.reason != "WaitingForDependency", remark, now);
}

void Recorder::forward(const Dossier& dossier, std::int64_t posted) const {
  auto number = dossier.eventCount - std::ssize(dossier.events);
  for (const auto& event : dossier.events) {
    const auto type = event.type;
    const bool partBegins =
        !event.part.empty() && (type == EventType::Creating || type == EventType::Destroying);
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
