// load ADDRESS FIRST COUNT CLIENTS READY_AFTER: creates COUNT resources of the slow provider from
// CLIENTS connections, while another gets those that were accepted. Prints what it measured.

#include "bivy/v1alpha1/provisioner.grpc.pb.h"

#include <fmt/format.h>
#include <grpcpp/create_channel.h>

#include <atomic>
#include <thread>

namespace {

namespace api = bivy::v1alpha1;
using Clock = std::chrono::steady_clock;
using Seconds = std::chrono::duration<double>;

std::unique_ptr<api::Provisioner::Stub> connect(const std::string& address) {
  grpc::ChannelArguments arguments;
  arguments.SetInt(GRPC_ARG_USE_LOCAL_SUBCHANNEL_POOL, 1);
  const auto channel =
      grpc::CreateCustomChannel(address, grpc::InsecureChannelCredentials(), arguments);
  channel->WaitForConnected(std::chrono::system_clock::now() + std::chrono::seconds(10));
  return api::Provisioner::NewStub(channel);
}

void require(const grpc::Status& status) {
  if (status.ok()) return;
  fmt::print(stderr, "{}\n", status.error_message());
  std::_Exit(1);
}

void create(api::Provisioner::Stub& stub, int number, const std::string& readyAfter) {
  api::CreateRequest request;
  request.set_request_id(fmt::format("request-{}", number));
  auto& resource = *request.add_resources();
  resource.mutable_metadata()->set_name(fmt::format("r{}", number));
  auto& spec = *resource.mutable_spec();
  spec.set_provider("slow");
  spec.mutable_ttl()->set_seconds(3600);
  auto& config = *spec.mutable_config()->mutable_fields();
  config["parts"].set_number_value(3);
  config["readyAfter"].set_string_value(readyAfter);
  grpc::ClientContext context;
  api::CreateResponse response;
  require(stub.Create(&context, request, &response));
}

double timeGet(api::Provisioner::Stub& stub, int number) {
  api::GetRequest request;
  request.set_name(fmt::format("r{}", number));
  grpc::ClientContext context;
  api::Resource resource;
  const auto start = Clock::now();
  require(stub.Get(&context, request, &resource));
  return Seconds(Clock::now() - start).count();
}

}  // namespace

int main(int argc, char** argv) try {
  const std::vector<std::string> args(argv + 1, argv + argc);
  const auto& address = args.at(0);
  const int first = std::stoi(args.at(1));
  const int count = std::stoi(args.at(2));
  const int clients = std::stoi(args.at(3));

  std::vector<std::unique_ptr<api::Provisioner::Stub>> stubs;
  for (int i = 0; i <= clients; ++i) stubs.push_back(connect(address));

  std::atomic<int> next = first;
  std::atomic<int> accepted = -1;
  std::vector<double> latencies;
  std::jthread getter([&](const std::stop_token& stop) {
    for (; !stop.stop_requested(); std::this_thread::sleep_for(std::chrono::milliseconds(1))) {
      if (const int number = accepted; number >= 0) latencies.push_back(timeGet(*stubs[0], number));
    }
  });

  const auto start = Clock::now();
  std::vector<std::jthread> creators;
  for (int i = 1; i <= clients; ++i) {
    creators.emplace_back([&, i] {
      for (int number = next++; number < first + count; number = next++) {
        create(*stubs[i], number, args.at(4));
        accepted = number;
      }
    });
  }
  creators.clear();
  const Seconds took = Clock::now() - start;
  getter = {};

  std::ranges::sort(latencies);
  fmt::print(R"({{"seconds": {}, "gets": {}, "p50": {}, "p99": {}}})", took.count(),
             latencies.size(), latencies.at(latencies.size() / 2),
             latencies.at(latencies.size() * 99 / 100));
  return 0;
} catch (const std::exception& error) {
  std::fputs(error.what(), stderr);
  return 2;
}
