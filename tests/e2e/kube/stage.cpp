// usage: kube_stage NAMESPACE
// For stage.py: the gates without the controller, so that a test sets the status of Resources
// itself.

#include "agents/kube/gates/gates.hpp"
#include "core/host/call_host.hpp"
#include "core/host/runtime.hpp"

int main(int argc, char** argv) try {
  using namespace bivy;
  if (argc != 2) return 2;
  configureLog({.level = LogLevel::Debug});
  const auto runtime = makeSystemRuntime();
  Http http(*runtime, {.requestInterval = 0ms});
  CallHost host(http, *runtime, {.sendBy = Instant::max()});
  gates::run(kube::Client(host, kube::Cluster::fromKubeconfig().value()), argv[1]);
} catch (...) {
  return 1;
}
