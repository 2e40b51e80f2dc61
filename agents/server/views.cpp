#include "agents/server/views.hpp"

#include "core/engine/config.hpp"
#include "core/engine/drift.hpp"
#include "core/host/log.hpp"

#include <google/protobuf/util/time_util.h>

namespace bivy::server {
namespace {

namespace pb = google::protobuf;
using pb::util::TimeUtil;

void fillValue(pb::Value& out, const Json& json) {
  if (const auto* text = json.if_string()) {
    out.set_string_value(text->data(), text->size());
  } else if (json.is_number()) {
    out.set_number_value(json.to_number<double>());
  } else if (json.is_bool()) {
    out.set_bool_value(json.get_bool());
  } else if (json.is_object()) {
    fill(*out.mutable_struct_value(), json.get_object());
  } else if (json.is_array()) {
    auto& list = *out.mutable_list_value();
    for (const auto& item : json.get_array()) fillValue(*list.add_values(), item);
  } else {
    out.set_null_value(pb::NULL_VALUE);
  }
}

template <class AnyHook>
void fillHook(api::Hook& out, const AnyHook& hook) {
  out.set_name(hook.name);
  out.mutable_command()->Add(hook.command.begin(), hook.command.end());
  fill(*out.mutable_timeout(), hook.timeout);
}

void fillSpec(api::Spec& out, const Spec& spec) {
  out.set_provider(spec.provider);
  out.mutable_depends_on()->Add(spec.dependsOn.begin(), spec.dependsOn.end());
  out.mutable_conflicts_with()->Add(spec.conflictsWith.begin(), spec.conflictsWith.end());
  if (spec.ttl && spec.ttl->length) fill(*out.mutable_ttl(), *spec.ttl->length);
  out.set_never_expires(spec.ttl == Ttl{});
  fill(*out.mutable_timeout(), spec.timeout);
  out.set_on_failure(toApi<api::OnFailure>(spec.onFailure));
  out.set_destruction_policy(toApi<api::DestructionPolicy>(spec.destructionPolicy));
  out.set_protected_(spec.protected_);
  if (!spec.vars.empty()) fill(*out.mutable_vars(), spec.vars);
  for (const auto& each : spec.hooks.preDestroy) {
    auto& hook = *out.mutable_hooks()->add_pre_destroy();
    fillHook(hook, each);
    hook.set_on_error(toApi<api::OnError>(each.onError));
  }
  if (const auto& hooks = spec.hooks.postCreate) {
    for (const auto& each : *hooks) fillHook(*out.mutable_hooks()->add_post_create(), each);
  }
  fill(*out.mutable_config(), spec.config);
}

void fillStatus(api::Status& out, const Record& record) {
  const auto& status = record.status;
  out.set_phase(toApi<api::Phase>(record.phase()));
  if (status.startedAt) fill(*out.mutable_start_time(), *status.startedAt);
  if (status.endedAt) fill(*out.mutable_end_time(), *status.endedAt);
  if (status.terms.expires) fill(*out.mutable_expire_time(), *status.terms.expires);
  out.set_held(status.terms.hold);
  if (const auto& scope = status.scope) {
    out.mutable_scope()->insert(scope->identity.begin(), scope->identity.end());
  }
  if (status.failure) fill(*out.mutable_failure(), *status.failure);
  for (const auto& blocker : status.blockers) fill(*out.add_blockers(), blocker);
  for (const auto& each : status.kept) fill(*out.add_kept(), each);
  if (const auto& deletion = record.deletion()) {
    out.set_deletion_cause(toApi<api::DeletionCause>(deletion->cause));
  }
}

}  // namespace

void fill(pb::Timestamp& out, Time time) {
  out = TimeUtil::MillisecondsToTimestamp(time.time_since_epoch().count());
}

void fill(pb::Duration& out, Duration duration) {
  out = TimeUtil::MillisecondsToDuration(duration.count());
}

void fill(pb::Struct& out, const JsonObject& object) {
  for (const auto& [key, value] : object)
    fillValue((*out.mutable_fields())[std::string(key)], value);
}

void fill(api::Blocker& out, const Blocker& blocker, Wording wording) {
  out.set_kind(blocker.kind);
  out.set_id(blocker.id);
  out.set_reason(blocker.reason);
  out.set_advice(worded(blocker.advice, wording));
}

void fill(api::Blocker& out, const KeptObject& kept, Wording wording) {
  fill(out, toBlocker(kept), wording);
  out.set_undecided(kept.undecided);
}

void fill(api::Failure& out, const Error& error, Wording wording) {
  out.set_error_class(toApi<api::ErrorClass>(error.class_));
  out.set_message(worded(error.summary(), wording));
  out.set_code(error.code);
  out.set_request_id(error.requestId);
}

void fill(api::Violation& out, const Problem& problem, Wording wording) {
  out.set_source(redact(worded(problem.file, wording)));
  out.set_line(problem.position.line);
  out.set_column(problem.position.column);
  out.set_field(redact(problem.field));
  out.set_description(redact(worded(problem.message, wording)));
}

void fill(api::Event& out, const Entry& entry) {
  out.set_revision(entry.position);
  fill(*out.mutable_event_time(), entry.event.time);
  out.set_type(toApi<api::EventType>(entry.event.type));
  out.set_part(entry.event.part);
  out.set_message(entry.event.message);
  if (const auto& after = entry.event.after) out.mutable_after()->Add(after->begin(), after->end());
}

void fill(api::Cost& out, const Cost& cost) {
  for (const auto& [what, perHour, part] : cost.charges) {
    auto& charge = *out.add_charges();
    charge.set_what(what);
    charge.set_priced(perHour.has_value());
    charge.set_dollars_per_hour(perHour.value_or(0));
    charge.set_part(part);
  }
  for (const auto& notice : cost.notices) out.add_notices(redact(notice));
}

void fill(api::Resource& out, ThreadContext& context, const Record& record) {
  const auto document = maskedDocument(record);
  const auto& [name, namespaceName, labels, annotations, finalizers] = document.metadata;
  auto& metadata = *out.mutable_metadata();
  metadata.set_name(name);
  metadata.set_namespace_(namespaceName);
  metadata.set_uid(record.uid);
  metadata.mutable_labels()->insert(labels.begin(), labels.end());
  metadata.mutable_annotations()->insert(annotations.begin(), annotations.end());
  metadata.mutable_finalizers()->Add(finalizers.begin(), finalizers.end());
  fillSpec(*out.mutable_spec(), document.spec);

  auto& status = *out.mutable_status();
  fillStatus(status, record);
  status.set_reconciling(record.createPending());
  status.set_set_aside(context.server.crashLog.isSetAside(record.uid));
}

void fillParts(api::Resource& out, const Journal& journal, const Observed& observed) {
  for (const auto& [key, part] : journal.parts()) {
    auto& message = *out.mutable_status()->add_parts();
    message.set_key(key);
    message.set_kind(part.plan.kind);
    message.set_id(part.id);
    message.set_state(toApi<api::PartState>(part.state));
    const auto seen = observed.find(key);
    if (seen == observed.end()) continue;
    message.set_observed(toApi<api::Presence>(seen->second.state));
    message.set_reason(seen->second.reason);
    message.set_drifted(showsDrift(part, seen->second));
    message.mutable_drift()->Add(seen->second.drift.begin(), seen->second.drift.end());
  }
}

}  // namespace bivy::server
