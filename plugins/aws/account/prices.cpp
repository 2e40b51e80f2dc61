#include "plugins/aws/account/prices.hpp"

#include <bivy/encoding.hpp>
#include <bivy/file.hpp>

#include <charconv>
#include <filesystem>

namespace bivy::aws {
namespace {

namespace fs = std::filesystem;

constexpr Duration kCacheLife = 7 * 24h;
constexpr double kHoursInMonth = 730;
constexpr const char* kBuiltInRates = "the rates of us-east-1 in August 2026";

/// How to find one product in the Price List API.
struct Offer {
  std::string name;
  std::string service;
  StringMap filters;
  /// The product's `usagetype`, without the code of its region. If it is empty, any will do.
  std::string usageType;
  /// In US dollars an hour, as `kBuiltInRates` says.
  std::optional<double> builtIn;
};

Offer balancer(std::string name, const char* family, double builtIn) {
  return {std::move(name), "AWSELB", {{"productFamily", family}}, "LoadBalancerUsage", builtIn};
}

// clang-format off
Offer offerOf(Product product, const std::string& type) {
  switch (product) {
    case Product::Cluster:
      return {"cluster", "AmazonEKS", {{"operation", "CreateOperation"}},
              "AmazonEKS-Hours:perCluster", 0.10};
    case Product::ExtendedSupport:
      return {"extended support", "AmazonEKS", {{"operation", "ExtendedSupport"}},
              "AmazonEKS-Hours:extendedSupport", 0.50};
    case Product::Instance:
      return {type, "AmazonEC2",
              {{"instanceType", type}, {"operatingSystem", "Linux"}, {"tenancy", "Shared"},
               {"preInstalledSw", "NA"}, {"capacitystatus", "Used"}},
              "BoxUsage:" + type};
    case Product::Volume:
      return {type, "AmazonEC2",
              {{"productFamily", "Storage"}, {"volumeApiName", type}, {"locationType", "AWS Region"}}};
    case Product::NatGateway:
      return {"NAT gateway", "AmazonEC2", {{"productFamily", "NAT Gateway"}}, "NatGateway-Hours", 0.045};
    case Product::Address:
      return {"public address", "AmazonVPC", {{"group", "VPCPublicIPv4Address"}},
              "PublicIPv4:InUseAddress", 0.005};
    case Product::ClassicBalancer:
      return balancer("classic load balancer", "Load Balancer", 0.025);
    case Product::ApplicationBalancer:
      return balancer("application load balancer", "Load Balancer-Application", 0.0225);
    case Product::NetworkBalancer:
      return balancer("network load balancer", "Load Balancer-Network", 0.0225);
    case Product::GatewayBalancer:
      return balancer("gateway load balancer", "Load Balancer-Gateway", 0.0125);
    case Product::Other:
      break;
  }
  return {type};
}
// clang-format on

// These are named as in the APIs.

struct Dimension {
  StringMap pricePerUnit;
};
BOOST_DESCRIBE_STRUCT(Dimension, (), (pricePerUnit))

struct Term {
  std::map<std::string, Dimension> priceDimensions;
};
BOOST_DESCRIBE_STRUCT(Term, (), (priceDimensions))

struct TermsByOption {
  std::map<std::string, Term> OnDemand;
};
BOOST_DESCRIBE_STRUCT(TermsByOption, (), (OnDemand))

struct ListedProduct {
  StringMap attributes;
};
BOOST_DESCRIBE_STRUCT(ListedProduct, (), (attributes))

struct PriceItem {
  ListedProduct product;
  TermsByOption terms;
};
BOOST_DESCRIBE_STRUCT(PriceItem, (), (product, terms))

struct ClusterVersion {
  std::string clusterVersion;
  std::string versionStatus;
};
BOOST_DESCRIBE_STRUCT(ClusterVersion, (), (clusterVersion, versionStatus))

/// A usage type may begin with a region's code, such as `USW2-` or `EU-`. Other beginnings, such as
/// `TS-` and `Outposts-`, make it another product.
bool isUsageType(std::string_view listed, std::string_view wanted) {
  if (wanted.empty() || listed == wanted) return true;
  const auto code = listed.substr(0, listed.find('-'));
  const bool isRegion = code == "EU" || (!code.empty() && code.back() >= '0' && code.back() <= '9');
  return isRegion && listed == fmt::format("{}-{}", code, wanted);
}

/// A price of zero is that of a free tier or of a capacity block, and so is passed over.
std::optional<double> onDemandPrice(const PriceItem& item) {
  for (const auto& [offer, term] : item.terms.OnDemand) {
    for (const auto& [rate, dimension] : term.priceDimensions) {
      const auto text = valueOf(dimension.pricePerUnit, "USD");
      double price = 0;
      std::from_chars(text.data(), text.data() + text.size(), price);
      if (price > 0) return price;
    }
  }
  return std::nullopt;
}

JsonObject queryFor(const Offer& offer, const std::string& region) {
  auto wanted = offer.filters;
  wanted["regionCode"] = region;
  JsonArray filters;
  for (const auto& [field, value] : wanted) {
    filters.push_back(JsonObject{{"Type", "TERM_MATCH"}, {"Field", field}, {"Value", value}});
  }
  return {{"ServiceCode", offer.service}, {"Filters", filters}, {"FormatVersion", "aws_v1"}};
}

/// One answer of the API. It has a file of its own, so that processes need no lock.
struct CachedPrice {
  /// It is absent if the API has no such product.
  std::optional<double> price;
  Time fetched;
};
BOOST_DESCRIBE_STRUCT(CachedPrice, (), (price, fetched))

/// Returns an empty path if there is no place for a cache. The answers of two endpoints never mix.
fs::path cacheFileOf(const JsonObject& query, const std::string& region) {
  const auto folderOf = [](const char* variable) {
    const char* value = std::getenv(variable);
    return fs::path(value == nullptr ? "" : value);
  };
  auto home = folderOf("XDG_CACHE_HOME");
  if (!home.is_absolute()) home = folderOf("HOME") / ".cache";
  const auto endpoint = Settings::load().and_then(
      [&](const Settings& settings) { return settings.endpoint(kPricing, region); });
  if (!home.is_absolute() || !endpoint) return {};
  return home / "bivy/aws-prices" / sha256Hex(endpoint->host + bivy::serialize(query));
}

std::string describe(const Usage& usage, const std::string& name) {
  if (usage.product == Product::Volume) return fmt::format("{} GiB of {}", usage.quantity, name);
  return usage.quantity == 1 ? name : fmt::format("{} x {}", usage.quantity, name);
}

}  // namespace

void addVolume(std::vector<Usage>& usage, const VolumeUsage& volume, const std::string& part) {
  usage.push_back({Product::Volume, volume.type, volume.size, part});
  const bool aboveBaseline =
      volume.type == "gp3" && (volume.iops > 3000 || volume.throughput > 125);
  if (aboveBaseline || volume.type.starts_with("io")) {
    usage.push_back({Product::Other, "provisioned IOPS or throughput", 1, part});
  }
}

Result<Client*> PriceList::client() {
  if (!client_) client_.emplace(connect_());
  if (!*client_) return Failure(client_->error());
  return &**client_;
}

Result<bool> PriceList::isInExtendedSupport(const std::string& version) {
  if (!clusterVersions_) {
    clusterVersions_ = BIVY_TRY(client())->restAll(
        kEks, {"DescribeClusterVersions", "GET", {"cluster-versions"}, "clusterVersions"});
  }
  const Json listed = BIVY_TRY(*clusterVersions_);
  const auto versions = BIVY_TRY(fromJson<std::vector<ClusterVersion>>(listed));
  return std::ranges::any_of(versions, [&](const ClusterVersion& each) {
    return each.clusterVersion == version && each.versionStatus == "EXTENDED_SUPPORT";
  });
}

void PriceList::addCluster(std::vector<Usage>& usage, const std::optional<std::string>& version,
                           const std::string& part) {
  usage.push_back({Product::Cluster, "", 1, part});
  if (!version) return;
  const auto extended = isInExtendedSupport(*version);
  if (!extended) {
    usage.push_back({Product::Other, fmt::format("any extended support of {}", *version), 1, part});
  } else if (*extended) {
    usage.push_back({Product::ExtendedSupport, "", 1, part});
  }
}

Result<std::optional<double>> PriceList::lookUp(const JsonObject& query,
                                                const std::string& usageType) {
  if (partitionOf(region_) != "aws") {
    return refuse(ErrorClass::Invalid, "bivy has no prices for the partition {}",
                  partitionOf(region_));
  }
  auto* aws = BIVY_TRY(client());
  const Json listed = BIVY_TRY(aws->jsonAll(kPricing, "GetProducts", query, "PriceList"));
  for (const auto& text : BIVY_TRY(fromJson<std::vector<std::string>>(listed))) {
    const auto item = BIVY_TRY(fromJsonText<PriceItem>(text));
    if (!isUsageType(valueOf(item.product.attributes, "usagetype"), usageType)) continue;
    if (const auto price = onDemandPrice(item)) return price;
  }
  return std::nullopt;
}

std::optional<double> PriceList::priceOf(Product product, const std::string& type) {
  if (product == Product::Other) return std::nullopt;
  const auto offer = offerOf(product, type);
  const auto query = queryFor(offer, region_);
  const auto file = cacheFileOf(query, region_);
  auto cached = readFile(file).and_then(fromJsonText<CachedPrice>);
  const bool fresh = cached && std::chrono::abs(host_.now() - cached->fetched) < kCacheLife;
  if (!fresh && !failure_) {
    if (const auto price = lookUp(query, offer.usageType)) {
      cached = CachedPrice{*price, host_.now()};
      // A cache that cannot be written costs only another call.
      std::error_code ignored;
      fs::create_directories(file.parent_path(), ignored);
      if (!file.empty()) std::ignore = writePrivately(file, bivy::serialize(toJson(*cached)));
    } else {
      failure_ = price.error();
    }
  }
  if (cached) return cached->price;
  return partitionOf(region_) == "aws" ? offer.builtIn : std::nullopt;
}

std::vector<Charge> PriceList::chargesFor(const std::vector<Usage>& usage) {
  std::map<std::tuple<Product, std::string, std::string>, int> totals;
  for (const auto& each : usage) totals[{each.product, each.type, each.part}] += each.quantity;
  std::vector<Charge> charges;
  for (const auto& [key, quantity] : totals) {
    const auto& [product, type, part] = key;
    if (quantity == 0) continue;
    auto price = priceOf(product, type);
    if (price) *price *= product == Product::Volume ? quantity / kHoursInMonth : quantity;
    charges.push_back(
        {describe({product, type, quantity}, offerOf(product, type).name), price, part});
  }
  return charges;
}

std::vector<std::string> PriceList::notices() const {
  if (!failure_) return {};
  if (partitionOf(region_) != "aws") return {failure_->message};
  return {fmt::format(
      "AWS's Price List API could not be asked, so what is not cached has {}, or no "
      "price: {}",
      kBuiltInRates, failure_->noCredentials ? "no AWS credentials" : failure_->summary())};
}

}  // namespace bivy::aws
