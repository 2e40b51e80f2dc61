#pragma once

#include <bivy/openstack/client.hpp>

#include <gmock/gmock.h>

#include <unistd.h>
#include <deque>
#include <filesystem>
#include <fstream>

namespace bivy::openstack::test {

/// JSON with single quotes, which spares the tests their escapes.
inline HttpResponse answer(std::string body, int status = 200) {
  std::ranges::replace(body, '\'', '"');
  return {status, {{"openstack-api-version", "compute 2.69"}}, std::move(body)};
}

/// A host that sends nothing. Keystone gives a new token for each login; the other services answer
/// from a script, whose last reply to an operation is repeated.
class FakeCloud final : public Host {
 public:
  void on(const std::string& operation, std::deque<Result<HttpResponse>> replies) {
    script_[operation] = std::move(replies);
  }

  Result<HttpResponse> send(const HttpRequest& request) override {
    if (request.url.ends_with("/v3/auth/tokens")) return logIn(request);
    requests.push_back(request);
    auto& replies = script_[request.operation];
    if (replies.empty()) return refuse(ErrorClass::Fatal, "unscripted: {}", request.operation);
    auto reply = replies.front();
    if (replies.size() > 1) replies.pop_front();
    return reply;
  }

  void log(LogLevel level, std::string_view text) override {
    if (level == LogLevel::Warning) warnings.emplace_back(text);
  }
  Time now() override { return time; }
  void pause(Duration /*duration*/) override {}
  bool cancelled() override { return false; }

  /// Each as `DELETE https://…`.
  std::vector<std::string> changes() const {
    std::vector<std::string> lines;
    for (const auto& each : requests) {
      if (each.mutating) lines.push_back(each.method + ' ' + each.url);
    }
    return lines;
  }

  std::string project = "p1";
  std::vector<Endpoint> catalog{{"network", "one", "public", "https://neutron.test/"},
                                {"compute", "one", "public", "https://nova.test/v2.1"},
                                {"volumev3", "one", "public", "https://cinder.test/v3/p1"},
                                {"load-balancer", "one", "public", "https://octavia.test"}};
  std::string role = "member";
  Time time;
  std::vector<std::string> warnings;
  std::vector<HttpRequest> logins;
  std::vector<HttpRequest> requests;

 private:
  HttpResponse logIn(const HttpRequest& request) {
    logins.push_back(request);
    std::vector<std::string> services;
    services.reserve(catalog.size());
    for (const auto& [type, region, interface, url] : catalog) {
      services.push_back(fmt::format(
          "{{'type':'{}','endpoints':[{{'region_id':'{}','interface':'{}','url':'{}'}}]}}", type,
          region, interface, url));
    }
    auto response = answer(fmt::format(
        "{{'token':{{'project':{{'id':'{}'}},'user':{{'id':'u1'}},'catalog':[{}],"
        "'roles':[{{'name':'{}'}}],"
        "'issued_at':'2030-01-01T00:00:00.000000Z','expires_at':'2030-01-01T01:00:00.000000Z'}}}}",
        project, fmt::join(services, ","), role));
    response.headers["date"] = "Tue, 01 Jan 2030 00:00:00 GMT";
    response.headers["x-subject-token"] = fmt::format("token-{}", logins.size());
    return response;
  }

  std::map<std::string, std::deque<Result<HttpResponse>>> script_;
};

/// Replaces the environment with made-up credentials.
class OpenStackTest : public testing::Test {
 protected:
  OpenStackTest() {
    std::filesystem::create_directories(folder);
    ::clearenv();
    for (const char* name : {"OS_USERNAME", "OS_PROJECT_NAME"}) ::setenv(name, "demo", 1);
    ::setenv("OS_AUTH_URL", "https://keystone.test", 1);
    ::setenv("OS_PASSWORD", "hunter2", 1);
    provide("OS_CLIENT_CONFIG_FILE", "");
    provide("OS_CLIENT_SECURE_FILE", "");
  }
  ~OpenStackTest() override { std::filesystem::remove_all(folder); }

  /// Points a variable at a file with this text.
  void provide(const char* variable, std::string_view text) const {
    std::ofstream(folder / variable) << text;
    ::setenv(variable, (folder / variable).c_str(), 1);
  }

  /// Puts a file in `~/.config/openstack`.
  void install(const char* name, std::string_view text) const {
    ::setenv("HOME", folder.c_str(), 1);
    std::filesystem::create_directories(folder / ".config/openstack");
    std::ofstream(folder / ".config/openstack" / name) << text;
  }

  template <class T>
  static Error errorOf(const Result<T>& result) {
    return result ? Error{.message = "it succeeded"} : result.error();
  }

  std::filesystem::path folder =
      std::filesystem::temp_directory_path() / fmt::format("bivy-openstack-{}", ::getpid());
  FakeCloud cloud;
  Login login;
  Scope scope{{{"project", "p1"}, {"user", "u1"}, {"region", "one"}}};
};

}  // namespace bivy::openstack::test
