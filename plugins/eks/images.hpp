#pragma once

// Which image a group's nodes start from.

#include "plugins/eks/config.hpp"

namespace bivy::eks {

inline AmiFamily familyOf(const NodeGroupConfig& group) {
  return group.amiFamily.value_or(AmiFamily::AmazonLinux2023);
}
inline bool isUbuntu(AmiFamily family) { return enumName(family).starts_with("Ubuntu"); }
inline bool isWindows(AmiFamily family) { return enumName(family).starts_with("Windows"); }

/// The device that a group's `volume` describes, unless that names one.
inline const char* volumeDevice(AmiFamily family) {
  if (isUbuntu(family) || isWindows(family)) return "/dev/sda1";
  return family == AmiFamily::Bottlerocket ? "/dev/xvdb" : "/dev/xvda";
}

bool isGraviton(const std::string& instanceType);

/// Returns the `amiType` of a managed group. It has none if EKS's default or the template decides.
Result<std::optional<std::string>> amiTypeOf(const NodeGroupConfig& group,
                                             const std::string& field);

/// Returns `Bootstrap::imageParameter`, for a group whose image neither EKS nor the user picks.
std::optional<std::string> imageParameterOf(const NodeGroupConfig& group);

/// Refuses a group for whose image EKS has no release with this version of Kubernetes.
Result<> checkImageFor(const std::string& version, const NodeGroupConfig& group,
                       const std::string& field);

}  // namespace bivy::eks
