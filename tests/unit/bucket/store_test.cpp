// Against the bucket that BIVY_TEST_BUCKET names. Each test has a prefix of its own.

#include "core/host/call_host.hpp"
#include "core/host/installation.hpp"
#include "core/store/bucket/bucket_store.hpp"
#include "tests/unit/core/store_suite.hpp"
#include "tests/unit/core/temporary_directory.hpp"
#include "tests/unit/core/wire.hpp"

#include <fmt/chrono.h>

#include <list>

namespace bivy::bucket {
namespace {

using testing::HasSubstr;
using testing::ThrowsMessage;

/// Also sets the bucket's clock ahead.
class BucketWire final : public Wire {
 public:
  BucketWire(Host& inner, const Duration& later) : Wire(inner), later_(later) {}

  Result<HttpResponse> send(const HttpRequest& request) override {
    auto response = BIVY_TRY(Wire::send(request));
    const auto date = std::chrono::system_clock::to_time_t(now() + later_);
    response.headers["date"] = fmt::format("{:%a, %d %b %Y %T} GMT", fmt::gmtime(date));
    return response;
  }

 private:
  bool commits(const HttpRequest& request) const override {
    return request.mutating && request.url.find("/namespaces/") != std::string::npos;
  }

  const Duration& later_;
};

Failure noReply() { return fail(ErrorClass::Transient, "no reply"); }

class Prefix : public StorePlace {
 public:
  /// So long that no load makes a lease lapse.
  static constexpr Duration kLease = 1h;

  std::unique_ptr<Store> open() override { return openOn(fmt::format("machine-{}", wires.size())); }

  std::unique_ptr<Store> openAsIfAlone() override {
    later += 2 * kLease;
    return open();
  }

  std::unique_ptr<Store> openOn(const std::string& machine, Duration maxAge = 0s) {
    return openStore(wires.emplace_back(host, later), *runtime,
                     {.address = address,
                      .machineDirectory = directory.path() / machine,
                      .lease = kLease,
                      .maxAge = maxAge});
  }

  /// How far the bucket's clock has been set ahead.
  Duration later{};
  std::unique_ptr<Runtime> runtime = makeSystemRuntime();
  Http http{*runtime, {.requestInterval = 0ms}};
  CallHost host{http, *runtime, {.sendBy = Instant::max()}};
  std::list<BucketWire> wires;
  TemporaryDirectory directory;
  Address address{variable("BIVY_TEST_BUCKET"), fmt::format("{:x}/", runtime->random())};
};

INSTANTIATE_TEST_SUITE_P(Bucket, AnyStore, testing::Values(&makePlace<Prefix>));

class InABucket : public testing::Test, public Prefix {
 protected:
  void SetUp() override { store->saveRequests(recordOf("u1", "a")); }

  /// Has `other` commit between the reads of the next transaction of `store` and its write.
  void race(const std::function<void(Store&)>& other) {
    wire.onCommit = [this, other](const Wire::Send& send) {
      other(*open());
      return send();
    };
  }

  /// Returns how often the store ran `work`.
  int runsOf(const std::function<void()>& work) {
    int runs = 0;
    store->commit([&] {
      ++runs;
      work();
    });
    return runs;
  }

  static void end(Store& worker, const std::string& uid, Time time = Time(1h)) {
    const auto lease = worker.acquire(uid).value();
    ASSERT_TRUE(worker.saveProgress(lease, {.phase = Phase::Destroyed, .endedAt = time}, {}));
  }

  static void requestDeletion(Store& worker) {
    auto record = worker.get("u1").value();
    record.requests.desired = Desired().destroyed({});
    worker.saveRequests(record);
  }

  std::unique_ptr<Store> store = open();
  Wire& wire = wires.front();
};

TEST_F(InABucket, AWriteIsMadeOnceWhateverIsLost) {
  const auto appendDespite =
      [&](const std::function<Result<HttpResponse>(const Wire::Send&)>& mishap) {
        const auto before = open()->events("u1").size();
        wire.onCommit = mishap;
        store->append("u1", {});
        return open()->events("u1").size() - before;
      };
  EXPECT_EQ(appendDespite([](const Wire::Send&) { return noReply(); }), 1);
  EXPECT_EQ(appendDespite([](const Wire::Send&) { return HttpResponse{409}; }), 1);
  EXPECT_EQ(appendDespite([](const Wire::Send& send) {
              return send().and_then([](const auto&) -> Result<HttpResponse> { return noReply(); });
            }),
            1);
  // Another has written on top of it before it is looked for.
  EXPECT_EQ(appendDespite([&](const Wire::Send& send) {
              std::ignore = send();
              open()->saveRequests(recordOf("u2", "b"));
              return noReply();
            }),
            1);
  // It lands after it was looked for, just before its repeat.
  EXPECT_EQ(appendDespite([&](const Wire::Send& first) {
              wire.onCommit = [first](const Wire::Send& second) {
                std::ignore = first();
                return second();
              };
              return noReply();
            }),
            1);
}

TEST_F(InABucket, AWriteThatCanNoLongerBeTracedIsNotRepeated) {
  wire.onCommit = [&](const Wire::Send& send) {
    std::ignore = send();
    for (int i = 0; i < 66; ++i) openOn("shared")->saveRequests(recordOf("u2", "b"));
    return noReply();
  };
  EXPECT_THAT([&] { store->append("u1", {}); }, ThrowsMessage<StoreError>(HasSubstr("too late")));
  EXPECT_EQ(open()->events("u1").size(), 1);
}

TEST_F(InABucket, ADependentAndTheDeletionOfItsBaseCannotPassEachOther) {
  race(requestDeletion);
  EXPECT_EQ(runsOf([&] {
              if (!store->findLive("default", "a")->deletion())
                store->saveRequests(recordOf("u2", "b", {"a"}));
            }),
            2);
  EXPECT_FALSE(open()->findLive("default", "b"));

  store->saveRequests(recordOf("u3", "c"));
  race([](Store& other) { other.saveRequests(recordOf("u4", "d", {"c"})); });
  EXPECT_EQ(runsOf([&] {
              auto base = store->get("u3").value();
              base.requests.desired = Desired().destroyed({});
              if (store->referrers(base).empty()) store->saveRequests(base);
            }),
            2);
  EXPECT_FALSE(open()->get("u3")->deletion());
}

TEST_F(InABucket, TwoCannotTakeOneNameOrOneLease) {
  race([](Store& other) { other.saveRequests(recordOf("u2", "b")); });
  EXPECT_THROW(store->saveRequests(recordOf("u3", "b")), StoreError);

  const auto rival = open();
  race([&](Store& /*other*/) { EXPECT_TRUE(rival->acquire("u1")); });
  EXPECT_FALSE(store->acquire("u1"));
}

TEST_F(InABucket, NeitherProgressNorWorkOnAnotherNameRunsAgain) {
  race([](Store& other) { other.saveRequests(recordOf("u2", "b")); });
  EXPECT_EQ(runsOf([&] { store->saveRequests(recordOf("u3", "c", {"a"})); }), 1);

  const auto lease = store->acquire("u1").value();
  race(requestDeletion);
  EXPECT_EQ(runsOf([&] { EXPECT_TRUE(store->saveProgress(lease, {.phase = Phase::Ready}, {})); }),
            1);
  EXPECT_TRUE(open()->get("u1")->deletion());
  EXPECT_EQ(open()->listLive("default").size(), 3);
}

TEST_F(InABucket, AHolderThatIsFencedWithinItsTransactionCommitsNothing) {
  const auto lease = store->acquire("u1").value();
  race([&](Store& other) {
    later += 2 * kLease;
    EXPECT_TRUE(other.acquire("u1").value().fenced);
  });
  EXPECT_FALSE(store->saveProgress(lease, {.phase = Phase::Ready}, {}));
  EXPECT_EQ(open()->get("u1")->phase(), Phase::Pending);
  // No successor has taken the calls of the first holder over yet.
  EXPECT_TRUE(open()->acquire("u1").value().fenced);
}

TEST_F(InABucket, ALeaseLastsWhileItIsRenewedAndARunFarLonger) {
  store->saveGroup({.id = runIdOf("default"), .owner = {store->self()}}, {"u1"});
  ASSERT_TRUE(store->acquire("u1"));
  const auto rival = open();
  for (int i = 0; i < 6; ++i) {
    later += kLease / 2;
    store->pollChanges();
    ASSERT_TRUE(rival->heldByOther("u1"));
  }
  later += 2 * kLease;
  EXPECT_FALSE(rival->heldByOther("u1"));
  EXPECT_TRUE(rival->alive(store->self()));
  later += 30 * kLease;
  std::ignore = rival->get("u1");
  EXPECT_FALSE(rival->alive(store->self()));
}

TEST_F(InABucket, ARunThatSpeaksUpAtTheLastMomentIsNotDestroyed) {
  const auto owner = open();
  owner->saveGroup({.id = runIdOf("default"), .owner = {owner->self()}}, {"u1"});
  later += 40 * kLease;
  race([&](Store& /*other*/) { owner->pollChanges(); });
  const auto destroyIfDead = [&] {
    if (store->get("u1") && !store->alive(owner->self())) requestDeletion(*store);
  };
  EXPECT_EQ(runsOf(destroyIfDead), 2);
  EXPECT_FALSE(open()->get("u1")->deletion());
}

TEST_F(InABucket, AHolderThatDiedOnThisMachineIsSucceededAtOnceAndNotAsFenced) {
  auto first = openOn("same");
  ASSERT_TRUE(first->acquire("u1"));
  wires.back().onCommit = [](const Wire::Send&) { return fail(ErrorClass::Fatal, "killed"); };
  first.reset();
  EXPECT_FALSE(open()->acquire("u1"));
  EXPECT_FALSE(openOn("same")->acquire("u1").value().fenced);
}

TEST_F(InABucket, AnOldCopyNeverUndoesAWrite) {
  const auto slow = openOn("slow", 1h);
  ASSERT_FALSE(slow->get("u1")->deletion());
  requestDeletion(*store);
  slow->commit([&] {
    auto record = slow->get("u1").value();
    record.requests.finalizers = {"example.com/logs"};
    slow->saveRequests(record);
  });
  const auto record = open()->get("u1").value();
  EXPECT_TRUE(record.deletion());
  EXPECT_EQ(record.requests.finalizers.size(), 1);
}

TEST_F(InABucket, ArchivedTombstonesAreFoundInEveryWay) {
  const auto watcher = open();
  ASSERT_TRUE(watcher->get("u1"));
  end(*store, "u1");
  auto second = recordOf("u2", "a");
  second.requests.document.metadata.labels = {{"job", "2"}};
  store->saveRequests(second);
  end(*store, "u2", Time(3h));
  store.reset();

  EXPECT_EQ(watcher->get("u1")->phase(), Phase::Destroyed);
  EXPECT_EQ(open()->get("u1")->phase(), Phase::Destroyed);
  EXPECT_EQ(open()->latest("default", "a")->uid, "u2");
  EXPECT_THAT(uidsOf(open()->listTombstones(std::nullopt)), ElementsAre("u1", "u2"));
  EXPECT_THAT(uidsOf(open()->list({"", kEndedPhases, {{"job", "2"}}})), ElementsAre("u2"));
  EXPECT_THAT(open()->list({.phases = kEndedPhases, .name = "b"}), IsEmpty());
  open()->dropTombstonesBefore(Time(2h));
  EXPECT_THAT(uidsOf(open()->listTombstones(std::nullopt)), ElementsAre("u2"));
}

TEST_F(InABucket, AResourceThatArrivesAsItsNamespaceEmptiesIsListed) {
  end(*store, "u1");
  const auto late = open();
  wires.back().onCommit = [&](const Wire::Send& send) {
    store.reset();
    return send();
  };
  late->saveRequests(recordOf("u2", "b"));
  open()->dropTombstonesBefore(Time(2h));
  EXPECT_THAT(uidsOf(open()->listLive(std::nullopt)), ElementsAre("u2"));
}

}  // namespace
}  // namespace bivy::bucket
