bivy_add_test(sim doubt_test.cpp lifecycle_test.cpp model_cloud.cpp storm_test.cpp)
target_link_libraries(test_sim PRIVATE bivy::core)
