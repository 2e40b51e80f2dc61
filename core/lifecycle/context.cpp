#include "core/lifecycle/context.hpp"

namespace bivy {

KindInfo LifecycleContext::kindOf(const Part& part) const {
  const auto kind = std::ranges::find(kinds, part.plan.kind, &KindInfo::name);
  return kind == kinds.end() ? KindInfo{part.plan.kind} : *kind;
}

PartRequest LifecycleContext::requestFor(const Part& part) const {
  PartRequest request{scope,     part.plan.kind, part.mark, part.wantedSpec(),
                      {},        part.token,     part.seed, part.saved.value_or(JsonObject{}),
                      directory, startedAt};
  for (const auto& key : part.plan.needs) {
    if (const auto* need = journal.find(key)) request.needs[key] = {need->id, need->outputs};
  }
  return request;
}

DiscoverRequest LifecycleContext::listingOf(const std::string& uid, Time since) const {
  std::vector<KnownPart> known;
  for (const auto& [key, part] : journal.parts()) {
    known.push_back({part.plan.kind, part.id, part.plan.spec, part.outputs, key,
                     part.state != PartState::Planned, part.state == PartState::Gone,
                     part.saved.value_or(JsonObject{})});
  }
  return {scope, uid, since, std::move(known), {}, fieldsGoing};
}

bool Backoff::ready(LifecycleContext& context) const {
  return !busy_ && context.agenda.hasRoom() && context.agenda.reached(notBefore_);
}

void Backoff::begin(const LifecycleContext& context) {
  busy_ = true;
  if (!since_) since_ = context.agenda.now.boot;
}

void Backoff::poll(const LifecycleContext& context, Duration typicalTime, Instant latest) {
  const auto now = context.agenda.now.boot;
  const auto waited = now - since_.value_or(now);
  const auto early = std::clamp<Duration>(waited, 10ms, 250ms);
  const auto longest = std::max<Duration>(typicalTime / 40, 2s);
  busy_ = false;
  failures_ = 0;
  notBefore_ = now + std::clamp<Duration>(waited / 25, early, longest);
  if (latest > now) notBefore_ = std::min(notBefore_, latest);
}

void Backoff::backOff(const LifecycleContext& context, const Error& error) {
  const auto ceiling = std::min<Duration>(200ms * (1 << std::min(failures_, 10)), 15s);
  const auto jitter = Duration(context.random() % (ceiling.count() / 2));
  busy_ = false;
  ++failures_;
  notBefore_ = context.agenda.now.boot + std::max(ceiling - jitter, error.retryAfter.value_or(0s));
}

}  // namespace bivy
