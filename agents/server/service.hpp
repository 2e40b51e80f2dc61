#pragma once

#include "agents/server/gate.hpp"
#include "agents/server/steward.hpp"
#include "agents/server/watches.hpp"

#include <grpcpp/impl/service_type.h>

#include <memory>

namespace bivy::server {

/// Who does the work of the calls.
struct Staff {
  Gate& gate;
  Steward& steward;
  /// For what takes moments.
  Readers& readers;
  /// For the documents of creates, so that no Get queues behind a burst of them.
  Readers& parsers;
  /// For what may wait for a cloud.
  Readers& scouts;
  Watches& watches;
  Metrics& metrics;
};

/// The Provisioner. Its methods only check the caller and pass the call on, so they never block.
std::unique_ptr<grpc::Service> makeService(const Staff& staff);

}  // namespace bivy::server
