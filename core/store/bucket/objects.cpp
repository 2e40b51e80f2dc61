#include "core/store/bucket/objects.hpp"

#include <bivy/encoding.hpp>

#include <boost/algorithm/string/classification.hpp>
#include <boost/algorithm/string/predicate.hpp>
#include <boost/algorithm/string/split.hpp>
#include <boost/algorithm/string/trim.hpp>

#include <future>
#include <random>

namespace bivy::bucket {
namespace {

/// A request that hangs must end well within a lease, so that the next can still renew it.
constexpr Duration kRequestTimeout = 10s;
constexpr Duration kDateTolerance = 2s;
constexpr int kTriesUntilReached = 4;
constexpr Duration kFirstPause = 200ms;
constexpr Duration kLongestPause = 4s;
constexpr Duration kPauseForEachRace = 40ms;
constexpr int kMostCountedRaces = 10;
constexpr std::size_t kMostRequestsAtOnce = 16;
constexpr const char* kProbe = "probe";
constexpr const char* kStaleEtag = "\"00000000000000000000000000000000\"";

constexpr int kNotModified = 304;
constexpr int kNotFound = 404;
constexpr int kRaced = 409;
constexpr int kPreconditionFailed = 412;
constexpr int kNotImplemented = 501;

std::vector<std::string> segmentsOf(std::string_view key) {
  std::vector<std::string> segments;
  boost::split(segments, key, boost::is_any_of("/"));
  return segments;
}

aws::Request upload(const std::string& body) {
  return {.method = "PUT", .headers = {{"content-type", "application/octet-stream"}}, .body = body};
}

/// Repeats a request that may be sent any number of times, until it succeeds or `Retry` throws.
template <class Attempt>
auto withRetries(Objects& objects, Attempt attempt) {
  Objects::Retry retry(objects);
  auto result = attempt();
  for (; !result; result = attempt()) retry.after(result.error());
  return *std::move(result);
}

}  // namespace

Result<Address> Address::parse(std::string_view text) {
  const auto path = std::string(text.substr(kScheme.size()));
  const auto segments = segmentsOf(boost::trim_right_copy_if(path, boost::is_any_of("/")));
  Address address{segments.front()};
  if (address.bucket.size() < 3 || address.bucket.size() > 63 ||
      !boost::all(address.bucket,
                  boost::is_from_range('a', 'z') || boost::is_digit() || boost::is_any_of(".-"))) {
    return refuse(
        ErrorClass::Invalid,
        "\"{}\" is not s3://BUCKET/PREFIX: a bucket's name has 3 to 63 lower-case letters, "
        "digits, dots and hyphens",
        text);
  }
  for (std::size_t i = 1; i < segments.size(); ++i) {
    const auto& segment = segments[i];
    // Servers and proxies disagree about such paths, and listings cannot hold control characters.
    if (segment.empty() || segment == "." || segment == ".." ||
        !boost::all(segment, !boost::is_cntrl())) {
      return refuse(ErrorClass::Invalid,
                    "the prefix of \"{}\" may not have //, /./, /../ or a control character", text);
    }
    address.prefix += segment + '/';
  }
  return address;
}

std::string Address::text() const {
  auto text = fmt::format("{}{}/{}", kScheme, bucket, prefix);
  text.pop_back();
  return text;
}

Objects::Objects(Host& host, const Clock& clock, Address address, Duration retryFor)
    : host_(host),
      clock_(clock),
      address_(std::move(address)),
      bucket_(host, address_.bucket),
      retryFor_(retryFor),
      timeAtBoot_(clock.now().wall - clock.now().boot.time_since_epoch()) {}

Time Objects::now() const { return timeAtBoot_.load() + clock_.now().boot.time_since_epoch(); }

StoreError Objects::error(std::string_view cause) const {
  return StoreError(redact(fmt::format("cannot use the store {}: {}", address_.text(), cause)));
}

void Objects::Retry::pause(Duration longest) {
  std::random_device random;
  objects_.host_.pause(
      Duration(std::uniform_int_distribution(longest.count() / 8, longest.count())(random)));
}

void Objects::Retry::after(const Error& error) {
  const bool tooLong = objects_.clock_.now().boot >= since_ + objects_.retryFor_;
  const bool there = objects_.reached_ || error.class_ == ErrorClass::Throttled;
  if (!error.retryable() || tooLong || (++failures_ >= kTriesUntilReached && !there)) {
    throw objects_.error(error.text());
  }
  // One failure is usual, and not worth a line.
  if (failures_ > 1 && there && !objects_.away_.exchange(true)) {
    log(LogLevel::Warning,
        fmt::format("waiting for the store {}: {}", objects_.address_.text(), error.text()));
  }
  pause(std::min(kFirstPause * (1 << std::min(failures_ - 1, 8)), kLongestPause));
}

void Objects::Retry::afterRace() {
  if (objects_.clock_.now().boot >= since_ + objects_.retryFor_) {
    throw objects_.error("other processes keep writing the same namespace");
  }
  // The first race that is lost only shows that the copy was old.
  if (races_ > 0) pause(kPauseForEachRace * std::min(races_, kMostCountedRaces));
  ++races_;
}

Result<HttpResponse> Objects::send(const std::string& action, const std::string& key,
                                   aws::Request request, std::initializer_list<int> expected) {
  if (!key.empty()) request.path = segmentsOf(address_.prefix + key);
  auto response = BIVY_TRY(bucket_.send(action, request, kRequestTimeout));
  const bool isExpected = std::ranges::count(expected, response.status) > 0;
  if (response.status / 100 != 2 && (!isExpected || response.status == kNotFound)) {
    auto error = aws::errorOf(response, "s3:" + action);
    if (response.status == kNotImplemented) error.class_ = ErrorClass::Fatal;
    // A missing bucket, or a proxy's own page, says nothing about the key.
    if (!isExpected || error.code != "NoSuchKey") return Failure(std::move(error));
  }
  if (const auto date = parseHttpDate(valueOf(response.headers, "date"))) {
    // A date is cut to the second, so of two that nearly agree the later is the better.
    const Time told = *date - clock_.now().boot.time_since_epoch();
    if (!reached_ || told > timeAtBoot_.load() || told + kDateTolerance < timeAtBoot_.load())
      timeAtBoot_ = told;
  }
  reached_ = true;
  away_ = false;
  return response;
}

Objects::Read Objects::get(const std::string& key, const std::string& knownEtag) {
  aws::Request request;
  if (!knownEtag.empty()) request.headers["if-none-match"] = knownEtag;
  auto response = withRetries(
      *this, [&] { return send("GetObject", key, request, {kNotModified, kNotFound}); });
  if (response.status == kNotFound) return {};
  if (response.status == kNotModified) return {knownEtag};
  auto etag = valueOf(response.headers, "etag");
  if (etag.empty()) throw error("the server gives objects no ETag");
  return {std::move(etag), std::move(response.body)};
}

std::vector<std::string> Objects::list(const std::string& prefix, bool firstOnly) {
  std::vector<std::string> keys;
  std::string token;
  const auto readPage = [&]() -> Result<aws::Xml> {
    aws::Request request{.query = {{"list-type", "2"}, {"prefix", address_.prefix + prefix}}};
    if (firstOnly) request.query.emplace("max-keys", "1");
    if (!token.empty()) request.query.emplace("continuation-token", token);
    auto page = aws::parseXml(BIVY_TRY(send("ListObjectsV2", "", std::move(request))).body);
    if (page && page->name == "ListBucketResult") return *std::move(page);
    return refuse(ErrorClass::Transient, "s3:ListObjectsV2: the reply is not a whole listing");
  };
  while (true) {
    const auto page = withRetries(*this, readPage);
    for (const auto& item : page.children) {
      const auto& key = item.text("Key");
      if (key.starts_with(address_.prefix + prefix))
        keys.push_back(key.substr(address_.prefix.size()));
    }
    if (page.text("IsTruncated") != "true" || (firstOnly && !keys.empty())) return keys;
    if (std::exchange(token, page.text("NextContinuationToken")) == token || token.empty()) {
      throw error("s3:ListObjectsV2: the listing breaks off");
    }
  }
}

void Objects::put(const std::string& key, const std::string& body) {
  withRetries(*this, [&] { return send("PutObject", key, upload(body)); });
}

void Objects::remove(const std::string& key) {
  withRetries(*this, [&] { return send("DeleteObject", key, {"DELETE"}, {kNotFound}); });
}

Objects::Swap Objects::compareAndSwap(const std::string& key, const std::string& etag,
                                      const std::string& body) {
  auto request = upload(body);
  request.headers[etag.empty() ? "if-none-match" : "if-match"] = etag.empty() ? "*" : etag;
  const auto response =
      send("PutObject", key, std::move(request), {kNotFound, kRaced, kPreconditionFailed});
  if (!response && !response.error().retryable()) throw error(response.error().text());
  if (!response) return {.doubt = response.error()};
  if (response->status / 100 != 2) return {};
  if (auto written = valueOf(response->headers, "etag"); !written.empty())
    return {std::move(written)};
  return {.doubt = Error{ErrorClass::Transient, "s3:PutObject: the reply has no ETag"}};
}

/// A server that ignores conditions answers every write with success, so only a test can tell.
void Objects::checkConditions() {
  if (conditionsChecked_) return;
  const auto passes = [this](const std::string& etag) {
    Retry retry(*this);
    const auto body = "bivy writes this object to see that the server honours conditions.\n";
    auto sent = compareAndSwap(kProbe, etag, body);
    for (; sent.doubt; sent = compareAndSwap(kProbe, etag, body)) retry.after(*sent.doubt);
    return !sent.etag.empty();
  };
  const auto require = [this](bool honoured, std::string_view header) {
    if (honoured) return;
    throw error(
        fmt::format("its server ignores {} on a write, so two machines could overwrite each "
                    "other's records; use one that has conditional writes",
                    header));
  };
  // In a new store the first write makes the object.
  const bool isNew = passes("");
  require(!isNew || !passes(""), "If-None-Match");
  require(!passes(kStaleEtag), "If-Match");
  conditionsChecked_ = true;
}

void inParallel(std::size_t count, const std::function<void(std::size_t)>& work) {
  std::atomic<std::size_t> next = 0;
  const auto serve = [&] {
    for (auto index = next++; index < count; index = next++) work(index);
  };
  std::vector<std::future<void>> others;
  for (std::size_t i = 1; i < std::min(count, kMostRequestsAtOnce); ++i) {
    others.push_back(std::async(std::launch::async, serve));
  }
  serve();
  for (auto& other : others) other.get();
}

}  // namespace bivy::bucket
