#include "agents/import/import.hpp"

#include "core/manifest/names.hpp"
#include "core/manifest/references.hpp"
#include "core/manifest/schema.hpp"
#include "core/model/text.hpp"

#include <bivy/yaml_writer.hpp>

#include <gmock/gmock.h>

#include <fstream>

namespace bivy::import {
namespace {

using testing::AllOf;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;
using testing::Not;
using testing::StartsWith;

Json yaml(const std::string& text) { return readYaml("expected", text).value().at(0).root; }

std::vector<std::string> texts(const Problems& problems) {
  std::vector<std::string> lines;
  for (const auto& problem : problems) lines.push_back(problem.text());
  return lines;
}

struct Imported {
  explicit Imported(const std::string& text, const Options& options = {})
      : documents(readYaml("f", text).value()) {
    Problems found;
    warnings = texts(translate("f", documents, options, found));
    problems = texts(found);
  }

  /// Null if there is nothing there.
  Json at(const std::string& pointer, std::size_t document = 0) const {
    boost::json::error_code error;
    const auto* value = documents.at(document).root.find_pointer(pointer, error);
    return value == nullptr ? Json() : *value;
  }

  /// As the provider gets it, once its schema has passed it. Outputs stay references.
  Json config(const std::string& pointer, std::size_t document = 0) const {
    EXPECT_THAT(problems, IsEmpty());
    auto config = at("/spec/config", document);
    Expansion expansion{[](const Reference&) { return std::optional<Json>(); }};
    expansion.expand(config, "");
    std::ifstream file(fmt::format("{}/plugins/{}/config.schema.json", BIVY_SOURCE_DIR,
                                   plainText(at("/spec/provider", document))));
    const auto schema = parseJson(std::string(std::istreambuf_iterator<char>(file), {})).value();
    SchemaCheck check{expansion.symbolic, {}, expansion.findings};
    check.conform(config, Schema::parse(schema).value(), "");
    for (const auto& [field, message] : check.findings) ADD_FAILURE() << field << ": " << message;
    boost::json::error_code error;
    const auto* value = config.find_pointer(pointer, error);
    return value == nullptr ? Json() : *value;
  }

  Json group(const std::string& pointer) const { return config("/nodeGroups/0" + pointer); }

  std::vector<Document> documents;
  std::vector<std::string> problems;
  std::vector<std::string> warnings;
};

/// `body` starts on line 4.
Imported cluster(const std::string& body, const Options& options = {},
                 const std::string& metadata = "name: demo, region: eu-west-1") {
  return Imported(fmt::format("apiVersion: eksctl.io/v1alpha5\nkind: ClusterConfig\n"
                              "metadata: {{{}}}\n{}",
                              metadata, body),
                  options);
}

Imported group(const std::string& fields, const Options& options = {}) {
  return cluster("managedNodeGroups: [{name: g, " + fields + "}]", options);
}

std::string resource(const std::string& name, const std::string& agent, const std::string& fields) {
  return fmt::format(
      "---\napiVersion: testsys.system/v1\nkind: Resource\n"
      "metadata: {{name: '{}', namespace: testsys}}\n"
      "spec: {{agent: {{name: {}, configuration: {{{}}}}}}}\n",
      name, agent, fields);
}

std::string manifest(const std::string& provider, const std::string& config) {
  return fmt::format(
      "{{apiVersion: bivy.dev/v1alpha1, kind: Resource, metadata: {{name: {0}}}, "
      "spec: {{provider: {0}, config: {{{1}}}}}}}",
      provider, config);
}

TEST(Eksctl, WritesItsDefaultsWhereBivysDiffer) {
  EXPECT_EQ(group("minSize: 1, maxSize: 5").at("/spec/config"), yaml(R"(
    region: eu-west-1
    clusterName: demo
    preset: eksctl
    network: {cidr: 192.168.0.0/16, zones: 3}
    endpoint: {private: false}
    clusterRole: {policies: [AmazonEKSVPCResourceController]}
    nodeRole: {policies: [AmazonSSMManagedInstanceCore]}
    nodeGroups:
    - {name: g, desired: 1, min: 1, max: 5, private: false,
       volume: {size: 80},
       labels: {alpha.eksctl.io/cluster-name: demo, alpha.eksctl.io/nodegroup-name: g}})"));
  EXPECT_EQ(cluster("", {}, "name: a, region: us-east-1").config("/network/zones"), 2);
  EXPECT_EQ(group("launchTemplate: {id: lt-1, version: 2}").group("/volume"), nullptr);
}

TEST(Eksctl, KeepsAVersionAsItWasWritten) {
  for (const auto* version : {"1.30", "1.29"}) {
    EXPECT_EQ(
        cluster("", {}, fmt::format("name: a, version: {}", version)).at("/spec/config/version"),
        version);
  }
}

TEST(Eksctl, NeverLeavesOutWhatATestRunsOn) {
  const std::string body =
      "outpost: {a: 1}\nmanagedNodeGroups:\n- name: g\n"
      "  outpostARN: a\n  ssh: {brandNew: 1}";
  for (const bool lenient : {false, true}) {
    EXPECT_THAT(cluster(body, {.ignoreUnsupported = lenient}).problems,
                ElementsAre(StartsWith("f:4:1: outpost: not supported"),
                            StartsWith("f:7:3: managedNodeGroups[0].outpostARN: not supported"),
                            StartsWith("f:8:9: managedNodeGroups[0].ssh.brandNew: not supported")));
  }
  EXPECT_THAT(cluster(body, {.namesOnly = true}).problems, IsEmpty());
}

TEST(Eksctl, LeavesOutTheRestOnlyIfAsked) {
  EXPECT_THAT(group("propagateASGTags: true").problems,
              ElementsAre(HasSubstr("--ignore-unsupported")));
  const auto lenient = group("propagateASGTags: true", {.ignoreUnsupported = true});
  EXPECT_EQ(lenient.config(""), group("").config(""));
  EXPECT_THAT(lenient.warnings, ElementsAre(HasSubstr("propagateASGTags: not supported")));
}

TEST(Eksctl, KeysMatchInAnyCaseButOnlyOnce) {
  EXPECT_EQ(group("DesiredCapacity: 3, iam: {withaddonpolicies: {xray: true}}").config(""),
            group("desiredCapacity: 3, iam: {withAddonPolicies: {xRay: true}}").config(""));
  EXPECT_EQ(group("labels: {a: b, A: c}").group("/labels/A"), "c");
  EXPECT_THAT(group("minSize: 1, minsize: 2").problems, ElementsAre(HasSubstr("minsize")));
}

TEST(Eksctl, RefusesATemplateInANameOrRegion) {
  for (const std::string text : {"${NAME}", "ci-$NAME", "{{ name }}"}) {
    for (const auto& metadata : {"name: '" + text + "'", "name: a, region: '" + text + "'"}) {
      EXPECT_THAT(cluster("", {}, metadata).problems,
                  ElementsAre(AllOf(HasSubstr("not filled in"), HasSubstr("--envsubst"))));
    }
  }
}

TEST(Eksctl, TranslatesAServiceAccountWithItsRole) {
  const std::string accounts =
      "serviceAccounts: [{metadata: {name: a}, roleName: r, attachPolicyARNs: [p]}]";
  EXPECT_EQ(cluster("iam: {withOIDC: true, " + accounts + "}").config("/serviceAccounts"),
            yaml("[{namespace: default, name: a, role: {name: r, policies: [p]}}]"));
  EXPECT_THAT(cluster("iam: {" + accounts + "}").problems, ElementsAre(HasSubstr("withOIDC")));
  EXPECT_EQ(cluster("iam: {withOIDC: true, " + accounts + "}", {.uniqueNames = true})
                .at("/spec/config/serviceAccounts/0/role/name"),
            "r-${self.shortUid}");
}

TEST(Eksctl, UniqueNamesLeaveLabelsTagsAndOtherWordsAlone) {
  const auto imported = group(
      "labels: {role.name: a}, tags: {role.name: a}, amiFamily: AmazonLinux2, "
      "overrideBootstrapCommand: pull demos",
      {.uniqueNames = true});
  EXPECT_EQ(imported.group("/labels/role.name"), "a");
  EXPECT_EQ(imported.group("/tags/role.name"), "a");
}

TEST(Eksctl, RefusesCommandsThatCannotWorkOnANode) {
  for (const auto* fields : {"overrideBootstrapCommand: bootstrap.sh",
                             "preBootstrapCommands: [. /etc/eksctl/kubelet.env]"}) {
    EXPECT_THAT(group(fields).problems, ElementsAre(HasSubstr("BootstrapCommand"))) << fields;
  }
}

TEST(Eksctl, ReadsTheMemoryOfASelectorInGibibytes) {
  for (const auto* memory : {"4", "4GiB", "'4 gib'", "4096MiB"}) {
    EXPECT_EQ(group(fmt::format("instanceSelector: {{memory: {}}}", memory))
                  .group("/instanceSelector/memoryMiB"),
              4096);
  }
  EXPECT_THAT(group("instanceSelector: {memory: lots}").problems, ElementsAre(HasSubstr("8GiB")));
}

TEST(Eksctl, ADottedKeyDoesNotPassForANestedOne) {
  EXPECT_THAT(cluster("vpc: {cidr: 10.1.0.0/16}\nvpc.cidr: 10.2.0.0/16").problems,
              ElementsAre(StartsWith("f:5:1: vpc.cidr: not supported")));
}

TEST(Eksctl, AMisspeltFieldIsNeverOnlyAWarning) {
  EXPECT_THAT(group("desiredCapacty: 3", {.ignoreUnsupported = true}).problems,
              ElementsAre(HasSubstr("did you mean \"desiredCapacity\"?")));
}

TEST(Eksctl, RestatedDefaultsAndBlanksPass) {
  const auto spelt = cluster(R"(
addonsConfig: {}
cloudWatch: {clusterLogging: {}}
iam: {vpcResourceControllerPolicy: true, serviceAccounts: []}
kubernetesNetworkConfig: {ipFamily: IPv4}
privateCluster: {enabled: no, skipEndpointCreation: false}
vpc: {autoAllocateIPv6: False, manageSharedNodeSecurityGroupRules: true}
nodeGroups: []
managedNodeGroups:
- {name: g, ami: auto, disableIMDSv1: true, disablePodIMDS: false, instanceSelector: {},
   instanceTypes: [], releaseVersion: "", ssh: {allow: false, publicKeyPath: ""}, labels: {},
   securityGroups: {withLocal: null}, iam: {withAddonPolicies: {albIngress: false, ebs: false}}})");
  EXPECT_EQ(spelt.config(""), group("").config(""));
  EXPECT_THAT(spelt.warnings, IsEmpty());
}

TEST(Eksctl, AValueOfTheWrongShapeIsReportedOnce) {
  for (const auto* body :
       {"vpc: [a]", "vpc: {nat: Single}", "managedNodeGroups: {name: g}", "addons: [coredns]",
        "iam: {withOIDC: maybe}", "vpc: {nat: {gateway: Twice}}",
        "managedNodeGroups: [{name: g, labels: [a]}]", "managedNodeGroups: [{minSize: two}]",
        "cloudWatch: {clusterLogging: {enableTypes: api}}"}) {
    EXPECT_THAT(cluster(body).problems, ElementsAre(HasSubstr("expected"))) << body;
  }
}

TEST(Eksctl, ManifestFieldsKeepTheLinesTheyCameFrom) {
  const auto imported = cluster(
      "nodeGroups: [{name: a}]\nmanagedNodeGroups:\n- name: b\n"
      "  volumeSize: 1\n  instanceTypes:\n  - x\n  - y");
  const auto lineOf = [&](const std::string& path) {
    return imported.documents.at(0).positionOf("spec.config." + path).line;
  };
  EXPECT_EQ(lineOf("clusterName"), 3);
  EXPECT_EQ(lineOf("nodeGroups[1].volume.size"), 7);
  EXPECT_EQ(lineOf("nodeGroups[1].instanceTypes[1]"), 10);
  EXPECT_EQ(lineOf("nodeGroups[1].max"), 6);
}

TEST(Eksctl, TextStaysText) {
  for (const auto* text : {"${a.b}", "${self.uid}", "$${a.b}", "$$${X}", "${X}", "${a.", "$"}) {
    const auto imported =
        group(fmt::format("preBootstrapCommands: ['{0}'], instanceName: '{0}', "
                          "iam: {{attachPolicy: {{Id: '{0}'}}}}",
                          text));
    EXPECT_EQ(imported.group("/preBootstrapCommands/0"), Json(std::string("#!/bin/bash\n") + text));
    EXPECT_EQ(imported.group("/tags/Name"), text);
    EXPECT_EQ(imported.group("/role/inlinePolicy/Id"), text);
  }
}

TEST(Eksctl, EveryClusterNameGivesAResourceNameOfItsOwn) {
  std::set<std::string> seen;
  for (const auto& name : std::vector<std::string>{"my-a", "My-A", "my_a", "my-a-", "self", "var",
                                                   std::string(99, 'a'), std::string(100, 'a')}) {
    const auto imported = cluster("", {}, "name: " + name);
    const auto chosen = plainText(imported.at("/metadata/name"));
    EXPECT_TRUE(checkName(chosen)) << chosen;
    EXPECT_TRUE(seen.insert(chosen).second) << chosen;
    EXPECT_EQ(imported.config("/clusterName"), Json(name));
    EXPECT_EQ(imported.warnings.empty(), name == "my-a") << name;
  }
}

TEST(Eksctl, UsesSubnetsThatExist) {
  const auto imported = cluster(R"(
vpc: {id: vpc-1, cidr: 10.9.0.0/16, subnets: {private: {one: {id: subnet-1}, two: {id: subnet-2}}}}
managedNodeGroups:
- {name: g, privateNetworking: true, subnets: [two, subnet-3], ssh: {publicKeyName: k}})");
  EXPECT_EQ(imported.config("/network"),
            yaml("{vpcId: vpc-1, privateSubnetIds: [subnet-1, subnet-2]}"));
  EXPECT_EQ(imported.group("/subnetIds"), yaml("[subnet-2, subnet-3]"));
  EXPECT_EQ(imported.group("/ssh"), yaml("{keyName: k, sourceCidrs: [10.9.0.0/16]}"));
  EXPECT_THAT(cluster("vpc: {subnets: {public: {one: {cidr: 10.0.0.0/24}}}}").problems,
              ElementsAre(HasSubstr("vpc.subnets.public.one: not supported")));
}

TEST(Eksctl, OpensSshOnlyIfItIsAllowed) {
  EXPECT_EQ(group("ssh: {publicKeyName: k, allow: false}").group("/ssh"), yaml("keyName: k"));
  EXPECT_EQ(group("ssh: {publicKeyName: k, sourceSecurityGroupIds: [sg-1]}").group("/ssh"),
            yaml("{keyName: k, sourceSecurityGroupIds: [sg-1]}"));
  EXPECT_EQ(group("ssh: {publicKeyName: k}").group("/ssh/sourceCidrs"), yaml("[0.0.0.0/0]"));
}

TEST(Eksctl, ASelfManagedGroupMixesSpotAndOnDemand) {
  const auto with = [](const std::string& fields) {
    return cluster(
        "nodeGroups: [{name: g, instanceType: mixed, instancesDistribution: {instanceTypes: "
        "[t3.small], " +
        fields + "}}]");
  };
  EXPECT_EQ(with("onDemandPercentageAboveBaseCapacity: 0").group("/spot"), true);
  EXPECT_EQ(
      with("onDemandPercentageAboveBaseCapacity: 50, onDemandBaseCapacity: 1, maxPrice: 0.017")
          .group("/selfManaged"),
      yaml("{onDemandPercent: 50, onDemandBase: 1, spotMaxPrice: '0.017'}"));
}

TEST(Eksctl, ReadsBothFormsOfTaints) {
  const auto expected = yaml("[{key: a, value: 'true', effect: NoSchedule}]");
  EXPECT_EQ(group("taints: {a: 'true:NoSchedule'}").group("/taints"), expected);
  EXPECT_EQ(group("taints: [{key: a, value: true, effect: NoSchedule}]").group("/taints"),
            expected);
}

TEST(Eksctl, AddsWellKnownPoliciesToTheUsersOwn) {
  const auto role = group(
                        "iam: {attachPolicy: {Statement: {Sid: mine}}, attachPolicyARNs: [own], "
                        "withAddonPolicies: {ebs: true, fsx: true}}")
                        .group("/role");
  EXPECT_EQ(role.at("policies"), yaml("[own, service-role/AmazonEBSCSIDriverPolicy]"));
  EXPECT_EQ(role.at_pointer("/inlinePolicy/Statement/0"), yaml("Sid: mine"));
  EXPECT_EQ(role.at_pointer("/inlinePolicy/Statement/1"),
            yaml("{Effect: Allow, Action: ['fsx:*'], Resource: '*'}"));
}

TEST(Eksctl, ADriverGetsItsRoleOnlyWithOidc) {
  const std::string addons = "addons: [{name: aws-ebs-csi-driver}]\n";
  EXPECT_EQ(cluster(addons).config("/addons/0/role"), nullptr);
  EXPECT_EQ(cluster(addons + "iam: {withOIDC: true}").config("/addons/0/role"),
            yaml("policies: [service-role/AmazonEBSCSIDriverPolicy]"));
}

TEST(Eksctl, GathersPodIdentitiesFromBothPlaces) {
  EXPECT_EQ(
      cluster(R"(
iam:
  podIdentityAssociations:
    - {namespace: a, serviceAccountName: b, roleARN: "arn:aws:iam::111122223333:role/r"}
addons:
- name: x
  podIdentityAssociations: [{namespace: c, serviceAccountName: d, permissionPolicyARNs: [p]}])")
          .config("/podIdentities"),
      yaml(R"([{namespace: a, serviceAccount: b, role: {arn: "arn:aws:iam::111122223333:role/r"}},
                     {namespace: c, serviceAccount: d, role: {policies: [p]}}])"));
}

TEST(Eksctl, AnAccessScopeIsNeverWidened) {
  const auto with = [](const std::string& scope) {
    return cluster(
        "accessConfig: {accessEntries: [{principalARN: 'arn:a', accessPolicies: "
        "[{policyARN: p, accessScope: {" +
            scope + "}}]}]}",
        {.ignoreUnsupported = true});
  };
  EXPECT_EQ(with("type: namespace, namespaces: [a]").config("/access/entries/0/policies"),
            yaml("[{policy: p, namespaces: [a]}]"));
  for (const auto* scope : {"", "type: namespace", "type: namespace, namespaces: []"}) {
    EXPECT_THAT(with(scope).problems, ElementsAre(HasSubstr("accessScope.type: expected")));
  }
}

TEST(Eksctl, DerivesBottlerocketSettings) {
  EXPECT_EQ(group("amiFamily: bottlerocket, maxPodsPerNode: 9, ssh: {publicKeyName: k}, "
                  "bottlerocket: {settings: {kubernetes: {a: b}}}")
                .group("/bottlerocket"),
            yaml("{kubernetes: {a: b, max-pods: 9}, host-containers: {admin: {enabled: true}}}"));
}

TEST(Eksctl, PutsAnOverridingCommandAfterTheOthers) {
  const std::string fields =
      "amiFamily: AmazonLinux2, ami: ami-1, preBootstrapCommands: "
      "[echo bivy-part], overrideBootstrapCommand: bootstrap.sh demo";
  EXPECT_EQ(group(fields).group("/userData"),
            "MIME-Version: 1.0\nContent-Type: multipart/mixed; boundary=\"bivy-part-0\"\n"
            "\n--bivy-part-0\nContent-Type: text/x-shellscript\n\n#!/bin/bash\necho bivy-part"
            "\n--bivy-part-0\nContent-Type: text/x-shellscript\n\n#!/bin/bash\nbootstrap.sh demo"
            "\n--bivy-part-0--\n");
  EXPECT_THAT(group(fields, {.uniqueNames = true}).problems,
              ElementsAre(HasSubstr("would join another")));
  EXPECT_THAT(plainText(group("maxPodsPerNode: 9").group("/userData")),
              AllOf(HasSubstr("application/node.eks.aws"), HasSubstr(R"({"maxPods":9})")));
}

TEST(TestSys, WritesTheAgentsDefaults) {
  const Imported imported(resource("c", "eks-provider", "clusterName: c, version: v1.30.2") +
                          resource("n", "ec2-provider", "clusterName: c, assumeRole: ~"));
  EXPECT_EQ(imported.at("/metadata/namespace"), "testsys");
  EXPECT_EQ(imported.config("/region"), "us-west-2");
  EXPECT_EQ(imported.config("/version"), "1.30");
  EXPECT_EQ(imported.config("/network"), yaml("{cidr: 192.168.0.0/16, zones: 3}"));
  EXPECT_EQ(imported.config("/count", 1), 2);
  EXPECT_EQ(imported.at("/spec/config/cluster", 1), yaml("{name: c, family: bottlerocket}"));
}

TEST(TestSys, KeepsAResourcesRelationsButNotItsSecrets) {
  const Imported imported(R"(
apiVersion: testsys.system/v1
kind: Resource
metadata: {name: c, labels: {testsys/arch: arm}}
spec:
  dependsOn: [a]
  conflictsWith: [b]
  destructionPolicy: onTestSuccess
  agent:
    name: eks-provider
    timeout: 90
    secrets: {awsCredentials: other-account}
    configuration: {clusterName: c, creationPolicy: never, assumeRole: "arn:r"})");
  EXPECT_EQ(imported.at("/metadata"), yaml("{name: c, labels: {testsys/arch: arm}}"));
  EXPECT_EQ(imported.at("/spec"), yaml(R"(
    {provider: eks, dependsOn: [a], conflictsWith: [b], destructionPolicy: onTestSuccess,
     timeout: 90s,
     config: {clusterName: c, creationPolicy: never, assumeRole: "arn:r", region: us-west-2}})"));
  EXPECT_THAT(imported.problems, ElementsAre(HasSubstr("spec.agent.secrets: not supported")));
}

TEST(TestSys, OnlyWholeValuesAreReferences) {
  const Imported imported(
      resource("c.1", "eks-provider", "clusterName: c") +
      resource("n", "ec2-provider",
               "clusterName: '${c.1.clusterName}', instanceProfileArn: 'a${c.region}', "
               "securityGroups: '${c.clustersharedSg}', subnetIds: ['${c.clustersharedSg}']"));
  EXPECT_EQ(imported.at("/spec/config/cluster/name", 1),
            Json("${" + plainText(imported.at("/metadata/name")) + ".clusterName}"));
  EXPECT_EQ(imported.at("/spec/config/instanceProfile", 1), "a$${c.region}");
  EXPECT_EQ(imported.config("/securityGroups", 1), "${c.securityGroups}");
  EXPECT_EQ(imported.config("/subnetIds/0", 1), "${c.clusterSg}");
}

TEST(TestSys, SaysWhenATemplateWasNotFilledIn) {
  for (const auto& text : {resource("${NAME}-nodes", "ec2-provider", ""),
                           resource("c", "eks-provider", "clusterName: c, version: '${NAME}'"),
                           resource("n", "ec2-provider", R"(endpoint: '\${${NAME}.endpoint}')")}) {
    EXPECT_THAT(Imported(text).problems,
                ElementsAre(HasSubstr("${NAME} is a shell variable that was not filled in")));
  }
  EXPECT_THAT(Imported(resource("n", "ec2-provider", R"(endpoint: '\${c.endpoint}')")).problems,
              ElementsAre(HasSubstr("meant for a shell")));
}

TEST(TestSys, RefusesOtherAgentsByName) {
  const auto text = resource("c", "eks-provider", "clusterName: c") +
                    resource("n", "x, image: r/ecs-resource-agent", "");
  EXPECT_THAT(Imported(text).problems, ElementsAre(HasSubstr("ecs-resource-agent")));
  EXPECT_EQ(Imported(text, {.ignoreUnsupported = true}).documents.size(), 1);
  EXPECT_EQ(Imported(resource("n", "x, image: r/ec2-resource-agent", "")).at("/spec/provider"),
            "ec2");
}

TEST(Eksctl, MakesAResourceOfTheKarpenterSection) {
  const auto imported = cluster(
      "iam: {withOIDC: true}\nkarpenter: {version: v1.8.2, withSpotInterruptionQueue: true}");
  const auto name = plainText(imported.at("/metadata/name"));
  EXPECT_EQ(imported.at("/metadata/name", 1), Json(name + "-karpenter"));
  EXPECT_EQ(imported.config("/clusterName", 1), Json("${" + name + ".clusterName}"));
  EXPECT_EQ(imported.config("/pool", 1), false);
  EXPECT_EQ(imported.config("/controller", 1),
            yaml("{version: 1.8.2, identity: irsa, interruptionQueue: true}"));
  EXPECT_EQ(cluster("karpenter: {version: 1.8.2}", {.namesOnly = true}).documents.size(), 2);
  EXPECT_EQ(cluster("karpenter: {}").documents.size(), 1);
  EXPECT_THAT(cluster("karpenter: {version: v0.20.0}").problems,
              ElementsAre(HasSubstr("karpenter.version: not supported")));
}

TEST(TestSys, MapsTheKarpenterAgent) {
  const auto text =
      resource("c", "eks-provider", "clusterName: demo") +
      resource("n", "x, image: r/ec2-karpenter-resource-agent",
               "clusterName: demo, nodeAmi: ami-1, clusterSg: '${c.clustersharedSg}', endpoint: e, "
               "deviceMappings: [{name: /dev/xvdb, volumeType: gp2, volumeSize: 40, "
               "deleteOnTermination: true}]");
  const Imported imported(text);
  EXPECT_EQ(imported.at("/spec/provider", 1), "karpenter");
  EXPECT_EQ(imported.config("/securityGroups", 1), yaml("['${c.clusterSg}']"));
  EXPECT_EQ(imported.config("/amiFamily", 1), "Bottlerocket");
  EXPECT_EQ(imported.config("/blockDevices", 1),
            yaml("[{device: /dev/xvdb, size: 40, type: gp2}]"));
  EXPECT_EQ(Imported(text, {.uniqueNames = true}).config("/clusterName", 1), "${c.clusterName}");
}

TEST(TestSys, ReadsAnEncodedEksctlFile) {
  // {metadata: {name: a}} and {metadata: {name: a}, outpost: 1}
  const auto with = [](const std::string& encoded) {
    return Imported(resource("c", "eks-provider", "encodedConfig: " + encoded));
  };
  EXPECT_EQ(with("e21ldGFkYXRhOiB7bmFtZTogYX19").config("/clusterName"), "a");
  EXPECT_THAT(with("e21ldGFkYXRhOiB7bmFtZTogYX0sIG91dHBvc3Q6IDF9").problems,
              ElementsAre(AllOf(StartsWith("f:5:"), HasSubstr("encodedConfig.outpost: not supp"))));
  for (const auto* bad : {"not base64!", "YWJj-ZGVm", "/w=="}) {
    EXPECT_THAT(with(bad).problems, ElementsAre(HasSubstr("expected UTF-8 text in base64"))) << bad;
  }
}

TEST(TestSys, MergedUserDataStaysText) {
  const Imported imported(
      resource("n", "ec2-provider",
               "clusterName: c, customUserData: {merge: {encoded_userdata: YSA9ICIke2IuY30i}}"));
  EXPECT_THAT(plainText(imported.config("/userData")), StartsWith("a = \"${b.c}\"\n"));
}

TEST(Import, OnlyNamesMatterToDestroy) {
  const Imported imported(
      resource("c", "eks-provider", "regoin: '${X}'") + resource("n", "ecs-provider", ""),
      {.namesOnly = true});
  EXPECT_THAT(imported.problems, IsEmpty());
  EXPECT_THAT(imported.warnings, IsEmpty());
  EXPECT_EQ(imported.documents.size(), 1);
  EXPECT_THAT(cluster("karpenter: 1", {.namesOnly = true}).problems, IsEmpty());
  EXPECT_THAT(cluster("", {.namesOnly = true}, "").problems, Not(IsEmpty()));
}

TEST(UniqueNames, ApplyToClustersThatMayBeMade) {
  const auto nameOf = [](const std::string& config) {
    return Imported(manifest("eks", config), {.uniqueNames = true}).at("/spec/config/clusterName");
  };
  EXPECT_EQ(nameOf("clusterName: a"), "a-${self.shortUid}");
  EXPECT_EQ(nameOf("clusterName: a, creationPolicy: ifNotExists"), "a-${self.shortUid}");
  EXPECT_EQ(nameOf("clusterName: a, creationPolicy: never"), "a");
  EXPECT_EQ(nameOf("clusterName: 'a-${self.shortUid}'"), "a-${self.shortUid}");
  EXPECT_EQ(nameOf("clusterName: " + std::string(100, 'a')),
            Json(std::string(87, 'a') + "-${self.shortUid}"));
  EXPECT_EQ(nameOf(""), nullptr);
}

TEST(UniqueNames, InstancesFollowTheirCluster) {
  const Imported imported(
      fmt::format("[{}, {}, {}]", manifest("ec2", "cluster: {name: a}"),
                  manifest("ec2", "cluster: {name: b}"), manifest("eks", "clusterName: a")),
      {.uniqueNames = true});
  EXPECT_EQ(imported.at("/0/spec/config/cluster/name"), "${eks.clusterName}");
  EXPECT_EQ(imported.at("/1/spec/config/cluster/name"), "b");
}

TEST(YamlWriter, WhatItWritesReadsBackTheSame) {
  JsonArray documents{
      {{"numbers", {1, -2.5, true, nullptr}}, {"list", JsonArray{}}, {"mapping", JsonObject{}}}};
  for (const auto* text :
       {"", "1.30", "1.29", "true", "null", "~", "<<", "a: b", "# a", " a ", "*", "a\nb", "a\n",
        " a\n\n", "a \nb\r\n", "---", "é😀", "\x01\t", "${a.b}"}) {
    documents.push_back(JsonObject{{text, text}});
  }
  JsonArray read;
  const auto written = readYaml("f", writeYaml(documents));
  for (const auto& document : written.value()) read.push_back(document.root);
  EXPECT_EQ(read, documents);
}

TEST(YamlWriter, QuotesWhatOlderReadersWouldType) {
  EXPECT_EQ(writeYaml({JsonObject{{"a", "No"}, {"b", "012"}, {"c", "plain"}}}),
            "a: \"No\"\nb: \"012\"\nc: plain\n");
}

}  // namespace
}  // namespace bivy::import
