#pragma once

#include "agents/verify/probe.hpp"
#include "core/engine/engine.hpp"
#include "core/engine/preview.hpp"

#include <list>
#include <memory>

namespace bivy::verify {

/// Something that may still exist once all has been tried.
struct Leftover {
  std::string uid;
  std::string kind;
  std::string id;
  std::string reason;
  /// The sweep that should remove it, once the cause is put right.
  Words sweep;
};
BOOST_DESCRIBE_STRUCT(Leftover, (), (uid, kind, id, reason, sweep))

/// One life of one resource, in the real engine. Each has a store of its own, in memory, so two
/// can bear one name at the same time.
///
/// All but `cleanUp` may throw a Violation or Interrupted. Call `cleanUp` before destroying it.
class Life {
 public:
  /// `bases` are ready, and include all that the manifest depends on. It makes no call yet.
  Life(const Bench& bench, const Manifest& manifest, const std::list<Life>& bases);
  Life(const Life&) = delete;
  Life& operator=(const Life&) = delete;

  /// What a create would come to, as far as the cloud can be asked.
  Preview foresee();
  /// Stores it, which gives it a uid, and finds its scope.
  void begin(Script script = {});

  /// Creates or resumes it, and resumes after each kill that the script calls for. With a script
  /// for one part, it stops once that is ready or killed. `meanwhile` is called between steps.
  void create(const std::function<void()>& meanwhile = {});
  /// Submits its manifest again, as a second `bivy create` does. Returns the objections.
  Problems readmit();
  void setExpiry(Duration fromNow);
  /// Extends it if half of its ttl is over.
  void renew();

  /// Destroys it from its journal. With `Fault::KillDestroy` it stops at the kill.
  void destroy();
  /// Removes it by its marks alone, as if the state were lost.
  void sweep();
  /// Asks `status` for all that was ever made, since `discover` may be what is broken.
  void expectGone();

  /// Removes whatever is there by any means, and returns what may remain. Unless the plugin is
  /// `trusted` to tell whose an object is, only what its creates have named is touched.
  std::vector<Leftover> cleanUp(bool trusted);

  /// A complete listing, by its uid or by none.
  std::vector<Found> list(const std::optional<std::string>& uid);
  Observation observe(const StatusRequest& request);
  bool exists(const Made& made);
  DestroyRequest removalOf(const Made& made) const;
  /// For a call that may send a mutating request.
  CallLimits intent() const;

  /// Repeats `look` until it finds no fault, or has found one a settle after `since`.
  void eventually(Instant since, const std::function<std::optional<Violation>()>& look);
  void sleepUntil(Instant instant);

  const Bench& bench() const { return bench_; }
  Probe& probe() { return probe_; }
  const std::string& uid() const { return uid_; }
  const Scope& scope() const { return scope_; }
  Record record() const { return store_->get(uid_).value(); }
  Journal journal() const { return store_->journal(uid_); }
  Duration settle() const { return bench_.settle.value_or(probe_.description().settle); }
  Moment now() const { return bench_.runtime.now(); }

 private:
  void copyBases();
  Words sweepWords(bool wholeRun) const;
  /// Steps the engine until it is idle. True if it was stopped, by a kill or by `enough`.
  bool drive(const std::function<bool()>& enough = {});
  void halt();
  void throwIfTroubled();
  std::optional<Error> failure() const;
  [[noreturn]] void blame(const std::vector<Blocker>& blockers, const std::string& verb);

  template <class Request>
  typename Request::Reply read(const Request& request, const std::string& part, const char* verb);

  void removeByLedger();
  std::vector<Leftover> survey();
  Duration pollInterval() const { return std::clamp<Duration>(settle() / 10, 50ms, 5s); }

  const Bench& bench_;
  std::vector<Manifest> manifests_;
  std::vector<const Life*> bases_;
  Probes probes_;
  Probe& probe_;
  std::unique_ptr<Store> store_;
  Services services_;
  Engine engine_;

  Script script_;
  std::string uid_;
  Scope scope_;
  /// By key: the parts that have become ready, and the first that has failed.
  std::set<std::string> readyParts_;
  std::string failedPart_;
  bool swept_ = false;
  bool gone_ = false;
  bool cleaning_ = false;
};

}  // namespace bivy::verify
