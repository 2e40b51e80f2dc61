#pragma once

#include "core/host/runtime.hpp"
#include "core/store/bucket/address.hpp"
#include "core/store/lease_state.hpp"
#include "core/store/store.hpp"

#include <bivy/host.hpp>

#include <filesystem>
#include <memory>

namespace bivy::bucket {

struct Options {
  Address address;
  /// The folder for what this machine keeps to itself.
  std::filesystem::path machineDirectory;
  /// The namespace in which a uid is looked for first.
  std::string likelyNamespace = "default";
  /// Others may take this process's work over after this long a silence.
  Duration lease = kDefaultLease;
  /// A read may miss what others have committed within this time. A write never does.
  Duration maxAge = 1s;
  /// The store waits for this long while the bucket is away.
  Duration retryFor = 30min;
};

/// Opens the store in a bucket, and sends no request yet. `host` must allow writes, and it and
/// `runtime` must outlive the store. Closing the store gives up its leases, so no plugin call may
/// still be running.
std::unique_ptr<Store> openStore(Host& host, Runtime& runtime, const Options& options);

}  // namespace bivy::bucket
