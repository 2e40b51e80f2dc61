#include "plugins/aws/marked/marked.hpp"
#include "plugins/aws/marked/services/services.hpp"

#include <bivy/sdk/export.hpp>

namespace bivy::aws::marked {
namespace {

constexpr std::string_view kConfigSchema =
#include "plugins/aws/marked/config.schema.json.inc"
    ;
constexpr std::string_view kOutputsSchema =
#include "plugins/aws/marked/outputs.schema.json.inc"
    ;

/// A bucket or a repository.
struct StoreConfig {
  std::string name;
};
BOOST_DESCRIBE_STRUCT(StoreConfig, (), (name))

struct Config {
  std::vector<StoreConfig> buckets;
  std::vector<StoreConfig> repositories;
};
BOOST_DESCRIBE_STRUCT(Config, (), (buckets, repositories))

using PartMaker = PlannedPart (*)(const std::string& uid, const std::string& name);

/// Adds the parts of the config's list `field`, and the output of the same name.
Result<> addStores(Plan& plan, const std::string& uid, const char* field,
                   const std::vector<StoreConfig>& stores, PartMaker makePart) {
  JsonObject outputs;
  for (const auto& store : stores) {
    if (outputs.contains(store.name)) {
      return invalidField(fmt::format("{}[{}].name", field, outputs.size()),
                          fmt::format("duplicate: another of the {} has this name", field));
    }
    const auto& part = plan.parts.emplace_back(makePart(uid, store.name));
    outputs[store.name] = JsonObject{{"name", partOutput(part.key, "name")},
                                     {"arn", partOutput(part.key, "arn")},
                                     {"uri", partOutput(part.key, "uri")}};
  }
  plan.outputs[field] = std::move(outputs);
  return {};
}

class Provider final : public MarkedProvider<Config> {
 public:
  Provider() : MarkedProvider("aws") {}

  Result<Description> describe() const override {
    return describeWith("S3 buckets, ECR repositories, and whatever is created with its tags",
                        kConfigSchema, kOutputsSchema);
  }

  Result<Plan> plan(Host& /*host*/, const Config& config, const PlanRequest& request) override {
    Plan plan{.parts = {anchorPart()},
              .outputs = {{"region", partOutput(kAnchor, "region")},
                          {"tags", partOutput(kAnchor, "tags")}}};
    BIVY_TRY(addStores(plan, request.uid, "buckets", config.buckets, services::bucketPart));
    BIVY_TRY(addStores(plan, request.uid, "repositories", config.repositories,
                       services::repositoryPart));
    return plan;
  }
};

}  // namespace
}  // namespace bivy::aws::marked

BIVY_EXPORT_PROVIDER(bivy::aws::marked::Provider)
