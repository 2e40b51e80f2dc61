#include "tests/unit/local/fixture.hpp"

#include <dlfcn.h>
#include <atomic>
#include <cstdlib>
#include <fstream>
#include <sstream>
#include <thread>

namespace bivy::local {
namespace {

std::atomic<Duration::rep> clockOffset = 0;

Time now() {
  return std::chrono::floor<Duration>(std::chrono::system_clock::now()) + Duration(clockOffset);
}

constexpr bivy_host kHost{
    .version = BIVY_ABI_VERSION,
    .size = sizeof(bivy_host),
    .now = [](bivy_call*) -> std::int64_t { return now().time_since_epoch().count(); },
    .cancelled = [](bivy_call*) { return 0; },
};

fs::path makeSandbox() {
  std::string path = fs::temp_directory_path() / "bivy-local-test-XXXXXX";
  if (::mkdtemp(path.data()) == nullptr) throw std::runtime_error("no temporary folder");
  return fs::canonical(path);
}

bool mustWait(const Found& part, const std::vector<Found>& others) {
  return std::ranges::any_of(others, [&](const Found& other) {
    return other.mark.uid == part.mark.uid &&
           std::ranges::count(part.after, ObjectRef{other.kind}) > 0;
  });
}

}  // namespace

void waitUntil(const std::function<bool()>& condition) {
  const auto deadline = std::chrono::steady_clock::now() + 20s;
  while (!condition()) {
    if (std::chrono::steady_clock::now() > deadline) throw std::runtime_error("waited in vain");
    std::this_thread::sleep_for(2ms);
  }
}

std::string contentOf(const fs::path& file) {
  std::ostringstream text;
  text << std::ifstream(file).rdbuf();
  return text.str();
}

void writeFile(const fs::path& file, const std::string& text) {
  fs::create_directories(file.parent_path());
  std::ofstream(file) << text;
}

std::vector<std::string> namesIn(const fs::path& folder) {
  std::vector<std::string> names;
  for (const auto& entry : fs::directory_iterator(folder)) names.push_back(entry.path().filename());
  std::ranges::sort(names);
  return names;
}

fs::path builtPlugin() {
  return fs::read_symlink("/proc/self/exe").parent_path() / "../lib/bivy/plugins/local.so";
}

const bivy_plugin* loadPlugin(const fs::path& file) {
  void* library = ::dlopen(file.c_str(), RTLD_NOW | RTLD_LOCAL);
  if (library == nullptr) throw std::runtime_error(::dlerror());
  return reinterpret_cast<decltype(&bivy_plugin_init)>(::dlsym(library, "bivy_plugin_init"))(
      &kHost);
}

void advanceClock(Duration duration) { clockOffset += duration.count(); }

LocalTest::LocalTest()
    : plugin(loadPlugin(builtPlugin())),
      sandbox(makeSandbox()),
      root(sandbox / "root"),
      directory(root / shortUid(kUid)),
      outside(sandbox / "outside"),
      scope(must(scopeFor({{"root", root}}))) {
  writeFile(outside / "precious.txt", "precious");
}

LocalTest::~LocalTest() {
  try {
    sweep(std::nullopt);
    fs::remove_all(sandbox);
  } catch (const std::exception& error) {
    ADD_FAILURE() << "cleaning up " << sandbox << ": " << error.what();
  }
}

Result<Scope> LocalTest::scopeFor(StringMap access) const {
  return call(plugin->scope, ScopeRequest{std::move(access)});
}

Result<Plan> LocalTest::plan(const JsonObject& config) const {
  return call(plugin->plan, PlanRequest{.uid = kUid, .name = "default/test", .config = config});
}

std::vector<PartRequest> LocalTest::partsOf(const JsonObject& config,
                                            const std::string& uid) const {
  std::vector<PartRequest> parts;
  for (const auto& part : must(plan(config)).parts) {
    parts.push_back({.scope = scope,
                     .kind = part.kind,
                     .mark = {uid, "default/test", "local", part.key, 1, Terms{}},
                     .spec = part.spec});
  }
  return parts;
}

Result<Observation> LocalTest::create(const PartRequest& part) const {
  return call(plugin->create, CreateRequest{part});
}

Observation LocalTest::status(const PartRequest& part, const std::string& id) const {
  return must(call(plugin->status, StatusRequest{part, id}));
}

Observation LocalTest::settled(const PartRequest& part) const {
  Observation seen;
  waitUntil([&] {
    seen = status(part);
    return seen.state != Presence::Pending;
  });
  return seen;
}

Observation LocalTest::createAll(const std::vector<PartRequest>& parts) const {
  for (const auto& part : parts) must(create(part));
  return settled(parts.back());
}

Discovery LocalTest::discover(const std::optional<std::string>& uid) const {
  return must(call(plugin->discover, DiscoverRequest{scope, uid}));
}

Result<Removal> LocalTest::destroyStep(const ObjectRef& target, const std::string& uid) const {
  return call(
      plugin->destroy,
      DestroyRequest{
          .scope = scope, .uid = uid, .kind = target.kind, .id = target.id, .since = now()});
}

void LocalTest::destroy(const ObjectRef& target, const std::string& uid) const {
  waitUntil([&] {
    advanceClock(1s);
    return must(destroyStep(target, uid)).state == Presence::Absent;
  });
}

void LocalTest::sweep(const std::optional<std::string>& uid) const {
  waitUntil([&] {
    const auto found = discover(uid).found;
    for (const auto& part : found) {
      if (!mustWait(part, found)) destroy({part.kind, part.id}, part.mark.uid);
    }
    return found.empty();
  });
}

}  // namespace bivy::local
