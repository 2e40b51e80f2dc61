bivy_add_test(kube_client client_test.cpp)
target_link_libraries(test_kube_client PRIVATE bivy::kube)

# It needs an API server, so tests/e2e/kube runs it.
add_executable(live_kube_client live_test.cpp)
bivy_share_pch(live_kube_client)
target_link_libraries(live_kube_client PRIVATE bivy::core bivy::kube GTest::gmock_main)
set_target_properties(live_kube_client PROPERTIES
  RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests)
