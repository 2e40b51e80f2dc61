// The tables in docs/import.md list exactly the fields that the translators ask for.

#include "agents/import/eksctl.hpp"
#include "agents/import/testsys.hpp"

#include <gmock/gmock.h>
#include <boost/algorithm/string/replace.hpp>

#include <fstream>

namespace bivy::import {
namespace {

using Tables = std::map<std::string, std::set<std::string>>;

/// Returns what is in backquotes in the first column, under each "### X fields".
Tables documented() {
  std::ifstream page(BIVY_SOURCE_DIR "/docs/import.md");
  Tables tables;
  std::string heading;
  for (std::string line; std::getline(page, line);) {
    if (line.starts_with('#')) heading = line.ends_with(" fields") ? line.substr(4) : "";
    if (heading.empty() || !line.starts_with("| `")) continue;
    std::istringstream cell(line.substr(0, line.find('|', 1)));
    for (std::string name; std::getline(cell, name, '`') && std::getline(cell, name, '`');) {
      tables[heading].insert(name);
    }
  }
  return tables;
}

/// Files each innermost path under the first table whose marker it holds, less all up to that.
void collect(const char* yaml, std::vector<Document> (*translate)(const Field&),
             const std::vector<std::pair<std::string, std::string>>& markers, Tables& tables) {
  const auto document = readYaml("skeleton", yaml).value().front();
  Context context;
  Source source(document, context);
  ASSERT_FALSE(translate(source.root()).empty());

  std::set<std::string> paths;
  for (const auto& path : source.requestedPaths())
    paths.insert(boost::replace_all_copy(path, "[0]", "[]"));
  for (const auto& path : paths) {
    const auto isInside = [&](const std::string& other) {
      return other.starts_with(path + '.') || other.starts_with(path + '[');
    };
    if (std::ranges::any_of(paths, isInside)) continue;
    const auto& [marker, table] = *std::ranges::find_if(
        markers, [&](const auto& each) { return path.find(each.first) != std::string::npos; });
    tables[table + " fields"].insert(path.substr(path.find(marker) + marker.size()));
  }
}

TEST(ImportDocs, ListEveryFieldThatIsReadAndNoOther) {
  Tables read;
  // One item in every list of mappings. A list that is missing here shows as a field of its own.
  collect(
      R"(
    kind: ClusterConfig
    metadata: {name: a}
    vpc: {subnets: {public: {NAME: {id: a}}, private: {NAME: {id: b}}}}
    iam: {withOIDC: true, podIdentityAssociations: [{}], serviceAccounts: [{}]}
    iamIdentityMappings: [{}]
    identityProviders: [{}]
    accessConfig: {accessEntries: [{accessPolicies: [{}]}]}
    addons: [{}]
    capabilities: [{}]
    remoteNetworkConfig: {remoteNodeNetworks: [{}], remotePodNetworks: [{}]}
    karpenter: {version: 1.0.0}
    fargateProfiles: [{selectors: [{}]}]
    nodeGroups:
    - <<: &group
        taints: [{}]
        additionalVolumes: [{}]
        nodeRepairConfig: {nodeRepairConfigOverrides: [{}]}
      asgMetricsCollection: [{}]
    managedNodeGroups: [*group])",
      eksctl::translate,
      {{"wellKnownPolicies.", "Well-known policy"},
       {"podIdentityAssociations[].", "Pod Identity"},
       {"serviceAccounts[].", "Service account"},
       {"iamIdentityMappings[].", "Identity mapping"},
       {"identityProviders[].", "Identity provider"},
       {"capabilities[].", "Capability"},
       {"addons[].", "Add-on"},
       {"accessEntries[].", "Access entry"},
       {"additionalVolumes[].", "Additional volume"},
       {"nodeRepairConfig.", "Node repair"},
       {"odeGroups[].", "Node group"},
       {"", "Cluster"}},
      read);
  collect("{kind: Resource, metadata: {name: a}, spec: {agent: {name: eks-provider}}}",
          testsys::translate, {{"configuration.", "eks agent"}, {"", "Resource"}}, read);
  collect("{kind: Resource, metadata: {name: a}, spec: {agent: {name: ec2-provider}}}",
          testsys::translate, {{"configuration.", "ec2 agent"}, {"", "Resource"}}, read);
  collect(R"({kind: Resource, metadata: {name: a},
              spec: {agent: {name: ec2-karpenter-provider, configuration: {deviceMappings: [{}]}}}})",
          testsys::translate, {{"configuration.", "karpenter agent"}, {"", "Resource"}}, read);

  auto tables = documented();
  EXPECT_EQ(tables.size(), read.size());
  for (const auto& [table, fields] : read) {
    std::vector<std::string> differing;
    std::ranges::set_symmetric_difference(tables[table], fields, std::back_inserter(differing));
    EXPECT_EQ(fmt::to_string(fmt::join(differing, " ")), "") << table;
  }
}

}  // namespace
}  // namespace bivy::import
