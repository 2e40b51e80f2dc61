#include "agents/cli/commands/commands.hpp"
#include "agents/cli/report.hpp"
#include "core/engine/drift.hpp"
#include "core/manifest/names.hpp"

namespace bivy::cli {
namespace {

/// The resource as it is once an amendment is in force, or else the exit status.
using InForce = tl::expected<Record, int>;

InForce cannot(App& app, const char* verb, const Record& record, const Error& error) {
  app.console.error(fmt::format("cannot {} \"{}\": {}", verb, record.name(),
                                error.code == kGone ? error.message : error.text()));
  return tl::unexpected(error.code == kGone ? kFailedClean : kMayRemain);
}

/// Commits an amendment of the named resource, and sees it through to the marks.
InForce amendNamed(App& app, const char* verb, const policy::Amendment& amendment) {
  auto& store = app.open(StoreAccess::Update).store;
  const auto record = app.requireLive(app.args.name);
  const auto now = promisesToKeep(amendment) ? confirmPresent(app.services(), record) : app.now();
  if (!now) return cannot(app, verb, record, now.error());
  const auto amended = orRefuse(amend(store, record.uid, amendment, *now));

  app.beginWork(app.commandLine({"resume"}));
  app.engine().attend({record.uid});
  app.drive(App::OnInterrupt::Halt);

  const auto& error = app.engine().outcomes().at(record.uid).error;
  auto after = store.get(record.uid).value();
  if (!error && !after.deletion() && policy::stands(amendment, after.requests, amended.asked)) {
    printDocuments(app, {record.uid});
    return after;
  }
  if (promisesToKeep(amendment)) withdraw(store, amended);
  const auto* overtaken =
      after.deletion() ? "it is being destroyed" : "another command changed it meanwhile";
  return cannot(app, verb, record, error.value_or(Error{.message = overtaken}));
}

int say(App& app, const std::string& result) {
  if (app.args.format == Format::Text) printLine(printable(app.args.name + ": " + result));
  return kDone;
}

}  // namespace

int extendCommand(App& app) {
  const auto record = amendNamed(app, "extend", policy::Extend{*app.args.ttl});
  if (!record) return record.error();
  if (record->status.terms.expires != record->requests.expires) {
    app.console.notice("the expiry is cut to that of what it depends on, or of its heartbeat");
  }
  return say(app, "expires " + describeExpiry(record->status.terms));
}

int protectCommand(App& app) {
  const auto record = amendNamed(app, "protect", policy::Protect{});
  return record ? say(app, "protected") : record.error();
}

int unprotectCommand(App& app) {
  const auto record = amendNamed(app, "unprotect", policy::Unprotect{});
  if (!record) return record.error();
  if (record->status.overdue(app.now())) {
    app.console.notice("it is past its expiry, so the next resume or sweep destroys it");
  }
  return say(app, "not protected");
}

int releaseCommand(App& app) {
  const auto record = app.args.force ? amendNamed(app, "release", policy::Abandon{})
                                     : amendNamed(app, "release", policy::Release{});
  if (!record) return record.error();
  say(app,
      fmt::format("{}, with the uid {}", app.args.force ? "abandoned" : "released", record->uid));
  if (app.args.format != Format::Text) return kDone;
  for (const auto& part : partsLeft(app.store().journal(record->uid)))
    printLine("  " + printable(part));
  return kDone;
}

int addFinalizerCommand(App& app) {
  auto& store = app.open(StoreAccess::Update).store;
  const auto uid = app.requireLive(app.args.name).uid;
  orRefuse(checkKey(app.args.key));
  orRefuse(amend(store, uid, policy::AddFinalizer{app.args.key}, app.now()));
  return say(app, "destroy will wait for " + app.args.key);
}

int removeFinalizerCommand(App& app) {
  auto& store = app.open(StoreAccess::Update).store;
  const auto record = app.requireLive(app.args.name);
  const auto& finalizers = record.requests.finalizers;
  if (!contains(finalizers, app.args.key)) {
    return say(app, "has no finalizer " + app.args.key + didYouMean(app.args.key, finalizers));
  }
  orRefuse(amend(store, record.uid, policy::RemoveFinalizer{app.args.key}, app.now()));
  return say(app, "removed the finalizer " + app.args.key);
}

}  // namespace bivy::cli
