#include "core/lifecycle/plan_diff.hpp"

#include "core/model/graph.hpp"

#include <set>

namespace bivy {
namespace {

/// The member of an output template that keeps `Plan::outputsOf`.
constexpr const char* kOutputsOf = "$outputsOf";

/// Whether the part is what `planned` asks for, or can become that in place.
bool canStay(const Part& part, const PlannedPart& planned, const Plan& plan) {
  return part.plan.kind == planned.kind &&
         (part.plan.spec == planned.spec || contains(plan.updatable, planned.key));
}

/// A ready part may gain needs: that only orders a later update or teardown.
bool stillFits(const Part& part, const PlannedPart& planned, const Plan& plan) {
  if (part.ready()) return canStay(part, planned, plan);
  return !part.doomed && !part.missing && part.state != PartState::Failed && part.plan == planned;
}

Change changeTo(const Part* part, const PlannedPart& planned, bool goes) {
  if (part == nullptr || part->state == PartState::Planned) return Change::Create;
  if (goes) return Change::Replace;
  return part->update || part->plan.spec != planned.spec ? Change::Update : Change::Keep;
}

/// Takes `planned` into a part that stays. A new spec becomes the goal of an update.
void keep(Journal& journal, PlannedPart planned) {
  const auto& known = journal.at(planned.key);
  auto spec = std::exchange(planned.spec, known.plan.spec);
  if (known.plan != planned) journal.edit(planned.key).plan = planned;
  if (known.wantedSpec() == spec) return;

  auto& part = journal.edit(planned.key);
  Update next{.spec = std::move(spec), .earlier = part.updates.value_or(Calls{})};
  if (part.update) {
    next.abandoned = std::move(part.update->abandoned);
    if (std::ranges::count(next.abandoned, part.update->spec) == 0) {
      next.abandoned.push_back(std::move(part.update->spec));
    }
  }
  part.update = std::move(next);
}

/// Returns the parts that no longer fit the plan, and all that were made on top of them. A ready
/// part has outlived one below it that is missing, and so stays if that is only made again.
std::set<std::string> outdatedParts(const Journal& journal, const Plan& plan) {
  std::set<std::string> fitting;
  std::set<std::string> remade;
  for (const auto& planned : plan.parts) {
    const auto* part = journal.find(planned.key);
    if (part != nullptr && stillFits(*part, planned, plan)) fitting.insert(planned.key);
    if (part != nullptr && part->missing && canStay(*part, planned, plan))
      remade.insert(planned.key);
  }
  std::map<std::string, std::vector<std::string>> neededBy;
  std::vector<std::string> queue;
  for (const auto& [key, part] : journal.parts()) {
    if (!fitting.contains(key)) queue.push_back(key);
    for (const auto& need : part.plan.needs) {
      if (!part.ready() || !remade.contains(need)) neededBy[need].push_back(key);
    }
  }
  std::set<std::string> outdated;
  while (!queue.empty()) {
    const auto key = std::move(queue.back());
    queue.pop_back();
    if (outdated.insert(key).second) std::ranges::copy(neededBy[key], std::back_inserter(queue));
  }
  return outdated;
}

const Part* partWithOutputs(const JsonObject& outputTemplate, const Journal& journal) {
  const auto* key = outputTemplate.if_contains(kOutputsOf);
  return key == nullptr ? nullptr : journal.find(plainText(*key));
}

Json fill(const Json& form, const Journal& journal) {
  if (const auto* items = form.if_array()) {
    JsonArray filled;
    for (const auto& item : *items) filled.push_back(fill(item, journal));
    return filled;
  }
  const auto* members = form.if_object();
  if (members == nullptr) return form;
  if (!isPartOutput(form)) return formOutputs(*members, journal);
  const auto* part = journal.find(plainText(members->at("$part")));
  const auto name = plainText(members->at("$output"));
  if (part == nullptr || !part->ready()) return {};
  if (const auto* value = part->outputs.if_contains(name)) return *value;
  return Json(name == "id" ? part->id : "");
}

}  // namespace

Result<Plan> checkPlan(Plan plan, const std::vector<KindInfo>& kinds) {
  const auto broken = [](const std::string& key, std::string_view fault) {
    return refuse(ErrorClass::Fatal, "the provider's plan is broken: part \"{}\" {}", key, fault);
  };
  std::set<std::string> keys;
  std::vector<GraphNode> nodes;
  for (const auto& part : plan.parts) {
    if (part.key.empty() || !keys.insert(part.key).second) {
      return broken(part.key, "has no key of its own");
    }
    if (std::ranges::count(kinds, part.kind, &KindInfo::name) == 0) {
      return broken(part.key, "is of a kind that was not described");
    }
    nodes.push_back({part.key, part.needs});
  }
  for (const auto& part : plan.parts) {
    for (const auto& need : part.needs) {
      if (!keys.contains(need)) return broken(part.key, "needs the unknown part " + need);
    }
    for (const auto& container : part.goesWith) {
      if (!contains(part.needs, container)) return broken(part.key, "does not need " + container);
    }
  }
  if (plan.outputsOf && !keys.contains(*plan.outputsOf)) {
    return broken(*plan.outputsOf, "is to give the outputs, but is not planned");
  }
  const auto order = dependencyOrder(nodes);
  if (!order) return broken(order.error().front(), "is in a cycle: " + join(order.error(), " -> "));

  Plan sorted{.outputs = std::move(plan.outputs),
              .warnings = std::move(plan.warnings),
              .outputsOf = plan.outputsOf,
              .updatable = std::move(plan.updatable)};
  for (const auto index : *order) sorted.parts.push_back(std::move(plan.parts[index]));
  return sorted;
}

std::vector<PartChange> compare(const Journal& journal, const Plan& plan) {
  auto outdated = outdatedParts(journal, plan);
  std::vector<PartChange> changes;
  for (const auto& planned : plan.parts) {
    const auto* part = journal.find(planned.key);
    const bool goes = outdated.erase(planned.key) > 0;
    const auto change = changeTo(part, planned, goes);
    changes.push_back({planned.key, planned.kind, planned.needs, change, goes && part->ready()});
  }
  for (const auto& key : outdated) {
    const auto& part = journal.at(key);
    if (part.state == PartState::Planned) continue;
    changes.push_back({key, part.plan.kind, part.plan.needs, Change::Remove, part.ready()});
  }
  return changes;
}

Result<> refuseDestructive(const std::vector<PartChange>& changes, std::string_view cause) {
  std::vector<std::string> keys;
  for (const auto& change : changes) {
    if (change.destructive) keys.push_back(change.key);
  }
  if (keys.empty()) return {};
  return refuse(ErrorClass::Invalid,
                "{} would destroy parts that are ready ({}); pass --replace to allow that", cause,
                join(keys));
}

void adopt(LifecycleContext& context, Record& record, const Plan& plan) {
  auto outdated = outdatedParts(context.journal, plan);
  const int revision = record.status.revision + 1;
  for (std::size_t index = 0; index < plan.parts.size(); ++index) {
    const auto& planned = plan.parts[index];
    const auto* old = context.journal.find(planned.key);
    if (old != nullptr && outdated.erase(planned.key) == 0) {
      keep(context.journal, planned);
      continue;
    }
    // Rule 5. A mark has terms once it has been sent.
    const int attempt = old == nullptr ? 1 : old->mark.attempt + (old->mark.terms ? 1 : 0);
    record.status.revision = revision;
    context.journal.edit(planned.key) = {
        .plan = planned,
        .mark = {record.uid, record.qualifiedName(), record.spec().provider, planned.key, attempt},
        .token = fmt::format("{}-{}-{}-{}", record.uid, revision, index, attempt),
        .seed = randomHex(context.random, 64)};
  }
  context.journal.eraseIf([&](const Part& part) { return outdated.contains(part.plan.key); });
  record.status.outputTemplate = plan.outputs;
  if (plan.outputsOf) record.status.outputTemplate[kOutputsOf] = *plan.outputsOf;
}

bool isPartOutput(const Json& form) {
  const auto* members = form.if_object();
  return members != nullptr && members->contains("$part") && members->contains("$output");
}

JsonObject formOutputs(const JsonObject& outputTemplate, const Journal& journal) {
  JsonObject outputs;
  for (const auto& [name, form] : outputTemplate) {
    if (name == kOutputsOf) continue;
    if (auto value = fill(form, journal); !value.is_null()) outputs.emplace(name, std::move(value));
  }
  if (const auto* part = partWithOutputs(outputTemplate, journal); part && part->ready()) {
    for (const auto& [name, value] : part->outputs) outputs.emplace(name, value);
  }
  return outputs;
}

std::vector<std::string> reportedSecrets(const JsonObject& outputTemplate, const Journal& journal) {
  const auto* part = partWithOutputs(outputTemplate, journal);
  if (part == nullptr) return {};
  auto names = part->secretOutputs.value_or(std::vector<std::string>());
  std::ranges::copy_if(keysOf(part->outputs), std::back_inserter(names), namesSecret);
  return names;
}

}  // namespace bivy
