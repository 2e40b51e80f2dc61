#pragma once

#include "plugins/aws/session.hpp"
#include "plugins/ec2/config.hpp"

namespace bivy::ec2 {

inline constexpr const char* kDefaultType = "m5.large";

/// The image that `ami` or `amiParameter` names.
Result<aws::Xml> imageOf(aws::Session& session, const InstanceSpec& spec);

/// The spec's types, or the default for the image's architecture.
std::vector<std::string> instanceTypesOf(const InstanceSpec& spec, const aws::Xml& image);

/// Refuses volumes that do not fit the devices of the image.
Result<> checkDevices(const InstanceSpec& spec, const aws::Xml& image);

/// One of the ways to launch an instance.
struct Choice {
  std::string instanceType;
  /// The subnet; one of the default VPC if empty.
  std::string subnetId;
};

/// A spec, and all that had to be looked up for it.
class Launch {
 public:
  /// Looks up the image and the cluster, and changes nothing.
  static Result<Launch> prepare(aws::Session& session, InstanceSpec spec, const Mark& mark);

  /// Returns at least one choice, best first: each type in every subnet, then the next type.
  std::vector<Choice> choices() const;
  /// Returns the parameters of RunInstances, without the token.
  aws::Params params(const Choice& choice) const;

 private:
  InstanceSpec spec_;
  aws::Params common_;
};

std::unique_ptr<sdk::Removable<aws::Session>> instanceKind();

}  // namespace bivy::ec2
