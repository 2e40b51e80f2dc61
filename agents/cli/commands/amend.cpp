#include "agents/cli/commands/commands.hpp"
#include "agents/cli/report.hpp"
#include "core/engine/amendments.hpp"

namespace bivy::cli {
namespace {

enum class OnHalt { Withdraw, Keep };

/// Commits a change to one member of the named resource's requests, and sees it through to the
/// marks. Returns the resource as it then is, or nothing if the change is not in force.
template <class Member>
std::optional<Record> amendNamed(App& app, const char* verb, Member member, OnHalt onHalt,
                                 const std::function<Result<>(const std::string& uid)>& change) {
  auto& store = app.open(StoreAccess::Update).store;
  Record before;
  const auto asked = orRefuse(store.transact([&]() -> Result<Requests> {
    before = app.requireLive(app.args.name);
    BIVY_TRY(change(before.uid));
    return store.get(before.uid)->requests;
  }));
  app.beginWork(app.commandLine({"resume"}));
  app.engine().attend({before.uid});
  app.drive(App::OnInterrupt::Halt);

  const auto& error = app.engine().outcomes().at(before.uid).error;
  auto after = store.get(before.uid).value();
  const bool destroyed = after.requests.deletion && !after.requests.abandon;
  if (!error && !destroyed && after.requests.*member == asked.*member) {
    printDocuments(app, {before.uid});
    return after;
  }
  if (onHalt == OnHalt::Withdraw) withdraw(store, before.uid, before.requests, asked);
  app.console.error(fmt::format("cannot {} \"{}\": {}", verb, before.name(),
                                error       ? error->text()
                                : destroyed ? "it is being destroyed"
                                            : "another command changed it meanwhile"));
  return std::nullopt;
}

int say(App& app, const std::string& result) {
  if (app.args.format == Format::Text) printLine(printable(app.args.name + ": " + result));
  return kDone;
}

}  // namespace

int extendCommand(App& app) {
  const auto record = amendNamed(
      app, "extend", &Requests::expires, OnHalt::Withdraw,
      [&](const std::string& uid) { return extend(app.store(), uid, *app.args.ttl, app.now()); });
  if (!record) return kMayRemain;
  if (record->status.terms.expires != record->requests.expires) {
    app.console.notice("the expiry is cut to that of what it depends on, or of its heartbeat");
  }
  return say(app, "expires " + describeExpiry(record->status.terms));
}

int protectCommand(App& app) {
  const auto record = amendNamed(
      app, "protect", &Requests::protect, OnHalt::Withdraw,
      [&](const std::string& uid) { return setProtection(app.store(), uid, true, app.now()); });
  return record ? say(app, "protected") : kMayRemain;
}

int unprotectCommand(App& app) {
  // Some holds may be gone already, so a failure cannot be taken back; `resume` finishes it.
  const auto record = amendNamed(
      app, "unprotect", &Requests::protect, OnHalt::Keep,
      [&](const std::string& uid) { return setProtection(app.store(), uid, false, app.now()); });
  if (!record) return kMayRemain;
  if (record->status.overdue(app.now())) {
    app.console.notice("it is past its expiry, so the next resume or sweep destroys it");
  }
  return say(app, "not protected");
}

int releaseCommand(App& app) {
  const auto record = amendNamed(
      app, "release", &Requests::release, OnHalt::Withdraw,
      [&](const std::string& uid) { return release(app.store(), uid, app.args.force, app.now()); });
  if (!record) return kMayRemain;
  say(app,
      fmt::format("{}, with the uid {}", app.args.force ? "abandoned" : "released", record->uid));
  if (app.args.format != Format::Text) return kDone;
  for (const auto& part : partsLeft(app.store().journal(record->uid)))
    printLine("  " + printable(part));
  return kDone;
}

int addFinalizerCommand(App& app) {
  auto& store = app.open(StoreAccess::Update).store;
  orRefuse(addFinalizer(store, app.requireLive(app.args.name).uid, app.args.key));
  return say(app, "destroy will wait for " + app.args.key);
}

int removeFinalizerCommand(App& app) {
  auto& store = app.open(StoreAccess::Update).store;
  const auto record = app.requireLive(app.args.name);
  const auto& finalizers = record.requests.finalizers;
  if (!contains(finalizers, app.args.key)) {
    return say(app, "has no finalizer " + app.args.key + didYouMean(app.args.key, finalizers));
  }
  orRefuse(removeFinalizer(store, record.uid, app.args.key));
  return say(app, "removed the finalizer " + app.args.key);
}

}  // namespace bivy::cli
