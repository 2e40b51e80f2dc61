bivy_add_test(core manifest_test.cpp policy_test.cpp pool_test.cpp runtime_test.cpp store_test.cpp
              text_test.cpp)
target_link_libraries(test_core PRIVATE bivy::core rapidcheck)
bivy_embed(store_format_2.sql)
