cmake_minimum_required(VERSION 3.25)
project(bivy-provider-acme LANGUAGES CXX)

find_package(bivy REQUIRED)

bivy_add_plugin(acme provider.cpp)
install(TARGETS plugin_acme DESTINATION ${BIVY_PLUGIN_DIR})

option(BUILD_TESTING "Build the tests, which need GoogleTest" ON)
if(BUILD_TESTING)
  enable_testing()
  find_package(GTest REQUIRED)
  include(GoogleTest)

  add_executable(provider_test provider_test.cpp)
  target_link_libraries(provider_test PRIVATE bivy::conformance GTest::gtest_main)
  target_compile_definitions(provider_test PRIVATE
    PLUGIN_FILE="$<TARGET_FILE:plugin_acme>" MANIFEST_FILE="${PROJECT_SOURCE_DIR}/manifest.yaml")
  add_dependencies(provider_test plugin_acme)
  gtest_discover_tests(provider_test DISCOVERY_MODE PRE_TEST)
endif()
