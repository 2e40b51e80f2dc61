#include "tests/sim/model_cloud.hpp"

namespace bivy::sim {

ModelCloud::ModelCloud(VirtualRuntime& runtime)
    : runtime_(runtime),
      description_{.name = "model",
                   .settle = kSettle,
                   .kinds = {{.name = "plain", .retaggable = true},
                             {.name = "token", .takesToken = true, .retaggable = true},
                             {.name = "named", .retaggable = true},
                             {.name = "log", .comesBack = true}}} {}

std::vector<std::string> ModelCloud::ids() const {
  std::vector<std::string> ids;
  for (const auto& object : objects) {
    if (!object.deleted) ids.push_back(object.id);
  }
  return ids;
}

ModelCloud::Object& ModelCloud::partOf(const std::string& key) {
  for (auto& object : objects) {
    if (!object.deleted && object.mark.part == key) return object;
  }
  throw std::out_of_range("no object for the part " + key);
}

std::vector<Duration> ModelCloud::timesOf(const std::string& verb,
                                          const std::string& subject) const {
  std::vector<Duration> times;
  for (const auto& each : calls) {
    if (each.verb == verb && (subject.empty() || each.subject == subject)) times.push_back(each.at);
  }
  return times;
}

template <class Reply>
Result<Reply> ModelCloud::serve(std::string verb, std::string subject,
                                const std::function<Result<Reply>()>& effect) {
  calls.push_back({std::move(verb), std::move(subject), runtime_.elapsed()});
  const auto chosen = fate(calls.back());
  if (chosen == Fate::Normal) return effect();
  if (chosen == Fate::Throttled) return refuse(ErrorClass::Throttled, "slow down");
  if (chosen == Fate::Denied) return refuse(ErrorClass::Denied, "not allowed");
  if (chosen == Fate::ReplyLost) std::ignore = effect();
  return fail(ErrorClass::Transient, "no reply");
}

void ModelCloud::checkIntent(const std::string& uid,
                             const std::function<bool(const Part&)>& isIntended) {
  if (store == nullptr) return;
  const auto record = store->get(uid);
  const auto journal = store->journal(uid);
  if (!record || !record->status.startedAt || !record->status.scope ||
      std::ranges::none_of(journal.parts(),
                           [&](auto& entry) { return isIntended(entry.second); })) {
    violations.emplace_back("a mutation with no committed marker, scope and intent");
  }
}

ModelCloud::Object* ModelCloud::visible(const std::function<bool(const Object&)>& matches) {
  const auto object = std::ranges::find_if(objects, [&](const Object& each) {
    return account == "ours" && !each.deleted && each.showsAt <= runtime_.elapsed() &&
           matches(each);
  });
  return object == objects.end() ? nullptr : &*object;
}

Result<Scope> ModelCloud::call(const ScopeRequest& /*request*/, const CallLimits& /*limits*/) {
  return serve<Scope>("scope", "", [&] { return Scope{{{"account", account}}}; });
}

Result<Plan> ModelCloud::call(const PlanRequest& request, const CallLimits& /*limits*/) {
  auto plan = BIVY_TRY(fromJson<Plan>(request.config));
  for (const auto& part : plan.parts) plan.outputs[part.key] = partOutput(part.key, "id");
  return plan;
}

Result<Observation> ModelCloud::make(const CreateRequest& request) {
  const auto& mark = request.mark;
  const bool named = request.kind == "named";
  for (const auto& other : objects) {
    if (request.kind == "token" && other.token == request.token) return Observation{{}, other.id};
    if (other.deleted) continue;
    if (named && other.id == mark.part) return refuse(ErrorClass::Conflict, "the name is taken");
    if (other.mark.uid == mark.uid && other.mark.part == mark.part) {
      violations.push_back("a duplicate of " + mark.part);
    }
  }
  auto& made = objects.emplace_back(
      request.kind, named ? mark.part : fmt::format("{}-{}", mark.part, objects.size()), mark,
      request.token);
  for (const auto& [key, need] : request.needs) {
    const auto* used = visible([&id = need.id](const Object& each) { return each.id == id; });
    if (used == nullptr) violations.push_back(mark.part + " was made before " + key);
    if (used != nullptr) made.uses.push_back({used->kind, used->id});
  }
  made.fails = request.spec.contains("fails");
  made.showsAt = runtime_.elapsed() + lag();
  return Observation{Presence::Pending, made.id};
}

Result<Observation> ModelCloud::call(const CreateRequest& request, const CallLimits& /*limits*/) {
  checkIntent(request.mark.uid, [&](const Part& part) {
    return part.plan.key == request.mark.part && part.creates.inFlight;
  });
  auto reply = serve<Observation>("create", request.mark.part, [&] { return make(request); });
  if (reply) reply->state = Presence::Pending;
  return reply;
}

Result<Observation> ModelCloud::call(const StatusRequest& request, const CallLimits& /*limits*/) {
  const auto& mark = request.mark;
  return serve<Observation>("status", mark.part, [&]() -> Observation {
    const auto* object = visible([&](const Object& each) {
      if (request.kind == "named") return each.id == mark.part;
      if (!request.id.empty()) return each.id == request.id;
      return each.mark.uid == mark.uid && each.mark.part == mark.part &&
             each.mark.attempt == mark.attempt;
    });
    if (object == nullptr) return {Presence::Absent};
    if (object->mark.uid != mark.uid) return {Presence::Foreign};
    return {object->fails ? Presence::Failed : Presence::Ready, object->id};
  });
}

Result<Removal> ModelCloud::call(const DestroyRequest& request, const CallLimits& /*limits*/) {
  checkIntent(request.uid,
              [&](const Part& part) { return part.id == request.id && part.removals.inFlight; });
  return serve<Removal>("destroy", request.id, [&]() -> Result<Removal> {
    auto* object = visible([&](const Object& each) { return each.id == request.id; });
    if (object == nullptr) return Removal{Presence::Absent};
    if (object->mark.uid != request.uid) {
      if (request.kind != "named") violations.push_back("a delete of the stranger " + request.id);
      return Removal{Presence::Absent};
    }
    Error inUse{ErrorClass::InUse, "in use", true};
    for (const auto& other : objects) {
      if (other.deleted || std::ranges::count(other.uses, request.id, &ObjectRef::id) == 0)
        continue;
      inUse.holders.push_back({other.kind, other.id});
    }
    if (!inUse.holders.empty()) return Failure(inUse);
    object->deleted = true;
    return Removal{Presence::Absent, true};
  });
}

Result<Discovery> ModelCloud::call(const DiscoverRequest& request, const CallLimits& /*limits*/) {
  return serve<Discovery>("discover", "", [&] {
    Discovery discovery;
    visible([&](const Object& each) {
      if (!each.mark.uid.empty() && request.uid.value_or(each.mark.uid) == each.mark.uid) {
        discovery.found.push_back(
            {.kind = each.kind, .id = each.id, .mark = each.mark, .before = each.uses});
      }
      return false;
    });
    return discovery;
  });
}

Result<Retagged> ModelCloud::call(const RetagRequest& request, const CallLimits& /*limits*/) {
  checkIntent(request.mark.uid,
              [&](const Part& part) { return part.id == request.id && part.retags.inFlight; });
  return serve<Retagged>("retag", request.mark.part, [&] {
    auto* object = visible([&](const Object& each) { return each.id == request.id; });
    if (object != nullptr) object->mark.terms = request.mark.terms;
    return Retagged{object == nullptr};
  });
}

}  // namespace bivy::sim
