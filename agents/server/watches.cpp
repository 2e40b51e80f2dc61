#include "agents/server/watches.hpp"

#include "agents/server/feed.hpp"

#include <set>

namespace bivy::server {

/// One Watch call. It reads and writes pages until it has caught up, and then sleeps. Only one read
/// or write is under way at a time, and only that step ends the call.
class Watches::Watch final : public Reactor {
 public:
  Watch(Watches& owner, const api::WatchRequest& request, Conclude conclude)
      : owner_(owner), request_(request), conclude_(std::move(conclude)) {}

  void begin(tl::expected<AccessControl::Caller, Refusal> caller) {
    if (!caller) return end(caller.error());
    caller_ = std::move(*caller);
    read();
  }

  /// The caller holds the owner's lock. `first` is the earliest event that may not have been read.
  void wake(Revision first = 0) {
    hasNewEvents_ = true;
    if (!std::exchange(asleep_, false)) return;
    feed_->skipTo(first - 1);
    read();
  }

  void OnWriteDone(bool ok) override {
    if (!ok) return end(Refusal{Code::CANCELLED, "cancelled"});
    const auto revision = page_.front().event().revision();
    page_.pop_front();
    if (std::chrono::steady_clock::now() - writtenAt_ < owner_.stall_) return proceed();
    end(Refusal{Code::RESOURCE_EXHAUSTED,
                fmt::format("this watcher read nothing for {}; watch again from revision {}",
                            formatDuration(owner_.stall_), revision),
                api::REASON_SLOW_WATCHER});
  }

  void OnCancel() override {
    const std::lock_guard lock(owner_.mutex_);
    cancelled_ = true;
    wake();
  }

  void OnDone() override { delete this; }

 private:
  void read() {
    const auto work = [this](ThreadContext& context) {
      if (!feed_) feed_.emplace(context, *caller_, request_);
      {
        const std::lock_guard lock(owner_.mutex_);
        if (!registration_) registration_ = owner_.byTopic_.emplace(feed_->topic(), this);
        hasNewEvents_ = false;
      }
      progress_ = feed_->read(context, page_);
    };
    owner_.readers_.submit(caller_->name, work, [this](const std::optional<Refusal>& refusal) {
      if (refusal) return end(refusal);
      // The headers tell the caller that it is being served, even if no event comes for long.
      if (!std::exchange(headersSent_, true)) StartSendInitialMetadata();
      proceed();
    });
  }

  void proceed() {
    std::unique_lock lock(owner_.mutex_);
    const bool stopped = cancelled_ || owner_.closed_;
    const auto code = cancelled_ ? Code::CANCELLED : Code::UNAVAILABLE;
    asleep_ = !stopped && page_.empty() && progress_ == Feed::Progress::CaughtUp && !hasNewEvents_;
    if (asleep_) return;
    lock.unlock();

    if (stopped)
      return end(Refusal{code, "the server is stopping; watch again from the last revision"});
    if (page_.empty()) return progress_ == Feed::Progress::Ended ? end(std::nullopt) : read();
    writtenAt_ = std::chrono::steady_clock::now();
    StartWrite(&page_.front());
  }

  void end(const std::optional<Refusal>& refusal) {
    if (registration_) {
      const std::lock_guard lock(owner_.mutex_);
      owner_.byTopic_.erase(*registration_);
    }
    caller_.reset();
    Finish(conclude_(refusal));
  }

  Watches& owner_;
  const api::WatchRequest& request_;
  Conclude conclude_;
  AccessControl::Caller caller_;
  std::optional<Feed> feed_;
  std::optional<decltype(byTopic_)::iterator> registration_;
  std::deque<api::WatchResponse> page_;
  Feed::Progress progress_ = Feed::Progress::More;
  std::chrono::steady_clock::time_point writtenAt_;
  bool headersSent_ = false;

  // The owner's lock guards these members.
  bool asleep_ = false;
  bool hasNewEvents_ = false;
  bool cancelled_ = false;
};

Watches::Reactor* Watches::open(tl::expected<AccessControl::Caller, Refusal> caller,
                                const api::WatchRequest& request, Conclude conclude) {
  auto* watch = new Watch(*this, request, std::move(conclude));
  watch->begin(std::move(caller));
  return watch;
}

void Watches::announce(const std::vector<Entry>& entries) {
  const std::lock_guard lock(mutex_);
  if (byTopic_.empty()) return;
  std::set<std::string> woken;
  for (const auto& entry : entries) {
    for (const auto& topic : {entry.uid, entry.namespaceName + '/', std::string("/")}) {
      if (!woken.insert(topic).second) continue;
      const auto [first, last] = byTopic_.equal_range(topic);
      for (auto each = first; each != last; ++each) each->second->wake(entry.position);
    }
  }
}

void Watches::close() {
  const std::lock_guard lock(mutex_);
  closed_ = true;
  for (const auto& [topic, watch] : byTopic_) watch->wake();
}

}  // namespace bivy::server
