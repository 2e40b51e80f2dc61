#pragma once

#include "core/host/http.hpp"
#include "core/host/log.hpp"
#include "core/host/program_call.hpp"

#include <bivy/host.hpp>

namespace bivy {

/// The host's services, bound to the limits of one call.
class CallHost final : public Host {
 public:
  CallHost(Http& http, const Clock& clock, CallLimits limits)
      : http_(http), clock_(clock), limits_(std::move(limits)) {}

  Result<HttpResponse> send(const HttpRequest& request) override {
    Result<HttpResponse> response;
    wait([&] { response = http_.send(request, limits_); });
    return response;
  }

  void log(LogLevel level, std::string_view text) override { bivy::log(level, text); }
  Time now() override { return clock_.now().wall; }

  void pause(Duration duration) override {
    const auto end = clock_.now().boot + std::min<Duration>(duration, 1min);
    wait([&] { pauseUntil(clock_, end, limits_); });
  }

  bool cancelled() override {
    return limits_.cancelled() || (limits_.sendBy && clock_.now().boot > *limits_.sendBy);
  }

  Result<ProgramResult> run(const Program& program) override {
    return limits_.programs == nullptr ? Host::run(program) : limits_.programs->run(program);
  }

  Result<std::string> workspace() override {
    return limits_.programs == nullptr ? Host::workspace() : limits_.programs->workspace();
  }

 private:
  void wait(const std::function<void()>& work) const {
    limits_.aroundWait ? limits_.aroundWait(work) : work();
  }

  Http& http_;
  const Clock& clock_;
  CallLimits limits_;
};

}  // namespace bivy
