// Against the API server that BIVY_TEST_KUBECONFIG names. Each test has a namespace of its own.

#include "agents/kube/store.hpp"

#include "core/host/call_host.hpp"
#include "core/host/virtual_runtime.hpp"
#include "tests/unit/core/store_suite.hpp"
#include "tests/unit/core/wire.hpp"

namespace bivy::pods {
namespace {

using testing::HasSubstr;
using testing::ThrowsMessage;

kube::Cluster labCluster() {
  const char* file = std::getenv("BIVY_TEST_KUBECONFIG");
  if (file == nullptr) throw std::runtime_error("BIVY_TEST_KUBECONFIG is not set");
  return kube::Cluster::fromKubeconfig(file).value();
}

class Namespace : public StorePlace {
 public:
  std::unique_ptr<Store> open() override { return openWith({}); }
  std::unique_ptr<Store> openAsIfAlone() override { return openWith({.lease = 0s}); }

  std::unique_ptr<KubeStore> openWith(KubeStore::Options options) {
    options.uids = {"u1", "u2"};
    return std::make_unique<KubeStore>(secrets, *runtime, options);
  }

  /// As the controller does.
  void amend(const std::function<void(StoredRecord&)>& change) const {
    auto stored = secrets.find("u1").value().value();
    change(stored);
    ASSERT_TRUE(secrets.write(stored));
  }

  std::unique_ptr<Runtime> runtime = makeSystemRuntime();
  Http http{*runtime, {.requestInterval = 0ms}};
  CallHost host{http, *runtime, {.sendBy = Instant::max()}};
  Wire wire{host};
  kube::Client client{wire, labCluster()};
  RecordSecrets secrets{client, makeNamespace()};

 private:
  std::string makeNamespace() {
    const JsonObject metadata{{"name", fmt::format("store-{:x}", runtime->random())}};
    const auto made = client.create(kube::kNamespaces, JsonObject{{"metadata", metadata}});
    return kube::metadataOf(made.value()).name;
  }
};

INSTANTIATE_TEST_SUITE_P(Kubernetes, AnyStore, testing::Values(&makePlace<Namespace>));

class OnTheApiServer : public testing::Test, public Namespace {
 protected:
  void SetUp() override { open()->saveRequests(recordOf("u1", "a")); }

  /// As the engine commits an intent.
  static void commitIntent(Store& store, const Lease& lease) {
    Journal journal;
    journal.edit("vpc").creates.inFlight = true;
    std::ignore = store.atomically([&]() -> Result<> {
      std::ignore = store.saveProgress(lease, {.phase = Phase::Creating}, journal);
      store.append("u1", {});
      return {};
    });
  }
};

TEST_F(OnTheApiServer, AHolderThatIsFencedWithinItsTransactionCommitsNothing) {
  const auto store = open();
  const auto lease = *store->acquire("u1");
  wire.onCommit = [this](const Wire::Send& send) {
    amend([](StoredRecord& stored) { stored.holding.fence(); });
    return send();
  };
  EXPECT_THROW(commitIntent(*store, lease), StoreError);
  EXPECT_THAT(open()->journal("u1").parts(), IsEmpty());
}

TEST_F(OnTheApiServer, ASuccessorIsToldOfAHolderThatMayLiveUntilItHasTakenItsCallsOver) {
  const auto first = open();
  EXPECT_FALSE(first->acquire("u1")->fenced);
  amend([](StoredRecord& stored) { stored.holding.fence(); });
  EXPECT_TRUE(open()->acquire("u1")->fenced);
  {
    const auto third = open();
    const auto lease = *third->acquire("u1");
    EXPECT_TRUE(lease.fenced);
    commitIntent(*third, lease);
  }
  EXPECT_FALSE(open()->acquire("u1")->fenced);
}

TEST_F(OnTheApiServer, ALeaseLastsThroughTenPeriodsOfWaitingAndPassesOnAfterOneOfSilence) {
  VirtualRuntime clock(1);
  KubeStore holder(secrets, clock, {.uids = {"u1"}});
  KubeStore rival(secrets, clock, {.uids = {"u1"}});
  const auto lease = *holder.acquire("u1");
  for (Duration waited{}; waited < 10 * kDefaultLease; waited += 2s) {
    clock.pass(2s);
    holder.pollChanges();
    ASSERT_FALSE(rival.acquire("u1"));
  }
  clock.pass(kDefaultLease);
  EXPECT_TRUE(rival.acquire("u1").value().fenced);
  EXPECT_FALSE(holder.saveProgress(lease, {.phase = Phase::Ready}, {}));
}

TEST_F(OnTheApiServer, AWriteIsMadeOnceWhetherItOrItsReplyWasLost) {
  const auto store = open();
  const auto lease = *store->acquire("u1");
  for (const bool arrives : {true, false}) {
    wire.onCommit = [&](const Wire::Send& send) -> Result<HttpResponse> {
      if (arrives) std::ignore = send();
      amend([](StoredRecord& stored) { stored.requests.finalizers.emplace_back("another's"); });
      return fail(ErrorClass::Transient, "connection reset");
    };
    commitIntent(*store, lease);
  }
  EXPECT_EQ(open()->events("u1").size(), 2);
  EXPECT_EQ(open()->get("u1")->requests.finalizers.size(), 2);
}

TEST_F(OnTheApiServer, ARequestIsNotOverwrittenUnseen) {
  const auto store = open();
  wire.onCommit = [this](const Wire::Send& send) {
    amend([](StoredRecord& stored) { stored.requests.desired = Desired().destroyed({}); });
    return send();
  };
  EXPECT_THROW(store->saveRequests(recordOf("u1", "a", {"b"})), StoreError);
  EXPECT_TRUE(open()->get("u1")->deletion());
}

TEST_F(OnTheApiServer, OnlyTheAgentOfTheOpenAssignmentWrites) {
  amend([](StoredRecord& stored) { stored.assignment = {.number = 2, .open = true}; });
  EXPECT_THROW(openWith({.assignment = 1})->acquire("u1"), StoreError);
  const auto current = openWith({.assignment = 2});
  EXPECT_TRUE(current->acquire("u1"));
  amend([](StoredRecord& stored) { stored.assignment.open = false; });
  EXPECT_THROW(current->append("u1", {}), StoreError);
}

TEST_F(OnTheApiServer, ATransactionOverTwoRecordsIsRefusedWhole) {
  const auto store = open();
  const auto both = [&]() -> Result<> {
    store->append("u1", {});
    store->saveRequests(recordOf("u2", "b"));
    return {};
  };
  EXPECT_THROW(std::ignore = store->atomically(both), StoreError);
  EXPECT_THAT(store->events("u1"), IsEmpty());
}

TEST_F(OnTheApiServer, AJournalMayBeLargerThanASecret) {
  const auto store = open();
  Journal journal;
  for (int i = 0; i < 200; ++i) {
    journal.edit(std::to_string(i)).plan.spec["userData"] = std::string(16 << 10, 'x');
  }
  ASSERT_TRUE(store->saveProgress(*store->acquire("u1"), {}, journal));
  EXPECT_EQ(open()->journal("u1").parts().size(), 200);
}

TEST_F(OnTheApiServer, DamageAndANewerFormatAreRefusedUntouched) {
  const auto spoil = [this](const char* key, const char* text, const char* cause) {
    const JsonObject data{{key, kube::encodeBase64(text)}};
    const auto spoilt =
        client.patch(kube::kSecrets, secrets.keyOf("u1"), JsonObject{{"data", data}});
    EXPECT_THAT([&] { open()->journal("u1"); },
                ThrowsMessage<StoreError>(AllOf(HasSubstr(cause), HasSubstr("bivy sweep"))));
    EXPECT_EQ(client.find(kube::kSecrets, secrets.keyOf("u1")).value(), spoilt.value());
  };
  spoil("journal", "not compressed", "damaged journal");
  spoil("record", "{}", "is damaged");
  spoil("format", "3", "newer bivy");
}

TEST_F(OnTheApiServer, FormatOneOpensWhole) {
  const char* record = R"({
    "requests": {"document": {"metadata": {"name": "a", "namespace": "n"}}, "protect": true},
    "status": {"phase": "Ready"}, "holding": {"epoch": 3, "holder": 7, "fenced": true},
    "assignment": {
      "number": 2, "open": true, "since": "2026-01-01T00:00:00Z", "failures": 1,
      "order": {"task": "Mark", "revision": "r", "agent": "a", "credentials": "c", "confined": true},
      "proposal": {"labels": {"a": "b"}, "dependsOn": ["d"], "conflictsWith": ["c"],
                   "vars": {"v": 1}, "config": {"c": 2}},
      "retryAt": "2026-01-01T00:00:01Z", "recalledAt": "2026-01-01T00:00:02Z",
      "started": true, "finished": true, "trouble": "t"},
    "applied": "p", "refusal": {"message": "no"}, "rebuilt": true, "orphaned": true,
    "events": [], "eventCount": 4, "commit": "k"})";
  const JsonObject data{{"format", kube::encodeBase64("1")},
                        {"record", kube::encodeBase64(record)}};
  ASSERT_TRUE(client.patch(kube::kSecrets, secrets.keyOf("u1"), JsonObject{{"data", data}}));
  const auto read = secrets.find("u1").value().value();
  EXPECT_EQ(read.goal(), Goal::Held);
  auto stored = parseJson(record).value();
  stored.at("requests").as_object().erase("protect");
  expectWhole(stored, toJson(read));
}

}  // namespace
}  // namespace bivy::pods
