#pragma once

#include "core/host/call_host.hpp"
#include "core/store/bucket/address.hpp"
#include "core/store/store.hpp"

#include <bivy/aws/s3.hpp>

namespace bivy::bucket {

/// The objects under one prefix. While the bucket is away a call waits, and it throws StoreError if
/// that lasts too long or waiting cannot help. Several threads may use it at once.
class Objects {
 public:
  /// `host` and `clock` must outlive this object.
  Objects(Host& host, const Clock& clock, Address address, Duration retryFor);

  struct Read {
    /// Empty if there is no such object.
    std::string etag;
    /// Empty if the object still has the etag that the caller knows.
    std::string body;
  };
  Read get(const std::string& key, const std::string& knownEtag = "");

  /// Returns the keys that begin with `prefix` in ascending order, all of them or only the first.
  std::vector<std::string> list(const std::string& prefix, bool firstOnly = false);

  /// These two are for objects that never change, so that a repeat or a late arrival is harmless.
  void put(const std::string& key, const std::string& body);
  void remove(const std::string& key);

  struct Swap {
    /// The object's new etag. Empty if the write was refused or had no answer.
    std::string etag;
    /// The write had no answer, and may have landed or may yet land.
    std::optional<Error> doubt;
  };
  /// Writes only if the object still has `etag`, or is missing if that is empty. It is sent once.
  Swap compareAndSwap(const std::string& key, const std::string& etag, const std::string& body);

  /// Throws if the server ignores the conditions of a write. It asks only once.
  void checkConditions();

  /// Counts the tries of one call, and pauses between them.
  class Retry {
   public:
    explicit Retry(Objects& objects) : objects_(objects), since_(objects.clock_.now().boot) {}
    /// Pauses after an error that may pass, or throws.
    void after(const Error& error);
    /// Pauses for a random time after a lost race, so that the racers draw apart.
    void afterRace();

   private:
    void pause(Duration longest);

    Objects& objects_;
    Instant since_;
    int failures_ = 0;
    int races_ = 0;
  };

  /// Returns the time by the bucket's clock, which all machines can agree on.
  Time now() const;
  const Address& address() const { return address_; }
  StoreError error(std::string_view cause) const;
  void setRetryFor(Duration retryFor) { retryFor_ = retryFor; }

 private:
  /// Fails unless the status is a success or one of `expected`.
  Result<HttpResponse> send(const std::string& action, const std::string& key, aws::Request request,
                            std::initializer_list<int> expected = {});

  Host& host_;
  const Clock& clock_;
  Address address_;
  aws::S3Bucket bucket_;
  Duration retryFor_;
  /// The bucket's time at instant 0.
  std::atomic<Time> timeAtBoot_;
  /// Until the bucket has answered once, a failure is likelier to be a wrong address.
  std::atomic<bool> reached_ = false;
  std::atomic<bool> away_ = false;
  bool conditionsChecked_ = false;
};

/// Calls `work` with each index below `count`, several at a time, since each waits for the bucket.
void inParallel(std::size_t count, const std::function<void(std::size_t)>& work);

}  // namespace bivy::bucket
