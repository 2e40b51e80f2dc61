#include "tests/sim/model_cloud.hpp"

#include <ranges>

namespace bivy::sim {
namespace {

using Object = ModelCloud::Object;
using Fate = ModelCloud::Fate;

Failure failureOf(Fate fate) {
  if (fate == Fate::Throttled) return refuse(ErrorClass::Throttled, "slow down");
  if (fate == Fate::Denied) return refuse(ErrorClass::Denied, "not allowed");
  return fail(ErrorClass::Transient, "no reply");
}

bool uses(const Object& user, const Object& used) {
  return !user.deleted && std::ranges::count(user.uses, used.id, &ObjectRef::id) > 0;
}

bool isPart(const Object& object, const Mark& mark) {
  return !object.maker && object.mark.uid == mark.uid && object.mark.part == mark.part;
}

std::int64_t sizeIn(const JsonObject& spec) {
  return spec.contains("size") ? spec.at("size").as_int64() : 0;
}

JsonObject withoutSize(JsonObject spec) {
  spec.erase("size");
  return spec;
}

}  // namespace

ModelCloud::ModelCloud(VirtualRuntime& runtime)
    : runtime_(runtime),
      description_{.name = "model",
                   .settle = kSettle,
                   .kinds = {{.name = "plain", .retaggable = true},
                             {.name = "token", .takesToken = true, .retaggable = true},
                             {.name = "named", .retaggable = true},
                             {.name = "link", .takesToken = true},
                             {.name = "debris"},
                             {.name = "log", .comesBack = true}}} {}

std::vector<std::string> ModelCloud::ids() const {
  std::vector<std::string> ids;
  for (const auto& object : objects) {
    if (!object.deleted) ids.push_back(object.id);
  }
  return ids;
}

Object* ModelCloud::existing(const std::string& id) {
  const auto object =
      std::ranges::find_if(objects, [&](auto& each) { return !each.deleted && each.id == id; });
  return object == objects.end() ? nullptr : &*object;
}

Object& ModelCloud::partOf(const std::string& key) {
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

void ModelCloud::catchUp() {
  landing_ = true;
  while (!late_.empty() && late_.begin()->first <= runtime_.elapsed()) {
    late_.extract(late_.begin()).mapped()();
  }
  landing_ = false;
}

void ModelCloud::litter(const Object& maker) {
  Object debris{.kind = "debris",
                .id = fmt::format("debris-{}", objects.size()),
                .mark = maker.mark,
                .uses = maker.uses,
                .maker = ObjectRef{maker.kind, maker.id}};
  debris.mark.terms->hold = false;
  objects.push_back(std::move(debris));
}

Fate ModelCloud::receive(std::string verb, std::string subject) {
  catchUp();
  calls.push_back({std::move(verb), std::move(subject), runtime_.elapsed()});
  return fate(calls.back());
}

template <class Reply>
Result<Reply> ModelCloud::read(Fate chosen, const std::function<Reply()>& answer) {
  if (chosen == Fate::Normal || chosen == Fate::Partial) return answer();
  return failureOf(chosen);
}

template <class Reply>
Result<Reply> ModelCloud::mutate(Fate chosen, const std::string& uid,
                                 std::function<Result<Reply>()> effect) {
  onMutation(calls.back(), uid);
  if (chosen == Fate::Normal || chosen == Fate::Partial) return effect();
  if (chosen == Fate::ReplyLost) std::ignore = effect();
  if (chosen == Fate::Late) {
    late_.emplace(runtime_.elapsed() + Duration(runtime_.random() % kSettle.count()),
                  [effect = std::move(effect)] { std::ignore = effect(); });
  }
  return failureOf(chosen);
}

Duration ModelCloud::whenShown() const { return runtime_.elapsed() + (landing_ ? 0s : lag()); }

bool ModelCloud::shows(const Object& object) const {
  return account == "ours" && (object.showsAt <= runtime_.elapsed() || glimpse());
}

Object* ModelCloud::visible(const std::function<bool(const Object&)>& matches) {
  const auto object = std::ranges::find_if(
      objects, [&](const Object& each) { return !each.deleted && matches(each) && shows(each); });
  return object == objects.end() ? nullptr : &*object;
}

Result<Scope> ModelCloud::call(const ScopeRequest& /*request*/, const CallLimits& /*limits*/) {
  return read<Scope>(receive("scope", ""), [&] { return Scope{{{"account", account}}}; });
}

Result<Plan> ModelCloud::call(const PlanRequest& request, const CallLimits& /*limits*/) {
  auto plan = BIVY_TRY(fromJson<Plan>(request.config));
  for (const auto& part : plan.parts) {
    plan.outputs[part.key] = partOutput(part.key, "id");
    const auto known = request.knownSpecs.find(part.key);
    if (known != request.knownSpecs.end() && withoutSize(known->second) == withoutSize(part.spec)) {
      plan.updatable.push_back(part.key);
    }
  }
  return plan;
}

Result<Observation> ModelCloud::make(const CreateRequest& request) {
  const auto& mark = request.mark;
  const bool named = request.kind == "named";
  const bool link = request.kind == "link";
  Object made{.kind = request.kind,
              .id = named ? mark.part : fmt::format("{}-{}", mark.part, objects.size()),
              .mark = mark,
              .token = request.token,
              .inside = link || request.spec.contains("inside"),
              .fails = request.spec.contains("fails"),
              .size = sizeIn(request.spec)};
  for (const auto& other : objects) {
    if (request.kind == "token" && other.token == request.token) return Observation{{}, other.id};
    if (other.deleted) continue;
    if (named && other.id == made.id) return refuse(ErrorClass::Conflict, "the name is taken");
    if (!isPart(other, mark)) continue;
    if (link) return Observation{{}, other.id};
    violations.push_back("P4: a duplicate of " + mark.part);
  }
  for (const auto& [key, need] : request.needs) {
    if (need.id.empty()) violations.push_back(mark.part + " was made before " + key);
    const auto* used = existing(need.id);
    if (used == nullptr || used->mark.uid != mark.uid) {
      return refuse(ErrorClass::Invalid, "there is no {}", need.id);
    }
    made.uses.push_back({used->kind, used->id});
  }
  if (link) made.mark.terms.reset();
  made.showsAt = whenShown();
  const auto id = made.id;
  onMade(objects.emplace_back(std::move(made)));
  return Observation{Presence::Pending, id};
}

Result<Observation> ModelCloud::call(const CreateRequest& request, const CallLimits& /*limits*/) {
  auto reply = mutate<Observation>(receive("create", request.mark.part), request.mark.uid,
                                   [this, request] { return make(request); });
  if (reply) reply->state = Presence::Pending;
  return reply;
}

Result<Observation> ModelCloud::call(const StatusRequest& request, const CallLimits& /*limits*/) {
  const auto& mark = request.mark;
  return read<Observation>(receive("status", mark.part), [&]() -> Observation {
    const auto* object = visible([&](const Object& each) {
      if (request.kind == "named") return each.id == mark.part;
      if (!request.id.empty()) return each.id == request.id;
      return isPart(each, mark) && each.mark.attempt == mark.attempt;
    });
    if (object == nullptr) return {Presence::Absent};
    if (object->mark.uid != mark.uid) return {Presence::Foreign};
    return {object->fails ? Presence::Failed : Presence::Ready, object->id};
  });
}

void ModelCloud::erase(Object& object) {
  object.deleted = true;
  object.lingersUntil = whenShown();
  for (auto& other : objects) {
    if (uses(other, object)) erase(other);
  }
}

Result<Removal> ModelCloud::remove(const Object& seen) {
  auto* object = existing(seen.id);
  if (object == nullptr) return Removal{Presence::Absent};
  if (object != &seen) {
    // Two deleters and a reused name are the gap that P3 admits.
    if (seen.deleters.size() == 1) violations.push_back("P3: a delete hit the next " + seen.id);
    return Removal{Presence::Absent};
  }
  Error inUse{ErrorClass::InUse, "in use", true};
  for (const auto& other : objects) {
    if (uses(other, seen) && !other.inside) inUse.holders.push_back({other.kind, other.id});
  }
  if (!inUse.holders.empty()) return Failure(inUse);
  erase(*object);
  onRemoved(*object);
  return Removal{Presence::Absent, true};
}

Result<Removal> ModelCloud::call(const DestroyRequest& request, const CallLimits& /*limits*/) {
  const auto chosen = receive("destroy", request.id);
  // The provider reads the mark now. Its delete may land later.
  auto* seen = visible([&](const Object& each) { return each.id == request.id; });
  if (seen != nullptr && seen->mark.uid != request.uid) {
    if (request.kind != "named") violations.push_back("P3: a delete of the stranger " + request.id);
    seen = nullptr;
  }
  if (seen != nullptr) seen->deleters.insert(caller);
  return mutate<Removal>(chosen, request.uid, [this, seen] {
    return seen == nullptr ? Removal{Presence::Absent} : remove(*seen);
  });
}

Found ModelCloud::describe(const Object& object) const {
  Found found{.kind = object.kind,
              .id = object.id,
              .mark = object.mark,
              .unmarked = object.maker || object.kind == "link",
              .userNamed = object.kind == "named",
              .before = object.uses};
  if (object.maker) found.after = {*object.maker};
  for (const auto& [terms, until] : std::views::reverse(object.staleTerms)) {
    if (until <= runtime_.elapsed()) break;
    found.mark.terms = terms;
  }
  return found;
}

Result<Discovery> ModelCloud::call(const DiscoverRequest& request, const CallLimits& /*limits*/) {
  const auto chosen = receive("discover", "");
  return read<Discovery>(chosen, [&] {
    Discovery discovery;
    std::string unlisted;
    if (chosen == Fate::Partial) {
      unlisted = description_.kinds.at(runtime_.random() % description_.kinds.size()).name;
      const auto cause = runtime_.random() % 3 == 0 ? Fate::Denied : Fate::Dropped;
      discovery.unlisted.push_back({unlisted, failureOf(cause).value()});
    }
    for (const auto& each : objects) {
      const auto& uid = each.mark.uid;
      if (uid.empty() || request.uid.value_or(uid) != uid || each.kind == unlisted) continue;
      if (each.deleted && each.lingersUntil <= runtime_.elapsed()) continue;
      if (shows(each)) discovery.found.push_back(describe(each));
    }
    return discovery;
  });
}

Result<Retagged> ModelCloud::call(const RetagRequest& request, const CallLimits& /*limits*/) {
  const auto chosen = receive("retag", request.mark.part);
  auto* seen = visible(
      [&](const Object& each) { return each.id == request.id && isPart(each, request.mark); });
  return mutate<Retagged>(chosen, request.mark.uid, [this, seen, terms = request.mark.terms] {
    if (seen == nullptr || seen->deleted) return Retagged{true};
    seen->staleTerms.emplace_back(std::exchange(seen->mark.terms, terms), whenShown());
    return Retagged{};
  });
}

std::int64_t ModelCloud::shownSize(const Object& object) const {
  for (const auto& [size, until] : object.staleSizes) {
    if (until > runtime_.elapsed()) return size;
  }
  return object.size;
}

Result<UpdateStep> ModelCloud::call(const UpdateRequest& request, const CallLimits& /*limits*/) {
  const auto chosen = receive("update", request.mark.part);
  auto* seen = visible(
      [&](const Object& each) { return each.id == request.id && isPart(each, request.mark); });
  const auto size = sizeIn(request.spec);
  if (seen == nullptr || shownSize(*seen) == size) {
    const auto state = seen == nullptr ? Presence::Absent : Presence::Ready;
    return read<UpdateStep>(chosen, [&] { return UpdateStep{{state}}; });
  }
  return mutate<UpdateStep>(chosen, request.mark.uid, [this, seen, size]() -> UpdateStep {
    if (size < 0) return {{.state = Presence::Failed, .reason = "no such size"}};
    if (seen->size != size)
      seen->staleSizes.emplace_back(std::exchange(seen->size, size), whenShown());
    return {{Presence::Pending}, fmt::format("to-{}", size)};
  });
}

}  // namespace bivy::sim
