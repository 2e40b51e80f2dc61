#include "core/store/bucket/namespaces.hpp"

#include "core/manifest/names.hpp"

// A namespace's object is never deleted, since not every server can delete on a condition. So that
// finished runs cost nothing, a namespace that is not empty also has a key under `live/`. That key
// is written before the first entry and removed after the last, and its number is never used again.

namespace bivy::bucket {
namespace {

constexpr std::string_view kLiveFolder = "live/";

std::string keyOf(const std::string& name) { return "namespaces/" + name; }

std::string listingKey(const std::string& name, std::int64_t number) {
  return fmt::format("{}{}.{}", kLiveFolder, name, number);
}

}  // namespace

bool Namespaces::due(const std::string& name) const {
  const auto copy = copies_.find(name);
  if (transaction_ && transaction_->reads.contains(name)) return false;
  return copy == copies_.end() || clock_.now().boot >= copy->second.readAt + maxAge_;
}

bool Namespaces::fetch(const std::string& name, Copy& copy) const {
  const auto key = keyOf(name);
  const auto began = clock_.now().boot;
  auto object = objects_.get(key, copy.etag);
  const bool changed = object.etag != copy.etag;
  if (changed && object.etag.empty())
    throw objects_.error(fmt::format("its object {} has been deleted", key));
  if (changed) {
    auto state = unpack<NamespaceState>(objects_, key, object.body);
    const auto belongs = [&](const Entry& entry) {
      return entry.namespaceName() == name && isWellNamed(entry);
    };
    if (!std::ranges::all_of(state.entries, belongs)) throw damaged(objects_, key);
    for (const auto& [poolName, entry] : state.pools) {
      if (entry.pool.id != PoolId{name, poolName} || !isWellNamed(entry.pool))
        throw damaged(objects_, key);
    }
    copy = {std::move(state), std::move(object.etag)};
  }
  copy.readAt = clock_.now().boot;
  // A stall of this process must not look like the silence of others.
  copy.confirmedAt = objects_.now() - (clock_.now().boot - began);
  return changed;
}

const NamespaceState& Namespaces::peek(const std::string& name) const {
  const bool drafted = transaction_ && transaction_->drafts.contains(name);
  return drafted ? transaction_->drafts.at(name).state : copies_.at(name).state;
}

const NamespaceState& Namespaces::read(const std::string& name) {
  if (due(name) && fetch(name, copies_[name])) ++changesSeen_;
  readSet(name);
  return peek(name);
}

std::multimap<std::string, std::int64_t> Namespaces::listings() {
  std::multimap<std::string, std::int64_t> numbers;
  for (const auto& key : objects_.list(std::string(kLiveFolder))) {
    const auto dot = key.rfind('.');
    const auto name = key.substr(kLiveFolder.size(), dot - kLiveFolder.size());
    const auto number = fromJsonText<std::int64_t>(key.substr(dot + 1));
    if (number && checkName(name)) numbers.emplace(name, *number);
  }
  return numbers;
}

std::set<std::string> Namespaces::listed() {
  std::set<std::string> names;
  for (const auto& [name, number] : listings()) names.insert(name);
  return names;
}

std::vector<std::string> Namespaces::readAllLive() {
  auto names = listed();
  for (const auto& [name, draft] : transaction_->drafts) names.insert(name);

  std::vector<std::pair<std::string, Copy*>> stale;
  for (const auto& name : names) {
    if (due(name)) stale.emplace_back(name, &copies_[name]);
  }
  std::atomic<int> changed = 0;
  inParallel(stale.size(),
             [&](std::size_t i) { changed += fetch(stale[i].first, *stale[i].second) ? 1 : 0; });
  changesSeen_ += changed;
  for (const auto& name : names) readSet(name);
  return {names.begin(), names.end()};
}

void Namespaces::dropStaleListings() {
  for (const auto& [name, number] : listings()) {
    const auto copy = copies_.find(name);
    if (copy == copies_.end()) continue;
    // A higher number belongs to a write that may be on its way.
    const auto& state = copy->second.state;
    if (number < state.listing || (number == state.listing && state.empty())) {
      objects_.remove(listingKey(name, number));
    }
  }
}

bool Namespaces::edit(const std::string& name, Basis basis, const Edit& step) {
  const auto& current = read(name);
  auto& drafts = transaction_->drafts;
  const bool first = !drafts.contains(name);
  if (first) drafts[name].state = current;
  auto& draft = drafts.at(name);
  if (!step(draft.state)) {
    if (first) drafts.erase(name);
    return false;
  }
  draft.steps.push_back(step);
  draft.basis = std::max(draft.basis, basis);
  return true;
}

Result<> Namespaces::atomically(const std::function<Result<>()>& work) {
  if (transaction_) {
    // A copy of the drafts would cost too much for work that seldom fails, so they are made anew.
    std::map<std::string, std::size_t> stepsBefore;
    for (const auto& [name, draft] : transaction_->drafts) stepsBefore[name] = draft.steps.size();
    auto result = work();
    if (result) return result;
    for (auto& [name, draft] : std::exchange(transaction_->drafts, {})) {
      draft.steps.resize(stepsBefore[name]);
      for (const auto& step : draft.steps) edit(name, draft.basis, step);
    }
    return result;
  }

  const auto end = [](std::optional<Transaction>* transaction) { transaction->reset(); };
  const std::unique_ptr<std::optional<Transaction>, decltype(end)> evenOnThrow(&transaction_, end);
  Objects::Retry retry(objects_);
  while (true) {
    transaction_.emplace();
    BIVY_TRY(work());
    const auto written = [&](auto& each) { return write(each.first, each.second, retry); };
    if (std::ranges::all_of(transaction_->drafts, written)) return {};
  }
}

/// Whether this process has written `version` or a later one.
bool Namespaces::landed(const NamespaceState& current, std::int64_t version) const {
  if (const auto* writer = current.writer(machine_.self())) return writer->version >= version;
  if (current.forgotten < version) return false;
  throw objects_.error("a write had no reply, and it is too late to tell whether it has landed");
}

bool Namespaces::write(const std::string& name, Draft& draft, Objects::Retry& retry) {
  objects_.checkConditions();
  auto& copy = copies_.at(name);
  const auto& reads = readSet(name);
  const auto basis = draft.basis == Basis::Reads ? copy.state.project(reads) : Json();
  while (true) {
    const bool wasEmpty = copy.state.empty();
    auto& state = draft.state;
    if (wasEmpty && !state.empty()) {
      state.listing = copy.state.listing + 1;
      objects_.put(listingKey(name, state.listing), "");
    }

    // A write with no reply can land only on this version, so it is repeated until that is gone.
    bool inDoubt = false;
    Objects::Swap sent;
    do {
      if (sent.doubt) retry.after(*sent.doubt);
      state.version = copy.state.version;
      state.stamp({.id = machine_.self(),
                   .wroteAt = objects_.now(),
                   .lease = lease_,
                   .machine = machine_.id()});
      sent = objects_.compareAndSwap(keyOf(name), copy.etag, pack(toJson(state)));
      inDoubt |= sent.doubt.has_value();
      if (sent.etag.empty() && !sent.doubt) retry.afterRace();
    } while (sent.etag.empty() && !fetch(name, copy));

    if (sent.etag.empty()) ++changesSeen_;
    if (!sent.etag.empty() || (inDoubt && landed(copy.state, state.version))) {
      if (!wasEmpty && state.empty()) objects_.remove(listingKey(name, state.listing));
      if (!sent.etag.empty()) {
        const auto wroteAt = state.writers.back().wroteAt;
        copy = {std::move(state), sent.etag, clock_.now().boot, wroteAt};
      }
      return true;
    }
    if (draft.basis == Basis::Reads && copy.state.project(reads) != basis) return false;
    state = copy.state;
    if (!std::ranges::all_of(draft.steps, [&](const Edit& step) { return step(state); }))
      return false;
  }
}

}  // namespace bivy::bucket
