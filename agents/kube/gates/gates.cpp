// Turns changes of Jobs, Resources, requests and Workloads into steps, and takes those in turn.

#include "agents/kube/gates/gates.hpp"

#include "agents/kube/gates/steps.hpp"

#include <bivy/kube/reflector.hpp>

#include <condition_variable>
#include <mutex>
#include <ranges>
#include <thread>

namespace bivy::gates {
namespace {

using kube::Key;
using SteadyTime = std::chrono::steady_clock::time_point;

constexpr Duration kFirstBackoff = 100ms;
constexpr Duration kLongestBackoff = 15s;

enum class Step { DriveTest, ConcludeTests, ServeRequest, TrackConsumer, RetireCapacity };
using Task = std::pair<Step, Key>;

Result<Recheck> take(const kube::Client& client, const Task& task) {
  constexpr std::array kSteps{driveTest, concludeTests, serveRequest, trackConsumer,
                              retireCapacity};
  return kSteps.at(static_cast<std::size_t>(task.first))(client, task.second);
}

/// Holds each task once, at the earliest time that it was asked for.
class Agenda {
 public:
  void add(Task task, Duration delay = {}) {
    const std::lock_guard lock(mutex_);
    const auto when = std::chrono::steady_clock::now() + delay;
    auto& due = due_.try_emplace(std::move(task), when).first->second;
    due = std::min(due, when);
    changed_.notify_one();
  }

  void close() {
    const std::lock_guard lock(mutex_);
    closed_ = true;
    changed_.notify_one();
  }

  /// Waits for one. No value once it is closed.
  std::optional<Task> next() {
    std::unique_lock lock(mutex_);
    while (!closed_) {
      const auto first =
          std::ranges::min_element(due_, {}, [](auto& entry) { return entry.second; });
      if (first == due_.end()) {
        changed_.wait(lock);
      } else if (const auto due = first->second; due > std::chrono::steady_clock::now()) {
        changed_.wait_until(lock, due);
      } else {
        return due_.extract(first).key();
      }
    }
    return std::nullopt;
  }

 private:
  std::mutex mutex_;
  std::condition_variable changed_;
  std::map<Task, SteadyTime> due_;
  bool closed_ = false;
};

/// Remembers only who bears on whom, to know which steps a change calls for.
class Links {
 public:
  explicit Links(Agenda& agenda) : agenda_(agenda) {}

  void jobChanged(const Key& key, const Json* object) {
    const std::lock_guard lock(mutex_);
    if (const auto old = jobs_.extract(key)) notify(key, old.mapped());
    if (object == nullptr) return;
    const JobView job(*object);
    const bool open = job.tracked() || (job.isTest && !job.over());
    Needs needs{open ? job.resources : std::vector<std::string>(), job.request};
    if (open) agenda_.add({Step::DriveTest, key});
    if (job.metadata.hasFinalizer(kConsumerFinalizer) || awaitsResults(key, job.request)) {
      agenda_.add({Step::TrackConsumer, key});
    }
    notify(key, needs);
    if (open || !needs.request.empty()) jobs_.emplace(key, std::move(needs));
  }

  void resourceChanged(const Key& key, const Json* object) {
    const std::lock_guard lock(mutex_);
    for (const auto& [job, needs] : within(jobs_, key.namespace_)) {
      if (std::ranges::count(needs.resources, key.name) != 0) agenda_.add({Step::DriveTest, job});
    }
    if (object != nullptr) {
      const ResourceView resource(*object);
      const auto& metadata = resource.metadata;
      if (hasTests(metadata)) agenda_.add({Step::ConcludeTests, key});
      if (auto request = metadata.annotation(kRequestAnnotation); !request.empty()) {
        capacity_[key] = {std::move(request), metadata.annotation(kWorkloadAnnotation),
                          resource.keepsFailures()};
        agenda_.add({Step::RetireCapacity, key});
      }
    }
    const auto capacity = capacity_.find(key);
    if (capacity == capacity_.end()) return;
    const auto& request = capacity->second.request;
    agenda_.add({Step::ServeRequest, {key.namespace_, request}});
    for (const auto& [job, needs] : within(jobs_, key.namespace_)) {
      if (needs.request == request) agenda_.add({Step::TrackConsumer, job});
    }
    if (object == nullptr) capacity_.erase(capacity);
  }

  void requestChanged(const Key& key, const Json* object) {
    const std::lock_guard lock(mutex_);
    if (object != nullptr && !templateOf(*object).empty()) agenda_.add({Step::ServeRequest, key});
    notify(key, {.request = key.name});
  }

  void workloadChanged(const Key& key, const Json* /*object*/) {
    const std::lock_guard lock(mutex_);
    for (const auto& [resource, capacity] : within(capacity_, key.namespace_)) {
      if (capacity.workload == key.name) agenda_.add({Step::RetireCapacity, resource});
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
  };

  template <class Map>
  static std::ranges::subrange<typename Map::iterator> within(Map& map, const std::string& space) {
    return {map.lower_bound({space}), map.lower_bound({space + '\0'})};
  }

  static bool hasTests(const kube::Metadata& resource) {
    const auto result = resource.annotations.lower_bound(kResultPrefix);
    return (result != resource.annotations.end() && result->first.starts_with(kResultPrefix)) ||
           std::ranges::any_of(resource.finalizers,
                               [](const auto& name) { return name.starts_with(kHoldPrefix); });
  }

  bool awaitsResults(const Key& job, const std::string& request) {
    return std::ranges::any_of(within(capacity_, job.namespace_), [&](const auto& entry) {
      return entry.second.keepsFailures && entry.second.request == request;
    });
  }

  /// Attends to the Resources behind `needs`.
  void notify(const Key& user, const Needs& needs) {
    for (const auto& name : needs.resources) {
      agenda_.add({Step::ConcludeTests, {user.namespace_, name}});
    }
    if (needs.request.empty()) return;
    for (const auto& [resource, capacity] : within(capacity_, user.namespace_)) {
      if (capacity.request == needs.request) agenda_.add({Step::RetireCapacity, resource});
    }
  }

  Agenda& agenda_;
  std::mutex mutex_;
  std::map<Key, Needs> jobs_;
  /// The Resources that were made for requests.
  std::map<Key, Capacity> capacity_;
};

void work(const kube::Client& client, Agenda& agenda) {
  std::map<Task, Duration> backoffs;
  while (const auto task = agenda.next()) {
    const auto recheck = take(client, *task);
    if (recheck) {
      backoffs.erase(*task);
      if (*recheck) agenda.add(*task, **recheck);
      continue;
    }
    const auto& error = recheck.error();
    const bool overtaken = error.code == kube::kConflict || error.code == kube::kNotFound;
    client.host().log(overtaken || client.host().cancelled() ? LogLevel::Debug : LogLevel::Warning,
                      error.text());
    auto& backoff = backoffs[*task];
    backoff = std::clamp(backoff * 2, kFirstBackoff, kLongestBackoff);
    agenda.add(*task, backoff);
  }
}

}  // namespace

void run(const kube::Client& client, const std::string& namespaceName) {
  Agenda agenda;
  Links links(agenda);
  const auto follow = [&](const kube::Type& type, void (Links::*changed)(const Key&, const Json*)) {
    reflect(
        client, type, {namespaceName},
        {.changed =
             [&](const Json& object) { (links.*changed)(kube::metadataOf(object).key(), &object); },
         .deleted = [&](const Key& key) { (links.*changed)(key, nullptr); },
         .failed =
             [&](const Error& error) { client.host().log(LogLevel::Warning, error.text()); }});
    agenda.close();
  };
  const std::jthread jobs(follow, kube::kJobs, &Links::jobChanged);
  const std::jthread resources(follow, kResources, &Links::resourceChanged);
  const std::jthread requests(follow, kRequests, &Links::requestChanged);
  const std::jthread workloads(follow, kWorkloads, &Links::workloadChanged);
  work(client, agenda);
}

}  // namespace bivy::gates
