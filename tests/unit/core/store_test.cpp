#include "core/store/database.hpp"
#include "core/store/sqlite_store.hpp"
#include "tests/unit/core/temporary_directory.hpp"

#include <gmock/gmock.h>

#include <fstream>
#include <sstream>

namespace bivy {
namespace {

namespace fs = std::filesystem;
using testing::AllOf;
using testing::ElementsAre;
using testing::Field;
using testing::HasSubstr;
using testing::IsEmpty;

Record recordOf(std::string uid, std::string name, std::vector<std::string> dependsOn = {}) {
  Record record{std::move(uid)};
  record.requests.document.metadata = {std::move(name), "default"};
  record.requests.document.spec.dependsOn = std::move(dependsOn);
  return record;
}

class SqliteStore : public testing::Test {
 protected:
  std::unique_ptr<Store> open(StoreAccess access = StoreAccess::Create) const {
    return openStore(state, access);
  }

  std::map<std::string, std::string> files() const {
    std::map<std::string, std::string> contents;
    for (const auto& entry : fs::directory_iterator(state)) {
      contents[entry.path().filename()] =
          (std::ostringstream() << std::ifstream(entry.path()).rdbuf()).str();
    }
    return contents;
  }

  void expectRefusedUntouched(const std::string& cause) const {
    const auto before = files();
    for (const auto access : {StoreAccess::Read, StoreAccess::Update, StoreAccess::Create}) {
      EXPECT_THAT([&] { open(access); }, testing::ThrowsMessage<StoreError>(
                                             AllOf(HasSubstr(cause), HasSubstr("bivy sweep"))));
    }
    EXPECT_TRUE(files() == before);
  }

  TemporaryDirectory directory;
  fs::path state = directory.path() / "state";
  fs::path file = state / "bivy.db";
};

TEST_F(SqliteStore, KeepsARecordAcrossProcesses) {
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

TEST_F(SqliteStore, IsPrivateAndMadeOnlyOnRequest) {
  EXPECT_THAT(open(StoreAccess::Update)->listLive(std::nullopt), IsEmpty());
  EXPECT_FALSE(fs::exists(state));
  const auto store = open();
  store->saveRequests(recordOf("u1", "a"));
  EXPECT_EQ(fs::status(state).permissions(), fs::perms::owner_all);
  for (const auto& entry : fs::directory_iterator(state)) {
    EXPECT_EQ(entry.status().permissions(), fs::perms::owner_read | fs::perms::owner_write);
  }
}

TEST_F(SqliteStore, ATransactionThatFailsLeavesNothing) {
  const auto store = open();
  EXPECT_FALSE(store->atomically([&]() -> Result<> {
    store->saveRequests(recordOf("u1", "a"));
    return refuse(ErrorClass::Conflict, "no");
  }));
  EXPECT_FALSE(store->get("u1"));
}

TEST_F(SqliteStore, ANameHasOneLiveResourceAndAnyNumberOfTombstones) {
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

TEST_F(SqliteStore, ALeaseEndsWithItsHolder) {
  auto first = open();
  const auto second = open();
  first->saveRequests(recordOf("u1", "a"));
  ASSERT_TRUE(first->acquire("u1"));
  EXPECT_FALSE(second->acquire("u1"));
  first.reset();
  EXPECT_TRUE(second->acquire("u1"));
}

TEST_F(SqliteStore, AnOlderEpochCanWriteNothing) {
  const auto first = open();
  first->saveRequests(recordOf("u1", "a"));
  const auto old = *first->acquire("u1");
  // Without the lock file the first holder looks dead, although it is not.
  fs::remove(state / "workers.lock");
  const auto second = open();
  ASSERT_TRUE(second->acquire("u1"));

  Journal journal;
  journal.edit("vpc");
  EXPECT_FALSE(first->saveProgress(old, {.phase = Phase::Ready}, journal));
  EXPECT_EQ(second->get("u1")->phase(), Phase::Pending);
  EXPECT_THAT(second->journal("u1").parts(), IsEmpty());
}

/// Every member of `stored` is in `read`, which may have gained more.
void expectWhole(const Json& stored, const Json& read) {
  if (!stored.is_object()) {
    EXPECT_EQ(serialize(read), serialize(stored));
    return;
  }
  for (const auto& [name, member] : stored.get_object()) {
    ASSERT_TRUE(read.as_object().contains(name)) << name;
    expectWhole(member, read.at(name));
  }
}

TEST_F(SqliteStore, FormatOneOpensWhole) {
  fs::create_directory(state);
  std::ofstream(file).close();
  std::vector<Json> stored;
  {
    Database database(file);
    database.runScript(
#include "tests/unit/core/store_format_1.sql.inc"
    );
    database.run("SELECT requests, status, part, event FROM resources, parts, events", {},
                 [&](const Database::Row& row) {
                   for (int i = 0; i < 4; ++i) stored.push_back(*parseJson(row.text(i)));
                 });
  }
  const auto store = open();
  const auto record = store->findLive("default", "cluster").value();
  expectWhole(stored.at(0), toJson(record.requests));
  expectWhole(stored.at(1), toJson(record.status));
  expectWhole(stored.at(2), toJson(store->journal(record.uid).at("vpc")));
  expectWhole(stored.at(3), toJson(store->events(record.uid).at(0)));
}

TEST_F(SqliteStore, ANewerFormatIsRefusedUntouched) {
  open();
  Database(file).runScript("PRAGMA user_version = 3");
  expectRefusedUntouched("from a newer bivy");
}

TEST_F(SqliteStore, DamageIsRefusedUntouched) {
  open()->saveRequests(recordOf("u1", "a"));
  std::fstream(file).seekp(4096) << std::string(4096, 'x');
  expectRefusedUntouched("damaged");
  fs::resize_file(file, 5000);
  expectRefusedUntouched("damaged");
  std::ofstream(file) << "not a database, but long enough to be taken for the start of one";
  expectRefusedUntouched("damaged");
  fs::resize_file(file, 0);
  expectRefusedUntouched("it is empty");
}

TEST_F(SqliteStore, ARecordThatHasLostItsContentIsDamage) {
  open()->saveRequests(recordOf("u1", "a"));
  Database(file).runScript("UPDATE resources SET status = '{\"phase\": 7}'");
  EXPECT_THROW(open()->listLive(std::nullopt), StoreError);
}

}  // namespace
}  // namespace bivy
