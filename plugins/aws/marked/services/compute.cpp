// Lambda functions with their network interfaces, and ECS's clusters, services, tasks and task
// definitions.

#include "plugins/aws/ec2.hpp"
#include "plugins/aws/marked/services/table.hpp"

namespace bivy::aws::services {
namespace {

Result<JsonArray> allFunctions(Session& session) {
  return session.client.restAll(kLambda,
                                {"ListFunctions", "GET", {"2015-03-31", "functions"}, "Functions"});
}

Result<Objects> listFunctions(Session& session, const UidFilter& /*uid*/) {
  Objects functions;
  for (const auto& function : BIVY_TRY(allFunctions(session))) {
    // Lambda writes the offset as +0000.
    auto changed = textOf(function, "LastModified");
    if (changed.ends_with("+0000")) changed.insert(changed.size() - 2, ":");
    functions.push_back({.id = textOf(function, "FunctionArn"), .created = parseTime(changed)});
  }
  return functions;
}

Result<Tags> functionTags(Session& session, const std::string& arn) {
  const auto reply =
      BIVY_TRY(session.client.rest(kLambda, {"ListTags", "GET", {"2017-03-31", "tags", arn}}));
  return tagsIn(memberOf(reply, "Tags"));
}

Result<Removal> removeFunction(Session& session, const DestroyRequest& request) {
  const TimeSlice slice(session);
  const auto name = lastPart(request.id, ':');
  // Lambda keeps a function's event source mappings after the function.
  const RestCall listing{"ListEventSourceMappings",
                         "GET",
                         {"2015-03-31", "event-source-mappings"},
                         "EventSourceMappings",
                         {{"FunctionName", name}}};
  for (const auto& mapping : BIVY_TRY(session.client.restAll(kLambda, listing))) {
    if (textOf(mapping, "State") == "Deleting") continue;
    BIVY_TRY(session.client.rest(
        kLambda, {"DeleteEventSourceMapping",
                  "DELETE",
                  {"2015-03-31", "event-source-mappings", textOf(mapping, "UUID")}}));
    if (slice.isOver()) return emptying("event source mappings");
  }
  auto removal = removedBy(session.client.rest(
      kLambda, {"DeleteFunction", "DELETE", {"2015-03-31", "functions", name}}));
  // An update of the function is under way.
  if (!removal && removal.error().code == "ResourceConflictException") {
    removal.error().class_ = ErrorClass::Transient;
  }
  return removal;
}

/// An interface that Lambda has put in a marked subnet or security group. It has no tags, serves
/// all functions with that subnet and those groups, and holds both long after the last has gone.
class LambdaInterface final : public sdk::Removable<Session> {
 public:
  KindInfo info() const override { return {.name = kLambdaInterface, .typicalTime = 10min}; }

  Result<std::vector<Found>> list(Session& session, const UidFilter& uid) const override {
    std::map<std::string, Found> found;
    BIVY_TRY(addThoseIn(session, kSubnet, uid, found));
    BIVY_TRY(addThoseIn(session, kSecurityGroup, uid, found));
    std::vector<Found> all;
    all.reserve(found.size());
    for (auto& entry : found) all.push_back(std::move(entry.second));
    return all;
  }

  Result<Removal> destroy(Session& session, const DestroyRequest& request) const override {
    const auto interface = BIVY_TRY(describeOne(session, kNetworkInterface, request.id));
    if (interface.name.empty()) return sdk::notFound();
    if (ec2Tags(interface).contains(kKeepTag)) return keptByTag();
    if (interface.text("status") == "available") return deleteInterface(session, request.id);
    for (const auto& function : BIVY_TRY(allFunctions(session))) {
      if (!serves(interface, memberOf(function, "VpcConfig"))) continue;
      auto failure = refuse(ErrorClass::InUse, "a function still uses it");
      failure.value().holders = {{kFunction, textOf(function, "FunctionArn")}};
      return failure;
    }
    return Removal{.reason =
                       "Lambda releases it up to 20 minutes after its last function has gone"};
  }

 private:
  static bool serves(const Xml& interface, const Json& vpcConfig) {
    const auto has = [&](std::string_view list, const std::string& id) {
      return std::ranges::count(itemsOf(vpcConfig, list), Json(id)) > 0;
    };
    const auto& groups = interface.items("groupSet");
    return has("SubnetIds", interface.text("subnetId")) &&
           groups.size() == itemsOf(vpcConfig, "SecurityGroupIds").size() &&
           std::ranges::all_of(groups, [&](const Xml& group) {
             return has("SecurityGroupIds", group.text("groupId"));
           });
  }

  static bool isIn(const Xml& interface, const std::string& id) {
    return interface.text("subnetId") == id ||
           std::ranges::any_of(interface.items("groupSet"),
                               [&](const Xml& group) { return group.text("groupId") == id; });
  }

  static Result<> addThoseIn(Session& session, const Ec2Type& type, const UidFilter& uid,
                             std::map<std::string, Found>& found) {
    auto holders = BIVY_TRY(describeMarked(session, type, uid));
    std::erase_if(holders,
                  [](const auto& each) { return ec2Tags(each.object).contains(kKeepTag); });
    if (holders.empty()) return {};
    for (const auto& interface :
         BIVY_TRY(describe(session, kNetworkInterface, "interface-type", {"lambda"}))) {
      const auto holder = std::ranges::find_if(holders, [&](const MarkedObject& each) {
        return isIn(interface, each.object.text(type.idElement));
      });
      if (holder == holders.end() || interface.text("interfaceType") != "lambda") continue;
      const auto& id = interface.text(kNetworkInterface.idElement);
      if (ec2Tags(interface).contains(kKeepTag)) {
        session.notices.push_back(keepNotice(kLambdaInterface, id));
        continue;
      }
      // Lambda needs the function's role to delete the interface.
      Found entry{.kind = kLambdaInterface,
                  .id = id,
                  .mark = holder->mark,
                  .unmarked = true,
                  .after = allOf({kFunction}),
                  .before = allOf({kSubnet.kind, kSecurityGroup.kind, "role"})};
      entry.mark.terms.reset();
      found.emplace(id, std::move(entry));
    }
    return {};
  }
};

/// Describes up to `most` of `objects` in each call. ECS still describes deleted ones, as INACTIVE.
Result<JsonArray> describeActive(Session& session, const char* action, JsonObject request,
                                 const char* member, const Objects& objects, std::size_t most) {
  request["include"] = JsonArray{"TAGS"};
  JsonArray active;
  for (std::size_t first = 0; first < objects.size(); first += most) {
    auto& ids = request[member].emplace_array();
    for (auto at = first; at < std::min(first + most, objects.size()); ++at) {
      ids.emplace_back(objects[at].id);
    }
    const Json reply = BIVY_TRY(session.client.json(kEcs, action, request, member));
    for (const auto& failure : itemsOf(reply, "failures")) {
      if (textOf(failure, "reason") == "MISSING") continue;
      return refuse(ErrorClass::Transient, "ecs:{}: {}: {}", action, textOf(failure, "arn"),
                    textOf(failure, "reason"));
    }
    for (const auto& each : itemsOf(reply, member)) {
      if (textOf(each, "status") != "INACTIVE") active.push_back(each);
    }
  }
  return active;
}

Result<Objects> describeClusters(Session& session, const Objects& listed) {
  Objects clusters;
  for (const auto& each :
       BIVY_TRY(describeActive(session, "DescribeClusters", {}, "clusters", listed, 100))) {
    clusters.push_back({.id = textOf(each, "clusterArn"),
                        .tags = tagsIn(memberOf(each, "tags")),
                        .deleting = textOf(each, "status") == "DEPROVISIONING"});
  }
  return clusters;
}

Result<Objects> describeServices(Session& session, const std::string& cluster,
                                 const Objects& listed) {
  Objects services;
  for (const auto& each : BIVY_TRY(describeActive(
           session, "DescribeServices", {{"cluster", cluster}}, "services", listed, 10))) {
    services.push_back({.id = textOf(each, "serviceArn"),
                        .tags = tagsIn(memberOf(each, "tags")),
                        .created = timeOf(each, "createdAt"),
                        .deleting = textOf(each, "status") == "DRAINING"});
  }
  return services;
}

Result<Objects> listIn(Session& session, const std::string& cluster, const char* action,
                       const char* member) {
  return objectsOf(
      session.client.jsonAll(kEcs, action, {{"cluster", cluster}, {"maxResults", 100}}, member));
}

Result<Objects> servicesIn(Session& session, const std::string& cluster) {
  return describeServices(session, cluster,
                          BIVY_TRY(listIn(session, cluster, "ListServices", "serviceArns")));
}

Result<Objects> clusterArns(Session& session) {
  return objectsOf(session.client.jsonAll(kEcs, "ListClusters", {}, "clusterArns"));
}

Result<Objects> listClusters(Session& session, const UidFilter& /*uid*/) {
  return describeClusters(session, BIVY_TRY(clusterArns(session)));
}

MaybeObject onlyOf(const Objects& objects) {
  return objects.empty() ? MaybeObject() : objects.front();
}

Result<MaybeObject> describeCluster(Session& session, const std::string& arn) {
  return describeClusters(session, {{.id = arn}}).map(onlyOf);
}

/// A marked service may be in anyone's cluster.
Result<Objects> listServices(Session& session, const UidFilter& /*uid*/) {
  Objects services;
  for (const auto& cluster : BIVY_TRY(clusterArns(session))) {
    const auto listed = BIVY_TRY(ifFound(servicesIn(session, cluster.id)));
    std::ranges::copy(listed.value_or(Objects{}), std::back_inserter(services));
  }
  return services;
}

/// Only a service or task whose ARN ends in `<cluster>/<name>` can have tags.
std::string clusterOf(const std::string& arn) {
  return lastPart(std::string_view(arn).substr(0, arn.rfind('/')), '/');
}

Result<MaybeObject> describeService(Session& session, const std::string& arn) {
  return describeServices(session, clusterOf(arn), {{.id = arn}}).map(onlyOf);
}

/// ECS stops the service's tasks, and shows it as DRAINING until they have gone.
Result<Removal> deleteService(Session& session, const std::string& cluster,
                              const std::string& arn) {
  return startedBy(session.client.json(kEcs, "DeleteService",
                                       {{"cluster", cluster}, {"service", arn}, {"force", true}}));
}

Result<Removal> removeService(Session& session, const DestroyRequest& request) {
  return deleteService(session, clusterOf(request.id), request.id);
}

/// A service's tasks are left out, as they go with it and it would replace them.
Result<Objects> describeTasks(Session& session, const std::string& cluster, const Objects& listed) {
  Objects tasks;
  for (const auto& each : BIVY_TRY(describeActive(session, "DescribeTasks", {{"cluster", cluster}},
                                                  "tasks", listed, 100))) {
    if (textOf(each, "group").starts_with("service:") || textOf(each, "lastStatus") == "STOPPED") {
      continue;
    }
    tasks.push_back({.id = textOf(each, "taskArn"),
                     .tags = tagsIn(memberOf(each, "tags")),
                     .created = timeOf(each, "createdAt"),
                     .deleting = textOf(each, "desiredStatus") == "STOPPED"});
  }
  return tasks;
}

/// A marked task may be in anyone's cluster.
Result<Objects> listTasks(Session& session, const UidFilter& /*uid*/) {
  Objects tasks;
  for (const auto& cluster : BIVY_TRY(clusterArns(session))) {
    const auto described = BIVY_TRY(ifFound(
        listIn(session, cluster.id, "ListTasks", "taskArns").and_then([&](const Objects& listed) {
          return describeTasks(session, cluster.id, listed);
        })));
    std::ranges::copy(described.value_or(Objects{}), std::back_inserter(tasks));
  }
  return tasks;
}

Result<MaybeObject> describeTask(Session& session, const std::string& arn) {
  return describeTasks(session, clusterOf(arn), {{.id = arn}}).map(onlyOf);
}

Result<Removal> removeTask(Session& session, const DestroyRequest& request) {
  return startedBy(session.client.json(kEcs, "StopTask",
                                       {{"cluster", clusterOf(request.id)}, {"task", request.id}}));
}

Result<Removal> removeCluster(Session& session, const DestroyRequest& request) {
  const TimeSlice slice(session);
  const auto& cluster = request.id;
  const auto services = BIVY_TRY(servicesIn(session, cluster));
  for (const auto& service : services) {
    BIVY_TRY(requireRemovable(request, {kEcsService, service.id}, service.tags.value_or(Tags{})));
  }
  for (const auto& service : services) {
    if (!service.deleting) BIVY_TRY(deleteService(session, cluster, service.id));
    if (slice.isOver()) break;
  }
  if (!services.empty()) return emptying("services");

  for (const auto& task : BIVY_TRY(listIn(session, cluster, "ListTasks", "taskArns"))) {
    BIVY_TRY(session.client.json(kEcs, "StopTask", {{"cluster", cluster}, {"task", task.id}}));
    if (slice.isOver()) return emptying("tasks");
  }
  for (const auto& instance :
       BIVY_TRY(listIn(session, cluster, "ListContainerInstances", "containerInstanceArns"))) {
    BIVY_TRY(session.client.json(
        kEcs, "DeregisterContainerInstance",
        {{"cluster", cluster}, {"containerInstance", instance.id}, {"force", true}}));
    if (slice.isOver()) return emptying("container instances");
  }
  const auto reply = session.client.json(kEcs, "DeleteCluster", {{"cluster", cluster}});
  // A task that has been told to stop is no longer listed, and holds the cluster until it has.
  if (!reply && reply.error().code == "ClusterContainsTasksException") return emptying("tasks");
  return startedBy(reply);
}

/// A revision that is no longer ACTIVE counts as gone: it costs nothing, and starts nothing new.
Result<MaybeObject> describeTaskDefinition(Session& session, const std::string& arn) {
  const auto reply = session.client.json(kEcs, "DescribeTaskDefinition",
                                         {{"taskDefinition", arn}, {"include", JsonArray{"TAGS"}}},
                                         "taskDefinition");
  // ECS has no code for a revision that it does not know.
  if (!reply && reply.error().code == "ClientException" &&
      reply.error().message.find("Unable to describe task definition") != std::string::npos) {
    return std::nullopt;
  }
  const Json described = BIVY_TRY(reply);
  const auto& definition = memberOf(described, "taskDefinition");
  if (textOf(definition, "status") != "ACTIVE") return std::nullopt;
  return Object{arn, tagsIn(memberOf(described, "tags")), timeOf(definition, "registeredAt")};
}

/// Accounts collect thousands of revisions. A family's are listed newest first, so the first that
/// is older than the resource rules out the rest.
Result<Objects> listTaskDefinitions(Session& session, const UidFilter& uid) {
  auto listed = BIVY_TRY(objectsOf(session.client.jsonAll(kEcs, "ListTaskDefinitions",
                                                          {{"status", "ACTIVE"}, {"sort", "DESC"}},
                                                          "taskDefinitionArns")));
  const auto oldest = listed.empty() ? std::nullopt : marked::oldestOfInterest(session, uid);
  if (!oldest) return listed;
  Objects recent;
  std::string finishedFamily;
  for (auto& revision : listed) {
    const auto family = revision.id.substr(0, revision.id.rfind(':'));
    if (family == finishedFamily) continue;
    // A revision's date never changes, so a read of any age will do.
    const auto key = "registration of " + revision.id;
    auto known = session.cache->tagsSince(key, Time{});
    if (!known) {
      const auto read = describeTaskDefinition(session, revision.id).value_or(std::nullopt);
      known = StringMap{{"time", read && read->created ? formatTime(*read->created) : ""}};
      if (read) session.cache->putTags(key, *known, session.client.host().now());
    }
    revision.created = parseTime(valueOf(*known, "time"));
    if (revision.created && *revision.created < *oldest) {
      finishedFamily = family;
    } else {
      recent.push_back(std::move(revision));
    }
  }
  return recent;
}

Result<Removal> removeTaskDefinition(Session& session, const DestroyRequest& request) {
  BIVY_TRY(session.client.json(kEcs, "DeregisterTaskDefinition", {{"taskDefinition", request.id}}));
  auto removal = removedBy(session.client.json(kEcs, "DeleteTaskDefinitions",
                                               {{"taskDefinitions", JsonArray{Json(request.id)}}}));
  if (!removal) removal.error().refused = false;
  return removal;
}

}  // namespace

Row ecsClusterRow() {
  return {.kind = kEcsCluster,
          .list = listClusters,
          .describe = describeCluster,
          .remove = removeCluster,
          .before = {kTaskDefinition, "subnet", "security-group", "internet-gateway", "role"},
          .typicalTime = 30s};
}

Kinds computeKinds() {
  auto kinds =
      kindsOf({{.kind = kFunction,
                .list = listFunctions,
                .tags = functionTags,
                .remove = removeFunction,
                .before = {kQueue, kTable, kKmsKey, "subnet", "security-group", "role"}},
               ecsClusterRow(),
               {.kind = kEcsService,
                .list = listServices,
                .describe = describeService,
                .remove = removeService,
                .before = {kEcsCluster, kTaskDefinition, "load-balancer", "target-group",
                           "auto-scaling-group", "instance", "subnet", "security-group",
                           "internet-gateway", "role"},
                .typicalTime = 1min},
               {.kind = kEcsTask,
                .list = listTasks,
                .describe = describeTask,
                .remove = removeTask,
                .before = {kEcsCluster, kTaskDefinition, kLogGroup, "auto-scaling-group",
                           "instance", "subnet", "security-group", "internet-gateway", "role"},
                .typicalTime = 30s,
                .userNamed = false},
               {.kind = kTaskDefinition,
                .list = listTaskDefinitions,
                .describe = describeTaskDefinition,
                .remove = removeTaskDefinition,
                .userNamed = false}});
  kinds.push_back(std::make_unique<LambdaInterface>());
  return kinds;
}

}  // namespace bivy::aws::services
