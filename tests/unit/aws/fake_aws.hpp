#pragma once

#include <bivy/aws/client.hpp>

#include <gmock/gmock.h>

#include <unistd.h>
#include <cstdlib>
#include <deque>
#include <filesystem>
#include <fstream>

namespace bivy::test {

inline HttpResponse xmlReply(std::string_view action, std::string_view content = {}) {
  return {200, {}, fmt::format("<{0}Response>{1}</{0}Response>", action, content)};
}

inline HttpResponse xmlError(int status, std::string_view code, std::string_view message = "no") {
  return {status,
          {},
          fmt::format("<Response><Errors><Error><Code>{}</Code><Message>{}</Message></Error>"
                      "</Errors><RequestID>request-1</RequestID></Response>",
                      code, message)};
}

inline HttpResponse jsonError(int status, const std::string& code,
                              const std::string& message = "no") {
  return {
      status, {{"x-amzn-errortype", code + ":url"}}, serialize(JsonObject{{"message", message}})};
}

/// A host that answers from a script and sends nothing. By default STS names `account`.
class FakeHost final : public Host {
 public:
  void on(const std::string& operation, Result<HttpResponse> reply) {
    script_[operation].push_back(std::move(reply));
  }

  /// The last scripted reply to an operation is repeated.
  Result<HttpResponse> send(const HttpRequest& request) override {
    if (beforeSend) beforeSend();
    const std::scoped_lock lock(mutex_);
    requests.push_back(request);
    auto& replies = script_[request.operation];
    if (replies.empty()) {
      EXPECT_EQ(request.operation, "sts:GetCallerIdentity") << "is not in the script";
      return xmlReply("GetCallerIdentity", "<GetCallerIdentityResult><Account>" + account +
                                               "</Account></GetCallerIdentityResult>");
    }
    auto reply = replies.front();
    if (replies.size() > 1) replies.pop_front();
    return reply;
  }

  void log(LogLevel /*level*/, std::string_view /*text*/) override {}
  Time now() override { return time; }
  void pause(Duration duration) override { pauses.push_back(duration); }
  bool cancelled() override { return isCancelled; }

  std::vector<std::string> operations(bool onlyMutations = false) const {
    std::vector<std::string> names;
    for (const auto& request : requests) {
      if (request.mutating || !onlyMutations) names.push_back(request.operation);
    }
    return names;
  }
  std::vector<std::string> mutations() const { return operations(true); }

  std::string account = "111111111111";
  Time time = *parseTime("2026-01-02T03:04:05Z");
  std::function<void()> beforeSend;
  bool isCancelled = false;
  std::vector<HttpRequest> requests;
  std::vector<Duration> pauses;

 private:
  std::mutex mutex_;
  std::map<std::string, std::deque<Result<HttpResponse>>> script_;
};

/// Replaces the environment with an empty home and fake keys.
class AwsTest : public testing::Test {
 protected:
  AwsTest() {
    std::filesystem::create_directories(home / ".aws");
    ::clearenv();
    set("HOME", home);
    set("PATH", "/usr/bin:/bin");
    set("AWS_EC2_METADATA_DISABLED", "true");
    set("AWS_ACCESS_KEY_ID", "AKIDEXAMPLE");
    set("AWS_SECRET_ACCESS_KEY", "secret/key+example");
    set("AWS_SESSION_TOKEN", "session/token+=");
  }
  ~AwsTest() override { std::filesystem::remove_all(home); }

  static void set(const char* name, const std::string& value) { ::setenv(name, value.c_str(), 1); }
  void write(const std::string& file, const std::string& text) const {
    std::ofstream(home / ".aws" / file) << text;
  }

  std::filesystem::path home =
      std::filesystem::temp_directory_path() / fmt::format("bivy-aws-test-{}", ::getpid());
  FakeHost host;
  aws::Login login;
  Scope scope{{{"partition", "aws"}, {"account", host.account}, {"region", "us-west-2"}},
              {{"region", "us-west-2"}}};
};

/// The error of a result that should have one.
template <class T>
Error errorIn(const Result<T>& result) {
  EXPECT_FALSE(result.has_value());
  return result ? Error{} : result.error();
}

}  // namespace bivy::test
