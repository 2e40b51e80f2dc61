#include "agents/cli/timeline/trace.hpp"

#include "agents/cli/timeline/timeline.hpp"

#include <curl/curl.h>
#include <boost/algorithm/string.hpp>

namespace bivy::cli {
namespace {

using timeline::Ending;

constexpr Duration kPatience = 5s;
constexpr std::size_t kTraceIdDigits = 32;
constexpr std::size_t kSpanIdDigits = 16;
// These numbers are from OTLP's enums.
constexpr int kInternalSpan = 1;
constexpr int kStatusError = 2;

/// A variable for traces outranks the one for all signals.
std::string setting(const std::string& name) {
  const auto general = variable(("OTEL_EXPORTER_OTLP_" + name).c_str());
  return variable(("OTEL_EXPORTER_OTLP_TRACES_" + name).c_str(), general.c_str());
}

std::string endpoint() {
  if (boost::iequals(variable("OTEL_SDK_DISABLED"), "true") ||
      variable("OTEL_TRACES_EXPORTER") == "none") {
    return {};
  }
  const auto base =
      boost::trim_right_copy_if(variable("OTEL_EXPORTER_OTLP_ENDPOINT"), boost::is_any_of("/"));
  return variable("OTEL_EXPORTER_OTLP_TRACES_ENDPOINT",
                  base.empty() ? "" : (base + "/v1/traces").c_str());
}

/// Reads `key=value,key=value`, whose values are percent-encoded.
StringMap pairsIn(const std::string& text) {
  Words entries;
  StringMap pairs;
  for (const auto& entry : boost::split(entries, text, boost::is_any_of(","))) {
    const auto equals = entry.find('=');
    if (equals == std::string::npos) continue;
    const std::unique_ptr<char, void (*)(void*)> value(
        curl_easy_unescape(nullptr, boost::trim_copy(entry.substr(equals + 1)).c_str(), 0, nullptr),
        curl_free);
    if (value) pairs[boost::trim_copy(entry.substr(0, equals))] = value.get();
  }
  return pairs;
}

struct Parent {
  std::string traceId;
  std::string spanId;
};

/// A CI job that is traced itself passes its span in `TRACEPARENT`.
std::optional<Parent> parentOfJob() {
  Words fields;
  boost::split(fields, variable("TRACEPARENT"), boost::is_any_of("-"));
  const auto isId = [](const std::string& text, std::size_t digits) {
    return text.size() == digits &&
           text.find_first_not_of("0123456789abcdef") == std::string::npos &&
           text != std::string(digits, '0');
  };
  if (fields.size() < 4 || !isId(fields[1], kTraceIdDigits) || !isId(fields[2], kSpanIdDigits)) {
    return std::nullopt;
  }
  return Parent{fields[1], fields[2]};
}

JsonArray toAttributes(const StringMap& texts) {
  JsonArray attributes;
  for (const auto& [key, text] : texts) {
    if (text.empty()) continue;
    attributes.push_back(JsonObject{{"key", key}, {"value", JsonObject{{"stringValue", text}}}});
  }
  return attributes;
}

std::string nanoseconds(Time time) {
  return std::to_string(std::chrono::nanoseconds(time.time_since_epoch()).count());
}

/// The id follows from the work, so a span that is sent twice is the same span.
JsonObject toSpan(const std::string& uid, const std::string& name,
                  const timeline::Interval& interval, const Parent& parent, StringMap attributes) {
  const auto id = sha256Hex(fmt::format("{} {} {}", uid, name, formatTime(interval.start)));
  attributes["bivy.ending"] = enumName(interval.ending);
  JsonObject span{{"traceId", parent.traceId},
                  {"spanId", id.substr(0, kSpanIdDigits)},
                  {"name", name},
                  {"kind", kInternalSpan},
                  {"startTimeUnixNano", nanoseconds(interval.start)},
                  {"endTimeUnixNano", nanoseconds(interval.end)},
                  {"attributes", toAttributes(attributes)}};
  if (!parent.spanId.empty()) span["parentSpanId"] = parent.spanId;
  if (interval.ending == Ending::Failed) {
    span["status"] =
        JsonObject{{"code", kStatusError}, {"message", printable(redact(interval.message))}};
  }
  return span;
}

void addStage(JsonArray& spans, const Record& record, const timeline::Stage& stage) {
  // The resources of one create share a trace, and their destroys join it.
  const auto& batch = record.requests.batch;
  const auto parent = parentOfJob().value_or(
      Parent{sha256Hex(batch.empty() ? record.uid : batch).substr(0, kTraceIdDigits)});
  const auto origin = record.requests.origin.value_or(Origin{});
  const auto root = toSpan(record.uid, timeline::titleOf(stage), stage, parent,
                           {{"bivy.resource", record.qualifiedName()},
                            {"bivy.uid", record.uid},
                            {"bivy.provider", record.spec().provider},
                            {"bivy.owner", origin.owner},
                            {"bivy.job", origin.job}});
  spans.push_back(root);
  for (const auto& span : stage.spans) {
    spans.push_back(toSpan(record.uid, fmt::format("{} {}", enumName(span.work), span.name), span,
                           {parent.traceId, plainText(root.at("spanId"))},
                           {{"bivy.critical_path", span.critical ? "true" : "false"}}));
  }
}

Result<> post(App& app, const std::string& url, const JsonArray& spans) {
  if (setting("PROTOCOL") == "grpc") {
    return refuse(
        ErrorClass::Invalid,
        "bivy sends OTLP over HTTP, not gRPC; set OTEL_EXPORTER_OTLP_TRACES_ENDPOINT to the "
        "collector's HTTP port, and OTEL_EXPORTER_OTLP_TRACES_PROTOCOL to http/json");
  }
  auto about = pairsIn(variable("OTEL_RESOURCE_ATTRIBUTES"));
  about.try_emplace("service.name", "bivy");
  about["service.name"] = variable("OTEL_SERVICE_NAME", about["service.name"].c_str());
  const JsonObject scopeSpans{{"scope", JsonObject{{"name", "bivy"}, {"version", BIVY_VERSION}}},
                              {"spans", spans}};
  const JsonObject resourceSpans{{"resource", JsonObject{{"attributes", toAttributes(about)}}},
                                 {"scopeSpans", JsonArray{Json(scopeSpans)}}};
  HttpRequest request{
      .method = "POST",
      .url = url,
      .headers = pairsIn(setting("HEADERS")),
      .body = serialize(JsonObject{{"resourceSpans", JsonArray{Json(resourceSpans)}}}),
      .operation = "otlp:Export",
      .timeout = kPatience,
      .caFile = setting("CERTIFICATE")};
  for (const auto& [name, value] : request.headers) keepSecret(value);
  request.headers["Content-Type"] = "application/json";
  const auto response = BIVY_TRY(app.http.send(request, {.sendBy = Instant::max()}));
  if (response.status / 100 == 2) return {};
  return fail(ErrorClass::Fatal, "the collector answered with HTTP {}", response.status);
}

}  // namespace

Result<> sendTrace(App& app, const std::vector<Record>& records, Time since) {
  const auto url = endpoint();
  if (url.empty()) return {};
  JsonArray spans;
  for (const auto& record : records) {
    for (const auto& stage : timeline::stagesOf(record.uid, app.backend().events(record.uid))) {
      if (stage.end >= since) addStage(spans, record, stage);
    }
  }
  if (spans.empty()) return {};
  auto sent = post(app, url, spans);
  if (!sent) sent.error().message.insert(0, "cannot send the trace: ");
  return sent;
}

void traceWork(App& app) try {
  if (endpoint().empty()) return;
  std::vector<Record> records;
  for (const auto& [uid, outcome] : app.backend().outcomes()) records.push_back(app.stored(uid));
  if (const auto sent = sendTrace(app, records, app.began.wall); !sent)
    app.console.warning(sent.error().text());
} catch (const std::exception& exception) {
  app.console.warning(fmt::format("cannot send the trace: {}", exception.what()));
}

}  // namespace bivy::cli
