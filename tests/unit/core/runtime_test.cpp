#include "core/host/runtime.hpp"

#include <gtest/gtest.h>

#include <semaphore>

namespace bivy {
namespace {

TEST(SystemRuntime, WorkThatHangsHoldsUpNoOtherReply) {
  const auto runtime = makeSystemRuntime();
  const auto aDay = runtime->now().boot + 24h;
  std::binary_semaphore gate(0);
  std::vector<std::string> replies;
  runtime->submit([&] { gate.acquire(); }, [&] { replies.emplace_back("slow"); });
  runtime->submit([] {}, [&] { replies.emplace_back("quick"); });

  runtime->wait(aDay);
  EXPECT_EQ(replies, std::vector<std::string>{"quick"});
  gate.release();
  runtime->wait(aDay);
  EXPECT_EQ(replies, (std::vector<std::string>{"quick", "slow"}));
}

}  // namespace
}  // namespace bivy
