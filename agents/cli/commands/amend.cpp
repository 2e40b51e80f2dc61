#include "agents/cli/commands/commands.hpp"
#include "agents/cli/report.hpp"
#include "core/engine/amendments.hpp"
#include "core/engine/drift.hpp"

namespace bivy::cli {
namespace {

enum class OnHalt { Withdraw, Keep };

/// The resource as it is once a change is in force, or else the exit status.
using Amended = tl::expected<Record, int>;

Amended cannot(App& app, const char* verb, const Record& record, const Error& error) {
  app.console.error(fmt::format("cannot {} \"{}\": {}", verb, record.name(),
                                error.code == kGone ? error.message : error.text()));
  return tl::unexpected(error.code == kGone ? kFailedClean : kMayRemain);
}

struct Amendment {
  const char* verb;
  OnHalt onHalt = OnHalt::Withdraw;
  /// It promises that the resource stays in the cloud, so the resource must be there.
  bool needsPresence = true;
  /// Gets the cloud's time.
  std::function<Result<>(const std::string& uid, Time now)> change;
};

/// Commits a change to one member of the named resource's requests, and sees it through to the
/// marks.
template <class Member>
Amended amendNamed(App& app, Member member, const Amendment& amendment) {
  auto& store = app.open(StoreAccess::Update).store;
  auto before = app.requireLive(app.args.name);
  const auto now = amendment.needsPresence ? confirmPresent(app.services(), before) : app.now();
  if (!now) return cannot(app, amendment.verb, before, now.error());
  const auto asked = orRefuse(store.transact([&]() -> Result<Requests> {
    before = store.get(before.uid).value();
    BIVY_TRY(amendment.change(before.uid, *now));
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
  if (amendment.onHalt == OnHalt::Withdraw) withdraw(store, before.uid, before.requests, asked);
  const auto* overtaken =
      destroyed ? "it is being destroyed" : "another command changed it meanwhile";
  return cannot(app, amendment.verb, before, error.value_or(Error{.message = overtaken}));
}

int say(App& app, const std::string& result) {
  if (app.args.format == Format::Text) printLine(printable(app.args.name + ": " + result));
  return kDone;
}

}  // namespace

int extendCommand(App& app) {
  const auto change = [&](const std::string& uid, Time now) {
    return extend(app.store(), uid, *app.args.ttl, now);
  };
  const auto record = amendNamed(app, &Requests::expires, {.verb = "extend", .change = change});
  if (!record) return record.error();
  if (record->status.terms.expires != record->requests.expires) {
    app.console.notice("the expiry is cut to that of what it depends on, or of its heartbeat");
  }
  return say(app, "expires " + describeExpiry(record->status.terms));
}

int protectCommand(App& app) {
  const auto change = [&](const std::string& uid, Time now) {
    return setProtection(app.store(), uid, true, now);
  };
  const auto record = amendNamed(app, &Requests::protect, {.verb = "protect", .change = change});
  return record ? say(app, "protected") : record.error();
}

int unprotectCommand(App& app) {
  const auto change = [&](const std::string& uid, Time now) {
    return setProtection(app.store(), uid, false, now);
  };
  // Some holds may be gone already, so a failure cannot be taken back; `resume` finishes it.
  const auto record = amendNamed(
      app, &Requests::protect,
      {.verb = "unprotect", .onHalt = OnHalt::Keep, .needsPresence = false, .change = change});
  if (!record) return record.error();
  if (record->status.overdue(app.now())) {
    app.console.notice("it is past its expiry, so the next resume or sweep destroys it");
  }
  return say(app, "not protected");
}

int releaseCommand(App& app) {
  const auto change = [&](const std::string& uid, Time now) {
    return release(app.store(), uid, app.args.force, now);
  };
  const auto record =
      amendNamed(app, &Requests::release,
                 {.verb = "release", .needsPresence = !app.args.force, .change = change});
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
