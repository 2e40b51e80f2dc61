#include "agents/server/feed.hpp"

#include "agents/server/documents.hpp"
#include "agents/server/views.hpp"

namespace bivy::server {
namespace {

constexpr Revision kPage = 256;
constexpr std::size_t kFullPageBytes = 256 << 10;

}  // namespace

Feed::Feed(ThreadContext& context, const Account& account, const api::WatchRequest& request)
    : account_(account), labels_(toLabels(request.labels())), parts_(request.include_parts()) {
  context.store->snapshot([&] {
    if (request.name().empty() && request.uid().empty()) {
      namespaceName_ = namespacesFor(context, account, request.namespace_(), Right::Read);
    } else {
      uid_ = context.find(account, request, Right::Read).uid;
    }
    const auto head = context.events.head();
    if (request.has_revision()) {
      cursor_ = request.revision();
      // While a resource is known, none of its own events are dropped.
      const auto oldest = uid_.empty() ? context.events.horizon() : 0;
      if (cursor_ >= oldest && cursor_ <= head) return;
      refuseField("revision",
                  fmt::format("this server has {} to {}; watch again with none", oldest, head),
                  Code::OUT_OF_RANGE);
    }
    if (!uid_.empty()) return;
    cursor_ = context.events.startOfLive(namespaceName_);
    replayUntil_ = head;
  });
}

Feed::Progress Feed::read(ThreadContext& context, std::deque<api::WatchResponse>& out) {
  auto progress = Progress::More;
  context.store->snapshot([&] {
    const auto head = context.events.head();
    auto end = std::min(head, cursor_ + kPage);
    const auto entries = uid_.empty() ? context.events.between(namespaceName_, cursor_, end)
                                      : context.events.of(uid_, cursor_, kPage);
    if (!uid_.empty()) end = std::ssize(entries) == kPage ? entries.back().position : head;

    NamespaceFilter namespaces(context, account_, Right::Read);
    std::size_t bytes = 0;
    for (const auto& entry : entries) {
      if (bytes >= kFullPageBytes) return;
      cursor_ = entry.position;
      if (!namespaces.allows(entry.namespaceName)) continue;
      if (!parts_ && !entry.event.part.empty()) continue;
      const auto record = context.store->get(entry.uid).value();
      if (entry.position <= replayUntil_ && !record.status.live()) continue;
      if (!record.hasLabels(labels_)) continue;
      auto& message = out.emplace_back();
      fill(*message.mutable_event(), entry);
      fill(*message.mutable_resource(), context, record);
      bytes += message.ByteSizeLong();
    }
    skipTo(end);
    if (cursor_ < head) return;
    const auto followed = uid_.empty() ? std::nullopt : context.store->get(uid_);
    progress = uid_.empty() || (followed && followed->status.live()) ? Progress::CaughtUp
                                                                     : Progress::Ended;
  });
  return progress;
}

}  // namespace bivy::server
