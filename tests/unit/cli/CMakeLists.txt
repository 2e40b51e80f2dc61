bivy_add_test(cli log_test.cpp)
target_link_libraries(test_cli PRIVATE bivy::cli)
