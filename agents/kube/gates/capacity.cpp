// This file makes Resources and Claims for the ProvisioningRequests that Kueue makes.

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
        name_(resourceName(metadata_)),
        claims_(!valueAt(object_, "/status/provisioningClassDetails/claim").is_null()) {}

  Result<Recheck> serve() {
    if (hasEnded(conditions_)) return Recheck();
    if (auto found = BIVY_TRY(findCapacity(client_, {metadata_.namespace_, name_}))) {
      claims_ = found->isClaim;
      BIVY_TRY(findNodes(*found));
      BIVY_TRY(follow(*found));
    } else if (isTrue(conditions_, "Accepted")) {
      end(deleted(type(), name_));
    } else {
      BIVY_TRY(makeResource());
    }
    if (changed_) {
      StringMap details{{claims_ ? "claim" : "resource", name_}};
      // Kueue leaves out a node selector whose detail is missing.
      if (!nodes_.empty()) details["nodeSelector"] = nodes_;
      const JsonObject status{{"conditions", toJson(conditions_)},
                              {"provisioningClassDetails", toJson(details)}};
      BIVY_TRY(
          patchAsRead(client_, kRequests, metadata_, {{"status", status}}, kube::Section::Status));
    }
    return recheck_;
  }

 private:
  const kube::Type& type() const { return claims_ ? kClaims : kResources; }

  /// Finds the Resource that labels nodes, whose timeout then counts for `capacity`.
  Result<> findNodes(ResourceView& capacity) {
    for (const auto& name : claims_ ? capacity.resources : std::vector{name_}) {
      const auto found = BIVY_TRY(client_.find(kResources, {metadata_.namespace_, name}));
      if (!found || !mentions(valueAt(*found, "/spec"), kNodeLabel)) continue;
      nodes_ = name;
      capacity.timeout = ResourceView(*found).timeout;
      break;
    }
    return {};
  }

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
    set("Accepted", true, type().kind + "Created",
        fmt::format("{} \"{}\" serves it", type().kind, name_));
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
      BIVY_TRY(setFinalizer(client_, type(), resource.metadata, kUsedByRequest, true));
      set("Provisioned", true, type().kind + "Ready",
          fmt::format("{} is Ready, and {}", resource.title(),
                      !nodes_.empty() ? "its nodes have room for the pods"
                                      : fmt::format("gives no node the label {}", kNodeLabel)));
    }
    return {};
  }

  /// If the nodes have no room, the conditions say why. They get the create's timeout to join.
  Result<bool> nodesHaveRoom(const ResourceView& resource, Time now) {
    if (nodes_.empty()) return true;
    auto demand = BIVY_TRY(Demand::of(client_, object_));
    const auto why = BIVY_TRY(shortfallOf(client_, std::move(demand), metadata_.key(), nodes_));
    if (!why) return true;
    set("Provisioned", false, "WaitingForNodes", *why);
    if (now < resource.readySince.value_or(now) + resource.timeout) {
      recheck_ = kPodPoll;
    } else {
      end({kNodesNotReady, fmt::format("{} after {} was Ready, {}",
                                       formatDuration(resource.timeout), resource.title(), *why)});
    }
    return false;
  }

  kube::Metadata metadataFrom(const kube::Metadata& given) const {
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
    return metadata;
  }

  JsonObject specFrom(const Json& pattern, const Demand& demand) const {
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
    return spec;
  }

  Result<> makeResource() {
    const auto name = templateOf(object_);
    const auto& ours = client_.cluster().endpoint().namespace_;
    auto found = BIVY_TRY(client_.find(kTemplates, {metadata_.namespace_, name}));
    if (!found) found = BIVY_TRY(client_.find(kTemplates, {ours, name}));
    claims_ = !found && BIVY_TRY(findIfServed(client_, kPools, {metadata_.namespace_, name}));
    if (!found && !claims_) {
      end({"NoTemplate",
           fmt::format("there is no ResourceTemplate \"{0}\" in the namespace {1} or {2}, and no "
                       "Pool \"{0}\" in {1}",
                       name, metadata_.namespace_, ours)});
      return {};
    }
    const auto demand = BIVY_TRY(Demand::of(client_, object_));
    if (std::ranges::any_of(demand.podSets, &PodSet::isAgent)) {
      end({"AgentInQueue",
           "it is for an agent of bivy, and its Resource would need another agent; put agents in "
           "no queue, or in one that does not have this admission check"});
      return {};
    }
    if (claims_) return create({}, {{"pool", name}});
    const auto& pattern = valueAt(*found, "/spec/template");
    if (const auto& missing = demand.incomplete;
        missing && (mentions(pattern, kNodeLabel) || mentions(pattern, "var.requests"))) {
      set("Provisioned", false, missing->reason, missing->message);
      recheck_ = kPodPoll;
      return {};
    }
    return create(kube::metadataOf(pattern), specFrom(pattern, demand));
  }

  Result<> create(const kube::Metadata& given, JsonObject spec) {
    const auto refusal =
        BIVY_TRY(createOrRefusal(client_, type(), metadataFrom(given), std::move(spec)));
    refusal ? end({type().kind + "Refused", refusal->message}) : accept();
    return {};
  }

  const Client& client_;
  Json object_;
  kube::Metadata metadata_;
  kube::Conditions conditions_;
  std::string name_;
  /// A Claim serves the request, and not a Resource.
  bool claims_;
  /// The name of the Resource that makes nodes for this cluster, if one does.
  std::string nodes_;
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
