# It needs an S3 server, so tests/e2e/bucket/test_contract.py runs it, and CTest does not.
add_executable(test_bucket_store store_test.cpp)
bivy_share_pch(test_bucket_store)
target_link_libraries(test_bucket_store PRIVATE bivy::bucket GTest::gmock_main)
set_target_properties(test_bucket_store PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests)
