#include "agents/kube/gates/demand.hpp"

#include <charconv>
#include <cmath>

namespace bivy::gates {
namespace {

using kube::itemsAt;
using kube::textAt;
using kube::valueAt;

const kube::Type kPodTemplates{"v1", "PodTemplate", "podtemplates"};

constexpr double kOne = 1000;
constexpr double kMebibyte = kOne * 1024 * 1024;
/// A double holds every whole number up to this one.
constexpr double kLargest = 1e15;

/// Parses a quantity, whose form the API server has checked.
double parseQuantity(std::string_view text) {
  double number = 0;
  const auto* end = std::from_chars(text.begin(), text.end(), number).ptr;
  const std::string_view suffix(end, text.end());
  constexpr std::string_view kPrefixes = "num kMGTPE";
  const auto place = kPrefixes.find(suffix.empty() ? ' ' : suffix == "Ki" ? 'k' : suffix.front());
  if (place == std::string_view::npos) return 0;
  const auto power = static_cast<double>(place) - static_cast<double>(kPrefixes.find(' '));
  return std::round(number * std::pow(suffix.ends_with('i') ? 1024 : 1000, power) * kOne);
}

Amounts amountsAt(const Json& object, std::string_view pointer) {
  Amounts amounts;
  for (const auto& [name, text] : readAt<StringMap>(object, pointer)) {
    amounts[name] = parseQuantity(text);
  }
  return amounts;
}

void add(Amounts& sum, const Amounts& more, double times = 1) {
  for (const auto& [name, amount] : more) sum[name] += amount * times;
}

void raiseTo(Amounts& amounts, const Amounts& least) {
  for (const auto& [name, amount] : least) amounts[name] = std::max(amounts[name], amount);
}

/// A limit stands in for a request that is missing.
Amounts requestsOfContainer(const Json& container) {
  auto requests = amountsAt(container, "/resources/requests");
  requests.merge(amountsAt(container, "/resources/limits"));
  return requests;
}

/// Counts requests as the scheduler does. Init containers run in turn, beside earlier sidecars.
Amounts requestsOfPod(const Json& spec) {
  Amounts running;
  Amounts peak;
  for (const auto& container : itemsAt(spec, "/initContainers")) {
    auto starting = running;
    add(starting, requestsOfContainer(container));
    raiseTo(peak, starting);
    if (textAt(container, "/restartPolicy") == "Always") running = std::move(starting);
  }
  for (const auto& container : itemsAt(spec, "/containers")) {
    add(running, requestsOfContainer(container));
  }
  raiseTo(peak, running);
  // What the pod requests as a whole takes precedence, and its limits come last.
  auto requests = amountsAt(spec, "/resources/requests");
  requests.merge(peak);
  requests.merge(amountsAt(spec, "/resources/limits"));
  add(requests, amountsAt(spec, "/overhead"));
  return requests;
}

struct Taint {
  std::string key;
  std::string value;
  std::string effect;
};
BOOST_DESCRIBE_STRUCT(Taint, (), (key, value, effect))

bool tolerates(const PodSet& pods, const Taint& taint) {
  return taint.effect == "PreferNoSchedule" ||
         std::ranges::any_of(pods.tolerations, [&](const Toleration& each) {
           return (each.key.empty() || each.key == taint.key) &&
                  (each.effect.empty() || each.effect == taint.effect) &&
                  (each.operator_ == "Exists" || each.value == taint.value);
         });
}

struct Node {
  explicit Node(const Json& node)
      : metadata(kube::metadataOf(node)),
        ready(isTrue(kube::conditionsOf(node), "Ready") && !metadata.deletionTimestamp),
        cordoned(valueAt(node, "/spec/unschedulable") == true),
        taints(readAt<std::vector<Taint>>(node, "/spec/taints")),
        free(amountsAt(node, "/status/allocatable")) {}

  /// Returns why the node takes none of these pods, however much room it has.
  std::optional<std::string> objectionTo(const PodSet& pods) const {
    if (!ready) return "is not Ready";
    if (cordoned) return "is cordoned";
    for (const auto& taint : taints) {
      if (!tolerates(pods, taint)) return "has the taint " + taint.key;
    }
    for (const auto& [key, value] : pods.nodeSelector) {
      if (!metadata.labels.contains(key) || metadata.label(key) != value) {
        return fmt::format("lacks the label {}={}", key, value);
      }
    }
    return std::nullopt;
  }

  /// Subtracts the pods that fit from `pods.count`, and returns why the node takes no more.
  std::string take(PodSet& pods) {
    if (auto objection = objectionTo(pods)) return *std::move(objection);
    auto needs = pods.requests;
    needs["pods"] = kOne;
    auto count = static_cast<double>(pods.count);
    std::string scarce;
    for (const auto& [name, amount] : needs) {
      if (amount <= 0 || std::max(free[name], 0.0) / amount >= count) continue;
      count = std::floor(std::max(free[name], 0.0) / amount);
      scarce = name;
    }
    add(free, needs, -count);
    pods.count -= static_cast<std::int64_t>(count);
    return "has too little " + scarce;
  }

  kube::Metadata metadata;
  bool ready;
  bool cordoned;
  std::vector<Taint> taints;
  Amounts free;
};

/// Places the pod sets in order, each on the first nodes with room. Returns why one does not fit.
std::optional<std::string> placePods(std::vector<PodSet> podSets, std::vector<Node> nodes) {
  for (auto& pods : podSets) {
    std::string why;
    for (auto& node : nodes) {
      why = fmt::format("{} {}", node.metadata.name, node.take(pods));
    }
    if (pods.count == 0) continue;
    return fmt::format("{} of its pods would not fit on the {} that joined: {}", pods.count,
                       nodes.size() == 1 ? "node" : fmt::format("{} nodes", nodes.size()), why);
  }
  return std::nullopt;
}

/// Subtracts the pods on a node, such as those of DaemonSets, except the request's own.
Result<> subtractPods(const kube::Client& client, Node& node, const kube::Key& request) {
  const kube::Query query{.fields =
                              fmt::format("{},spec.nodeName={}", kLivePods, node.metadata.name)};
  BIVY_TRY(client.forEach(kube::kPods, query, [&](const Json& pod) {
    const auto metadata = kube::metadataOf(pod);
    if (kube::Key{metadata.namespace_, consumedRequest(metadata)} == request) return;
    add(node.free, requestsOfPod(valueAt(pod, "/spec")), -1);
    node.free["pods"] -= kOne;
  }));
  return {};
}

}  // namespace

Result<Demand> Demand::of(const kube::Client& client, const Json& request) {
  Demand demand;
  for (const auto& item : itemsAt(request, "/spec/podSets")) {
    auto& pods = demand.podSets.emplace_back();
    pods.count = std::max(readAt<int>(item, "/count"), 0);
    const kube::Key key{textAt(request, "/metadata/namespace"),
                        textAt(item, "/podTemplateRef/name")};
    const auto found = key.name.empty() ? std::nullopt : BIVY_TRY(client.find(kPodTemplates, key));
    if (!found) {
      demand.incomplete = {"NoPodTemplate",
                           fmt::format("the PodTemplate \"{}\" does not exist", key.name)};
      continue;
    }
    const auto& spec = valueAt(*found, "/template/spec");
    pods.requests = requestsOfPod(spec);
    pods.nodeSelector = readAt<StringMap>(spec, "/nodeSelector");
    pods.tolerations = readAt<std::vector<Toleration>>(spec, "/tolerations");
    pods.isAgent = kube::metadataOf(valueAt(*found, "/template")).labels.contains(kTaskLabel);
  }
  return demand;
}

std::int64_t Demand::podCount() const {
  std::int64_t count = 0;
  for (const auto& pods : podSets) count += pods.count;
  return count;
}

JsonObject Demand::totalRequests() const {
  Amounts sum;
  for (const auto& pods : podSets) add(sum, pods.requests, static_cast<double>(pods.count));
  JsonObject total;
  for (const auto& [name, amount] : sum) {
    const bool inBytes =
        name == "memory" || name == "ephemeral-storage" || name.starts_with("hugepages-");
    // A reference can hold neither a dot nor a slash.
    auto word = name;
    std::ranges::replace_if(word, [](char c) { return c == '.' || c == '/'; }, '_');
    total[word] = static_cast<std::int64_t>(
        std::min(std::ceil(amount / (inBytes ? kMebibyte : kOne)), kLargest));
  }
  return total;
}

Result<std::optional<std::string>> shortfallOf(const kube::Client& client, Demand demand,
                                               const kube::Key& request,
                                               const std::string& resource) {
  if (demand.incomplete) return demand.incomplete->message;
  const auto selector = fmt::format("{}={}", kNodeLabel, resource);
  std::vector<Node> nodes;
  BIVY_TRY(client.forEach(kube::kNodes, {.labels = selector},
                          [&](const Json& node) { nodes.emplace_back(node); }));
  if (nodes.empty()) return fmt::format("no node with the label {} has joined", selector);

  // The pods that are hardest to place go first: those that need devices, and then the largest.
  std::ranges::sort(demand.podSets, std::greater(), [](const PodSet& pods) {
    auto requests = pods.requests;
    const auto cpu = requests["cpu"];
    const auto memory = requests["memory"];
    return std::tuple(requests.size(), pods.nodeSelector.size(), cpu, memory);
  });
  // This first try spares a listing for each node while the nodes are too few.
  if (auto misfit = placePods(demand.podSets, nodes)) return misfit;
  for (auto& node : nodes) BIVY_TRY(subtractPods(client, node, request));
  return placePods(std::move(demand.podSets), std::move(nodes));
}

}  // namespace bivy::gates
