// libFuzzer's entry to the parsers that bivy has of its own. The first byte picks one.

#include "core/lifecycle/plan_diff.hpp"
#include "core/manifest/manifest.hpp"
#include "core/manifest/references.hpp"
#include "core/manifest/schema.hpp"

#include <bivy/aws/settings.hpp>
#include <bivy/wire.hpp>

#include <sys/mman.h>
#include <unistd.h>

#include <cstdlib>

namespace bivy {
namespace {

void require(bool holds) {
  if (!holds) std::abort();
}

void durationsAndTimes(std::string_view text) {
  if (const auto duration = parseDuration(text)) {
    require(parseDuration(formatDuration(*duration)) == duration);
  }
  if (const auto time = parseTime(text)) require(parseTime(formatTime(*time)) == time);
}

void references(std::string_view text) {
  const Lookup lookup = [](const Reference& reference) -> Result<std::optional<Json>> {
    if (reference.source == "later") return std::nullopt;
    if (reference.name == "text") return Json("${var.text}");
    return Json(JsonObject{{"list", JsonArray{1, "two", nullptr}}});
  };
  Json value(text);
  Expansion first{lookup};
  first.expand(value, "");
  if (!first.findings.empty() || !first.symbolic.empty()) return;

  // What `validate` prints must read back as the same.
  auto printed = value;
  first.escapeLiterals(printed, "");
  Expansion second{lookup};
  second.expand(printed, "");
  require(second.findings.empty() && printed == value);
}

void awsProfiles(std::string_view text) {
  static const int file = ::memfd_create("config", 0);
  require(::ftruncate(file, 0) == 0 && ::pwrite(file, text.data(), text.size(), 0) >= 0);
  for (const auto* name : {"AWS_CONFIG_FILE", "AWS_SHARED_CREDENTIALS_FILE"}) {
    ::setenv(name, fmt::format("/proc/self/fd/{}", file).c_str(), 1);
  }
  const auto settings = aws::Settings::load();
  if (!settings) return;
  std::ignore = settings->profile("other");
  std::ignore = settings->endpoint(aws::kIam, settings->region("").value_or("us-west-2"));
}

template <class Reply>
Result<Reply> replyIn(std::string_view text) {
  wire::Received received;
  wire::give(std::string(text), received.out());
  require(!wire::read<Reply>(BIVY_ERROR, received));
  auto reply = wire::read<Reply>(BIVY_OK, received);
  // The store keeps much of a reply, and must be able to read it back.
  if (reply) require(fromJsonText<Reply>(serialize(toJson(*reply))).has_value());
  return reply;
}

void pluginReplies(std::string_view text) {
  std::ignore = replyIn<Scope>(text);
  std::ignore = replyIn<Observation>(text);
  std::ignore = replyIn<Removal>(text);
  std::ignore = replyIn<Discovery>(text);
  if (const auto plan = replyIn<Plan>(text)) {
    std::ignore = checkPlan(*plan, {{"a"}});
    std::ignore = formOutputs(plan->outputs, {});
  }
  if (const auto description = replyIn<Description>(text)) {
    auto value = description->outputsSchema;
    const auto schema = Schema::parse(description->configSchema);
    if (schema) SchemaCheck().conform(value, *schema, "");
  }
}

void manifests(std::string_view text) {
  Problems problems;
  std::ignore = readManifests({{"fuzz.yaml", std::string(text)}}, {}, problems);
}

}  // namespace
}  // namespace bivy

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  using namespace bivy;
  constexpr std::array kParsers{durationsAndTimes, references, awsProfiles, pluginReplies,
                                manifests};
  if (size == 0 || data[0] < '0' || data[0] >= '0' + kParsers.size()) return -1;
  kParsers.at(data[0] - '0')({reinterpret_cast<const char*>(data) + 1, size - 1});
  return 0;
}
