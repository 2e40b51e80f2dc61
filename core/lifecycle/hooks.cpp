#include "core/lifecycle/hooks.hpp"

#include "core/manifest/manifest.hpp"

#include <bivy/host.hpp>

namespace bivy {
namespace {

constexpr const char* kForeign = "another machine wrote it";
constexpr const char* kAllowHooks = "if you trust it, pass --allow hooks";

const std::vector<PostCreateHook>& postCreateHooks(const Record& record) {
  static const std::vector<PostCreateHook> none;
  const auto& hooks = record.spec().hooks.postCreate;
  return hooks ? *hooks : none;
}

/// Returns the entry of `Status::postCreateDone` for this command on these parts: the hook's name,
/// a space and a digest. A part that is made anew gets a new seed.
std::string doneEntry(const PostCreateHook& hook, const Record& record, const Journal& journal) {
  auto inputs = toJson(hook.command);
  Expansion expansion{lookupFor(record.requests.document, record.requests.vars, record.uid,
                                [](const Reference&) { return std::optional<Json>(); })};
  expansion.expand(inputs, "");
  for (const auto& [key, part] : journal.parts()) {
    if (!part.discovered) inputs.get_array().emplace_back(part.seed);
  }
  return hook.name + ' ' + sha256Hex(serialize(inputs)).substr(0, 16);
}

}  // namespace

bool HookRunner::advance() {
  if (running_ || blocker_) return false;
  const auto& hooks = record_.spec().hooks.preDestroy;
  const auto next =
      std::ranges::find_if(hooks, [this](const Hook& hook) { return !contains(done_, hook.name); });
  if (next == hooks.end()) return true;

  if (!context_.mayRunHooks) return skip(*next) && advance();

  running_ = true;
  context_.agenda.note(EventType::Notice, "", std::string(kHookStarts) + next->name);
  context_.agenda.ask(HookRequest{*next},
                      [this, hook = *next](const auto& outcome) { onEnd(hook, outcome); });
  return false;
}

/// Returns true if the work may go on without the hook.
bool HookRunner::skip(const Hook& hook) {
  if (hook.onError == OnError::Block) {
    blocker_ = {"hook", hook.name, kForeign, kAllowHooks};
    return false;
  }
  context_.agenda.note(
      EventType::Notice, "",
      fmt::format("warning: hook {} is skipped, as {}; {}", hook.name, kForeign, kAllowHooks));
  done_.push_back(hook.name);
  return true;
}

void HookRunner::onEnd(const Hook& hook, const Result<HookRequest::Reply>& outcome) {
  running_ = false;
  // A hook that was cut short is not recorded, so it runs again.
  if (!outcome && context_.agenda.draining) return;
  const auto message = outcome ? std::string(kHookDone) : "failed: " + outcome.error().text();
  context_.agenda.note(EventType::Notice, "", hookEnds(hook.name, message));
  if (outcome || hook.onError == OnError::Continue) {
    done_.push_back(hook.name);
  } else {
    blocker_ = {"hook", hook.name, message, "make it succeed"};
  }
}

bool PostCreateRunner::pending() const {
  return std::ranges::any_of(postCreateHooks(record_), [this](const PostCreateHook& hook) {
    return !contains(record_.status.postCreateDone, doneEntry(hook, record_, context_.journal));
  });
}

std::optional<Error> PostCreateRunner::failure() const {
  if (context_.mayRunHooks || !pending()) return failure_;
  return programsRefused(
             fmt::format("its postCreate hooks have yet to run, and {}; {}", kForeign, kAllowHooks))
      .value();
}

void PostCreateRunner::advance() {
  if (running_ || failure()) return;
  auto& done = record_.status.postCreateDone;
  const auto& hooks = postCreateHooks(record_);
  std::vector<std::string> entries;
  entries.reserve(hooks.size());
  for (const auto& hook : hooks) entries.push_back(doneEntry(hook, record_, context_.journal));
  // A hook may build on what the others did, so all run again if one must.
  const auto outdated = [&](const std::string& entry) {
    const auto name = entry.substr(0, entry.rfind(' '));
    return !contains(entries, entry) && std::ranges::count(hooks, name, &PostCreateHook::name) > 0;
  };
  if (std::ranges::any_of(done, outdated)) done.clear();

  const auto next =
      std::ranges::find_if(entries, [&](const auto& entry) { return !contains(done, entry); });
  if (next == entries.end()) return;
  const auto& [name, command, timeout] = hooks[static_cast<std::size_t>(next - entries.begin())];
  running_ = name;
  context_.agenda.note(EventType::Notice, "", std::string(kHookStarts) + name);
  context_.agenda.ask(HookRequest{{name, command, timeout}}, [this, hook = name,
                                                              entry = *next](const auto& outcome) {
    running_.reset();
    if (outcome) {
      record_.status.postCreateDone.push_back(entry);
      context_.agenda.note(EventType::Notice, "", hookEnds(hook, kHookDone));
    } else if (outcome.error().code == kProgramsRefused) {
      failure_ = outcome.error();
    } else if (!context_.agenda.draining) {
      failure_ =
          Error{ErrorClass::Fatal, fmt::format("hook {} failed: {}", hook, outcome.error().text())};
    }
  });
}

}  // namespace bivy
