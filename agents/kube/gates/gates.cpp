// This file turns changes of Jobs, Resources, Claims, requests and Workloads into steps.

#include "agents/kube/gates/gates.hpp"

#include "agents/kube/gates/steps.hpp"
#include "agents/kube/worker.hpp"
#include "core/model/text.hpp"

#include <thread>

namespace bivy::gates {
namespace {

using kube::Key;

enum class Step {
  DriveTest,
  ConcludeTests,
  ReleaseClaim,
  ServeRequest,
  TrackConsumer,
  RetireCapacity
};
using Task = std::pair<Step, Key>;

Result<Recheck> take(const kube::Client& client, const Task& task) {
  constexpr std::array kSteps{driveTest,    concludeTests, releaseClaim,
                              serveRequest, trackConsumer, retireCapacity};
  return kSteps.at(static_cast<std::size_t>(task.first))(client, task.second);
}

/// Remembers which objects refer to which, and queues the steps that a change calls for.
class Index {
 public:
  explicit Index(WorkQueue<Task>& queue) : queue_(queue) {}

  void jobChanged(const Key& key, const Json* object) {
    const std::lock_guard lock(mutex_);
    if (const auto old = jobs_.extract(key)) notify(key, old.mapped());
    if (object == nullptr) return;
    const JobView job(*object);
    const bool open = job.tracked() || (job.isTest && !job.over());
    Needs needs{open ? job.resources : std::vector<std::string>(), job.request,
                open && job.claims()};
    if (open) queue_.add({Step::DriveTest, key});
    if (job.metadata.hasFinalizer(kConsumerFinalizer) || awaitsResults(key, job.request)) {
      queue_.add({Step::TrackConsumer, key});
    }
    notify(key, needs);
    if (open || !needs.request.empty()) jobs_.emplace(key, std::move(needs));
  }

  void resourceChanged(const Key& key, const Json* object) {
    const std::lock_guard lock(mutex_);
    for (const auto& [job, needs] : inNamespace(jobs_, key.namespace_)) {
      if (contains(needs.resources, key.name)) queue_.add({Step::DriveTest, job});
    }
    if (object != nullptr) {
      const auto metadata = kube::metadataOf(*object);
      const bool tested = allPassed(metadata, kResultPrefix).has_value();
      if (tested || !usersOf(metadata).empty()) queue_.add({Step::ConcludeTests, key});
    }
    capacityChanged(key, object);
  }

  void claimChanged(const Key& key, const Json* object) {
    const std::lock_guard lock(mutex_);
    if (jobs_.contains(key)) queue_.add({Step::DriveTest, key});
    if (object != nullptr && kube::metadataOf(*object).annotations.contains(kJobUidAnnotation)) {
      queue_.add({Step::ReleaseClaim, key});
    }
    capacityChanged(key, object);
  }

  void requestChanged(const Key& key, const Json* object) {
    const std::lock_guard lock(mutex_);
    if (object != nullptr && !templateOf(*object).empty()) queue_.add({Step::ServeRequest, key});
    notify(key, {.request = key.name});
  }

  void workloadChanged(const Key& key, const Json* /*object*/) {
    const std::lock_guard lock(mutex_);
    for (const auto& [resource, capacity] : inNamespace(capacity_, key.namespace_)) {
      if (capacity.workload == key.name) queue_.add({Step::RetireCapacity, resource});
    }
  }

 private:
  struct Capacity {
    std::string request;
    std::string workload;
    bool keepsFailures = false;
  };

  struct Needs {
    std::vector<std::string> resources;
    std::string request;
    bool claim = false;
  };

  void capacityChanged(const Key& key, const Json* object) {
    if (object != nullptr) {
      const ResourceView resource(*object);
      const auto& metadata = resource.metadata;
      if (auto request = metadata.annotation(kRequestAnnotation); !request.empty()) {
        capacity_[key] = {std::move(request), metadata.annotation(kWorkloadAnnotation),
                          resource.keepsFailures()};
        queue_.add({Step::RetireCapacity, key});
      }
    }
    const auto capacity = capacity_.find(key);
    if (capacity == capacity_.end()) return;
    const auto& request = capacity->second.request;
    queue_.add({Step::ServeRequest, {key.namespace_, request}});
    for (const auto& [job, needs] : inNamespace(jobs_, key.namespace_)) {
      if (needs.request == request) queue_.add({Step::TrackConsumer, job});
    }
    if (object == nullptr) capacity_.erase(capacity);
  }

  bool awaitsResults(const Key& job, const std::string& request) {
    return std::ranges::any_of(inNamespace(capacity_, job.namespace_), [&](const auto& entry) {
      return entry.second.keepsFailures && entry.second.request == request;
    });
  }

  /// Queues the steps of the Resources behind `needs`.
  void notify(const Key& user, const Needs& needs) {
    for (const auto& name : needs.resources) {
      queue_.add({Step::ConcludeTests, {user.namespace_, name}});
    }
    if (needs.claim) queue_.add({Step::ReleaseClaim, user});
    if (needs.request.empty()) return;
    for (const auto& [resource, capacity] : inNamespace(capacity_, user.namespace_)) {
      if (capacity.request == needs.request) queue_.add({Step::RetireCapacity, resource});
    }
  }

  WorkQueue<Task>& queue_;
  std::mutex mutex_;
  std::map<Key, Needs> jobs_;
  /// The Resources and Claims that were made for requests.
  std::map<Key, Capacity> capacity_;
};

}  // namespace

void run(const kube::Client& client, const std::string& namespaceName) {
  WorkQueue<Task> queue;
  Index index(queue);
  const auto watch = [&](const kube::Type& type, auto changed) {
    follow(client, type, {namespaceName}, std::bind_front(changed, &index));
    queue.close();
  };
  const std::jthread jobs(watch, kube::kJobs, &Index::jobChanged);
  const std::jthread resources(watch, kResources, &Index::resourceChanged);
  const std::jthread claims(watch, kClaims, &Index::claimChanged);
  const std::jthread requests(watch, kRequests, &Index::requestChanged);
  const std::jthread workloads(watch, kWorkloads, &Index::workloadChanged);
  runWorker(client, queue, [&](const Task& task) { return take(client, task); });
}

}  // namespace bivy::gates
