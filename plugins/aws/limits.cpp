#include "plugins/aws/limits.hpp"

#include <algorithm>
#include <array>
#include <cctype>
#include <ranges>

namespace bivy::aws {
namespace {

struct VolumeLimits {
  std::string_view type;
  int leastSize;
  int mostSize;
  /// These three are zero for a type that takes no iops.
  int leastIops;
  int mostIops;
  int mostIopsPerGib;
};

constexpr int kGp3BaselineIops = 3000;
constexpr int kIopsPerThroughput = 4;
constexpr std::array<VolumeLimits, 7> kVolumeLimits{
    {{"gp2", 1, 16384, 0, 0, 0},
     {"gp3", 1, 65536, kGp3BaselineIops, 80000, 500},
     {"io1", 4, 16384, 100, 64000, 50},
     {"io2", 4, 65536, 100, 256000, 1000},
     {"st1", 125, 16384, 0, 0, 0},
     {"sc1", 125, 16384, 0, 0, 0},
     {"standard", 1, 1024, 0, 0, 0}}};

Result<> checkIops(const VolumeRequest& volume, const VolumeLimits& limits,
                   const std::string& field) {
  const bool isGp3 = volume.type == "gp3";
  if (!volume.iops) {
    return limits.mostIops == 0 || isGp3 ? Result<>()
                                         : invalidField(field, "is needed for io1 and io2");
  }
  const int iops = *volume.iops;
  if (limits.mostIops == 0) return invalidField(field, "is only for gp3, io1 and io2");
  if (iops < limits.leastIops || iops > limits.mostIops) {
    return invalidField(
        field, fmt::format("{} takes {} to {}", volume.type, limits.leastIops, limits.mostIops));
  }
  if (!volume.size || iops <= *volume.size * limits.mostIopsPerGib ||
      (isGp3 && iops == kGp3BaselineIops)) {
    return {};
  }
  return invalidField(field, fmt::format("{} takes at most {} for each GiB; raise size",
                                         volume.type, limits.mostIopsPerGib));
}

bool isAlphanumeric(char letter) { return std::isalnum(static_cast<unsigned char>(letter)) != 0; }

/// Letters and digits, with any of `inner` between them.
bool isWord(std::string_view text, std::string_view inner) {
  return !text.empty() && isAlphanumeric(text.front()) && isAlphanumeric(text.back()) &&
         std::ranges::all_of(text, [&](char letter) {
           return isAlphanumeric(letter) || inner.find(letter) != std::string_view::npos;
         });
}

bool isName(std::string_view text) {
  constexpr std::size_t kLongest = 63;
  return text.size() <= kLongest && isWord(text, "-_.");
}

bool isDomain(std::string_view text) {
  constexpr std::size_t kLongest = 253;
  const auto isCapital = [](char letter) { return letter >= 'A' && letter <= 'Z'; };
  const auto isLabel = [](const auto& label) { return isWord({label.begin(), label.end()}, "-"); };
  return !text.empty() && text.size() <= kLongest && std::ranges::none_of(text, isCapital) &&
         std::ranges::all_of(std::views::split(text, '.'), isLabel);
}

bool kubeletRefuses(const std::string& key) {
  constexpr std::array<std::string_view, 11> kAllowed{"kubernetes.io/hostname",
                                                      "kubernetes.io/arch",
                                                      "kubernetes.io/os",
                                                      "beta.kubernetes.io/arch",
                                                      "beta.kubernetes.io/os",
                                                      "beta.kubernetes.io/instance-type",
                                                      "topology.kubernetes.io/zone",
                                                      "topology.kubernetes.io/region",
                                                      "failure-domain.beta.kubernetes.io/zone",
                                                      "failure-domain.beta.kubernetes.io/region",
                                                      "node.kubernetes.io/instance-type"};
  const auto liesIn = [dotted = '.' + key](std::string_view domain) {
    return dotted.find(fmt::format(".{}/", domain)) != std::string::npos;
  };
  return (liesIn("kubernetes.io") || liesIn("k8s.io")) && !liesIn("node.kubernetes.io") &&
         !liesIn("kubelet.kubernetes.io") && std::ranges::count(kAllowed, key) == 0;
}

}  // namespace

Result<> checkVolume(const VolumeRequest& volume, const std::string& field) {
  const auto* limits = std::ranges::find(kVolumeLimits, volume.type, &VolumeLimits::type);
  if (limits == kVolumeLimits.end()) return invalidField(field + ".type", "is not a type of EBS");
  if (volume.isRoot && (volume.type == "st1" || volume.type == "sc1")) {
    return invalidField(field + ".type", "an instance cannot boot from st1 or sc1; use gp3");
  }
  if (volume.size && (*volume.size < limits->leastSize || *volume.size > limits->mostSize)) {
    return invalidField(field + ".size", fmt::format("{} takes {} to {} GiB", volume.type,
                                                     limits->leastSize, limits->mostSize));
  }
  BIVY_TRY(checkIops(volume, *limits, field + ".iops"));
  if (!volume.throughput) return {};
  if (volume.type != "gp3") return invalidField(field + ".throughput", "is only for gp3");
  const int leastIops = *volume.throughput * kIopsPerThroughput;
  if (leastIops <= volume.iops.value_or(kGp3BaselineIops)) return {};
  return invalidField(field + ".throughput", fmt::format("needs iops of at least {}", leastIops));
}

Result<> checkKubernetesKey(const std::string& key, const std::string& field) {
  const auto slash = key.find('/');
  if (slash == std::string::npos
          ? isName(key)
          : isDomain(key.substr(0, slash)) && isName(key.substr(slash + 1))) {
    return {};
  }
  return invalidField(field,
                      fmt::format("\"{}\" is not a key such as role or example.com/role", key));
}

Result<> checkKubernetesValue(const std::string& value, const std::string& field) {
  if (value.empty() || isName(value)) return {};
  return invalidField(field, fmt::format("the value \"{}\" may have only letters and digits, with "
                                         "-, _ or . between them",
                                         value));
}

Result<> checkKubernetesLabels(const StringMap& labels, const std::string& field) {
  for (const auto& [key, value] : labels) {
    BIVY_TRY(checkKubernetesKey(key, field));
    BIVY_TRY(checkKubernetesValue(value, field));
  }
  return {};
}

Result<> checkNodeLabels(const StringMap& labels, const std::string& field) {
  BIVY_TRY(checkKubernetesLabels(labels, field));
  for (const auto& [key, value] : labels) {
    if (!kubeletRefuses(key)) continue;
    return invalidField(field, fmt::format("a node may not give itself the label {}, and would not "
                                           "join; use a prefix of your own, or node.kubernetes.io/",
                                           key));
  }
  return {};
}

}  // namespace bivy::aws
