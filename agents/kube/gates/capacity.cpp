// This file makes Resources for the ProvisioningRequests that Kueue makes.

#include "agents/kube/gates/demand.hpp"
#include "agents/kube/gates/steps.hpp"

namespace bivy::gates {
namespace {

using kube::Client;
using kube::valueAt;

const kube::Type kTemplates{kApiVersion, "ResourceTemplate", "resourcetemplates"};

/// The name is the same each time, so that a repeated create makes no second Resource.
std::string resourceName(const kube::Metadata& request) {
  auto stem = request.name.substr(0, 30);
  std::ranges::replace(stem, '.', '-');
  return fmt::format("{}-{}", stem.substr(0, stem.find_last_not_of('-') + 1),
                     request.uid.substr(0, 8));
}

/// Returns whether a key or a text in `spec` has `word`, at any depth, such as in user data. The
/// parameters do not count, as whoever submits a workload writes them.
bool mentions(Json spec, std::string_view word) {
  std::error_code absent;
  if (auto* parameters = spec.find_pointer("/vars/parameters", absent)) *parameters = nullptr;
  return serialize(spec).find(word) != std::string::npos;
}

/// Merges `values` into the mapping `name` in `vars`, unless a template gave it another type.
void overlay(JsonObject& vars, std::string_view name, const JsonObject& values) {
  auto* mapping = vars.emplace(name, JsonObject()).first->value().if_object();
  if (mapping == nullptr) return;
  for (const auto& [key, value] : values) (*mapping)[key] = value;
}

class Request {
 public:
  Request(const Client& client, Json object)
      : client_(client),
        object_(std::move(object)),
        metadata_(kube::metadataOf(object_)),
        conditions_(kube::conditionsOf(object_)),
        name_(resourceName(metadata_)) {}

  Result<Recheck> serve() {
    if (hasEnded(conditions_)) return Recheck();
    const auto found = BIVY_TRY(client_.find(kResources, {metadata_.namespace_, name_}));
    if (found) {
      labelsNodes_ = mentions(valueAt(*found, "/spec"), kNodeLabel);
      BIVY_TRY(follow(ResourceView(*found)));
    } else if (isTrue(conditions_, "Accepted")) {
      end(deleted(name_));
    } else {
      BIVY_TRY(makeResource());
    }
    if (changed_) {
      StringMap details{{"resource", name_}};
      // Kueue leaves out a node selector whose detail is missing.
      if (labelsNodes_) details["nodeSelector"] = name_;
      const JsonObject status{{"conditions", toJson(conditions_)},
                              {"provisioningClassDetails", toJson(details)}};
      BIVY_TRY(
          patchAsRead(client_, kRequests, metadata_, {{"status", status}}, kube::Section::Status));
    }
    return recheck_;
  }

 private:
  void set(std::string type, bool holds, std::string reason, std::string message) {
    changed_ |= setCondition(conditions_,
                             {std::move(type),
                              holds ? "True" : "False",
                              std::move(reason),
                              std::move(message),
                              {},
                              metadata_.generation},
                             client_.host().now());
  }

  void accept() {
    set("Accepted", true, "ResourceCreated", "Resource \"" + name_ + "\" serves it");
  }

  void end(const Cause& cause) {
    set(isTrue(conditions_, "Provisioned") ? "CapacityRevoked" : "Failed", true, cause.reason,
        cause.message);
  }

  Result<> follow(const ResourceView& resource) {
    const auto now = client_.host().now();
    recheck_ = resource.untilExpiry(now);
    accept();
    const bool provisioned = isTrue(conditions_, "Provisioned");
    const bool inUse = provisioned && resource.metadata.hasFinalizer(kUsedByRequest);
    if (const auto cause = inUse ? resource.loss(now) : resource.obstacle(now)) {
      end(*cause);
    } else if (!resource.ready) {
      if (!provisioned) set("Provisioned", false, "Provisioning", resource.progress);
    } else if (provisioned || BIVY_TRY(nodesHaveRoom(resource, now))) {
      // The finalizer comes first, since pods may rely on the Resource once it is Provisioned.
      BIVY_TRY(setFinalizer(client_, kResources, resource.metadata, kUsedByRequest, true));
      set("Provisioned", true, "ResourceReady",
          fmt::format("Resource \"{}\" is Ready, and {}", name_,
                      labelsNodes_ ? "its nodes have room for the pods"
                                   : fmt::format("gives no node the label {}", kNodeLabel)));
    }
    return {};
  }

  /// If the nodes have no room, the conditions say why. They get the create's timeout to join.
  Result<bool> nodesHaveRoom(const ResourceView& resource, Time now) {
    if (!labelsNodes_) return true;
    auto demand = BIVY_TRY(Demand::of(client_, object_));
    const auto why = BIVY_TRY(shortfallOf(client_, std::move(demand), metadata_.key(), name_));
    if (!why) return true;
    set("Provisioned", false, "WaitingForNodes", *why);
    if (now < resource.readySince.value_or(now) + resource.timeout) {
      recheck_ = kPodPoll;
    } else {
      end({kNodesNotReady, fmt::format("{} after Resource \"{}\" was Ready, {}",
                                       formatDuration(resource.timeout), name_, *why)});
    }
    return false;
  }

  Json resourceFrom(const Json& pattern, const Demand& demand) const {
    const auto given = kube::metadataOf(pattern);
    kube::Metadata metadata{.namespace_ = metadata_.namespace_,
                            .name = name_,
                            .labels = given.labels,
                            .annotations = given.annotations};
    // The Resource has no owner reference, as it may have to outlive the request.
    metadata.annotations[kRequestAnnotation] = metadata_.name;
    metadata.annotations[kRequestUidAnnotation] = metadata_.uid;
    for (const auto& owner : metadata_.ownerReferences) {
      if (owner.kind != kWorkloads.kind || !owner.apiVersion.starts_with("kueue.x-k8s.io/"))
        continue;
      metadata.annotations[kWorkloadAnnotation] = owner.name;
      metadata.annotations[kWorkloadUidAnnotation] = owner.uid;
    }
    auto spec = readAt<JsonObject>(pattern, "/spec");
    auto vars = readAt<JsonObject>(pattern, "/spec/vars");
    vars["count"] = demand.podCount();
    // Whoever submits a workload can set its parameters, so they never replace another variable.
    overlay(vars, "parameters", readAt<JsonObject>(object_, "/spec/parameters"));
    overlay(vars, "requests", demand.totalRequests());
    if (auto* requests = vars["requests"].if_object()) {
      for (const char* name : {"cpu", "memory"}) requests->emplace(name, 0);
    }
    spec["vars"] = std::move(vars);
    return {{"apiVersion", kResources.apiVersion},
            {"kind", kResources.kind},
            {"metadata", toJson(metadata)},
            {"spec", std::move(spec)}};
  }

  Result<> makeResource() {
    const auto name = templateOf(object_);
    const auto& ours = client_.cluster().endpoint().namespace_;
    auto found = BIVY_TRY(client_.find(kTemplates, {metadata_.namespace_, name}));
    if (!found) found = BIVY_TRY(client_.find(kTemplates, {ours, name}));
    if (!found) {
      end({"NoTemplate",
           fmt::format("there is no ResourceTemplate \"{}\" in the namespace {} or {}", name,
                       metadata_.namespace_, ours)});
      return {};
    }
    const auto& pattern = valueAt(*found, "/spec/template");
    const auto demand = BIVY_TRY(Demand::of(client_, object_));
    if (std::ranges::any_of(demand.podSets, &PodSet::isAgent)) {
      end({"AgentInQueue",
           "it is for an agent of bivy, and its Resource would need another agent; put agents in "
           "no queue, or in one that does not have this admission check"});
      return {};
    }
    if (const auto& missing = demand.incomplete;
        missing && (mentions(pattern, kNodeLabel) || mentions(pattern, "var.requests"))) {
      set("Provisioned", false, missing->reason, missing->message);
      recheck_ = kPodPoll;
      return {};
    }
    // Validation is strict, or the API server would silently drop a mistyped `ttl`.
    const auto made = client_.send(
        {.method = "POST",
         .path = pathOf(kResources, {metadata_.namespace_}) + "?fieldValidation=Strict",
         .body = resourceFrom(pattern, demand),
         .action = fmt::format("create a Resource from the template \"{}\"", name)});
    if (made) {
      accept();
      return {};
    }
    const auto& error = made.error();
    const bool lasting = error.class_ == ErrorClass::Invalid || error.class_ == ErrorClass::Quota ||
                         error.code == "Forbidden" || error.code == kube::kNamespaceTerminating;
    if (!lasting) return Failure(error);
    end({"ResourceRefused", error.message});
    return {};
  }

  const Client& client_;
  Json object_;
  kube::Metadata metadata_;
  kube::Conditions conditions_;
  std::string name_;
  /// The request's Resource makes nodes for this cluster.
  bool labelsNodes_ = false;
  bool changed_ = false;
  Recheck recheck_;
};

}  // namespace

std::string templateOf(const Json& request) {
  constexpr std::string_view kSuffix = ".bivy.dev";
  const auto name = kube::textAt(request, "/spec/provisioningClassName");
  return name.ends_with(kSuffix) ? name.substr(0, name.size() - kSuffix.size()) : "";
}

Result<Recheck> serveRequest(const Client& client, const kube::Key& request) {
  auto object = BIVY_TRY(findRequest(client, request));
  if (!object || templateOf(*object).empty()) return Recheck();
  return Request(client, *std::move(object)).serve();
}

}  // namespace bivy::gates
