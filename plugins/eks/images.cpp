#include "plugins/eks/images.hpp"

#include <cstring>

namespace bivy::eks {
namespace {

/// The `g` and `p` families, but for g4ad, whose GPU is AMD's.
bool hasNvidiaGpu(const std::string& instanceType) {
  return (instanceType.starts_with('g') || instanceType.starts_with('p')) &&
         !instanceType.starts_with("g4ad");
}

bool hasNeuronChip(const std::string& instanceType) {
  return instanceType.starts_with("inf") || instanceType.starts_with("trn");
}

/// The parts of a name such as WindowsServer2022CoreContainer.
struct WindowsImage {
  explicit WindowsImage(AmiFamily family)
      : year(enumName(family).substr(std::strlen("WindowsServer"), 4)),
        isCore(enumName(family).ends_with("CoreContainer")) {}

  std::string year;
  bool isCore;
};

std::string ubuntuParameter(AmiFamily family, bool arm) {
  const auto name = enumName(family);
  const auto release = name.substr(name.size() - 4).insert(2, ".");
  return fmt::format("canonical/ubuntu/{}/{}/<version>/stable/current/{}/hvm/{}/ami-id",
                     name.starts_with("UbuntuPro") ? "eks-pro" : "eks", release,
                     arm ? "arm64" : "amd64", release == "22.04" ? "ebs-gp2" : "ebs-gp3");
}

/// Returns the parameter's name below /aws/service/.
std::string publicParameter(AmiFamily family, const Names& types) {
  const bool arm = std::ranges::any_of(types, isGraviton);
  const bool nvidia = std::ranges::any_of(types, hasNvidiaGpu);
  const bool neuron = std::ranges::any_of(types, hasNeuronChip);
  const auto* architecture = arm ? "arm64" : "x86_64";
  if (isUbuntu(family)) return ubuntuParameter(family, arm);
  if (isWindows(family)) {
    const WindowsImage image(family);
    return fmt::format(
        "ami-windows-latest/Windows_Server-{}-English-{}-EKS_Optimized-<version>/image_id",
        image.year, image.isCore ? "Core" : "Full");
  }
  if (family == AmiFamily::Bottlerocket) {
    return fmt::format("bottlerocket/aws-k8s-<version>{}/{}/latest/image_id",
                       nvidia ? "-nvidia" : "", architecture);
  }
  const auto image =
      family == AmiFamily::AmazonLinux2
          ? fmt::format("amazon-linux-2{}", arm ? "-arm64" : (nvidia || neuron ? "-gpu" : ""))
          : fmt::format("amazon-linux-2023/{}/{}", architecture,
                        nvidia ? "nvidia" : (neuron ? "neuron" : "standard"));
  return fmt::format("eks/optimized-ami/<version>/{}/recommended/image_id", image);
}

}  // namespace

/// Graviton families have a `g` after their generation: m7g, c6gn, im4gn.
bool isGraviton(const std::string& instanceType) {
  const auto family = instanceType.substr(0, instanceType.find_first_of(".-"));
  const auto suffix = family.find_first_not_of("0123456789", family.find_first_of("0123456789"));
  return family == "a1" || (suffix != std::string::npos && family[suffix] == 'g');
}

Result<std::optional<std::string>> amiTypeOf(const NodeGroupConfig& group,
                                             const std::string& field) {
  const auto& types = group.instanceTypes;
  const bool arm = std::ranges::any_of(types, isGraviton);
  if (arm && !std::ranges::all_of(types, isGraviton)) {
    return invalidField(field + ".instanceTypes",
                        "mixes x86 and Graviton, which need different images");
  }
  if (arm && isWindows(familyOf(group))) {
    return invalidField(field + ".instanceTypes", "Windows does not run on Graviton");
  }
  const bool nvidia = std::ranges::any_of(types, hasNvidiaGpu);
  const bool neuron = std::ranges::any_of(types, hasNeuronChip);
  // A borrowed template may name an image, beside which EKS takes no type.
  const bool standard = group.launchTemplate || !(arm || nvidia || neuron);
  if (group.ami || isUbuntu(familyOf(group)) || (!group.amiFamily && standard)) return std::nullopt;

  if (isWindows(familyOf(group))) {
    const WindowsImage image(familyOf(group));
    return fmt::format("WINDOWS_{}_{}_x86_64", image.isCore ? "CORE" : "FULL", image.year);
  }
  const std::string architecture = arm ? "ARM_64" : "x86_64";
  if (group.amiFamily == AmiFamily::Bottlerocket) {
    return "BOTTLEROCKET_" + architecture + (nvidia ? "_NVIDIA" : "");
  }
  if (group.amiFamily == AmiFamily::AmazonLinux2) {
    return "AL2_" + architecture + (!arm && (nvidia || neuron) ? "_GPU" : "");
  }
  return "AL2023_" + architecture + (nvidia ? "_NVIDIA" : (neuron ? "_NEURON" : "_STANDARD"));
}

std::optional<std::string> imageParameterOf(const NodeGroupConfig& group) {
  if (group.ami || !(group.selfManaged || isUbuntu(familyOf(group)))) return std::nullopt;
  return "/aws/service/" + publicParameter(familyOf(group), group.instanceTypes);
}

Result<> checkImageFor(const std::string& version, const NodeGroupConfig& group,
                       const std::string& field) {
  if (group.amiFamily == AmiFamily::AmazonLinux2 && !group.ami &&
      ::strverscmp(version.c_str(), "1.32") > 0) {
    return invalidField(field + ".amiFamily",
                        fmt::format("EKS has AmazonLinux2 only up to Kubernetes 1.32, and the "
                                    "cluster has {}; use AmazonLinux2023",
                                    version));
  }
  // A release of Bottlerocket has a number of its own.
  if (group.amiFamily != AmiFamily::Bottlerocket && group.releaseVersion &&
      !group.releaseVersion->starts_with(version + '.')) {
    return invalidField(field + ".releaseVersion",
                        fmt::format("is not a release for Kubernetes {}, which the cluster has; "
                                    "leave it out, or set version to match",
                                    version));
  }
  return {};
}

}  // namespace bivy::eks
