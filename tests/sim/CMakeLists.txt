bivy_add_test(sim auditor.cpp doubt_test.cpp errands.cpp fencing_test.cpp fleet.cpp
              lifecycle_test.cpp model_cloud.cpp pool_storm.cpp scenario.cpp shared_store.cpp
              storm.cpp storm_test.cpp trial.cpp update_test.cpp)
target_link_libraries(test_sim PRIVATE bivy::core)
