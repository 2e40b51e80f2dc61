#pragma once

#include <bivy/host.hpp>

#include <functional>
#include <utility>

namespace bivy {

/// Lets a test stand between one store and its server. Pauses take no time.
class Wire : public Host {
 public:
  using Send = std::function<Result<HttpResponse>()>;

  explicit Wire(Host& inner) : inner_(inner) {}

  /// Used for the next commit, once. It may keep its argument, to send that later.
  std::function<Result<HttpResponse>(const Send&)> onCommit;

  Result<HttpResponse> send(const HttpRequest& request) override {
    const Send send = [this, request] { return inner_.send(request); };
    return commits(request) && onCommit ? std::exchange(onCommit, nullptr)(send) : send();
  }
  void log(LogLevel /*level*/, std::string_view /*text*/) override {}
  Time now() override { return inner_.now(); }
  void pause(Duration /*duration*/) override {}
  bool cancelled() override { return false; }

 private:
  virtual bool commits(const HttpRequest& request) const { return request.mutating; }

  Host& inner_;
};

}  // namespace bivy
