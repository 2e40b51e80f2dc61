#include "core/host/runtime.hpp"

#include <boost/asio/executor_work_guard.hpp>
#include <boost/asio/io_context.hpp>
#include <boost/asio/post.hpp>
#include <boost/asio/thread_pool.hpp>

#include <sys/random.h>

#include <fstream>

namespace bivy {
namespace {

namespace asio = boost::asio;

class SystemRuntime final : public Runtime {
 public:
  explicit SystemRuntime(std::size_t threads) : threads_(threads) {}

  Moment now() const override {
    timespec boot{};
    ::clock_gettime(CLOCK_BOOTTIME, &boot);
    const auto sinceBoot =
        std::chrono::seconds(boot.tv_sec) + std::chrono::nanoseconds(boot.tv_nsec);
    return {std::chrono::floor<Duration>(std::chrono::system_clock::now()),
            Instant(std::chrono::floor<Duration>(sinceBoot))};
  }

  std::string bootId() const override {
    std::string id;
    std::ifstream("/proc/sys/kernel/random/boot_id") >> id;
    return id;
  }

  std::uint64_t random() override {
    std::uint64_t bits = 0;
    if (TEMP_FAILURE_RETRY(::getrandom(&bits, sizeof(bits), 0)) != sizeof(bits)) {
      throw std::system_error(errno, std::generic_category(), "getrandom");
    }
    return bits;
  }

  void submit(std::function<void()> work, std::function<void()> then) override {
    auto both = [this, work = std::move(work), then = std::move(then)]() mutable {
      work();
      asio::post(loop_, std::move(then));
    };
    if (threads_ == 0) return both();
    if (!pool_) pool_.emplace(threads_);
    asio::post(*pool_, std::move(both));
  }

  void nudge() override {
    asio::post(loop_, [] {});
  }

  void wait(Instant until) override {
    loop_.run_one_for(until - std::min(until, now().boot));
    loop_.poll();
  }

  Result<std::unique_ptr<Process>> start(const Command& command) override {
    return startProcess(command);
  }

 private:
  std::size_t threads_;
  asio::io_context loop_;
  asio::executor_work_guard<asio::io_context::executor_type> keepWaiting_{loop_.get_executor()};
  std::optional<asio::thread_pool> pool_;
};

}  // namespace

std::unique_ptr<Runtime> makeSystemRuntime(std::size_t threads) {
  return std::make_unique<SystemRuntime>(threads);
}

}  // namespace bivy
