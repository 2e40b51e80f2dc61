# It needs an API server, so tests/e2e/kube/test_store.py runs it, and CTest does not.
add_executable(test_kube_store store_test.cpp)
bivy_share_pch(test_kube_store)
target_link_libraries(test_kube_store PRIVATE bivy::kube_store GTest::gmock_main)
set_target_properties(test_kube_store PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests)
