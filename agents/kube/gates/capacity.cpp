// Resources for the ProvisioningRequests that Kueue makes.

#include "agents/kube/gates/steps.hpp"

namespace bivy::gates {
namespace {

using kube::Client;
using kube::valueAt;

const kube::Type kTemplates{kApiVersion, "ResourceTemplate", "resourcetemplates"};

/// A request is gone, too, once its whole kind is.
Result<std::optional<Json>> findRequest(const Client& client, const kube::Key& key) {
  auto request = client.find(kRequests, key);
  if (!request && request.error().code == kube::kNotServed &&
      !BIVY_TRY(client.discover(kRequests.apiVersion, kRequests.kind))) {
    return std::optional<Json>();
  }
  if (request && *request && kube::metadataOf(**request).deletionTimestamp) request->reset();
  return request;
}

bool hasEnded(const kube::Conditions& request) {
  return isTrue(request, "Failed") || isTrue(request, "CapacityRevoked");
}

/// The same each time, so that a repeated create makes no second one.
std::string resourceName(const kube::Metadata& request) {
  auto stem = request.name.substr(0, 30);
  std::ranges::replace(stem, '.', '-');
  return fmt::format("{}-{}", stem.substr(0, stem.find_last_not_of('-') + 1),
                     request.uid.substr(0, 8));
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
    const auto resource =
        BIVY_TRY(findAs<ResourceView>(client_, kResources, {metadata_.namespace_, name_}));
    const auto now = client_.host().now();
    if (resource) {
      BIVY_TRY(follow(*resource, now));
    } else if (isTrue(conditions_, "Accepted")) {
      end(deleted(name_));
    } else {
      BIVY_TRY(makeResource());
    }
    if (changed_) {
      const JsonObject status{{"conditions", toJson(conditions_)},
                              {"provisioningClassDetails", {{"resource", name_}}}};
      BIVY_TRY(amend(client_, kRequests, metadata_, {{"status", status}}, kube::Section::Status));
    }
    return resource ? resource->untilExpiry(now) : Recheck();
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

  void end(const Trouble& trouble) {
    set(isTrue(conditions_, "Provisioned") ? "CapacityRevoked" : "Failed", true, trouble.reason,
        trouble.message);
  }

  Result<> follow(const ResourceView& resource, Time now) {
    accept();
    const bool provisioned = isTrue(conditions_, "Provisioned");
    const bool inUse = provisioned && resource.metadata.hasFinalizer(kRequestHold);
    if (const auto trouble = inUse ? resource.loss(now) : resource.obstacle(now)) {
      end(*trouble);
    } else if (resource.ready) {
      // Held first: from the moment that it is said to be provisioned, pods may rely on it.
      BIVY_TRY(addFinalizer(client_, kResources, resource.metadata, kRequestHold));
      set("Provisioned", true, "ResourceReady", "Resource \"" + name_ + "\" is Ready");
    } else if (!provisioned) {
      set("Provisioned", false, "Provisioning", resource.progress);
    }
    return {};
  }

  std::int64_t podCount() const {
    std::int64_t count = 0;
    for (const auto& podSet : kube::itemsAt(object_, "/spec/podSets")) {
      count += fromJson<int>(valueAt(podSet, "/count")).value_or(0);
    }
    return count;
  }

  Json resourceFrom(const Json& pattern) const {
    const auto given = kube::metadataOf(pattern);
    kube::Metadata metadata{.namespace_ = metadata_.namespace_,
                            .name = name_,
                            .labels = given.labels,
                            .annotations = given.annotations};
    // It has no owner reference, as it may have to outlive the request.
    metadata.annotations[kRequestAnnotation] = metadata_.name;
    metadata.annotations[kRequestUidAnnotation] = metadata_.uid;
    auto spec = fromJson<JsonObject>(valueAt(pattern, "/spec")).value_or(JsonObject());
    auto vars = fromJson<JsonObject>(spec["vars"]).value_or(JsonObject());
    vars["count"] = podCount();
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
    // Strictly, or the API server would drop a mistyped `ttl` in silence.
    const auto made = client_.send(
        {.method = "POST",
         .path = pathOf(kResources, {metadata_.namespace_}) + "?fieldValidation=Strict",
         .body = resourceFrom(valueAt(*found, "/spec/template")),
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
  bool changed_ = false;
};

/// The Jobs that consume a request. One that runs counts even while it has no pod.
struct Consumers {
  bool running = false;
  bool waiting = false;
  bool anyFinished = false;
  bool allPassed = true;
};

/// Those that finished before `since` used an earlier request of that name.
Result<Consumers> consumersOf(const Client& client, const kube::Key& request, Time since) {
  Consumers consumers;
  for (const auto& job : BIVY_TRY(listJobs(client, request.namespace_))) {
    if (job.request != request.name) continue;
    if (!job.over()) {
      (job.suspended ? consumers.waiting : consumers.running) = true;
    } else if (job.finishedAt >= since) {
      consumers.anyFinished = true;
      consumers.allPassed = consumers.allPassed && job.passed;
    }
  }
  return consumers;
}

}  // namespace

std::string templateOf(const Json& request) {
  // The published definition of a ProvisioningRequest allows no slash, hence the second form.
  constexpr std::string_view kPrefix = "bivy.dev/";
  constexpr std::string_view kSuffix = ".bivy.dev";
  const auto name = kube::textAt(request, "/spec/provisioningClassName");
  if (name.starts_with(kPrefix)) return name.substr(kPrefix.size());
  return name.ends_with(kSuffix) ? name.substr(0, name.size() - kSuffix.size()) : "";
}

Result<Recheck> serveRequest(const Client& client, const kube::Key& request) {
  auto object = BIVY_TRY(findRequest(client, request));
  if (!object || templateOf(*object).empty()) return Recheck();
  return Request(client, *std::move(object)).serve();
}

Result<Recheck> retireCapacity(const Client& client, const kube::Key& resource) {
  const auto view = BIVY_TRY(findAs<ResourceView>(client, kResources, resource));
  if (!view || view->metadata.annotation(kRequestAnnotation).empty()) return Recheck();
  const auto& metadata = view->metadata;
  const kube::Key key{resource.namespace_, metadata.annotation(kRequestAnnotation)};
  const auto request = BIVY_TRY(findRequest(client, key));
  const bool requested =
      request && kube::metadataOf(*request).uid == metadata.annotation(kRequestUidAnnotation);
  const bool lost = view->loss(client.host().now()).has_value();
  // The request is told why while there is still a Resource to say so.
  if (lost && requested && !hasEnded(kube::conditionsOf(*request))) return Recheck();

  const bool askedFor = requested && !metadata.deletionTimestamp;
  const bool serving = metadata.hasFinalizer(kRequestHold) && !lost;
  if (askedFor && !(serving && view->spent(true))) return Recheck();

  if (serving) {
    const auto jobs =
        BIVY_TRY(consumersOf(client, key, metadata.creationTimestamp.value_or(Time())));
    if (jobs.running) return Recheck();
    if (askedFor && (jobs.waiting || !jobs.anyFinished || !view->spent(jobs.allPassed))) {
      return Recheck();
    }
    for (const auto& pod : BIVY_TRY(livePods(client, key.namespace_))) {
      if (consumedRequest(pod) == key.name) return kPodPoll;
    }
  }
  BIVY_TRY(metadata.deletionTimestamp ? removeFinalizer(client, kResources, metadata, kRequestHold)
                                      : deleteResource(client, metadata));
  return Recheck();
}

}  // namespace bivy::gates
