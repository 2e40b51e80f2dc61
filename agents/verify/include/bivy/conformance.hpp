#pragma once

// This header offers the checks of `bivy verify` as a GoogleTest fixture. Link `bivy::conformance`.

#include <bivy/conformance/run.hpp>

#include <gtest/gtest.h>

namespace bivy {

/// Takes a built plugin through every check, on one thread and a fake clock, so that settle windows
/// and slow parts cost no real time. Nothing that it sends through the host reaches a network.
class ConformanceTest : public ::testing::Test {
 protected:
  /// Plays the cloud: answers each request that the plugin sends through the host.
  virtual Result<HttpResponse> serve(const HttpRequest& request) {
    return refuse(ErrorClass::Fatal, "override ConformanceTest::serve to answer {} {}",
                  request.method, request.url);
  }

  /// The fake clock, as the plugin reads it.
  Time now() const { return now_; }

  /// `plugin` is the path of NAME.so, and `manifest` that of a file for it. A failure names each
  /// broken rule, with its part.
  ::testing::AssertionResult verify(const std::string& plugin, const std::string& manifest) {
    const auto complaints =
        conformance::run(plugin, manifest, [this](const HttpRequest& request, Time time) {
          now_ = time;
          return serve(request);
        });
    if (complaints.empty()) return ::testing::AssertionSuccess();
    auto failure = ::testing::AssertionFailure();
    for (const auto& line : complaints) failure << '\n' << line;
    return failure;
  }

 private:
  Time now_;
};

}  // namespace bivy
