#pragma once

// On-demand prices: from the Price List API, from a cache of its answers, or else built in.

#include <bivy/aws/client.hpp>

#include <functional>
#include <map>
#include <optional>

namespace bivy::aws {

enum class Product {
  Cluster,
  ExtendedSupport,  ///< It is charged on top of `Cluster`.
  Instance,
  Volume,
  NatGateway,
  Address,
  ClassicBalancer,
  ApplicationBalancer,
  NetworkBalancer,
  GatewayBalancer,
  Other,  ///< bivy has no price for it.
};

/// Something that is billed for as long as it exists.
struct Usage {
  Product product = Product::Other;
  /// The type of an instance or a volume. For `Other`, a description.
  std::string type;
  /// How many there are, or for volumes how many GiB.
  int quantity = 1;
  /// See `Charge::part`.
  std::string part;
};

/// An EBS volume. AWS decides the members that are zero.
struct VolumeUsage {
  std::string type;
  int size = 0;
  int iops = 0;
  int throughput = 0;
};

void addVolume(std::vector<Usage>& usage, const VolumeUsage& volume, const std::string& part = {});

/// The prices of one region, for the length of one plugin call. It calls AWS only for what the
/// cache lacks, and gives up on the API after its first failure.
class PriceList {
 public:
  using Connect = std::function<Result<Client>()>;

  /// `region` may be empty, if `connect` then fails.
  PriceList(Host& host, std::string region, Connect connect)
      : host_(host), region_(std::move(region)), connect_(std::move(connect)) {}

  /// Adds a control plane, and extended support if EKS charges that for the version.
  void addCluster(std::vector<Usage>& usage, const std::optional<std::string>& version,
                  const std::string& part = {});

  /// Returns one charge for each product, type and part.
  std::vector<Charge> chargesFor(const std::vector<Usage>& usage);

  /// Returns what the user should know of the prices that were given so far.
  std::vector<std::string> notices() const;

  Cost costOf(const std::vector<Usage>& usage) { return {chargesFor(usage), notices()}; }

 private:
  Result<Client*> client();
  Result<bool> isInExtendedSupport(const std::string& version);
  std::optional<double> priceOf(Product product, const std::string& type);
  Result<std::optional<double>> lookUp(const JsonObject& query, const std::string& usageType);

  Host& host_;
  std::string region_;
  Connect connect_;
  std::optional<Result<Client>> client_;
  std::optional<Result<JsonArray>> clusterVersions_;
  /// Why the API could not be used.
  std::optional<Error> failure_;
};

}  // namespace bivy::aws
