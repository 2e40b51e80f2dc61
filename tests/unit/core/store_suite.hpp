#pragma once

// What every store must do. One test file for each store includes this and instantiates `AnyStore`.

#include "core/model/text.hpp"
#include "core/store/store.hpp"

#include <gmock/gmock.h>

#include <thread>

namespace bivy {

using testing::ElementsAre;
using testing::Field;
using testing::IsEmpty;

inline Record recordOf(std::string uid, std::string name, std::vector<std::string> dependsOn = {}) {
  Record record{std::move(uid)};
  record.requests.document.metadata = {std::move(name), "default"};
  record.requests.document.spec.dependsOn = std::move(dependsOn);
  return record;
}

/// Every member of `stored` is in `read`, which may have gained more.
inline void expectWhole(const Json& stored, const Json& read) {
  if (!stored.is_object()) {
    EXPECT_EQ(serialize(read), serialize(stored));
    return;
  }
  for (const auto& [name, member] : stored.get_object()) {
    ASSERT_TRUE(read.as_object().contains(name)) << name;
    expectWhole(member, read.at(name));
  }
}

/// An empty store, for the uids `u1` and `u2`. Each opening is another worker.
class StorePlace {
 public:
  virtual ~StorePlace() = default;

  virtual std::unique_ptr<Store> open() = 0;
  /// To this one the others look dead, although they are not.
  virtual std::unique_ptr<Store> openAsIfAlone() = 0;
};

template <class Place>
std::unique_ptr<StorePlace> makePlace() {
  return std::make_unique<Place>();
}

class AnyStore : public testing::TestWithParam<std::unique_ptr<StorePlace> (*)()> {
 protected:
  std::unique_ptr<Store> open() const { return place->open(); }

  std::unique_ptr<StorePlace> place = GetParam()();
};

TEST_P(AnyStore, KeepsARecordAcrossProcesses) {
  {
    const auto store = open();
    store->saveRequests(recordOf("u1", "a", {"b"}));
    Journal journal;
    journal.edit("vpc").id = "vpc-1";
    ASSERT_TRUE(store->saveProgress(*store->acquire("u1"), {.phase = Phase::Ready}, journal));
    store->append("u1", {.message = "hello"});
  }
  const auto store = open();
  EXPECT_EQ(store->findLive("default", "a")->phase(), Phase::Ready);
  EXPECT_EQ(store->journal("u1").at("vpc").id, "vpc-1");
  EXPECT_THAT(store->events("u1"), ElementsAre(Field(&Event::message, "hello")));
  EXPECT_THAT(store->referrers(recordOf("u2", "b")), ElementsAre(Field(&Record::uid, "u1")));
}

TEST_P(AnyStore, ATransactionThatFailsLeavesNothing) {
  const auto store = open();
  EXPECT_FALSE(store->atomically([&]() -> Result<> {
    store->saveRequests(recordOf("u1", "a"));
    return refuse(ErrorClass::Conflict, "no");
  }));
  EXPECT_FALSE(store->get("u1"));
}

TEST_P(AnyStore, ANameHasOneLiveResourceAndAnyNumberOfTombstones) {
  const auto store = open();
  store->saveRequests(recordOf("u1", "a"));
  EXPECT_THROW(store->saveRequests(recordOf("u2", "a")), StoreError);
  const Status ended{.phase = Phase::Destroyed, .endedAt = Time(1h)};
  ASSERT_TRUE(store->saveProgress(*store->acquire("u1"), ended, {}));
  store->saveRequests(recordOf("u2", "a"));
  EXPECT_THAT(store->listLive("default"), ElementsAre(Field(&Record::uid, "u2")));
  EXPECT_TRUE(store->get("u1"));
  store->dropTombstonesBefore(Time(2h));
  EXPECT_FALSE(store->get("u1"));
  EXPECT_TRUE(store->get("u2"));
}

TEST_P(AnyStore, ALeaseEndsWithItsHolder) {
  auto first = open();
  const auto second = open();
  first->saveRequests(recordOf("u1", "a"));
  ASSERT_TRUE(first->acquire("u1"));
  EXPECT_FALSE(second->acquire("u1"));
  first.reset();
  EXPECT_TRUE(second->acquire("u1"));
}

TEST_P(AnyStore, AnOlderEpochCanWriteNothing) {
  const auto first = open();
  first->saveRequests(recordOf("u1", "a"));
  const auto old = *first->acquire("u1");
  const auto second = place->openAsIfAlone();
  ASSERT_TRUE(second->acquire("u1"));

  Journal journal;
  journal.edit("vpc");
  EXPECT_FALSE(first->saveProgress(old, {.phase = Phase::Ready}, journal));
  EXPECT_EQ(second->get("u1")->phase(), Phase::Pending);
  EXPECT_THAT(second->journal("u1").parts(), IsEmpty());
}

TEST_P(AnyStore, ATransactionSeesItsOwnWritesAndOthersDoNot) {
  const auto store = open();
  const auto other = open();
  EXPECT_TRUE(store->atomically([&]() -> Result<> {
    store->saveRequests(recordOf("u1", "a"));
    EXPECT_TRUE(store->findLive("default", "a"));
    EXPECT_FALSE(other->get("u1"));
    return {};
  }));
  EXPECT_TRUE(other->get("u1"));
}

TEST_P(AnyStore, SavesOnlyTheEditedParts) {
  const auto store = open();
  store->saveRequests(recordOf("u1", "a"));
  const auto lease = *store->acquire("u1");
  Journal journal;
  for (const auto* key : {"kept", "erased"}) journal.edit(key).id = key;
  ASSERT_TRUE(store->saveProgress(lease, {}, journal));

  Journal later(std::map<std::string, Part>{{"erased", {}}});
  later.eraseIf([](const Part&) { return true; });
  later.edit("added");
  ASSERT_TRUE(store->saveProgress(lease, {}, later));
  EXPECT_THAT(store->journal("u1").parts(),
              ElementsAre(testing::Key("added"), testing::Key("kept")));
}

TEST_P(AnyStore, ProgressDoesNotUndoAnothersRequest) {
  const auto worker = open();
  auto record = recordOf("u1", "a");
  worker->saveRequests(record);
  const auto lease = *worker->acquire("u1");
  record.requests.desired = Desired().destroyed({});
  open()->saveRequests(record);

  EXPECT_TRUE(worker->atomically([&]() -> Result<> {
    EXPECT_TRUE(worker->saveProgress(lease, {.phase = Phase::Ready}, {}));
    worker->append("u1", {});
    return {};
  }));
  const auto reader = open();
  EXPECT_TRUE(reader->get("u1")->deletion());
  EXPECT_EQ(reader->get("u1")->status.phase, Phase::Ready);
  EXPECT_EQ(reader->events("u1").size(), 1);
}

TEST_P(AnyStore, NoticesAnothersCommitAndNotItsOwn) {
  const auto store = open();
  store->saveRequests(recordOf("u1", "a"));
  const auto version = store->pollChanges();
  store->append("u1", {});
  EXPECT_EQ(store->pollChanges(), version);
  open()->append("u1", {});
  for (int tries = 0; store->pollChanges() == version; ++tries) {
    ASSERT_LT(tries, 600);
    std::this_thread::sleep_for(100ms);
  }
}

TEST_P(AnyStore, KeepsAGroupForAsLongAsAMember) {
  {
    const auto store = open();
    ASSERT_TRUE(store->atomically([&]() -> Result<> {
      store->saveRequests(recordOf("u1", "a"));
      store->saveGroup({.id = "g", .owner = {7, "lock"}, .heartbeat = 1min}, {"u1"});
      return {};
    }));
  }
  const auto store = open();
  auto group = store->group("g").value();
  EXPECT_EQ(group.owner.worker, 7);
  EXPECT_EQ(group.heartbeat, 1min);
  group.outcome = GroupOutcome::TestFailed;
  store->saveGroup(group, {});
  EXPECT_EQ(open()->group("g")->outcome, GroupOutcome::TestFailed);
  EXPECT_THAT(store->members("g"), ElementsAre("u1"));
  EXPECT_FALSE(store->group("other"));

  ASSERT_TRUE(store->saveProgress(*store->acquire("u1"), {Phase::Destroyed, {}, Time(1h)}, {}));
  EXPECT_TRUE(store->group("g"));
  store->dropTombstonesBefore(Time(2h));
  EXPECT_FALSE(store->group("g"));
}

TEST_P(AnyStore, AnswersEachQueryFromItsIndexes) {
  const auto store = open();
  auto first = recordOf("u1", "a");
  first.requests.document.metadata.labels = {{"job", "1"}, {"team", "x"}};
  auto second = recordOf("u2", "b");
  second.requests.document.metadata.namespace_ = "other";
  second.requests.desired = Desired().destroyed({});
  const Status status{.phase = Phase::Ready, .clockOffsetSeconds = -3600, .terms = {Time(5h)}};
  for (const auto& record : {first, second}) {
    store->saveRequests(record);
    ASSERT_TRUE(store->saveProgress(*store->acquire(record.uid), status, {}));
  }
  const auto found = [&](const Query& query) { return join(uidsOf(store->list(query))); };
  EXPECT_EQ(found({}), "u1, u2");
  EXPECT_EQ(found({"other"}), "u2");
  EXPECT_EQ(found({.phases = {Phase::Ready, Phase::Destroyed}}), "u1");
  EXPECT_EQ(found({.phases = {Phase::Destroying}}), "u2");
  EXPECT_EQ(found({.labels = {{"team", "x"}}}), "u1");
  EXPECT_EQ(found({.labels = {{"job", "1"}, {"team", "y"}}}), "");
  EXPECT_EQ(found({.overdueAt = Time(6h - 1s)}), "");
  EXPECT_EQ(found({.overdueAt = Time(6h)}), "u1");
  EXPECT_THAT(store->countLive("other"), ElementsAre(testing::Pair(Phase::Destroying, 1)));

  std::vector<std::int64_t> positions;
  store->scan({}, [&](const Record& /*record*/, std::int64_t position) {
    positions.push_back(position);
    return false;
  });
  ASSERT_EQ(positions.size(), 1);
  EXPECT_EQ(found({.from = positions.front() + 1}), "u2");
}

}  // namespace bivy
