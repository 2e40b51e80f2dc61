#pragma once

#include "agents/verify/fault_injector.hpp"
#include "core/engine/engine.hpp"
#include "core/engine/preview.hpp"

#include <list>
#include <memory>

namespace bivy::verify {

/// A provider that has only programs' parts writes no marks.
bool writesMarks(const Description& provider);

/// An object that may still exist after every way to remove it has been tried.
struct Leftover {
  std::string uid;
  std::string kind;
  std::string id;
  std::string reason;
  /// The sweep that should remove the object, once the cause is put right.
  CommandArgs sweep;
};
BOOST_DESCRIBE_STRUCT(Leftover, (), (uid, kind, id, reason, sweep))

/// One resource under test, from create to destroy, in the real engine. Each has its own store in
/// memory, so two can have the same name at the same time.
///
/// All methods but `cleanUp` may throw a Violation or Interrupted. The owner must call `cleanUp`.
class TestResource {
 public:
  /// `dependencies` are ready, and include all that the manifest needs. This makes no call yet.
  TestResource(const Context& context, const Manifest& manifest,
               const std::list<TestResource>& dependencies);
  TestResource(const TestResource&) = delete;
  TestResource& operator=(const TestResource&) = delete;
  ~TestResource();

  /// Previews a create, as `bivy plan --check` does.
  Preview plan(Depth depth = Depth::AskTheCloud);
  /// Stores the resource, which gives it a uid, and finds its scope.
  void start(FaultPlan faults = {});
  /// The manifest with changes that can be made in place, if the user has given one.
  const Manifest* changed = nullptr;
  /// From now on `plan` and `submit` use `changed`.
  void useChangedFile();
  /// Submits the manifest, as `bivy create` does, and returns the reasons why it is refused.
  Problems submit();

  /// Creates or resumes the resource, and resumes after each staged kill. With faults for one part,
  /// it stops once that part is ready or killed. `meanwhile` is called between steps.
  void create(const std::function<void()>& meanwhile = {});
  void setExpiry(Duration fromNow);
  /// Extends the resource if half of its ttl is over.
  void renew();

  /// Destroys the resource from its journal. With `Fault::KillDestroy` it stops at the kill.
  void destroy();
  /// Removes the resource by its marks alone, as if the state were lost.
  void sweep();
  /// Asks `status` for all that was ever made, since `discover` may be what is broken.
  void expectGone();

  /// Removes whatever is there by any means, and returns what may remain. Unless the plugin is
  /// `trusted` to tell whose an object is, only what its creates have named is touched.
  std::vector<Leftover> cleanUp(bool trusted);

  /// Returns a complete listing, for one uid or for all.
  std::vector<Found> list(const std::optional<std::string>& uid);
  Observation observe(const StatusRequest& request);
  bool exists(const CreatedObject& object);
  DestroyRequest destroyRequest(const CreatedObject& object) const;
  /// Returns limits that let a call send a mutating request.
  CallLimits mutatingLimits() const { return {.sendBy = now().boot + kSendWindow}; }

  /// Repeats `check` until it passes, and throws if it still fails a settle after `since`.
  void eventually(Instant since, const std::function<std::optional<Violation>()>& check);
  void sleepUntil(Instant instant);

  /// A second resource of the same manifest, if a check has made one. It too must be cleaned up.
  std::unique_ptr<TestResource> neighbour;
  TestResource& addNeighbour();

  std::vector<CreatedObject> created() const { return injector_.created(); }
  const Context& context() const { return context_; }
  FaultInjector& injector() { return injector_; }
  bool hasMarks() const { return writesMarks(injector_.description()); }
  const std::string& uid() const { return uid_; }
  const Scope& scope() const { return scope_; }
  Record record() const { return store_->get(uid_).value(); }
  Journal journal() const { return store_->journal(uid_); }
  Duration settle() const { return context_.settle.value_or(injector_.description().settle); }
  Moment now() const { return context_.runtime.now(); }

 private:
  void onEvent(const Event& event);
  void copyDependencies();
  JsonObject savedBy(const std::string& key) const;
  CommandArgs sweepCommand(bool wholeRun) const;
  /// Steps the engine until it is idle. Returns true if it was stopped, by a kill or by `enough`.
  bool drive(const std::function<bool()>& enough = {});
  void halt();
  /// Throws the violation that the injector has seen, if any, or Interrupted.
  void throwIfStopped();
  std::optional<Error> failure() const;
  [[noreturn]] void throwBlocked(const std::vector<Blocker>& blockers, const std::string& verb);

  /// Makes a call that only reads, and retries it until the reply is complete.
  template <class Request>
  typename Request::Reply read(const Request& request, const std::string& part, const char* verb);

  /// Polls until `done` holds, or has failed a settle after `since`. Returns whether it holds.
  bool waitUntil(Instant since, const std::function<bool()>& done);
  void destroyById();
  std::vector<Leftover> findLeftovers();
  Duration pollInterval() const { return std::clamp<Duration>(settle() / 10, 50ms, 5s); }

  const Context& context_;
  std::vector<Manifest> manifests_;
  const std::list<TestResource>& dependencies_;
  FaultInjectors injectors_;
  FaultInjector& injector_;
  std::unique_ptr<Store> store_;
  Services services_;
  Engine engine_;

  std::string uid_;
  Scope scope_;
  /// The keys of the parts that have become ready, and of the first that has failed.
  std::set<std::string> readyParts_;
  std::string failedPart_;
  bool swept_ = false;
  bool gone_ = false;
  bool cleaning_ = false;
};

}  // namespace bivy::verify
