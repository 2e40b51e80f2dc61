#include "agents/cli/commands/commands.hpp"
#include "agents/cli/report.hpp"
#include "core/manifest/names.hpp"

namespace bivy::cli {
namespace {

/// The resource as it is once an amendment is in force, or else the exit status.
using InForce = tl::expected<Record, int>;

/// Commits an amendment of the named resource, and sees it through to the marks.
InForce amendNamed(App& app, const char* verb, const policy::Amendment& amendment) {
  auto& backend = app.open(StoreAccess::Update);
  const auto record = app.requireLive(app.args.name);
  const auto amended = backend.amend(record, amendment);
  if (amended) {
    printDocuments(app, {record.uid});
    return app.stored(record.uid);
  }
  const auto& error = amended.error();
  app.console.error(fmt::format("cannot {} \"{}\": {}", verb, record.name(),
                                error.code == kGone ? error.message : error.text()));
  return tl::unexpected(error.code == kGone ? kFailedClean : kMayRemain);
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
    app.console.notice(fmt::format("it is past its expiry, so the {} destroys it",
                                   app.args.usesServer ? "server" : "next resume or sweep"));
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
  for (const auto& part : partsLeft(app.backend().journal(record->uid)))
    printLine("  " + printable(part));
  return kDone;
}

int addFinalizerCommand(App& app) {
  auto& backend = app.open(StoreAccess::Update);
  const auto record = app.requireLive(app.args.name);
  orRefuse(checkKey(app.args.key));
  orRefuse(backend.amend(record, policy::AddFinalizer{app.args.key}));
  return say(app, "destroy will wait for " + app.args.key);
}

int removeFinalizerCommand(App& app) {
  auto& backend = app.open(StoreAccess::Update);
  const auto record = app.requireLive(app.args.name);
  const auto& finalizers = record.requests.finalizers;
  if (!contains(finalizers, app.args.key)) {
    return say(app, "has no finalizer " + app.args.key + didYouMean(app.args.key, finalizers));
  }
  orRefuse(backend.amend(record, policy::RemoveFinalizer{app.args.key}));
  return say(app, "removed the finalizer " + app.args.key);
}

}  // namespace bivy::cli
