#include "core/store/compression.hpp"
#include "core/store/formats.hpp"
#include "core/store/sqlite_store.hpp"
#include "tests/unit/core/store_suite.hpp"
#include "tests/unit/core/temporary_directory.hpp"

#include <gmock/gmock.h>

#include <fstream>
#include <sstream>

namespace bivy {
namespace {

namespace fs = std::filesystem;
using testing::AllOf;
using testing::HasSubstr;

class Directory final : public StorePlace {
 public:
  std::unique_ptr<Store> open() override {
    return openStore(directory_.path(), StoreAccess::Create);
  }

  std::unique_ptr<Store> openAsIfAlone() override {
    fs::remove(directory_.path() / "workers.lock");
    return open();
  }

 private:
  TemporaryDirectory directory_;
};

INSTANTIATE_TEST_SUITE_P(Sqlite, AnyStore, testing::Values(&makePlace<Directory>));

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

  void makeOld(const std::string& script) const {
    fs::remove_all(state);
    fs::create_directory(state);
    std::ofstream(file).close();
    Database(file).runScript(script);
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

constexpr const char* kFormat2 =
#include "tests/unit/core/store_format_2.sql.inc"
    ;

TEST_F(SqliteStore, FormatTwoOpensWhole) {
  makeOld(kFormat2);
  std::vector<Json> stored;
  Database(file).run(
      "SELECT requests, status, part, event FROM resources JOIN parts USING (uid)"
      " JOIN events USING (uid)",
      {}, [&](const Database::Row& row) {
        for (int i = 0; i < 4; ++i) stored.push_back(*parseJson(row.text(i)));
      });
  const auto store = open();
  const auto record = store->findLive("default", "cluster").value();
  for (const auto* moved : {"protect", "release", "abandon", "deletion", "run", "heartbeat"}) {
    stored.at(0).as_object().erase(moved);
  }
  expectWhole(stored.at(0), toJson(record.requests));
  expectWhole(stored.at(1), toJson(record.status));
  expectWhole(stored.at(2), toJson(store->journal(record.uid).at("vpc")));
  expectWhole(stored.at(3), toJson(store->events(record.uid).at(0)));

  EXPECT_EQ(record.requests.desired, Desired().withProtection(true).abandoned());
  const auto run = store->group(record.requests.run).value();
  EXPECT_EQ(run.owner.worker, 77);
  EXPECT_EQ(run.heartbeat, 15min);
  EXPECT_FALSE(run.outcome);
  EXPECT_THAT(store->members(run.id), ElementsAre(record.uid));
  EXPECT_THAT(store->members(record.requests.batch), ElementsAre(record.uid));
}

TEST_F(SqliteStore, AReleasedResourceKeepsItsIdsButNotWhatItsProgramsSaved) {
  const auto store = open();
  store->saveRequests(recordOf("u1", "a"));
  const auto lease = *store->acquire("u1");
  Journal journal;
  journal.edit("module") = {.id = "m-1", .saved = JsonObject{{"state", "secret"}}};
  ASSERT_TRUE(store->saveProgress(lease, {.phase = Phase::Ready}, journal));
  ASSERT_TRUE(store->journal("u1").at("module").saved);
  journal.markSaved();
  ASSERT_TRUE(store->saveProgress(lease, {.phase = Phase::Released, .endedAt = Time(1h)}, journal));
  EXPECT_EQ(store->journal("u1").at("module").id, "m-1");
  EXPECT_FALSE(store->journal("u1").at("module").saved);
}

TEST_F(SqliteStore, FormatTwoRevivesNoRunThatOnlyATombstoneNames) {
  makeOld(std::string(kFormat2) + R"(
    UPDATE resources SET requests = json_remove(requests, '$.run', '$.heartbeat');
    UPDATE resources SET requests = json_set(requests, '$.run', 5) WHERE uid = 'released';)");
  EXPECT_TRUE(open()->group(runIdOf("default")).value().outcome);
}

TEST(OldFlags, ComeToOneGoal) {
  const auto goalOf = [](const char* flags) { return upgradeRequests(*parseJson(flags))->desired; };
  EXPECT_EQ(goalOf("{}"), Desired());
  EXPECT_EQ(goalOf(R"({"protect": true})").goal, Goal::Held);
  EXPECT_EQ(goalOf(R"({"protect": true, "release": true})"),
            Desired().withProtection(true).released());
  EXPECT_EQ(goalOf(R"({"release": true, "deletion": {"cause": "Expiry"}})"),
            Desired().destroyed({DeletionCause::Expiry}));
  EXPECT_FALSE(upgradeRequests(*parseJson(R"({"protect": "yes"})")));
}

TEST_F(SqliteStore, FormatTwoKeepsItsExpiriesAndRequestIdsAndLosesTheSecretsOfTombstones) {
  makeOld(kFormat2);
  {
    const auto store = openStore(state, StoreAccess::Read);
    const auto overdueAt = [&](const char* time) {
      return uidsOf(store->list({.overdueAt = parseTime(time)}));
    };
    EXPECT_EQ(store->get("endless")->spec().ttl, std::nullopt);
    EXPECT_THAT(overdueAt("2026-01-02T07:04:04Z"), IsEmpty());
    EXPECT_THAT(overdueAt("2099-01-01T00:00:00Z"), ElementsAre("expiring"));
    EXPECT_TRUE(store->get("endless")->createPending());
    EXPECT_FALSE(store->get("expiring")->createPending());
    EXPECT_TRUE(store->group("request/default/job-17"));
    EXPECT_THAT(store->members("request/default/job-17"), ElementsAre("endless"));
    EXPECT_EQ(store->get("released")->spec().config.at("size"), 3);
    EXPECT_EQ(store->journal("released").at("vpc").id, "vpc-2");
  }
  for (const auto& [name, bytes] : files()) EXPECT_EQ(bytes.find("secret-"), std::string::npos);
}

TEST_F(SqliteStore, Format4GainsPools) {
  open()->saveRequests(recordOf("u1", "a"));
  Database(file).runScript("DROP TABLE pools; PRAGMA user_version = 4");
  const auto store = open();
  EXPECT_TRUE(store->findLive("default", "a"));
  store->savePool({.id = {"default", "small"}});
  EXPECT_EQ(store->pools("").size(), 1);
}

TEST_F(SqliteStore, ANewerFormatIsRefusedUntouched) {
  open();
  Database(file).runScript("PRAGMA user_version = 6");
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

TEST(Compression, AStreamIsReadUpToItsLimitAndNoFurther) {
  const std::string text(100'000, 'a');
  const auto bytes = compress(text);
  EXPECT_EQ(decompress(bytes, text.size()), text);
  EXPECT_EQ(decompress(bytes, text.size() - 1), std::nullopt);
  EXPECT_EQ(decompress(bytes.substr(0, bytes.size() / 2), text.size()), std::nullopt);
}

}  // namespace
}  // namespace bivy
