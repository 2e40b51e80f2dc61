#include "plugins/kubernetes/plan.hpp"

#include "plugins/kubernetes/helm.hpp"
#include "plugins/kubernetes/manifests.hpp"
#include "plugins/kubernetes/removal.hpp"

#include <bivy/file.hpp>
#include <bivy/problems.hpp>

#include <set>

namespace bivy::kubernetes {
namespace {

namespace fs = std::filesystem;

/// Starts the key of an object from a chart's `crds` folder.
constexpr std::string_view kChartPrefix = "crds/";

template <class T>
Result<T> atField(const std::string& field, Result<T> result) {
  if (result || result.error().class_ != ErrorClass::Invalid) return result;
  return invalidField(field, result.error().message);
}

/// Merges as helm does: mappings member by member, and anything else whole.
void merge(JsonObject& values, const JsonObject& later) {
  for (const auto& [key, value] : later) {
    auto& earlier = values[key];
    if (earlier.is_object() && value.is_object()) {
      merge(earlier.get_object(), value.get_object());
    } else {
      earlier = value;
    }
  }
}

Result<std::string> digestOfChart(const fs::path& chart) {
  std::error_code error;
  if (fs::is_regular_file(chart, error)) return sha256Hex(BIVY_TRY(readFile(chart)));
  if (!fs::exists(chart / "Chart.yaml", error)) {
    return refuse(ErrorClass::Invalid,
                  "there is no {}; give a chart's folder or archive, an oci:// address, or a name "
                  "and its repo",
                  (chart / "Chart.yaml").string());
  }
  // Only these reach the cluster by themselves, and the folder may be a whole repository.
  std::set<fs::path> files{chart / "Chart.yaml", chart / "values.yaml"};
  for (const char* folder : {"charts", "crds", "templates"}) {
    for (fs::recursive_directory_iterator entry(chart / folder, error), end; entry != end;
         entry.increment(error)) {
      files.insert(entry->path());
    }
  }
  std::string digests;
  for (const auto& file : files) {
    if (file.filename().string().starts_with('.') || !fs::is_regular_file(file, error)) continue;
    digests += file.lexically_relative(chart).string() + sha256Hex(BIVY_TRY(readFile(file)));
  }
  return sha256Hex(digests);
}

/// A manifest may be a copy of a stored object, and the server refuses or misreads these members.
void dropStoredMembers(JsonObject& object) {
  object.erase("status");
  for (const char* member :
       {"creationTimestamp", "generation", "managedFields", "resourceVersion", "selfLink", "uid"}) {
    mappingIn(object, "metadata").erase(member);
  }
}

bool comesWithCluster(const std::string& space) {
  return space == kDefaultNamespace || space == "kube-system" || space == "kube-public";
}

class Planner {
 public:
  Planner(const Config& config, const PlanRequest& request, Connection* connection)
      : config_(config), request_(request), connection_(connection) {}

  Result<Plan> plan() {
    if (config_.charts.empty() && config_.manifests.empty()) {
      return invalidField("", "there is nothing to install; give charts or manifests");
    }
    addTerms();
    std::vector<ReleaseSpec> releases;
    for (const auto& chart : config_.charts) {
      const auto field = itemPath("charts", releases.size());
      if (std::ranges::count(releases, chart.name, &ReleaseSpec::name) > 0) {
        return invalidField(field + ".name", fmt::format("another chart is named {}", chart.name));
      }
      namespaces_.insert(releases.emplace_back(BIVY_TRY(specOf(chart, field))).namespace_);
    }
    BIVY_TRY(addManifests());
    for (const auto& name : namespaces_) BIVY_TRY(addNamespace(name));
    for (std::size_t index = 0; index < releases.size(); ++index) {
      BIVY_TRY(atField(itemPath("charts", index), addRelease(releases[index])));
    }
    for (const auto& key : request_.knownParts) {
      if (connection_ == nullptr && key.starts_with(kChartPrefix)) plan_.parts.push_back({key});
    }
    addNeeds();
    plan_.outputs["namespace"] = config_.namespace_;
    mappingIn(plan_.outputs, "releases");
    return std::move(plan_);
  }

 private:
  fs::path pathOf(const std::string& given) const {
    return fs::absolute(fs::path(request_.directory) / given).lexically_normal();
  }

  void add(std::string key, std::string kind, const ObjectSpec& spec) {
    plan_.parts.push_back({std::move(key), std::move(kind), sdk::toObject(spec)});
  }

  void addTerms() {
    const JsonObject object{{"apiVersion", "v1"},
                            {"kind", "ConfigMap"},
                            {"metadata", JsonObject{{"name", "bivy-" + request_.uid}}}};
    add(kTerms, kTerms,
        {.object = object, .namespace_ = kDefaultNamespace, .kubeconfig = config_.kubeconfig});
  }

  Result<ReleaseSpec> specOf(const ChartConfig& chart, const std::string& field) {
    ReleaseSpec spec{.name = chart.name,
                     .namespace_ = chart.namespace_.value_or(config_.namespace_),
                     .chart = chart.chart,
                     .repo = chart.repo,
                     .version = chart.version,
                     .wait = config_.wait,
                     .timeout = chart.timeout};
    const bool isAddress = chart.chart.find("://") != std::string::npos;
    if (isAddress && !chart.repo.empty()) {
      return invalidField(field + ".repo", "leave it out, since the chart is given by its address");
    }
    if (chart.timeout < 1s) return invalidField(field + ".timeout", "must be at least 1s");
    if (!isAddress && chart.repo.empty()) {
      if (!chart.version.empty()) {
        return invalidField(field + ".version", "needs a repo, or a chart at an oci:// address");
      }
      spec.digest = BIVY_TRY(atField(field + ".chart", digestOfChart(pathOf(chart.chart))));
    } else if (chart.version.empty() && !chart.repo.empty()) {
      plan_.warnings.push_back(
          fmt::format("the chart {} has no version, so each create takes the newest", chart.name));
    }
    for (std::size_t index = 0; index < chart.valueFiles.size(); ++index) {
      merge(spec.values, BIVY_TRY(atField(itemPath(field + ".valueFiles", index),
                                          readValues(pathOf(chart.valueFiles[index])))));
    }
    merge(spec.values, chart.values);
    return spec;
  }

  Result<> addManifests() {
    std::vector<Manifest> all;
    for (std::size_t index = 0; index < config_.manifests.size(); ++index) {
      const auto field = itemPath("manifests", index);
      for (auto& each : BIVY_TRY(atField(field, readManifests(pathOf(config_.manifests[index]))))) {
        const auto id = idOf(each.object);
        const auto [earlier, isNew] = sources_.emplace(id, each.source);
        if (!isNew) {
          return invalidField(field, fmt::format("{}: {} is also at {}; keep one", each.source,
                                                 id.text(), earlier->second));
        }
        if (id.is(kube::kNamespaces)) namespaces_.insert(id.key.name);
        all.push_back(std::move(each));
      }
    }
    if (!all.empty()) namespaces_.insert(config_.namespace_);
    for (auto& each : all) addManifest(std::move(each));
    return {};
  }

  ObjectId idOf(const JsonObject& object) const {
    auto id = ObjectId::of(object, config_.namespace_);
    if (id.is(kube::kNamespaces) || id.is(kDefinitions)) id.key.namespace_.clear();
    return id;
  }

  void addManifest(Manifest manifest) {
    auto& object = manifest.object;
    dropStoredMembers(object);
    const auto id = idOf(object);
    if (id.is(kube::kNamespaces)) allowWipe(object);
    if (id.is(kube::kJobs) && mappingIn(object, "spec").erase("ttlSecondsAfterFinished") > 0) {
      plan_.warnings.push_back(fmt::format(
          "{}: ttlSecondsAfterFinished is left out, since a Job that is gone would be run again",
          manifest.source));
    }
    auto kind = kindFor(id);
    // Any other namespace may be one that a chart makes.
    const auto& space = id.key.namespace_;
    const bool placeExists = namespaces_.contains(space) || comesWithCluster(space);
    if (kind == kSetting && !placeExists && !config_.charts.empty()) kind = kObject;
    const auto key = ObjectId::of(object).text();
    add(key, kind, {std::move(object), id.key.namespace_, config_.wait});
  }

  void allowWipe(JsonObject& space) const {
    if (!config_.wipeNamespaces) return;
    mappingIn(mappingIn(space, "metadata"), "annotations")[kWipeKey] = "true";
  }

  /// Adds a namespace or a definition, unless a manifest has it or the cluster has a stranger's.
  Result<> addUnlessThere(const std::string& key, const char* kind, JsonObject object) {
    const auto id = idOf(object);
    if (!sources_.emplace(id, key).second) return {};
    if (connection_ != nullptr && !request_.knows(key)) {
      const auto there = BIVY_TRY(connection_->find(id));
      if (there && !there->metadata.deletionTimestamp) return {};
    }
    add(key, kind,
        {.object = std::move(object), .namespace_ = id.key.namespace_, .mayBorrow = true});
    return {};
  }

  Result<> addNamespace(const std::string& name) {
    if (comesWithCluster(name)) return {};
    JsonObject object{
        {"apiVersion", "v1"}, {"kind", "Namespace"}, {"metadata", JsonObject{{"name", name}}}};
    allowWipe(object);
    const auto key = idOf(object).text();
    // Only the cluster can say whether a namespace that an earlier plan lacks is needed now.
    if (connection_ == nullptr && !request_.knownParts.empty() && !request_.knows(key)) return {};
    return addUnlessThere(key, kNamespace, std::move(object));
  }

  Result<> addRelease(const ReleaseSpec& spec) {
    plan_.parts.push_back({"release." + spec.name, kRelease, sdk::toObject(spec)});
    mappingIn(plan_.outputs, "releases")[spec.name] =
        JsonObject{{"name", spec.name}, {"namespace", spec.namespace_}};
    if (connection_ == nullptr) return {};

    const auto version = BIVY_TRY(connection_->version());
    for (auto& each : BIVY_TRY(definitionsOf(connection_->client.host(),
                                             located(spec, request_.directory), version))) {
      auto& object = each.as_object();
      dropStoredMembers(object);
      const auto key = fmt::format("{}{}", kChartPrefix, idOf(object).key.name);
      BIVY_TRY(addUnlessThere(key, kDefinition, std::move(object)));
    }
    return {};
  }

  /// Each stage needs all before it, and the releases come one after another.
  void addNeeds() {
    using Kinds = std::set<std::string>;
    std::vector<std::string> earlier;
    for (const auto& stage : {Kinds{kTerms}, Kinds{kNamespace, kDefinition}, Kinds{kSetting},
                              Kinds{kRelease}, Kinds{kObject, kCustomObject}}) {
      const auto needs = earlier;
      for (auto& part : plan_.parts) {
        if (!stage.contains(part.kind)) continue;
        part.needs = part.kind == kRelease ? earlier : needs;
        earlier.push_back(part.key);
      }
    }
  }

  const Config& config_;
  const PlanRequest& request_;
  Connection* connection_;
  Plan plan_;
  std::set<std::string> namespaces_;
  /// Where each object was first given.
  std::map<ObjectId, std::string> sources_;
};

}  // namespace

Result<Plan> makePlan(const Config& config, const PlanRequest& request, Connection* connection) {
  return Planner(config, request, connection).plan();
}

}  // namespace bivy::kubernetes
