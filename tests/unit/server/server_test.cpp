#include "agents/server/fair_queue.hpp"
#include "agents/server/views.hpp"
#include "core/engine/schedule.hpp"
#include "core/lifecycle/garbage.hpp"
#include "core/lifecycle/plan_diff.hpp"
#include "tests/unit/core/temporary_directory.hpp"

#include <gmock/gmock.h>

#include <fstream>

namespace bivy::server {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;

template <class Api, class Core>
void expectSameOrder(const std::set<Core>& unlisted = {}) {
  boost::mp11::mp_for_each<boost::describe::describe_enumerators<Core>>([&](auto each) {
    if (unlisted.contains(each.value)) return;
    const auto* value =
        google::protobuf::GetEnumDescriptor<Api>()->FindValueByNumber(toApi<Api>(each.value));
    ASSERT_NE(value, nullptr) << each.name;
    auto name = value->name();
    std::erase(name, '_');
    std::string expected = each.name;
    for (auto& letter : expected) letter = static_cast<char>(std::toupper(letter));
    EXPECT_THAT(name, testing::EndsWith(expected));
  });
}

TEST(Views, TheApisEnumsFollowTheCores) {
  expectSameOrder<api::DeletionCause, DeletionCause>();
  expectSameOrder<api::DestructionPolicy, DestructionPolicy>();
  expectSameOrder<api::ErrorClass, ErrorClass>();
  expectSameOrder<api::EventType, EventType>();
  expectSameOrder<api::MemberState, MemberState>();
  expectSameOrder<api::OnError, OnError>();
  expectSameOrder<api::OnFailure, OnFailure>();
  expectSameOrder<api::PartAction, Change>();
  expectSameOrder<api::PartState, PartState>();
  expectSameOrder<api::Phase, Phase>();
  expectSameOrder<api::PoolState, PoolState>();
  expectSameOrder<api::Presence, Presence>();
  expectSameOrder<api::RunOutcome, GroupOutcome>();
  expectSameOrder<api::Verdict, Verdict>({Verdict::NotNamed});
}

TEST(FairQueue, TakesFromEachAccountInTurnUpToItsShare) {
  FairQueue<int> queue(2);
  for (const int task : {1, 2, 3}) queue.push("a", task);
  queue.push("b", 4);
  EXPECT_EQ(queue.take(), 1);
  EXPECT_EQ(queue.take(), 4);
  EXPECT_EQ(queue.take(), 2);
  EXPECT_EQ(queue.take(), std::nullopt);
  queue.finish("a");
  EXPECT_EQ(queue.take(), 3);
  EXPECT_TRUE(queue.empty());
}

TEST(Schedule, AFullLaneWaitsAndTheOthersGoOn) {
  Schedule schedule(2);
  for (const auto* uid : {"a1", "a2", "a3", "b1"}) {
    schedule.add(uid, {uid[0]});
    schedule.request(uid, Instant(1s));
  }
  schedule.request("a1", Instant(9s));
  EXPECT_THAT(schedule.takeDue(Instant(0s)), IsEmpty());
  EXPECT_THAT(schedule.takeDue(Instant(1s)), ElementsAre("a1", "a2", "b1"));
  schedule.setCallsOut("a1", 2);
  schedule.request("b1", Instant(5s));
  EXPECT_EQ(schedule.next(), Instant(5s));
  EXPECT_THAT(schedule.takeDue(Instant(5s)), ElementsAre("b1"));
  schedule.remove("a1");
  EXPECT_THAT(schedule.takeDue(Instant(5s)), ElementsAre("a3"));
  EXPECT_EQ(schedule.next(), Instant::max());
}

class CrashLogDeathTest : public testing::Test {
 protected:
  void dieIn(const CrashLog::Call& call, bool waiting = false) const {
    const auto die = [&] {
      CrashLog crashLog(file, {});
      std::ignore = crashLog.run(call, CrashLog::Turn::Wait, [&] {
        crashLog.waitFor(call, [&] {
          if (waiting) std::_Exit(9);
        });
        std::_Exit(9);
      });
    };
    EXPECT_EXIT(die(), testing::ExitedWithCode(9), "");
  }

  bool runs(const CrashLog::Call& call) const {
    return CrashLog(file, {}).run(call, CrashLog::Turn::Wait, [] {});
  }

  TemporaryDirectory directory;
  std::filesystem::path file = directory.path() / "calls";
};

TEST_F(CrashLogDeathTest, OnlyDeathsInARowSetACallAside) {
  const CrashLog::Call call{"uid", "create"};
  dieIn(call);
  dieIn(call);
  EXPECT_TRUE(runs(call));
  for (int i = 0; i < 3; ++i) {
    dieIn(call);
    EXPECT_TRUE(runs({"uid", "status"}));
  }
  EXPECT_FALSE(runs(call));
  CrashLog(file, {}).allowRetry("uid");
  dieIn(call);
  EXPECT_FALSE(runs(call));
}

TEST_F(CrashLogDeathTest, ACallThatOnlyWaitedIsSetAsideAtTheTwelfthDeath) {
  const CrashLog::Call call{"uid", "scope"};
  for (int i = 0; i < 11; ++i) dieIn(call, true);
  EXPECT_FALSE(CrashLog(file, {}).isSetAside("uid"));
  dieIn(call, true);
  EXPECT_FALSE(runs(call));
}

TEST_F(CrashLogDeathTest, ANewerFileIsRefusedUntouched) {
  std::ofstream(file) << std::string(8, '\2');
  EXPECT_THAT([&] { runs({}); }, testing::ThrowsMessage<StoreError>(HasSubstr("newer")));
  EXPECT_EQ(std::filesystem::file_size(file), 8);
}

TEST(EventLog, AnInnerTransactionThatFailsTakesBackOnlyItsOwnWrites) {
  const auto store = openMemoryStore();
  const auto save = [&](const std::string& name) {
    store->saveRequests({name, {.document = {.metadata = {name, "default"}}}});
  };
  ASSERT_TRUE(store->atomically([&]() -> Result<> {
    save("a");
    EXPECT_FALSE(store->atomically([&]() -> Result<> {
      save("b");
      return refuse(ErrorClass::Conflict, "no");
    }));
    return {};
  }));
  EXPECT_TRUE(store->get("a"));
  EXPECT_FALSE(store->get("b"));
}

TEST(EventLog, ARevisionIsNeverUsedTwice) {
  const auto store = openMemoryStore();
  auto& events = *store->eventLog();
  for (const auto* name : {"a", "b"}) {
    store->saveRequests({name, {.document = {.metadata = {name, "default"}}}});
    store->append(name, {});
    const Status ended{.phase = Phase::Destroyed, .endedAt = Time(1h)};
    ASSERT_TRUE(store->saveProgress(*store->acquire(name), ended, {}));
  }
  store->dropTombstonesBefore(Time(2h));
  EXPECT_EQ(events.horizon(), 1);
  EXPECT_EQ(events.head(), 2);
}

}  // namespace
}  // namespace bivy::server
