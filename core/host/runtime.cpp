#include "core/host/runtime.hpp"

#include <bivy/system.hpp>

#include <boost/asio/executor_work_guard.hpp>
#include <boost/asio/io_context.hpp>
#include <boost/asio/post.hpp>
#include <boost/asio/thread_pool.hpp>

#include <sys/random.h>

#include <fstream>

namespace bivy {
namespace {

namespace asio = boost::asio;

// A commit follows each wait, and costs as much as a call. So the first reply waits this long for
// the others that are pending, unless this many have come.
constexpr Duration kLinger = 50ms;
constexpr int kEnoughReplies = 8;

class SystemRuntime final : public Runtime {
 public:
  explicit SystemRuntime(std::size_t threads) : threads_(threads) {}

  Moment now() const override {
    return {std::chrono::floor<Duration>(std::chrono::system_clock::now()), Instant(sinceBoot())};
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
      asio::post(loop_, [this, then = std::move(then)] {
        --pending_;
        ++replies_;
        then();
      });
    };
    ++pending_;
    if (threads_ == 0) return both();
    if (!pool_) pool_.emplace(threads_);
    asio::post(*pool_, std::move(both));
  }

  void nudge() override {
    asio::post(loop_, [this] { nudged_ = true; });
  }

  void wait(Instant until) override {
    replies_ = 0;
    nudged_ = false;
    runOne(until);
    until = std::min(until, now().boot + kLinger);
    while (pending_ > 0 && replies_ < kEnoughReplies && !nudged_ && now().boot < until)
      runOne(until);
    loop_.poll();
  }

  Result<std::unique_ptr<Process>> start(const Command& command) override {
    return startProcess(command);
  }

 private:
  void runOne(Instant until) { loop_.run_one_for(until - std::min(until, now().boot)); }

  std::size_t threads_;
  /// The number of submitted jobs whose `then` has not run.
  int pending_ = 0;
  /// The number of replies during the current wait.
  int replies_ = 0;
  bool nudged_ = false;
  asio::io_context loop_;
  asio::executor_work_guard<asio::io_context::executor_type> keepWaiting_{loop_.get_executor()};
  std::optional<asio::thread_pool> pool_;
};

}  // namespace

std::unique_ptr<Runtime> makeSystemRuntime(std::size_t threads) {
  return std::make_unique<SystemRuntime>(threads);
}

}  // namespace bivy
