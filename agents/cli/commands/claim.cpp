#include "agents/cli/commands/commands.hpp"
#include "agents/cli/commands/pools.hpp"
#include "agents/cli/report.hpp"
#include "core/engine/outputs.hpp"
#include "core/policy/claims.hpp"

namespace bivy::cli {
namespace {

struct ClaimView {
  std::string namespace_;
  /// Absent if the claim never expires.
  std::optional<Time> expires;
  /// By resource.
  std::map<std::string, JsonObject> outputs;
};
BOOST_DESCRIBE_STRUCT(ClaimView, (), (namespace_, expires, outputs))

ClaimView viewOf(App& app, const std::vector<Record>& records) {
  ClaimView view{records.front().namespaceName()};
  for (const auto& each : records) {
    view.expires = earliest(view.expires, each.requests.expires);
    auto& outputs = view.outputs[each.name()];
    outputs = (app.args.showSecrets ? app.backend().withSecrets(each) : each).status.outputs;
    if (app.args.showSecrets) continue;
    for (const auto& name : each.status.secretOutputs) {
      outputs.erase(name);
      app.console.notice(fmt::format("{}.{} is secret; pass --show-secrets", each.name(), name));
    }
  }
  return view;
}

}  // namespace

std::optional<std::vector<Record>> claimMember(App& app, std::optional<Group> run) {
  const auto& args = app.args;
  auto& pools = app.open(StoreAccess::Update).pools();
  const auto id = app.pool();
  const auto origin = callerOrigin();
  const Claim claim{.id = args.requestId.empty()
                              ? randomHex([&] { return app.runtime->random(); }, 32)
                              : args.requestId,
                    .owner = origin.owner,
                    .labels = args.labels,
                    .ttl = args.ttl,
                    .run = std::move(run),
                    .job = origin.job};
  app.beginWork(app.commandLine({"resume"}));
  auto records = pools.claim(id, claim);
  if (records) return *std::move(records);

  const auto& error = records.error();
  if (error.code == policy::kNoPool) {
    refuseIfPoolIsElsewhere(app, id);
    std::vector<std::string> names;
    for (const auto& each : pools.list(id.namespace_)) {
      if (each.state != PoolState::Deleted) names.push_back(each.name);
    }
    throw refusal("{}{}", error.message, didYouMean(id.name, names));
  }
  if (error.class_ == ErrorClass::Invalid) throw Refusal{{error.text()}};
  app.console.error(error.class_ == ErrorClass::Conflict ? error.message : error.text());
  return std::nullopt;
}

int claimCommand(App& app) {
  const auto records = claimMember(app, std::nullopt);
  if (!records) return kFailedClean;
  const auto view = viewOf(app, *records);
  if (app.args.format == Format::JsonText) printJson(toJson(view));

  std::vector<Row> rows{{"namespace", view.namespace_},
                        {"expires", describeExpiry({view.expires})}};
  for (const auto& [resource, outputs] : view.outputs) {
    for (const auto& [name, value] : outputs) {
      rows.push_back({fmt::format("{}.{}", resource, std::string_view(name)), plainText(value)});
    }
    if (app.args.format != Format::Env) continue;
    for (const auto& [name, text] : outputVariables(resource, outputs)) {
      printLine(fmt::format("export {}={}", name, shellQuote(text)));
    }
  }
  if (app.args.format == Format::Env) printLine("export BIVY_NAMESPACE=" + view.namespace_);
  if (app.args.format == Format::Text) printValues(rows);
  app.summary = {
      .outcome = "claimed " + view.namespace_,
      .expires = describeExpiry({view.expires}),
      .next = {{app.commandLine({"exec", "-n", view.namespace_}) + " -- bash", "to enter it"},
               {app.commandLine({"destroy", "--all", "-n", view.namespace_}), "to give it up"}}};
  return kDone;
}

}  // namespace bivy::cli
