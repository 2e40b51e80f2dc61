#include <bivy/aws/s3.hpp>

#include <bivy/encoding.hpp>

#include "sdk/clients/aws/src/credentials.hpp"

namespace bivy::aws {
namespace {

/// A request may be wrong in its region, its date and its credentials, and learns one at a time.
constexpr int kMostTries = 4;
/// Any region tells where a bucket is, and other servers expect this one unless told otherwise.
constexpr const char* kDefaultRegion = "us-east-1";

}  // namespace

Result<S3Bucket::Signing> S3Bucket::prepare() {
  const std::lock_guard lock(mutex_);
  if (!settings_) {
    settings_ = BIVY_TRY(Settings::load());
    region_ = ownRegion_ = settings_->region("").value_or(kDefaultRegion);
  }
  if (const auto now = clock_.now(host_); !credentials_ || now >= renewAt_) {
    const auto found = findCredentials({host_, clock_, *settings_, ownRegion_}, "");
    if (found) credentials_ = *found;
    if (!found && (!credentials_ || now >= credentials_->expires)) return Failure(found.error());
    renewAt_ = renewalTime(*credentials_, now);
  }

  const auto region = BIVY_TRY(settings_->region(region_));
  auto endpoint = withBucket(BIVY_TRY(settings_->endpoint(kS3, region)), name_);
  return Signing{std::move(endpoint), *credentials_, settings_->caBundle()};
}

bool S3Bucket::learnFrom(const HttpResponse& response, const Signing& used, Time signedAt) {
  const int status = response.status;
  if (status != 301 && status != 307 && status != 400 && status != 403) return false;
  const auto error = parseXml(response.body).value_or(Xml{});
  const auto& code = error.text("Code");
  auto region = valueOf(response.headers, "x-amz-bucket-region");
  if (region.empty() && code == "AuthorizationHeaderMalformed") region = error.text("Region");
  const auto date = parseHttpDate(valueOf(response.headers, "date"));

  const std::lock_guard lock(mutex_);
  if (!region.empty() && region != used.endpoint.signingRegion) {
    region_ = region;
  } else if (code == "RequestTimeTooSkewed" && date && std::chrono::abs(*date - signedAt) > 1min) {
    clock_.set(host_, *date);
  } else if (code == "ExpiredToken") {
    // The files may have newer keys by now.
    settings_ = Settings::load().value_or(*settings_);
    credentials_.reset();
  } else {
    return false;
  }
  return true;
}

Result<HttpResponse> S3Bucket::send(const std::string& action, const Request& request,
                                    Duration timeout) {
  for (int tries = 1;; ++tries) {
    const auto signing = BIVY_TRY(prepare());
    const auto now = clock_.now(host_);
    auto withDigest = request;
    withDigest.headers["x-amz-content-sha256"] = sha256Hex(request.body);
    auto http = sign(std::move(withDigest), signing.endpoint, signing.credentials, now);
    http.operation = "s3:" + action;
    http.mutating = request.method != "GET";
    http.timeout = timeout;
    http.caFile = signing.caFile;
    auto response = BIVY_TRY(host_.send(http));
    if (tries == kMostTries || !learnFrom(response, signing, now)) return response;
  }
}

}  // namespace bivy::aws
