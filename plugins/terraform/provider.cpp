// A Terraform module is one part. What it makes in AWS is found and removed as the provider `aws`
// does it, in each region that the config lists.

#include "plugins/aws/marked/marked.hpp"
#include "plugins/terraform/listing.hpp"
#include "plugins/terraform/module_files.hpp"
#include "plugins/terraform/workspace.hpp"

#include <bivy/sdk/export.hpp>

namespace bivy::terraform {
namespace {

using aws::inRegion;
using aws::marked::kAnchor;

constexpr std::string_view kConfigSchema =
#include "plugins/terraform/config.schema.json.inc"
    ;
constexpr std::string_view kOutputsSchema =
#include "plugins/terraform/outputs.schema.json.inc"
    ;

/// The id of an object in another region than the scope's ends in this and that region.
constexpr std::string_view kInRegion = " in region ";

void addRegion(Found& found, const std::string& region) {
  const auto add = [&](const std::string& kind, std::string& id) {
    if (!id.empty() && kind != kAnchor) id = fmt::format("{}{}{}", id, kInRegion, region);
  };
  add(found.kind, found.id);
  for (auto& earlier : found.after) add(earlier.kind, earlier.id);
  for (auto& later : found.before) add(later.kind, later.id);
}

Result<Plan> planModule(const Config& config, const PlanRequest& request) {
  if (config.region == kNoRegion && !config.otherRegions.empty()) {
    return invalidField("otherRegions", "needs `region` too");
  }
  if (const auto twice = std::ranges::find(config.otherRegions, config.region);
      twice != config.otherRegions.end()) {
    return invalidField("otherRegions", *twice + " is the `region` already");
  }
  ModuleSpec spec{config};
  const auto folder = folderOf(config.module, request.directory);
  if (folder && config.version)
    return invalidField("version", "is only for a module from a registry");
  // Without a scope or a manifest file, this may be another machine than the one that applies it.
  if (folder && (request.scope || !request.directory.empty())) {
    spec.digest = BIVY_TRY(readModule(*folder)).digest;
  }
  if (request.scope && !request.knows(kModule)) BIVY_TRY(findProgram(config.program));

  Plan plan{.parts = {{.key = kModule, .kind = kModule, .spec = sdk::toObject(spec)}},
            .outputsOf = kModule};
  if (config.region == kNoRegion) return plan;
  plan.parts.front().needs = {kAnchor};
  plan.parts.push_back(aws::marked::anchorPart());
  return plan;
}

class MarkedObjects final : public aws::marked::MarkedProvider<Config> {
 public:
  MarkedObjects() : MarkedProvider("terraform") {}

  Result<Description> describe() const override {
    auto description = BIVY_TRY(describeWith("A Terraform or OpenTofu module that cannot leak",
                                             kConfigSchema, kOutputsSchema));
    description.runsPrograms = true;
    description.destroysWithoutPrograms = true;
    // Only the program has the mark, and the doubt about its apply covers its calls.
    description.handsOutMark = false;
    description.kinds = {{.name = kModule, .madeByProgram = true, .resumes = true}};
    return description;
  }

  Result<Plan> plan(Host& /*host*/, const Config& config, const PlanRequest& request) override {
    return planModule(config, request);
  }
};

class TerraformProvider final : public sdk::Verbs, private Account {
  Result<Description> handle(Host& host, const DescribeRequest& request) override {
    return objects().handle(host, request);
  }

  Result<Scope> handle(Host& host, const ScopeRequest& request) override {
    if (valueOf(request.access, "region") != kNoRegion) return objects().handle(host, request);
    if (request.access.contains("assumeRole"))
      return invalidField("assumeRole", "needs `region` too");
    return Scope{request.access, request.access};
  }

  Result<Plan> handle(Host& host, const PlanRequest& request) override {
    return objects().handle(host, request);
  }

  Result<Observation> handle(Host& host, const CreateRequest& request) override {
    return request.kind == kModule ? applyModule(host, *this, request)
                                   : objects().handle(host, request);
  }

  Result<Observation> handle(Host& host, const StatusRequest& request) override {
    if (request.kind != kModule) return objects().handle(host, request);
    const bool exists = !request.id.empty() && BIVY_TRY(moduleExists(host, request));
    return exists ? Observation{Presence::Ready, request.id} : Observation{Presence::Absent};
  }

  Result<Removal> handle(Host& host, const DestroyRequest& request) override {
    if (request.kind == kModule) return destroyModule(host, *this, request);
    auto regional = request;
    if (const auto split = request.id.rfind(kInRegion); split != std::string::npos) {
      regional.id.resize(split);
      regional.scope = inRegion(request.scope, request.id.substr(split + kInRegion.size()));
    }
    return objects().handle(host, regional);
  }

  Result<Discovery> handle(Host& host, const DiscoverRequest& request) override {
    const auto journal = request.journal.value_or(std::vector<KnownPart>{});
    const auto module = std::ranges::find(journal, kModule, &KnownPart::kind);
    if (module == journal.end()) return listIn(host, request, {});

    const auto spec = BIVY_TRY(fromJson<ModuleSpec>(module->spec));
    const auto saved = BIVY_TRY(fromJson<Saved>(module->saved));
    auto state = State::read(saved.state.value_or(Json()));
    const auto select = [&](Discovery& regional, const Scope& scope) -> Result<> {
      if (!state || module->gone) return {};
      auto session = BIVY_TRY(objects_.open(host, scope));
      BIVY_TRY(state->readStacks(session));
      leaveToProgram(regional, *module, saved, *state,
                     request.since ? host.now() - *request.since : 0ms);
      return {};
    };
    auto listing = BIVY_TRY(listIn(host, request, spec.otherRegions, select));
    std::ranges::move(noticesOf(*module, saved), std::back_inserter(listing.notices));
    return listing;
  }

  Result<Retagged> handle(Host& host, const RetagRequest& request) override {
    return objects().handle(host, request);
  }

  Result<Diagnosis> handle(Host& host, const DiagnoseRequest& request) override {
    auto diagnosis =
        usesAws(request.scope) ? BIVY_TRY(objects().handle(host, request)) : Diagnosis{};
    const auto program = findProgram(std::nullopt);
    diagnosis.findings.push_back(
        program ? CheckResult{"program", Severity::Ok, *program + " is on the PATH"}
                : CheckResult{"program", Severity::Problem,
                              "neither terraform nor tofu is on the PATH", "install one of them"});
    return diagnosis;
  }

  Result<Regions> handle(Host& host, const RegionsRequest& request) override {
    if (valueOf(request.access, "region") != kNoRegion) return objects().handle(host, request);
    return Regions{.reason = "a module outside AWS has no marks"};
  }

  Result<Inventory> handle(Host& host, const InventoryRequest& request) override {
    return objects().handle(host, request);
  }

  Result<aws::Session> open(Host& host, const Scope& scope, const std::string& region) override {
    return objects_.open(host, inRegion(scope, region));
  }

  Result<StringMap> variables(Host& host, const Scope& scope) override {
    if (!usesAws(scope)) return {};
    const auto identity = aws::Client(host, login_, scope).identity();
    StringMap variables{{"AWS_REGION", identity.region}, {"AWS_DEFAULT_REGION", identity.region}};
    // The program renews the operator's own credentials by itself.
    if (identity.assumeRole.empty()) return variables;
    // The program cannot renew this session, so it gets a new one.
    const auto used = BIVY_TRY(login_.callerFor(host, identity));
    const auto caller = BIVY_TRY(login_.callerFor(host, identity, used.get()));
    variables.insert({{"AWS_ACCESS_KEY_ID", caller->credentials.accessKeyId},
                      {"AWS_SECRET_ACCESS_KEY", caller->credentials.secretAccessKey},
                      {"AWS_SESSION_TOKEN", caller->credentials.sessionToken},
                      {"AWS_PROFILE", ""}});
    return variables;
  }

  Result<Discovery> listIn(Host& host, DiscoverRequest request, const Words& otherRegions,
                           const std::function<Result<>(Discovery&, const Scope&)>& select = {}) {
    if (!usesAws(request.scope)) return {};
    auto all = BIVY_TRY(objects().handle(host, request));
    if (select) BIVY_TRY(select(all, request.scope));
    for (const auto& region : otherRegions) {
      request.scope = inRegion(request.scope, region);
      auto listing = BIVY_TRY(objects().handle(host, request));
      if (select) BIVY_TRY(select(listing, request.scope));
      for (auto& found : listing.found) addRegion(found, region);
      std::ranges::move(listing.found, std::back_inserter(all.found));
      std::ranges::move(listing.unlisted, std::back_inserter(all.unlisted));
      std::ranges::move(listing.notices, std::back_inserter(all.notices));
    }
    return all;
  }

  /// A module is gone only if the cloud shows nothing of it, as after a sweep. Its state is then
  /// dropped, so one that knows of more than the marks do is never gone.
  Result<bool> moduleExists(Host& host, const StatusRequest& request) {
    const auto saved = BIVY_TRY(fromJson<Saved>(request.saved));
    if (!usesAws(request.scope)) return !saved.program.empty();
    StatusRequest ofAnchor{{.scope = request.scope, .kind = kAnchor, .mark = request.mark},
                           aws::idOf(request, kAnchor)};
    ofAnchor.mark.part = kAnchor;
    if (BIVY_TRY(objects().handle(host, ofAnchor)).state == Presence::Ready) return true;

    const auto state = State::read(saved.state.value_or(Json()));
    if (state && !marksSuffice(*state, saved)) return true;
    const auto spec = BIVY_TRY(fromJson<ModuleSpec>(request.spec));
    const auto listing =
        BIVY_TRY(listIn(host, {request.scope, request.mark.uid}, spec.otherRegions));
    if (!listing.unlisted.empty()) return Failure(listing.unlisted.front().error);
    return !listing.found.empty();
  }

  sdk::Verbs& objects() { return objects_; }

  MarkedObjects objects_;
  aws::Login login_;
};

}  // namespace
}  // namespace bivy::terraform

BIVY_EXPORT_PROVIDER(bivy::terraform::TerraformProvider)
