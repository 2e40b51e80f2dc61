#include "agents/import/testsys.hpp"

#include "agents/import/eksctl.hpp"
#include "core/model/text.hpp"

#include <bivy/encoding.hpp>

#include <boost/locale/encoding_utf.hpp>

#include <array>

namespace bivy::import::testsys {
namespace {

constexpr const char* kDefaultRegion = "us-west-2";
constexpr int kDefaultInstanceCount = 2;

enum class Shape { Scalar, List };

/// Translates `${name.field}`, which to TestSys is a reference only as a whole value.
std::optional<std::string> referenceIn(const Json& value, Shape shape = Shape::Scalar) {
  const auto text = value.is_string() ? plainText(value) : "";
  const auto dot = text.rfind('.');
  if (!text.starts_with("${") || dot == std::string::npos || text.find('}') != text.size() - 1) {
    return std::nullopt;
  }
  auto output = text.substr(dot + 1, text.size() - dot - 2);
  // EKS's own group is the one that bivy's nodes share.
  if (output == "clustersharedSg" || output == "clusterSg") {
    output = shape == Shape::List ? "securityGroups" : "clusterSg";
  }
  return fmt::format("${{{}.{}}}", resourceName(text.substr(2, dot - 2)), output);
}

/// Refuses the shell syntax that TestSys's samples hold until they are filled in.
bool rejectShellSyntax(const Field& field) {
  if (rejectUnfilled(field)) return true;
  const bool escaped = field.peek().is_string() && plainText(field.peek()).starts_with("\\${");
  if (escaped) field.reject("this \\ was meant for a shell; write ${name.field}");
  return escaped;
}

void copyValue(const Field& from, const Target& to, Shape shape = Shape::Scalar) {
  if (rejectShellSyntax(from)) return;
  if (const auto reference = referenceIn(from.peek(), shape)) {
    to.setUnescaped(Json(*reference), from);
    from.take();
  } else if (from.isList()) {
    for (const auto& item : from.items()) copyValue(item, to.append(item));
  } else {
    to.copy(from);
  }
}

std::optional<std::string> decodeText(const Field& field) {
  if (rejectShellSyntax(field)) return std::nullopt;
  auto text = decodeBase64(field.text());
  // The conversion leaves out whatever is not UTF-8.
  if (text && boost::locale::conv::utf_to_utf<char>(*text) == *text) return text;
  field.reject("expected UTF-8 text in base64");
  return std::nullopt;
}

void translateEncodedConfig(const Field& encoded, const Target& config) {
  const auto text = decodeText(encoded);
  if (!text) return;
  auto documents = readYaml("decoded", *text);
  if (!documents || documents->size() != 1 || !documents->front().root.is_object()) {
    encoded.reject(documents ? "expected one eksctl ClusterConfig" : documents.error().text());
    return;
  }
  // The whole decoded document stands on one line of the user's file.
  documents->front().positions = {{"", encoded.position()}};
  Source source(documents->front(), encoded.context(), "spec.agent.configuration.encodedConfig");
  eksctl::translateCluster(source.root(), config);
  source.root().unsupportedIfSet("karpenter", "add a resource for the ec2-karpenter-provider");
  source.reportUnread();
}

/// TestSys takes `v1.30` and `1.30.2` too.
void translateVersion(const Field& version, const Target& out) {
  if (!version || plainText(version.peek()).find("${") != std::string::npos) {
    copyValue(version, out);
    return;
  }
  auto text = version.text();
  if (text.starts_with('v')) text.erase(0, 1);
  out.set(Json(text.substr(0, text.find('.', text.find('.') + 1))), version);
}

void translateEks(const Field& from, const Target& config) {
  copyValue(from["assumeRole"], config["assumeRole"]);
  copyValue(from["creationPolicy"], config["creationPolicy"]);
  from.unsupportedIfSet("eksServiceEndpoint", "set AWS_ENDPOINT_URL_EKS");
  const auto name = from["clusterName"];
  const auto region = from["region"];
  const auto zones = from["zones"];
  if (const auto encoded = from["encodedConfig"]) {
    translateEncodedConfig(encoded, config);
    for (const auto& field : {name, region, zones, from["version"]}) {
      if (!isBlank(field.take())) field.warn("has no effect beside encodedConfig, as in TestSys");
    }
    return;
  }

  if (!name) name.reject("missing; give this or encodedConfig");
  copyValue(name, config["clusterName"]);
  config["region"].set(kDefaultRegion, region);
  copyValue(region, config["region"]);
  translateVersion(from["version"], config["version"]);
  if (from["creationPolicy"].peek() == "never") {
    if (!isBlank(zones.take())) zones.warn("has no effect on a cluster that exists");
    return;
  }
  // The agent runs eksctl, with no nodes.
  rejectShellSyntax(zones);
  eksctl::writeNetworkDefaults(region ? plainText(region.peek()) : kDefaultRegion, zones,
                               config["network"]);
  config["clusterRole"]["policies"].set(JsonArray{eksctl::kClusterPolicy}, from);
  config["nodeRole"]["policies"].set(JsonArray{eksctl::kNodePolicy}, from);
}

void translateUserData(const Field& custom, const Target& out) {
  custom.unsupportedIfSet("replace",
                          "bivy writes the settings that join the cluster, so use merge");
  const auto encoded = custom["merge"]["encoded_userdata"];
  auto text = encoded ? decodeText(encoded).value_or("") : "";
  if (text.find("updates") == std::string::npos) {
    text += fmt::format("{}[settings.updates]\nignore-waves = true\n", text.empty() ? "" : "\n");
  }
  out.set(Json(text), encoded);
}

void translateEc2(const Field& from, const Target& config) {
  copyValue(from["region"], config["region"]);
  copyValue(from["assumeRole"], config["assumeRole"]);
  config["count"].set(kDefaultInstanceCount, from);
  copyValue(from["instanceCount"], config["count"]);
  copyValue(from["nodeAmi"], config["ami"]);
  copyValue(from["instanceProfileArn"], config["instanceProfile"]);
  for (const auto* key : {"instanceTypes", "subnetIds", "securityGroups"}) {
    copyValue(from[key], config[key], Shape::List);
  }

  from["clusterType"].acceptOnly("eks", "bivy's instances join EKS clusters only");
  const auto name = from["clusterName"];
  const auto cluster = config["cluster"];
  copyValue(name, cluster["name"]);
  cluster["family"].set("bottlerocket", from);
  copyValue(from["endpoint"], cluster["endpoint"]);
  copyValue(from["certificate"], cluster["certificate"]);
  copyValue(from["clusterDnsIp"], cluster["dnsIp"]);
  translateUserData(from["customUserData"], config["userData"]);
  if (const auto reference = referenceIn(name.peek())) {
    config["tags"]["Name"].setUnescaped(Json(*reference + "_node"), name);
  } else {
    config["tags"]["Name"].set(Json(plainText(name.peek()) + "_node"), name);
  }
}

void translateKarpenter(const Field& from, const Target& config) {
  for (const auto* key : {"region", "assumeRole", "clusterName"}) copyValue(from[key], config[key]);
  for (const auto* key : {"instanceTypes", "subnetIds"}) {
    copyValue(from[key], config[key], Shape::List);
  }
  if (const auto group = from["clusterSg"]; !isBlank(group.take())) {
    copyValue(group, config["securityGroups"].append(group));
  }
  // Karpenter asks EKS for the endpoint.
  from["endpoint"].take();
  config["nodes"].set(kDefaultInstanceCount, from);
  copyValue(from["nodeAmi"], config["ami"]);
  config["amiFamily"].set(eksctl::kBottlerocket, from);
  translateUserData(from["customUserData"], config["userData"]);
  for (const auto& mapping : from["deviceMappings"].items()) {
    const auto device = config["blockDevices"].append(mapping);
    copyValue(mapping["name"], device["device"]);
    copyValue(mapping["volumeSize"], device["size"]);
    copyValue(mapping["volumeType"], device["type"]);
    mapping["deleteOnTermination"].acceptOnly(true, "bivy leaves no volume behind");
  }
}

/// One of TestSys's agents, and the provider that does what it does.
struct Agent {
  std::string name;
  const char* provider;
  void (*translate)(const Field& configuration, const Target& config);
};

const std::array<Agent, 3> kAgents{{{"eks", "eks", translateEks},
                                    {"ec2", "ec2", translateEc2},
                                    {"ec2-karpenter", "karpenter", translateKarpenter}}};

void translateAgent(const Field& agent, const Target& spec) {
  // These fields describe the agent's pod, and bivy needs none.
  for (const auto* key :
       {"name", "image", "pullSecret", "keepRunning", "capabilities", "privileged"}) {
    agent[key].take();
  }
  agent.unsupportedIfSet("secrets", "credentials come from the environment");
  if (const auto timeout = agent["timeout"]; timeout && !rejectShellSyntax(timeout)) {
    const auto text = timeout.text();
    const bool seconds = text.find_first_not_of("0123456789") == std::string::npos;
    spec["timeout"].set(Json(seconds ? text + 's' : text), timeout);
  }
}

/// Returns the resource's agent; or reports that bivy lacks it, and returns null.
const Agent* agentOf(const Field& resource) {
  const auto agent = resource["spec"]["agent"];
  const auto name = agent["name"].text();
  const auto image = agent["image"].text();
  for (const auto& known : kAgents) {
    const auto program = known.name + "-resource-agent";
    if (name == known.name + "-provider" || name == program ||
        image.find(program) != std::string::npos) {
      return &known;
    }
  }
  auto message = fmt::format(
      "the agent \"{:.80}\"{} is not supported: bivy has eks-provider, ec2-provider and "
      "ec2-karpenter-provider",
      name, image.empty() ? "" : fmt::format(" ({:.200})", image));
  if (resource.context().options.ignoreUnsupported) {
    agent["name"].warn(message + "; this resource is skipped");
  } else {
    agent["name"].reject(message + "; remove this resource, or pass --ignore-unsupported");
  }
  return nullptr;
}

void translateResource(const Field& resource, const Agent& agent, const Target& manifest) {
  resource["apiVersion"].acceptOnly("testsys.system/v1", "bivy reads testsys.system/v1");
  if (const auto labels = resource["metadata"]["labels"]; !isBlank(labels.peek())) {
    manifest["metadata"]["labels"].setUnescaped(labels.take(), labels);
  }

  const auto from = resource["spec"];
  const auto spec = manifest["spec"];
  for (const auto* key : {"dependsOn", "conflictsWith"}) {
    for (const auto& name : from[key].items()) {
      if (!rejectShellSyntax(name)) {
        spec[key].append(name).set(Json(resourceName(name.text())), name);
      }
    }
  }
  if (const auto policy = from["destructionPolicy"]; !rejectShellSyntax(policy)) {
    spec["destructionPolicy"].copy(policy);
  }
  translateAgent(from["agent"], spec);
  agent.translate(from["agent"]["configuration"], spec["config"]);
}

}  // namespace

std::vector<Document> translate(const Field& document) {
  const auto metadata = document["metadata"];
  const auto kind = document["kind"];
  if (kind.text() == "Test") {
    kind.warn(fmt::format("the Test \"{:.80}\" is skipped; `bivy run` runs a command instead",
                          metadata["name"].text()));
    return {};
  }
  if (kind.text() != "Resource") {
    kind.reject("expected Resource or Test");
    return {};
  }
  const auto* agent = agentOf(document);
  if (agent == nullptr) return {};
  Document manifest;
  const auto root = beginManifest(manifest, metadata, agent->provider);
  if (!root || rejectUnfilled(metadata["namespace"])) return {};
  (*root)["metadata"]["namespace"].copy(metadata["namespace"]);
  if (!document.context().options.namesOnly) translateResource(document, *agent, *root);
  return {std::move(manifest)};
}

}  // namespace bivy::import::testsys
