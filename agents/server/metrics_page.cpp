#include "agents/server/metrics_page.hpp"

#include <fmt/format.h>

#include <boost/asio/ip/tcp.hpp>
#include <boost/beast/core.hpp>
#include <boost/beast/http.hpp>
#include <list>
#include <thread>

namespace bivy::server {
namespace {

namespace asio = boost::asio;
namespace beast = boost::beast;
namespace http = beast::http;
using asio::ip::tcp;
using namespace std::chrono_literals;

/// Beyond this many connections the oldest is closed, so that idle ones cannot use up descriptors.
constexpr std::size_t kMostConnections = 128;
constexpr auto kTimeout = 10s;

struct Connection {
  beast::tcp_stream stream;
  beast::flat_buffer buffer;
  http::request<http::empty_body> request;
  http::response<http::string_body> response;
};

class Page {
 public:
  Page(const std::string& host, const std::string& port, std::function<std::string()> render)
      : render_(std::move(render)),
        acceptor_(loop_,
                  *tcp::resolver(loop_).resolve(host, port, tcp::resolver::passive).begin()) {
    accept();
    thread_ = std::jthread([this] { loop_.run(); });
  }
  Page(const Page&) = delete;
  Page& operator=(const Page&) = delete;
  ~Page() { loop_.stop(); }

  int port() const { return acceptor_.local_endpoint().port(); }

 private:
  void accept() {
    acceptor_.async_accept([this](beast::error_code error, tcp::socket socket) {
      if (error) {
        // The descriptors may have run out, so an immediate retry would spin.
        std::this_thread::sleep_for(100ms);
      } else {
        admit(std::make_shared<Connection>(beast::tcp_stream(std::move(socket))));
      }
      accept();
    });
  }

  void admit(const std::shared_ptr<Connection>& connection) {
    open_.remove_if([](const auto& each) { return each.expired(); });
    open_.push_back(connection);
    if (open_.size() > kMostConnections) {
      open_.front().lock()->stream.close();
      open_.pop_front();
    }
    connection->stream.expires_after(kTimeout);
    http::async_read(connection->stream, connection->buffer, connection->request,
                     [this, connection](beast::error_code error, std::size_t) {
                       if (!error) answer(connection);
                     });
  }

  void answer(const std::shared_ptr<Connection>& connection) {
    auto& [stream, buffer, request, response] = *connection;
    const auto target = request.target();
    const bool found =
        request.method() == http::verb::get && target.substr(0, target.find('?')) == "/metrics";
    response.result(found ? http::status::ok : http::status::not_found);
    response.set(http::field::content_type, "text/plain; version=0.0.4; charset=utf-8");
    response.keep_alive(false);
    if (found) response.body() = render_();
    response.prepare_payload();
    http::async_write(stream, response, [connection](beast::error_code, std::size_t) {});
  }

  std::function<std::string()> render_;
  asio::io_context loop_;
  tcp::acceptor acceptor_;
  std::list<std::weak_ptr<Connection>> open_;
  std::jthread thread_;
};

}  // namespace

std::pair<std::shared_ptr<void>, int> serveMetricsPage(const std::string& address,
                                                       std::function<std::string()> render) try {
  const auto colon = address.rfind(':');
  auto host = colon == std::string::npos ? "" : address.substr(0, colon);
  std::erase_if(host, [](char c) { return c == '[' || c == ']'; });
  const auto page = std::make_shared<Page>(host, address.substr(colon + 1), std::move(render));
  return {page, page->port()};
} catch (const boost::system::system_error& error) {
  throw std::runtime_error(fmt::format("cannot serve metrics on {}: {}; is the port taken?",
                                       address, error.code().message()));
}

}  // namespace bivy::server
