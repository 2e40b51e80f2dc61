#include "core/host/http.hpp"

#include "core/host/log.hpp"

#include <curl/curl.h>
#include <boost/algorithm/string/case_conv.hpp>

#include <array>
#include <thread>

namespace bivy {
namespace {

constexpr Duration kConnectTimeout = 10s;
/// Servers keep idle connections for longer than this, so a request seldom meets one as it closes.
constexpr long kMaxIdleSeconds = 4;
constexpr long kKeepAliveSeconds = 10;
constexpr std::size_t kMaxReplyBytes = 32 << 20;
/// This many requests may go to an endpoint before `HttpSettings::requestInterval` applies.
constexpr int kRequestBurst = 100;

/// One request on its way. libcurl's callbacks get its address.
struct Transfer {
  const HttpRequest& request;
  const CallLimits& limits;
  const Clock& clock;
  CURL* handle;

  std::size_t room = kMaxReplyBytes;
  HttpResponse response;
  bool sent = false;
  /// The request's `stream` callback has returned false.
  bool hungUp = false;
  /// Why we aborted the transfer.
  std::optional<Error> objection;

  int status() const {
    long code = 0;
    curl_easy_getinfo(handle, CURLINFO_RESPONSE_CODE, &code);
    return static_cast<int>(code);
  }

  bool take(std::size_t bytes) {
    if (bytes > room) objection = Error{ErrorClass::Fatal, "the reply is too large"};
    room -= std::min(room, bytes);
    return !objection;
  }

  bool maySend() {
    if (request.mutating && sent) {
      // libcurl sends a request again when a reused connection closes without a reply.
      objection = Error{ErrorClass::Transient, "the connection closed with no reply"};
    } else if (request.mutating && clock.now().boot > *limits.sendBy) {
      objection = Error{ErrorClass::Transient, "not sent: its intent has gone stale"};
    } else if (limits.cancelled()) {
      objection = Error{ErrorClass::Transient, "cancelled"};
    }
    return !objection;
  }
};

int onConnected(void* context, char* /*ip*/, char* /*localIp*/, int /*port*/, int /*localPort*/) {
  auto& transfer = *static_cast<Transfer*>(context);
  if (!transfer.maySend()) return CURL_PREREQFUNC_ABORT;
  transfer.sent = true;
  return CURL_PREREQFUNC_OK;
}

/// A mutating request that has left is waited for, since its answer ends the doubt.
int onProgress(void* context, curl_off_t, curl_off_t, curl_off_t, curl_off_t) {
  auto& transfer = *static_cast<Transfer*>(context);
  return (transfer.request.mutating && transfer.sent) || transfer.maySend() ? 0 : 1;
}

std::size_t onBody(char* data, std::size_t /*one*/, std::size_t size, void* context) {
  auto& transfer = *static_cast<Transfer*>(context);
  if (transfer.request.stream && transfer.status() / 100 == 2) {
    transfer.hungUp = transfer.hungUp || !transfer.request.stream({data, size});
    return transfer.hungUp ? CURL_WRITEFUNC_ERROR : size;
  }
  if (!transfer.take(size)) return CURL_WRITEFUNC_ERROR;
  transfer.response.body.append(data, size);
  return size;
}

std::size_t onHeader(char* /*data*/, std::size_t /*one*/, std::size_t size, void* context) {
  return static_cast<Transfer*>(context)->take(size) ? size : CURL_WRITEFUNC_ERROR;
}

StringMap responseHeaders(CURL* handle) {
  StringMap headers;
  curl_header* header = nullptr;
  while ((header = curl_easy_nextheader(handle, CURLH_HEADER, -1, header)) != nullptr) {
    headers[boost::to_lower_copy(std::string(header->name))] = header->value;
  }
  return headers;
}

/// Returns the URL's scheme, host and port, without any user name or password.
Result<std::string> endpointOf(const std::string& url) {
  const std::unique_ptr<CURLU, decltype(&curl_url_cleanup)> parsed(curl_url(), curl_url_cleanup);
  if (url.find('\0') != std::string::npos ||
      curl_url_set(parsed.get(), CURLUPART_URL, url.c_str(), 0) != CURLUE_OK) {
    return refuse(ErrorClass::Invalid, "the endpoint is not a valid http:// or https:// URL");
  }
  const auto part = [&](CURLUPart which) {
    char* text = nullptr;
    curl_url_get(parsed.get(), which, &text, CURLU_DEFAULT_PORT);
    const std::unique_ptr<char, decltype(&curl_free)> owned(text, curl_free);
    return std::string(text == nullptr ? "" : text);
  };
  return fmt::format("{}://{}:{}", part(CURLUPART_SCHEME), part(CURLUPART_HOST),
                     part(CURLUPART_PORT));
}

using HeaderList = std::unique_ptr<curl_slist, decltype(&curl_slist_free_all)>;

Result<HeaderList> headerList(const HttpRequest& request) {
  constexpr std::string_view kLineBreaks("\r\n\0", 3);
  if (request.method.find_first_not_of("ABCDEFGHIJKLMNOPQRSTUVWXYZ") != std::string::npos) {
    return refuse(ErrorClass::Invalid, "the method is not a word in capitals");
  }
  HeaderList list(curl_slist_append(nullptr, "Expect:"), curl_slist_free_all);
  for (const auto& [name, value] : request.headers) {
    const auto line = value.empty() ? name + ';' : fmt::format("{}: {}", name, value);
    if (line.find_first_of(kLineBreaks) != std::string::npos) {
      return refuse(ErrorClass::Invalid, "the header {} contains a line break", name);
    }
    curl_slist_append(list.get(), line.c_str());
  }
  return list;
}

void setPem(CURL* handle, CURLoption textOption, std::string text, CURLoption fileOption,
            const std::string& file) {
  if (!text.empty()) {
    curl_blob blob{text.data(), text.size(), CURL_BLOB_COPY};
    curl_easy_setopt(handle, textOption, &blob);
  } else if (!file.empty()) {
    curl_easy_setopt(handle, fileOption, file.c_str());
  }
}

void configure(CURL* handle, Transfer& transfer, const HttpSettings& settings) {
  const auto& request = transfer.request;
  curl_easy_setopt(handle, CURLOPT_URL, request.url.c_str());
  curl_easy_setopt(handle, CURLOPT_PROTOCOLS_STR, "http,https");
  curl_easy_setopt(handle, CURLOPT_PATH_AS_IS, 1L);
  curl_easy_setopt(handle, CURLOPT_USERAGENT, "bivy/" BIVY_VERSION);
  curl_easy_setopt(handle, CURLOPT_NOSIGNAL, 1L);
  curl_easy_setopt(handle, CURLOPT_TIMEOUT_MS, std::max<long>(1, request.timeout.count()));
  curl_easy_setopt(handle, CURLOPT_CONNECTTIMEOUT_MS, long{kConnectTimeout.count()});
  curl_easy_setopt(handle, CURLOPT_MAXAGE_CONN, kMaxIdleSeconds);
  if (request.direct) curl_easy_setopt(handle, CURLOPT_PROXY, "");
  if (request.insecure) {
    curl_easy_setopt(handle, CURLOPT_SSL_VERIFYPEER, 0L);
    curl_easy_setopt(handle, CURLOPT_SSL_VERIFYHOST, 0L);
  }
  if (request.stream) {
    // A stream may be silent for minutes. Probes tell that from a peer that has vanished.
    curl_easy_setopt(handle, CURLOPT_TCP_KEEPALIVE, 1L);
    curl_easy_setopt(handle, CURLOPT_TCP_KEEPIDLE, kKeepAliveSeconds);
    curl_easy_setopt(handle, CURLOPT_TCP_KEEPINTVL, kKeepAliveSeconds);
  }
  const auto& caFile = request.caFile.empty() ? settings.caFile : request.caFile;
  if (!caFile.empty() || !request.caPem.empty()) curl_easy_setopt(handle, CURLOPT_CAPATH, nullptr);
  setPem(handle, CURLOPT_CAINFO_BLOB, request.caPem, CURLOPT_CAINFO, caFile);
  setPem(handle, CURLOPT_SSLCERT_BLOB, request.certPem, CURLOPT_SSLCERT, request.certFile);
  setPem(handle, CURLOPT_SSLKEY_BLOB, request.keyPem, CURLOPT_SSLKEY, request.keyFile);

  if (!request.body.empty() || request.method == "POST" || request.method == "PUT") {
    curl_easy_setopt(handle, CURLOPT_POSTFIELDS, request.body.data());
    curl_easy_setopt(handle, CURLOPT_POSTFIELDSIZE_LARGE, curl_off_t(request.body.size()));
  }
  curl_easy_setopt(handle, CURLOPT_NOBODY, request.method == "HEAD" ? 1L : 0L);
  curl_easy_setopt(handle, CURLOPT_CUSTOMREQUEST, request.method.c_str());

  curl_easy_setopt(handle, CURLOPT_PREREQFUNCTION, onConnected);
  curl_easy_setopt(handle, CURLOPT_PREREQDATA, &transfer);
  curl_easy_setopt(handle, CURLOPT_NOPROGRESS, 0L);
  curl_easy_setopt(handle, CURLOPT_XFERINFOFUNCTION, onProgress);
  curl_easy_setopt(handle, CURLOPT_XFERINFODATA, &transfer);
  curl_easy_setopt(handle, CURLOPT_WRITEFUNCTION, onBody);
  curl_easy_setopt(handle, CURLOPT_WRITEDATA, &transfer);
  curl_easy_setopt(handle, CURLOPT_HEADERFUNCTION, onHeader);
  curl_easy_setopt(handle, CURLOPT_HEADERDATA, &transfer);
}

Result<HttpResponse> perform(CURL* handle, Transfer& transfer, const curl_slist* headers) {
  std::array<char, CURL_ERROR_SIZE> detail{};
  curl_easy_setopt(handle, CURLOPT_HTTPHEADER, headers);
  curl_easy_setopt(handle, CURLOPT_ERRORBUFFER, detail.data());
  const auto code = curl_easy_perform(handle);
  const bool answered = code == CURLE_OK || transfer.hungUp;
  if (answered) {
    transfer.response.status = transfer.status();
    transfer.response.headers = responseHeaders(handle);
  }
  curl_easy_reset(handle);
  if (answered) return std::move(transfer.response);

  const bool lasting = code == CURLE_PEER_FAILED_VERIFICATION || code == CURLE_SSL_CACERT_BADFILE ||
                       code == CURLE_SSL_CERTPROBLEM || code == CURLE_UNSUPPORTED_PROTOCOL ||
                       code == CURLE_URL_MALFORMAT;
  auto error = transfer.objection.value_or(
      Error{lasting ? ErrorClass::Fatal : ErrorClass::Transient,
            detail[0] == '\0' ? curl_easy_strerror(code) : detail.data()});
  error.refused = !transfer.request.mutating || !transfer.sent;
  return Failure(std::move(error));
}

}  // namespace

Result<> checkAllowed(const HttpRequest& request, const CallLimits& limits) {
  if (limits.offline) return refuse(ErrorClass::Fatal, "this command does not use the network");
  if (request.mutating && !limits.sendBy) {
    return refuse(ErrorClass::Fatal, "only create, destroy and retag may send a mutating request");
  }
  return {};
}

void pauseUntil(const Clock& clock, Instant instant, const CallLimits& limits) {
  for (auto now = clock.now().boot; now < instant && !limits.cancelled(); now = clock.now().boot) {
    std::this_thread::sleep_for(std::min<Duration>(instant - now, 50ms));
  }
}

Http::Http(const Clock& clock, HttpSettings settings)
    : clock_(clock),
      settings_(std::move(settings)),
      rateLimit_(settings_.requestInterval, kRequestBurst) {}

Http::Handle Http::borrow(const std::string& endpoint) {
  const std::lock_guard lock(mutex_);
  // The handle used last is the likeliest to have a live connection.
  const auto [first, last] = idle_.equal_range(endpoint);
  return first == last ? Handle(curl_easy_init(), curl_easy_cleanup)
                       : std::move(idle_.extract(std::prev(last)).mapped());
}

Result<HttpResponse> Http::send(const HttpRequest& request, const CallLimits& limits) {
  BIVY_TRY(checkAllowed(request, limits));
  const auto endpoint = BIVY_TRY(endpointOf(request.url));
  const auto headers = BIVY_TRY(headerList(request));
  const auto began = clock_.now().boot;
  pauseUntil(clock_, rateLimit_.reserve(endpoint, began), limits);

  auto handle = borrow(endpoint);
  if (!handle) return refuse(ErrorClass::Fatal, "libcurl could not start");
  Transfer transfer{request, limits, clock_, handle.get()};
  configure(handle.get(), transfer, settings_);
  auto response = perform(handle.get(), transfer, headers.get());
  {
    const std::lock_guard lock(mutex_);
    idle_.emplace(endpoint, std::move(handle));
  }

  // Paths, queries, headers and bodies may hold secrets, so none is ever logged.
  const auto label = fmt::format(
      "{} at {}", request.operation.empty() ? request.method : request.operation, endpoint);
  log(LogLevel::Debug,
      fmt::format("{}: {} in {}", label,
                  response ? std::to_string(response->status) : response.error().message,
                  formatDuration(clock_.now().boot - began)));
  if (!response) response.error().message.insert(0, label + ": ");
  return response;
}

}  // namespace bivy
